"""A stable partition of row numbers, eight at a time and with no branch on the data."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from xgb_numba.jit.buffers import Bytes, Ints, element_address
from xgb_numba.jit.decorators import helper
from xgb_numba.jit.extending import I8, I32, I64, compiled_form
from xgb_numba.jit.intrinsics import copy
from xgb_numba.jit.lanes import LANES, vector_address

_ROW_VECTOR, _CODE_VECTOR = ir.VectorType(I32, LANES), ir.VectorType(I8, LANES)

# For each mask of eight bits: the lanes that it has set, followed by the others.
_MASK_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_CHOSEN_LANES = np.argsort(1 - _MASK_BITS, axis=1, kind="stable").astype(np.uint8)


def _emit_vector(builder: Any, vector_type: Any, values: list[Any]) -> Any:
    vector = vector_type(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, I32(lane))
    return vector


def _test_eight(codes: Bytes, rows: Ints, first: int, last: int) -> int:
    """A bit for each of `rows[:8]`: whether its code is from `first` to `last`."""
    # A byte that is below `first` wraps around to a large offset, so one comparison serves.
    offsets = [(codes[rows[lane]] - first) % 256 for lane in range(LANES)]
    return sum(1 << lane for lane in range(LANES) if offsets[lane] <= (last - first) % 256)


@compiled_form(_test_eight)
def _test_eight_compiled(_: Any, codes: Any, rows: Any, first: Any, last: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        codes, rows, first, last = args
        found = []
        for lane in range(LANES):
            # Atomic loads stay scalar, which is quicker than unpacking one vector load.
            address = element_address(context, builder, rows, I64(lane))
            row = builder.zext(builder.load_atomic(address, "unordered", 4), I64)
            found.append(builder.load(element_address(context, builder, codes, row)))
        low = _emit_vector(builder, _CODE_VECTOR, [builder.trunc(first, I8)] * LANES)
        high = _emit_vector(builder, _CODE_VECTOR, [builder.trunc(last, I8)] * LANES)
        offsets = builder.sub(_emit_vector(builder, _CODE_VECTOR, found), low)
        inside = builder.icmp_unsigned("<=", offsets, builder.sub(high, low))
        return builder.zext(builder.bitcast(inside, I8), I64)

    return types.int64(codes, rows, types.int64, types.int64), emit


def _keep_eight(target: Ints, rows: Ints, mask: int) -> int:
    """Writes eight rows to `target`, first those that the mask has set. Returns their number."""
    target.run(0, LANES)[:] = rows.run(0, LANES)[_CHOSEN_LANES[mask]]
    return mask.bit_count()


@compiled_form(_keep_eight)
def _keep_eight_compiled(_: Any, target: Any, rows: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target, rows, mask = args
        constant = cgutils.make_bytearray(_CHOSEN_LANES.tobytes())
        table = context.insert_unique_const(builder.module, "chosen_lanes", constant)
        entry = builder.gep(builder.bitcast(table, _CODE_VECTOR.as_pointer()), [mask])
        lanes = builder.zext(builder.load(entry, align=1), _ROW_VECTOR)
        source = vector_address(context, builder, rows, I64(0), _ROW_VECTOR, LANES)
        values = builder.load(source, align=4)
        # On AVX2, LLVM makes one `vpermd` of these eight picks.
        picks = [builder.extract_element(lanes, I32(lane)) for lane in range(LANES)]
        moved = [builder.extract_element(values, pick) for pick in picks]
        destination = vector_address(context, builder, target, I64(0), _ROW_VECTOR, LANES)
        builder.store(_emit_vector(builder, _ROW_VECTOR, moved), destination, align=4)
        return builder.ctpop(mask)

    return types.int64(target, rows, types.int64), emit


@helper
def stable_partition(
    rows: Ints, target: Ints, codes: Bytes, first: int, last: int, spill: Ints
) -> int:
    """Copies uint32 `rows` to `target`, which may be the same, and returns how many go left.

    Those come first. A row goes right if its code is from `first` to `last`, at most 255.
    `spill` is scratch space for as many rows.
    """
    n_left, n_right = 0, 0
    n_in_groups = len(rows) - len(rows) % LANES
    for position in range(0, n_in_groups, LANES):
        right = _test_eight(codes, rows[position:], first, last)
        n_right += _keep_eight(spill[n_right:], rows[position:], right)
        n_left += _keep_eight(target[n_left:], rows[position:], right ^ 0xFF)
    for position in range(n_in_groups, len(rows)):
        # Writing to both sides and advancing one is quicker than a branch that cannot be guessed.
        row = rows[position]
        right = (first <= codes[row]) & (codes[row] <= last)
        target[n_left], spill[n_right] = row, row
        n_left, n_right = n_left + 1 - right, n_right + right
    copy(target[n_left:], spill, n_right)
    return n_left
