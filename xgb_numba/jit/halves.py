"""*Halves*: `lanes` of sixteen 32-bit numbers, each taken from one of a row of 64-bit words."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.extending import I32, call_by_name, compiled_form
from xgb_numba.jit.lanes import Lanes, LanesType, vector_address

HALF_LANES = 16
_HALVES, _FLOATS = LanesType(types.int32, HALF_LANES), LanesType(types.float32, HALF_LANES)


def _group_order(step: int) -> list[int]:
    """In this order, no half has to leave its 128 bits of a register, which would be slow."""
    return sorted(range(HALF_LANES), key=lambda group: group * step % 8 // 2)


def _positions(step: int, half: int) -> list[int]:
    return [2 * step * group + half for group in _group_order(step)]


def load_halves(words: Ints, start: int, step: int, half: int) -> Any:
    """From each of sixteen groups of `step` int64 words, its int32 number `half`.

    `step` and `half` must be constants. The lanes are in the order of `group_numbers`.
    """
    return Lanes(words.run(start, HALF_LANES * step).view(np.int32)[_positions(step, half)])


@compiled_form(load_halves)
def _load_halves(_: Any, words: Any, start: Any, step: Any, half: Any) -> Any:
    if not (isinstance(step, types.Literal) and isinstance(half, types.Literal)):
        return None
    n_words = HALF_LANES * step.literal_value

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(I32, 2 * n_words)
        address = vector_address(context, builder, args[0], args[1], vector, n_words)
        halves = builder.load(address, align=8)
        picks = ir.VectorType(I32, HALF_LANES)(_positions(step.literal_value, half.literal_value))
        return builder.shuffle_vector(halves, halves, picks)

    return _HALVES(words, types.int64, step, half), emit


def group_numbers(step: int) -> Any:
    """The group that `load_halves` takes each lane from. `step` must be a constant."""
    return Lanes(np.array(_group_order(step), np.int32))


@compiled_form(group_numbers)
def _group_numbers(_: Any, step: Any) -> Any:
    if not isinstance(step, types.Literal):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ir.VectorType(I32, HALF_LANES)(_group_order(step.literal_value))

    return _HALVES(step), emit


def to_float32(halves: Any) -> Any:
    """Converts signed integers."""
    return Lanes(halves.values.astype(np.float32))


@compiled_form(to_float32)
def _to_float32(_: Any, halves: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(args[0], context.get_value_type(_FLOATS))

    return _FLOATS(halves), emit


def largest(floats: Any) -> Any:
    """The largest of float32 lanes that are not negative, which order as their bits do."""
    return floats.values[floats.values.view(np.int32).argmax()]


@compiled_form(largest)
def _largest(_: Any, floats: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.VectorType(I32, HALF_LANES))
        top = call_by_name(builder, f"llvm.vector.reduce.smax.v{HALF_LANES}i32", I32, bits)
        return builder.bitcast(top, ir.FloatType())

    return types.float32(floats), emit
