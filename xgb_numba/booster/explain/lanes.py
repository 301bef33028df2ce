"""Eight float64 values that compiled code adds, subtracts and multiplies as one.

The SHAP loops are short and touch many parts of one buffer, so LLVM's vectoriser would spend
their time on overlap tests and remainders. LLVM fits this type to any CPU's registers.
"""

import operator
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from xgb_numba.runtime.buffers import element_address
from xgb_numba.runtime.intrinsics import I32, I64

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = LanesType()


@register_model(LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        super().__init__(manager, lanes, _VECTOR)


def _as_vector(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, LANES)(None))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    # Found from the last lane, which is the one that a bounds check should see.
    last = element_address(
        context, builder, signature, [args[0], builder.add(args[1], I64(LANES - 1))]
    )
    return builder.bitcast(builder.gep(last, [I64(1 - LANES)]), _VECTOR.as_pointer())


@intrinsic
def repeat(_: Any, value: Any) -> Any:
    """`value` in every lane."""
    return _LANES(types.float64), lambda _, builder, __, args: _as_vector(builder, args[0])


@intrinsic
def load(_: Any, floats: Any, start: Any) -> Any:
    """`floats[start : start + LANES]`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return _LANES(floats, types.int64), lower


@intrinsic
def store(_: Any, floats: Any, start: Any, lanes: Any) -> Any:
    """`floats[start : start + LANES] = lanes`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return types.none(floats, types.int64, _LANES), lower


def _define(operation: Any, instruction: str) -> None:
    """Between two sets of lanes, or lanes and a float."""
    operands = [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]

    @infer_global(operation)
    class Typing(AbstractTemplate):
        def generic(self, args: Any, _: Any) -> Any:
            return _LANES(*args) if tuple(args) in operands else None

    def lower(_: Any, builder: Any, __: Any, args: Any) -> Any:
        vectors = (_as_vector(builder, arg) for arg in args)
        return getattr(builder, instruction)(*vectors, flags=["contract"])  # allows fused a * b + c

    for pair in operands:
        lower_builtin(operation, *pair)(lower)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
