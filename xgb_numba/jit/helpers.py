"""Functions that only other compiled code calls.

Numba would optimise each on its own and make machine code for it, then do both again inside every
caller. That doubles the time to compile, and a loop optimised before its caller's constants are
known is never unrolled for them. So a helper stops at tidied LLVM IR, which its callers link in.
"""

from collections.abc import Callable
from typing import Any

from numba.core import compiler, ir, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer, infer_global
from numba.extending import lower_builtin

from xgb_numba.jit.intrinsics import BUILT_INS


@register_pass(mutates_CFG=False, analysis_only=False)
class _ReplaceBuiltIns(FunctionPass):
    _name = "xgb_numba_replace_built_ins"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for statement in block.find_insts(ir.Assign):
                if isinstance(value := statement.value, ir.Global):
                    value.value = BUILT_INS.get(value.name, value.value)
        return True


class Pipeline(compiler.CompilerBase):
    """Only the passes of Numba's that kernels need. So a variable has one type throughout."""

    def define_pipelines(self) -> list[Any]:
        manager = PassManager("kernel")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            _ReplaceBuiltIns,
            typed_passes.NopythonTypeInference,
            typed_passes.IRLegalization,
            typed_passes.AnnotateTypes,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class _Unfinished(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:  # for each of which Numba would set up its passes
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _to_llvm(function: Callable[..., Any], argument_types: Any, options: dict[str, Any]) -> Any:
    flags, context = compiler.Flags(), cpu_target.target_context
    cpu_target.options.parse_as_flags(flags, {"nopython": True, **options})
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    library = _Unfinished(context.codegen(), function.__qualname__)
    return compiler.compile_extra(
        cpu_target.typing_context,
        context,
        function,
        argument_types,
        None,
        flags,
        {},
        library,
        Pipeline,
    )


def register_helper(function: Callable[..., Any], options: dict[str, Any]) -> None:
    """Lets compiled code call `function`. To Python it stays as it is."""
    vars(function)["compile_options"] = options  # where its fingerprint will find them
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
                compiled[widened] = _to_llvm(function, widened, options)
            return compiled[widened].signature.return_type(*widened)

    infer_global(function, types.Function(Template))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = compiled[signature.args]
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, args)
