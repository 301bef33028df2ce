"""A digest of the Python code that a compiled function is made from.

It is taken from the objects in memory and not from files, so it describes the code that was
imported, whatever has happened to the files since. It follows every helper that the function
reaches. An edit therefore recompiles the kernels that reach it, and no others.
"""

import enum
import functools
import hashlib
import re
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from xgb_numba.jit.dialect import frozen


def fingerprint(function: Any, with_bytecode: bool = True) -> str:
    """Covers the function, the helpers that it calls, their options and their constants.

    Without bytecode, a function is known only by its place in the source. That digest is the same
    under every version of Python, but needs a digest of the source beside it.
    """
    digest = hashlib.sha256()
    reached = [function]
    for each in reached:  # the list grows as helpers are found
        text, helpers = _describe_function(each)
        reached += [helper for helper in dict.fromkeys(helpers) if helper not in reached]
        # Positions tell apart helpers of one name, such as the closures of one factory.
        digest.update(repr((text, [reached.index(helper) for helper in helpers])).encode())
        if with_bytecode:
            digest.update(_describe_bytecode(each.__code__).encode())
        else:
            place = each.__module__, each.__qualname__, each.__code__.co_firstlineno
            digest.update(repr(place).encode())
    return digest.hexdigest()


@functools.cache
def _describe_function(function: Any) -> tuple[str, list[Any]]:
    """The values that a function reads as text, and the helpers that it names, in order."""
    namespace = frozen(function).__globals__
    names = sorted(set(_names_in(function.__code__)))
    used = [(name, namespace[name]) for name in names if name in namespace]
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    options = sorted(getattr(function, "compile_options", {}).items())
    helpers: list[Any] = []
    facts = (function.__defaults__, options, used, captured)
    return _describe(facts, names, helpers), helpers


def _describe_bytecode(code: types.CodeType) -> str:
    variables = code.co_argcount, code.co_varnames, code.co_freevars
    facts = sys.implementation.cache_tag, code.co_code, code.co_names, variables, code.co_consts
    return _describe(facts, [], [])


def _names_in(code: types.CodeType) -> Iterator[str]:
    """The names of the globals and the attributes that the code uses."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _describe(value: Any, names: list[str], helpers: list[Any]) -> str:
    """Text that is the same in every process. Any helper that is met is added to `helpers`."""

    def describe(part: Any) -> str:
        return _describe(part, names, helpers)

    if isinstance(value, tuple | list):
        return f"{getattr(value, '_fields', '')}({','.join(map(describe, value))})"
    if isinstance(value, set | frozenset):  # whose order changes from process to process
        return repr(sorted(map(describe, value)))
    if isinstance(value, types.CodeType):
        return _describe_bytecode(value)
    if isinstance(value, types.FunctionType) and hasattr(value, "compile_options"):
        helpers.append(value)
        return "helper"
    if isinstance(value, types.ModuleType):
        return f"{value.__name__}{describe(_attributes_in_use(value, names))}"
    if isinstance(value, np.ndarray | np.generic):
        return repr((value.dtype.descr, value.shape, value.tobytes()))
    if isinstance(value, enum.EnumType):
        return repr(list(value))
    if isinstance(value, type):
        fields = getattr(value, "_fields", ()), getattr(value, "_field_defaults", {})
        return repr((value.__module__, value.__qualname__, fields))
    # What remains is a number, a string or something that is known by its name, as intrinsics are.
    return re.sub(r" at 0x\w+", "", repr(value))


def _attributes_in_use(module: types.ModuleType, names: list[str]) -> list[tuple[str, Any]]:
    """Such as `exp` in `maths.exp(x)`. Numba has its own forms of NumPy's functions."""
    if module is np:
        return []
    found = [(name, vars(module)[name]) for name in names if name in vars(module)]
    return [(name, value) for name, value in found if not isinstance(value, types.ModuleType)]
