"""A stable partition of row numbers, eight at a time and with no branch on the data.

The vector operations are portable LLVM IR. On AVX2 a selection of lanes is one `vpermd`.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from xgb_numba.jit.buffers import Bytes, Ints, element_address
from xgb_numba.jit.decorators import helper
from xgb_numba.jit.intrinsics import I32, I64, copy

LANES = 8
_I8 = ir.IntType(8)
_ROWS, _CODES = ir.VectorType(I32, LANES), ir.VectorType(_I8, LANES)

# For each mask of eight bits, the lanes that it has set, followed by the others.
_MASK_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_CHOSEN_LANES = np.argsort(1 - _MASK_BITS, axis=1, kind="stable")


def _vector(builder: Any, kind: Any, values: list[Any]) -> Any:
    vector = kind(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, I32(lane))
    return vector


def _data(context: Any, builder: Any, buffer: Any, value: Any, index: Any) -> Any:
    return element_address(context, builder, types.none(buffer, types.int64), (value, index))


@intrinsic
def _test_eight(_: Any, codes: Any, rows: Any, first: Any, last: Any) -> Any:
    """A bit for each of `rows[:8]`: whether its code is from `first` to `last`."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        found = []
        for lane in range(LANES):
            # Atomic loads stay scalar, which is quicker than unpacking one vector load.
            row = builder.load_atomic(
                _data(context, builder, rows, args[1], I64(lane)), "unordered", 4
            )
            found.append(
                builder.load(_data(context, builder, codes, args[0], builder.zext(row, I64)))
            )
        low, high = (
            _vector(builder, _CODES, [builder.trunc(end, _I8)] * LANES) for end in args[2:]
        )
        offsets = builder.sub(_vector(builder, _CODES, found), low)
        inside = builder.icmp_unsigned("<=", offsets, builder.sub(high, low))
        return builder.zext(builder.bitcast(inside, _I8), I64)

    return types.int64(codes, rows, types.int64, types.int64), lower


@intrinsic
def _keep_eight(_: Any, target: Any, rows: Any, mask: Any) -> Any:
    """Writes eight rows to `target`, first those that the mask has set. Returns their number."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        _data(context, builder, target, args[0], I64(LANES - 1))  # for the bounds check
        to, origin = (
            builder.bitcast(_data(context, builder, kind, value, I64(0)), _ROWS.as_pointer())
            for kind, value in ((target, args[0]), (rows, args[1]))
        )
        constant = cgutils.make_bytearray(_CHOSEN_LANES.astype(np.uint8).tobytes())
        table = context.insert_unique_const(builder.module, "chosen_lanes", constant)
        entry = builder.gep(builder.bitcast(table, _CODES.as_pointer()), [args[2]])
        lanes = builder.zext(builder.load(entry, align=1), _ROWS)
        values = builder.load(origin, align=4)
        picks = [builder.extract_element(lanes, I32(lane)) for lane in range(LANES)]
        moved = _vector(builder, _ROWS, [builder.extract_element(values, pick) for pick in picks])
        builder.store(moved, to, align=4)
        return builder.ctpop(args[2])

    return types.int64(target, rows, types.int64), lower


@helper
def sieve(rows: Ints, target: Ints, codes: Bytes, first: int, last: int, spill: Ints) -> int:
    """Copies uint32 `rows` to `target`, which may be the same, and returns how many go left.

    Those come first. A row goes right if its code is from `first` to `last`, at most 255.
    """
    n_left, n_right, n_whole = 0, 0, len(rows) & -LANES
    for position in range(0, n_whole, LANES):
        right = _test_eight(codes, rows[position:], first, last)
        n_right += _keep_eight(spill[n_right:], rows[position:], right)
        n_left += _keep_eight(target[n_left:], rows[position:], right ^ 0xFF)
    for position in range(n_whole, len(rows)):
        # Writing to both sides and advancing one is quicker than a branch that cannot be guessed.
        row = rows[position]
        right = (first <= codes[row]) & (codes[row] <= last)
        target[n_left], spill[n_right] = row, row
        n_left, n_right = n_left + 1 - right, n_right + right
    copy(target[n_left:], spill, n_right)
    return n_left
