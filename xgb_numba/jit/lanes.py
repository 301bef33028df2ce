"""*Lanes*: several numbers that compiled code treats as one vector, with the usual operators.

Most loops are left to LLVM's vectoriser. This type is for those where it would spend the time on
overlap tests and remainders, or choose too few lanes. LLVM fits it to any CPU's registers.

Lanes have `+`, `-`, `*`, `/` (floats), `&` (integers), `>` and `==`. Integers are compared as
signed. A plain number beside lanes stands for itself in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from xgb_numba.jit.buffers import element_address
from xgb_numba.jit.extending import I32, I64, call_by_name, compiled_form
from xgb_numba.jit.scalars import kernel_value, scalar_type

LANES = 8
BYTE_LANES = 64
_SPACED_RUNS = BYTE_LANES // LANES


def _lane_count(bits_per_element: int) -> int:
    return BYTE_LANES if bits_per_element == 8 else LANES


class Lanes:
    """Lanes in a kernel that runs as Python. `_define_in_python` adds their operators."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def __repr__(self) -> str:
        return f"Lanes({self.values!r})"

    def spread(self, value: Any) -> np.ndarray:
        """The values of other lanes, or a number cast to the dtype of these."""
        if isinstance(value, Lanes):
            return value.values
        return np.full_like(self.values, scalar_type(self.values.dtype)(value))


class LanesType(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _lanes_of(dtype: Any) -> LanesType:
    return LanesType(dtype, _lane_count(dtype.bitwidth))


def _emit_spread(context: Any, builder: Any, value: Any, value_type: Any, lanes: LanesType) -> Any:
    if isinstance(value_type, LanesType):
        return value
    single = context.cast(builder, value, value_type, lanes.dtype)
    first = builder.insert_element(context.get_value_type(lanes)(ir.Undefined), single, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, lanes.count)(None))


def vector_address(
    context: Any, builder: Any, buffer: Any, start: Any, vector: Any, n_elements: int
) -> Any:
    """Where a vector lies that covers `n_elements` of the buffer."""
    address = element_address(context, builder, buffer, start, n_elements)
    return builder.bitcast(address, vector.as_pointer())


# ---- From and to memory


def repeat(value: Any) -> Any:
    """`value` in every lane."""
    dtype = kernel_value(value).dtype
    return Lanes(np.full(_lane_count(8 * dtype.itemsize), value, dtype))


@compiled_form(repeat)
def _repeat(_: Any, value: Any) -> Any:
    lanes = _lanes_of(value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_spread(context, builder, args[0], value, lanes)

    return lanes(value), emit


def load(buffer: Any, start: int) -> Any:
    """As many elements from `buffer[start:]` as their type has lanes."""
    return Lanes(buffer.run(start, _lane_count(8 * buffer.array.itemsize)).copy())


@compiled_form(load)
def _load(_: Any, buffer: Any, start: Any) -> Any:
    lanes = _lanes_of(buffer.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        buffer, start = args
        vector = context.get_value_type(lanes)
        address = vector_address(context, builder, buffer, start, vector, lanes.count)
        return builder.load(address, align=1)

    return lanes(buffer, types.int64), emit


def store(buffer: Any, start: int, lanes: Any) -> None:
    """Writes the lanes' bits to a buffer whose elements are as wide as they are."""
    buffer.run(start, len(lanes.values))[:] = lanes.values.view(buffer.array.dtype)


@compiled_form(store)
def _store(_: Any, buffer: Any, start: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        buffer, start, values = args
        address = vector_address(context, builder, buffer, start, values.type, lanes.count)
        builder.store(values, address, align=1)

    if buffer.dtype.bitwidth != lanes.dtype.bitwidth:
        return None
    return types.none(buffer, types.int64, lanes), emit


def load_spaced(buffer: Any, step: int) -> Any:
    """As many lanes as bytes have, from eight runs of eight elements that start `step` apart."""
    return Lanes(np.concatenate([buffer.run(run * step, LANES) for run in range(_SPACED_RUNS)]))


@compiled_form(load_spaced)
def _load_spaced(_: Any, buffer: Any, step: Any) -> Any:
    run_type = LanesType(buffer.dtype, LANES)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        buffer, step = args

        def load_run(run: int) -> Any:
            start, vector = builder.mul(step, I64(run)), context.get_value_type(run_type)
            address = vector_address(context, builder, buffer, start, vector, LANES)
            return builder.load(address, align=1)

        def join(left: Any, right: Any) -> Any:
            count = 2 * left.type.count
            return builder.shuffle_vector(left, right, ir.VectorType(I32, count)([*range(count)]))

        runs = [load_run(run) for run in range(_SPACED_RUNS)]
        while len(runs) > 1:
            runs = list(map(join, runs[::2], runs[1::2], strict=True))
        return runs[0]

    return LanesType(buffer.dtype, BYTE_LANES)(buffer, types.int64), emit


def gather(buffer: Any, step: int, last: int) -> Any:
    """Eight elements that lie `step` apart. `buffer[last]` stands in for any beyond it."""
    return Lanes(buffer.array[[min(lane * step, last) for lane in range(LANES)]])


@compiled_form(gather)
def _gather(_: Any, buffer: Any, step: Any, last: Any) -> Any:
    lanes = LanesType(buffer.dtype, LANES)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        buffer, step, last = args
        vector = context.get_value_type(lanes)(ir.Undefined)
        for lane in range(LANES):
            index = call_by_name(builder, "llvm.smin.i64", I64, builder.mul(step, I64(lane)), last)
            value = builder.load(element_address(context, builder, buffer, index))
            vector = builder.insert_element(vector, value, I32(lane))
        return vector

    return lanes(buffer, types.int64, types.int64), emit


# ---- Conversions


def as_bits(mask: Any) -> int:
    """A bit for each lane of a comparison, with the first lane lowest."""
    return sum(1 << lane for lane in np.flatnonzero(mask.values).tolist())


@compiled_form(as_bits)
def _as_bits(_: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.count)), I64)

    return types.int64(mask), emit


def to_bytes(lanes: Any) -> Any:
    """The lowest byte of each integer."""
    return Lanes(lanes.values.astype(np.int8))


@compiled_form(to_bytes)
def _to_bytes(_: Any, lanes: Any) -> Any:
    result = LanesType(types.int8, lanes.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.trunc(args[0], context.get_value_type(result))

    return result(lanes), emit


# ---- Arithmetic


def where(mask: Any, if_true: Any, if_false: Any) -> Any:
    """Chooses lane by lane. At least one of the two choices must be lanes."""
    lanes = if_true if isinstance(if_true, Lanes) else if_false
    return Lanes(np.where(mask.values, lanes.spread(if_true), lanes.spread(if_false)))


@compiled_form(where)
def _where(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    lanes = if_true if isinstance(if_true, LanesType) else if_false

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        when_true = _emit_spread(context, builder, args[1], if_true, lanes)
        when_false = _emit_spread(context, builder, args[2], if_false, lanes)
        return builder.select(args[0], when_true, when_false)

    return lanes(mask, if_true, if_false), emit


def shift_up(lanes: Any, count: int) -> Any:
    """Moves each lane up by a constant number of places, and fills the first with zeros."""
    return Lanes(np.concatenate([np.zeros_like(lanes.values[:count]), lanes.values[:-count]]))


@compiled_form(shift_up)
def _shift_up(_: Any, lanes: Any, count: Any) -> Any:
    # The positions from `lanes.count` on are those of a vector of zeros.
    return _shuffle(lanes, count, lambda lane, n: (lane - n) % (2 * lanes.count))


def repeat_last(lanes: Any, count: int) -> Any:
    """The last lanes, over and over. `count` must be a constant."""
    return Lanes(np.resize(lanes.values[-count:], len(lanes.values)))


@compiled_form(repeat_last)
def _repeat_last(_: Any, lanes: Any, count: Any) -> Any:
    return _shuffle(lanes, count, lambda lane, n: lanes.count - n + lane % n)


def _shuffle(lanes: Any, constant: Any, source: Callable[[int, int], int]) -> Any:
    """The compiled form in which each lane takes the one at `source(lane, constant)`."""
    if not isinstance(constant, types.Literal):
        return None
    sources = [source(lane, constant.literal_value) for lane in range(lanes.count)]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        picks = ir.VectorType(I32, lanes.count)(sources)
        return builder.shuffle_vector(args[0], args[0].type(None), picks)

    return lanes(lanes, constant), emit


# For each operator: its Python method with the operands swapped, and its LLVM instructions for
# floats and for integers.
_ARITHMETIC: dict[Any, tuple[str, str | None, str | None]] = {
    operator.add: ("__radd__", "fadd", "add"),
    operator.sub: ("__rsub__", "fsub", "sub"),
    operator.mul: ("__rmul__", "fmul", "mul"),
    operator.truediv: ("__rtruediv__", "fdiv", None),
    operator.and_: ("__rand__", None, "and_"),
}
_COMPARISONS: dict[Any, tuple[str, str | None, str | None]] = {
    operator.gt: ("__lt__", ">", ">"),
    operator.eq: ("__eq__", "==", "=="),
}


def _define_in_python(operation: Callable[[Any, Any], Any], swapped_name: str) -> None:
    def apply(lanes: Lanes, left: Any, right: Any) -> Lanes:
        operands = [lanes.spread(left), lanes.spread(right)]
        if operation in _COMPARISONS and lanes.values.dtype.kind in "iu":
            operands = [values.view(f"i{values.itemsize}") for values in operands]
        elif operation in _ARITHMETIC:
            operands = [values.view(lanes.values.dtype) for values in operands]
        return Lanes(operation(*operands))

    name = operation.__name__.rstrip("_")
    setattr(Lanes, swapped_name, lambda lanes, other: apply(lanes, other, lanes))
    setattr(Lanes, f"__{name}__", lambda lanes, other: apply(lanes, lanes, other))


def _define_compiled(operation: Any, for_floats: str | None, for_integers: str | None) -> None:
    @type_callable(operation)
    def make_typer(_: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            lanes = left if isinstance(left, LanesType) else right
            if not isinstance(lanes, LanesType):
                return None
            return LanesType(types.boolean, lanes.count) if operation in _COMPARISONS else lanes

        return typer

    @lower_builtin(operation, LanesType, LanesType)
    @lower_builtin(operation, LanesType, types.Number)
    @lower_builtin(operation, types.Number, LanesType)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left_type, right_type = signature.args
        lanes = left_type if isinstance(left_type, LanesType) else right_type
        left = _emit_spread(context, builder, args[0], left_type, lanes)
        right = _emit_spread(context, builder, args[1], right_type, lanes)
        is_float = isinstance(lanes.dtype, types.Float)
        instruction = for_floats if is_float else for_integers
        if instruction is None:
            raise TypeError(f"{lanes} has no operator {operation.__name__}.")
        if operation in _COMPARISONS:
            compare = builder.fcmp_ordered if is_float else builder.icmp_signed
            return compare(instruction, left, right)
        # "contract" lets a * b + c become one fused instruction.
        return getattr(builder, instruction)(left, right, flags=["contract"] if is_float else [])


for _operation, (_swapped_name, *_instructions) in (_ARITHMETIC | _COMPARISONS).items():
    _define_in_python(_operation, _swapped_name)
    _define_compiled(_operation, *_instructions)
