"""The quick route from Python to IR. Every use of Numba's private API is in this file.

It is imported only under the versions in `compiler.TESTED_NUMBA_VERSIONS`. Any other takes
`numba_public`, which has the same names and gives the same results.

Left to itself, Numba optimises each helper and makes machine code for it, and then does both again
inside every caller. That doubles the time to compile, and a loop that is optimised before its
caller's constants are known is never unrolled for them. Here a helper stops at tidied IR, which its
callers link in.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import compiler, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import infer, infer_getattr, lower_builtin

from xgb_numba.jit.dialect import check_subscripts, frozen
from xgb_numba.jit.structs import StructType

# A fork must also wait for the user's own Numba functions, or the child could never compile.
LOCKS_HELD_OVER_FORK: list[Any] = [global_compiler_lock]

# The NumPy error model drops the test for division by zero, which would stop vectorisation.
_OPTIONS = {"nopython": True, "error_model": "numpy", "_nrt": False, "no_rewrites": True}


class _ShortPipeline(compiler.CompilerBase):
    """Only those of Numba's passes that kernels need. So a variable has one type throughout."""

    def define_pipelines(self) -> list[Any]:
        manager = PassManager("kernel")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            typed_passes.NopythonTypeInference,
            typed_passes.IRLegalization,
            typed_passes.AnnotateTypes,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class _EntryLibrary(JITCodeLibrary):
    """Optimises a whole module as Numba does, but makes no machine code."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:  # Numba would set up its passes for those too
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _HelperLibrary(_EntryLibrary):
    """Only tidies each function."""

    def _optimize_final_module(self) -> None:
        pass


def _compile(function: Any, argument_types: Any, options: dict[str, Any], is_entry: bool) -> Any:
    flags, context = compiler.Flags(), cpu_target.target_context
    cpu_target.options.parse_as_flags(flags, _OPTIONS | options)
    flags.no_compile = flags.no_cpython_wrapper = True
    flags.no_cfunc_wrapper = not is_entry
    library_class = _EntryLibrary if is_entry else _HelperLibrary
    return compiler.compile_extra(
        cpu_target.typing_context,
        context,
        function,
        argument_types,
        return_type=types.int64 if is_entry else None,
        flags=flags,
        locals={},
        library=library_class(context.codegen(), function.__qualname__),
        pipeline_class=_ShortPipeline,
    )


def translate(entry: Callable[..., Any], signature: Any) -> tuple[str, str]:
    """The optimised IR of a C function, and its name there."""
    with global_compiler_lock:
        result = _compile(entry, signature.args, {}, is_entry=True)
        result.library._ensure_finalized()
        return result.library.get_llvm_str(), result.fndesc.llvm_cfunc_wrapper_name


def register_helper(function: Callable[..., Any], options: dict[str, Any]) -> None:
    """Lets compiled code call `function`."""
    compiled: dict[Any, Any] = {}

    @infer
    class Template(AbstractTemplate):
        key = function

        def generic(self, args: Any, _: Any) -> Any:
            # One version serves every width of integer, and every constant.
            widened = tuple(
                types.int64 if isinstance(arg, types.Integer) else types.unliteral(arg)
                for arg in args
            )
            if widened not in compiled:
                check_subscripts(function)
                compiled[widened] = _compile(frozen(function), widened, options, is_entry=False)
            return compiled[widened].signature.return_type(*widened)

    infer_global(function, types.Function(Template))

    @lower_builtin(function, types.VarArg(types.Any))
    def emit_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = compiled[signature.args]
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, args)


@infer_getattr
class _StructFields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return struct.field_type(name)


def register_runtime_symbols() -> None:
    """Tells LLVM where the C functions are that Numba's code calls, as to report an error."""
    with global_compiler_lock:
        cpu_target.target_context  # noqa: B018 (making the context registers them)
