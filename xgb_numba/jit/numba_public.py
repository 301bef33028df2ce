"""The route from Python to IR that uses only Numba's public API, for versions we have not tested.

It has the same names as `numba_private` and gives the same results, but it compiles more slowly.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.extending import intrinsic, overload, overload_attribute

from xgb_numba.jit.dialect import check_subscripts, frozen
from xgb_numba.jit.structs import Struct, StructType, read_field

LOCKS_HELD_OVER_FORK: list[Any] = []  # Numba's own lock is private

# The NumPy error model drops the test for division by zero, which would stop vectorisation.
_OPTIONS = {"error_model": "numpy"}


def translate(entry: Callable[..., Any], signature: Any) -> tuple[str, str]:
    """The optimised IR of a C function, and its name there."""
    for struct in Struct.__subclasses__():
        for name in struct.field_names():
            _register_field(name)
    compiled = numba.cfunc(signature, **_OPTIONS)(entry)
    return compiled.inspect_llvm(), compiled.native_name


def _widened(argument_types: Any) -> tuple[Any, ...]:
    return tuple(types.int64 if isinstance(arg, types.Integer) else arg for arg in argument_types)


@intrinsic
def _widen_integers(_: Any, arguments: Any) -> Any:
    widened = types.Tuple(_widened(arguments))
    # The signature makes Numba convert the tuple, so nothing remains to be emitted.
    return widened(widened), lambda context, builder, signature, args: args[0]


def register_helper(function: Callable[..., Any], options: dict[str, Any]) -> None:
    """Lets compiled code call `function`. It receives every integer as an int64."""

    @overload(function, jit_options=_OPTIONS | options, strict=False)
    def choose_implementation(*argument_types: Any) -> Any:
        if argument_types != _widened(argument_types):
            return lambda *arguments: function(*_widen_integers(arguments))
        check_subscripts(function)
        return frozen(function)


@functools.cache
def _register_field(name: str) -> None:
    @intrinsic
    def read(_: Any, struct: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return read_field(context, builder, struct, args[0], name)

        return struct.field_type(name)(struct), emit

    @overload_attribute(StructType, name, jit_options={"forceinline": True})
    def choose_implementation(struct):  # type: ignore[no-untyped-def]
        # Numba compares the two signatures, annotations included, so neither has any.
        return (lambda struct: read(struct)) if name in struct.fields else None


def register_runtime_symbols() -> None:
    """Tells LLVM where the C functions are that Numba's code calls, as to report an error."""
    numba.cfunc(types.none())(lambda: None)
