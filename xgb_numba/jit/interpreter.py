"""Runs kernels as plain Python when `NUMBA_DISABLE_JIT=1` is set, for debuggers and for coverage.

A function's own code runs, line by line. Only the values that it sees are replaced, by ones that
behave as compiled values do: `Buffer` for an array, `StructView` for a struct, and the numbers of
`scalars`.
"""

import functools
import math
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from xgb_numba.jit.dialect import check_subscripts, frozen, with_globals
from xgb_numba.jit.scalars import Float32, Float64, Int64, Integer, kernel_value, scalar_type


def interpret_kernel(function: Any) -> Callable[..., Any]:
    """The kernel as Python calls it."""

    def call(*args: Any) -> Any:
        with np.errstate(all="ignore"):  # compiled arithmetic never warns
            return _python_value(interpret_helper(function)(*map(_kernel_argument, args)))

    return call


def _kernel_argument(value: Any) -> Any:
    if isinstance(value, float | np.floating):
        return Float64(value)
    if isinstance(value, int | np.integer | np.bool):
        return Int64(value)
    return kernel_value(value)


def _python_value(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_python_value, result))
    return result if result is None or isinstance(result, bool) else result.real


@functools.cache
def interpret_helper(function: Any) -> Callable[..., Any]:
    """The function as other kernels call it. It receives every integer as an int64."""

    @functools.cache
    def body() -> Any:
        check_subscripts(function)
        namespace = frozen(function).__globals__
        names = namespace.keys() & function.__code__.co_names
        replaced = {name: _as_seen_by_kernels(namespace[name]) for name in names}
        captured = [_as_seen_by_kernels(cell.cell_contents) for cell in function.__closure__ or ()]
        return with_globals(function, namespace | replaced, tuple(map(types.CellType, captured)))

    def call(*args: Any) -> Any:
        widened = [Int64(arg) if isinstance(arg, Integer) else kernel_value(arg) for arg in args]
        return kernel_value(body()(*widened))

    return call


def _as_seen_by_kernels(value: Any) -> Any:
    """What stands for a global, a captured variable or an attribute of a module."""
    if isinstance(value, types.ModuleType):
        return _ModuleView(value)
    if isinstance(value, type) and issubclass(value, np.number | np.bool):
        return scalar_type(np.dtype(value))
    if isinstance(value, types.FunctionType) and hasattr(value, "compile_options"):
        return interpret_helper(value)
    if isinstance(value, types.FunctionType | np.ufunc):  # an intrinsic, or one of NumPy's
        return lambda *args: kernel_value(value(*args))
    if isinstance(value, types.BuiltinFunctionType) and value.__self__ is math:
        return functools.partial(_call_math, value)
    return kernel_value(value)


def _call_math(function: Any, *args: Any) -> Any:
    """Outside its domain, a compiled function gives NaN or infinity, as NumPy's does."""
    try:
        result = function(*args)
    except ValueError, OverflowError:
        result = getattr(np, function.__name__)(*map(float, args))
    if isinstance(result, float) and all(type(arg) is Float32 for arg in args):
        return Float32(result)
    return kernel_value(result)


class _ModuleView:
    def __init__(self, module: types.ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return _as_seen_by_kernels(getattr(self._module, name))
