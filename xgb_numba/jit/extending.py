"""Gives a Python function a compiled form, through Numba's public extension API.

Such a function is an *intrinsic*. Its Python body says what it means, and runs when the compiler is
disabled. The definition below it says which LLVM instructions it becomes:

    def count_ones(bits: int) -> int:
        return (bits % 2**64).bit_count()

    @compiled_form(count_ones)
    def _count_ones(typing, bits):  # receives the types of the arguments
        def emit(context, builder, signature, args):  # receives their values
            return builder.ctpop(args[0])

        return types.int64(types.int64), emit

Intrinsics belong in this folder, whose source is part of the cache's key.
"""

import inspect
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
POINTER = I8.as_pointer()


def compiled_form(function: Callable[..., Any]) -> Callable[[Callable[..., Any]], None]:
    """The definition returns a signature and an `emit` function, or None for unsuitable types."""

    def register(definition: Callable[..., Any]) -> None:
        @type_callable(function)
        def make_typer(typing: Any) -> Any:
            def typer(*argument_types: Any) -> Any:
                form = definition(typing, *argument_types)
                return None if form is None else form[0]

            vars(typer)["__signature__"] = inspect.signature(function)
            return typer

        @lower_builtin(function, types.VarArg(types.Any))
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            _, emit = definition(context.typing_context, *signature.args)
            return emit(context, builder, signature, args)

    return register


def call_by_name(builder: Any, name: str, result_type: Any, *args: Any) -> Any:
    """Emits a call to one of LLVM's own functions, or to a C function of this process."""
    function_type = ir.FunctionType(result_type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)
