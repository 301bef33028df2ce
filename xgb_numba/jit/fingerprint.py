"""A digest of the Python code that a compiled function is made from.

It is taken from the objects in memory and not from files, so it describes the code that was
imported, whatever has happened to the files since. It follows every global name that the function
uses. An edit therefore recompiles the kernels that reach it, and no others.
"""

import functools
import hashlib
import types
from collections.abc import Iterator
from typing import Any

import numpy as np


@functools.cache
def fingerprint(function: types.FunctionType) -> str:
    """Covers the function, the helpers that it calls and the constants that they read."""
    facts = [function.__module__, function.__qualname__, repr(vars(function))]
    facts += _describe_code(function.__code__, function.__globals__)
    facts += [_describe(cell.cell_contents) for cell in function.__closure__ or ()]
    return hashlib.sha256("\n".join(facts).encode()).hexdigest()


def _describe_code(code: types.CodeType, namespace: dict[str, Any]) -> Iterator[str]:
    yield repr((code.co_code, code.co_names, code.co_varnames))
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _describe_code(constant, namespace)
        else:
            yield repr(constant)
    for name in code.co_names:
        if name in namespace:
            yield _describe(namespace[name])


def _describe(value: Any) -> str:
    if isinstance(value, types.FunctionType):
        return fingerprint(value)
    if isinstance(value, np.ndarray):
        return repr((value.dtype, value.shape, value.tobytes()))
    if isinstance(value, type):
        return repr((value.__qualname__, getattr(value, "_fields", ())))
    if isinstance(value, types.ModuleType):
        return value.__name__
    # What remains is a number, a tuple of them, or an intrinsic, which prints as its name.
    return repr(value)
