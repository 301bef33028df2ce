"""The three kinds of compiled function, and the options that they share.

- `@kernel`: called from Python, with arrays, structs and numbers. Releases the GIL.
- `@task`: `function(struct, index, thread)`, called by a `ThreadPool` for each index of a job.
- `@helper` and `@inline`: called from other compiled code.

All are Numba's `njit` underneath, and compile at first use for the types that they meet.
Compiled code allocates nothing: its caller owns every buffer.
"""

import functools
import gc
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

import numba
from numba.core import types

from xgb_numba.jit.cache import KernelCache
from xgb_numba.jit.fingerprint import fingerprint
from xgb_numba.jit.helpers import Pipeline, register_helper
from xgb_numba.jit.structs import Struct, kind_of, type_of

P = ParamSpec("P")
R = TypeVar("R")

# The NumPy error model drops the test for division by zero, which stops vectorisation.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_rewrites": True}


def helper(function: Callable[P, R]) -> Callable[P, R]:
    register_helper(function, _OPTIONS)
    return function


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """A helper that is always merged into its caller, so that it can sit in a vector loop."""
    register_helper(function, _OPTIONS | {"forceinline": True})
    return function


def reordering_sums(function: Callable[P, R]) -> Callable[P, R]:
    """A helper whose float sums may be split over vector lanes. NaN keeps its meaning."""
    register_helper(function, _OPTIONS | {"fastmath": {"reassoc"}})
    return function


def _compile(function: Callable[..., Any], argument_types: tuple[Any, ...], **options: Any) -> Any:
    dispatcher = numba.njit(pipeline_class=Pipeline, **_OPTIONS, **options)(function)
    dispatcher._cache = KernelCache(fingerprint(function))
    # Compiling makes millions of objects. Searching them for garbage would add a tenth to its time.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        dispatcher.compile(argument_types)
    finally:
        if was_collecting:
            gc.enable()
    return dispatcher.overloads[argument_types]


class kernel(Generic[P, R]):
    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.compiled: dict[tuple[Any, ...], Any] = {}

    def specialised(self, *args: Any) -> Callable[P, R]:
        """The machine code for arguments like these. Calling it checks no types."""
        key = tuple(map(kind_of, args))
        if (result := self.compiled.get(key)) is None:
            result = _compile(
                self.function, tuple(map(type_of, args)), nogil=True, no_cfunc_wrapper=True
            )
            result = self.compiled.setdefault(key, result)
        return result.entry_point

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.specialised(*args)(*args, **kwargs)


class task:
    def __init__(self, function: Callable[[Any, int, int], None]) -> None:
        self.function = function
        self.compiled: dict[Any, tuple[int, Any]] = {}

    def address(self, state: Struct) -> int:
        """Where the machine code for `state` starts, as a C function."""
        key = state.numba_type.name
        if key not in self.compiled:
            result = _compile(
                self.function, (state.numba_type, types.int64, types.int64), no_cpython_wrapper=True
            )
            start = result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name)
            self.compiled.setdefault(key, (start, result))
        return self.compiled[key][0]
