"""Several numbers that compiled code treats as one, with the usual operators.

Most loops are left to LLVM's vectoriser. This type is for those where it would spend the time on
overlap tests and remainders, or choose too few lanes. LLVM fits it to any CPU's registers.
A plain number beside lanes stands for itself in every lane.
"""

import operator
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from xgb_numba.jit.buffers import element_address
from xgb_numba.jit.intrinsics import I32, I64, call

LANES = 8
BYTE_LANES = 32


class LanesType(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


def _lanes_of(dtype: Any) -> LanesType:
    return LanesType(dtype, BYTE_LANES if dtype.bitwidth == 8 else LANES)


@register_model(LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _as_lanes(context: Any, builder: Any, value: Any, given: Any, lanes: LanesType) -> Any:
    if isinstance(given, LanesType):
        return value
    single = context.cast(builder, value, given, lanes.dtype)
    first = builder.insert_element(context.get_value_type(lanes)(ir.Undefined), single, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, lanes.count)(None))


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Any, size: int) -> Any:
    # Found from the last element, which is the one that a bounds check should see.
    last = element_address(
        context, builder, signature, [args[0], builder.add(args[1], I64(size - 1))]
    )
    return builder.bitcast(builder.gep(last, [I64(1 - size)]), vector.as_pointer())


@intrinsic
def repeat(_: Any, value: Any) -> Any:
    """`value` in every lane."""
    lanes = _lanes_of(value)
    return lanes(value), lambda context, builder, _, args: _as_lanes(
        context, builder, args[0], value, lanes
    )


@intrinsic
def load(_: Any, buffer: Any, start: Any) -> Any:
    """As many elements from `buffer[start:]` as their type has lanes."""
    lanes = _lanes_of(buffer.dtype)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(lanes)
        return builder.load(
            _address(context, builder, signature, args, vector, lanes.count), align=1
        )

    return lanes(buffer, types.int64), lower


@intrinsic
def store(_: Any, buffer: Any, start: Any, lanes: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, args[2].type, lanes.count)
        builder.store(args[2], address, align=1)

    return types.none(buffer, types.int64, lanes), lower


@intrinsic(prefer_literal=True)
def load_halves(_: Any, words: Any, start: Any, step: Any, half: Any) -> Any:
    """From each of eight groups of `step` int64 words, its int32 number `half`.

    The groups come in the order that AVX2 can pick them in without crossing a register's middle.
    """
    if not (isinstance(step, types.Literal) and isinstance(half, types.Literal)):
        return None
    size = 2 * step.literal_value
    order = sorted(range(0, LANES * size, size), key=lambda position: position % 8 >= 4)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(I32, LANES * size)
        halves = builder.load(
            _address(context, builder, signature, args, vector, vector.count // 2), align=8
        )
        picks = ir.VectorType(I32, LANES)([position + half.literal_value for position in order])
        return builder.shuffle_vector(halves, halves, picks)

    return LanesType(types.int32, LANES)(words, types.int64, step, half), lower


@intrinsic
def load_spaced(_: Any, buffer: Any, step: Any) -> Any:
    """As many lanes as bytes have: runs of eight elements that start `step` apart."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(_lanes_of(buffer.dtype))
        starts = ([args[0], builder.mul(args[1], I64(run))] for run in range(BYTE_LANES // LANES))
        runs = [
            builder.load(_address(context, builder, signature, start, vector, LANES), align=1)
            for start in starts
        ]
        while len(runs) > 1:
            both = ir.VectorType(I32, 2 * runs[0].type.count)([*range(2 * runs[0].type.count)])
            runs = [*runs[2:], builder.shuffle_vector(runs[0], runs[1], both)]
        return runs[0]

    return LanesType(buffer.dtype, BYTE_LANES)(buffer, types.int64), lower


@intrinsic
def gather(_: Any, buffer: Any, step: Any, last: Any) -> Any:
    """Eight elements that lie `step` apart. `buffer[last]` stands in for any beyond it."""
    lanes = _lanes_of(buffer.dtype)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(lanes)(ir.Undefined)
        for lane in range(LANES):
            index = call(builder, "llvm.smin.i64", I64, builder.mul(args[1], I64(lane)), args[2])
            value = builder.load(element_address(context, builder, signature, [args[0], index]))
            vector = builder.insert_element(vector, value, I32(lane))
        return vector

    return lanes(buffer, types.int64, types.int64), lower


@intrinsic
def as_bits(_: Any, mask: Any) -> Any:
    """A bit for each lane of a comparison."""
    return types.int64(mask), lambda _, builder, __, args: builder.zext(
        builder.bitcast(args[0], ir.IntType(mask.count)), I64
    )


@intrinsic
def to_bytes(_: Any, lanes: Any) -> Any:
    result = LanesType(types.int8, lanes.count)
    return result(lanes), lambda context, builder, _, args: builder.trunc(
        args[0], context.get_value_type(result)
    )


@intrinsic
def to_float32(_: Any, lanes: Any) -> Any:
    result = LanesType(types.float32, lanes.count)
    return result(lanes), lambda context, builder, _, args: builder.sitofp(
        args[0], context.get_value_type(result)
    )


@intrinsic
def where(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """`np.where`. One of the two choices must be lanes."""
    lanes = if_true if isinstance(if_true, LanesType) else if_false

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choices = zip(args[1:], signature.args[1:], strict=True)
        return builder.select(
            args[0], *(_as_lanes(context, builder, *each, lanes) for each in choices)
        )

    return lanes(mask, if_true, if_false), lower


@intrinsic
def largest(_: Any, lanes: Any) -> Any:
    """Of float32 lanes that are not negative, which order as their bits do."""

    def lower(_: Any, builder: Any, __: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.VectorType(I32, lanes.count))
        top = call(builder, f"llvm.vector.reduce.smax.v{lanes.count}i32", I32, bits)
        return builder.bitcast(top, ir.FloatType())

    return types.float32(lanes), lower


def _define(
    operation: Any, on_floats: str | None, on_integers: str | None, compares: bool = False
) -> None:
    @infer_global(operation)
    class Typing(AbstractTemplate):
        def generic(self, args: Any, _: Any) -> Any:
            lanes = next((arg for arg in args if isinstance(arg, LanesType)), None)
            if lanes is None:
                return None
            return (LanesType(types.boolean, lanes.count) if compares else lanes)(*args)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = next(arg for arg in signature.args if isinstance(arg, LanesType))
        pair = [
            _as_lanes(context, builder, *each, lanes)
            for each in zip(args, signature.args, strict=True)
        ]
        is_float = isinstance(lanes.dtype, types.Float)
        if compares:
            return (builder.fcmp_ordered if is_float else builder.icmp_signed)(on_floats, *pair)
        if is_float:
            return getattr(builder, str(on_floats))(
                *pair, flags=["contract"]
            )  # allows fused a * b + c
        return getattr(builder, str(on_integers))(*pair)

    for pair in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
        lower_builtin(operation, *pair)(lower)


_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.mul, "fmul", "mul")
_define(operator.truediv, "fdiv", None)
_define(operator.and_, None, "and_")
_define(operator.gt, ">", ">", compares=True)
_define(operator.eq, "==", "==", compares=True)
