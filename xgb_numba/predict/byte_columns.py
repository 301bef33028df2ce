"""Turns tiles into columns of bytes, on which every split is the test `byte & mask > limit`.

- A numeric column holds the rank of each value among up to 254 of the feature's thresholds.
  A missing value has the highest rank, or the lowest in a column for splits that send it left.
- A categorical column holds the answers of seven splits as bits, looked up by category.

The columns that are made from the same feature and the same thresholds form a *group*.
"""

from typing import Any

import numpy as np

from xgb_numba.jit.buffers import Bytes, Ints, Records
from xgb_numba.jit.decorators import helper, inline
from xgb_numba.jit.intrinsics import count_ones, select
from xgb_numba.jit.lanes import (
    BYTE_LANES,
    LANES,
    as_bits,
    load,
    load_spaced,
    store,
    to_bytes,
    where,
)
from xgb_numba.jit.structs import Const, Struct
from xgb_numba.predict.compact_forest import CompactForest, category_code
from xgb_numba.predict.tiles import TILE_ROWS

CUTS_PER_COLUMN = 254
SETS_PER_COLUMN = 7  # the eighth bit is the sign
# Bytes are signed, because that is how AVX2 compares them.
LOWEST_BYTE = -128
HIGHEST_BYTE = 127
_FEW_CUTS = 28  # up to this many, it is quickest to compare a key with each

GROUP = np.dtype(
    [
        ("used_index", np.int64),  # of its feature
        ("first_cut", np.int64),
        ("size", np.int64),  # the number of its cuts, or of its categories
        ("first_column", np.int64),
        ("is_category", np.int64),
    ]
)


class ByteColumns(Struct):
    """How to make each column. A *cut* here is the highest key that a split sends left.

    A group's cuts ascend. Its last is one that only a missing value is above, and is followed by
    the largest integer as far as the next multiple of eight.
    """

    groups: Records  # GROUP, and one more that ends the columns
    cuts: Ints
    # Added to keys and cuts, this makes them sort as signed numbers, which AVX2 can compare.
    sign_bit: int
    missing_is_lowest: Bytes  # for each column
    answer_starts: Ints  # for each column
    answers: Bytes  # for each category, then for any other category, then for missing
    block_rows: int
    has_masks: Const[bool]  # whether any column is categorical


@inline
def _count_below(keys: Any, cuts: Ints, stride: int) -> Any:
    """For each lane, counts the cuts below its key, looking at only every `stride`th cut."""
    counts = keys & 0
    for cut in range(stride - 1, len(cuts), stride):
        counts = where(keys > cuts[cut], counts + 1, counts)
    return counts


@inline
def _rank(keys: Any, cuts: Ints, n_cuts: int, scratch: Ints) -> Any:
    """For each of 64 lanes, counts the cuts below its key."""
    if n_cuts <= _FEW_CUTS:
        return _count_below(keys, cuts[:n_cuts], 1)
    # First skip whole sets of eight cuts, then compare each key with all of its next eight at once.
    ranks, stored_keys = scratch, scratch[BYTE_LANES:]
    store(ranks, 0, _count_below(keys, cuts[:n_cuts], LANES) * LANES)
    store(stored_keys, 0, keys)
    for row in range(BYTE_LANES):
        is_below = stored_keys[row] > load(cuts, ranks[row])
        ranks[row] += count_ones(as_bits(is_below))
    return load_spaced(ranks, LANES)


@inline
def _fill_ranks(
    columns: ByteColumns,
    index: int,
    keys: Ints,
    n_used: int,
    n_rows: int,
    out: Bytes,
    scratch: Ints,
) -> None:
    """Fills the one or two columns of a numeric group."""
    group = columns.groups[index]
    cuts, n_cuts, sign_bit = columns.cuts[group.first_cut :], group.size, columns.sign_bit
    ranks = out[group.first_column * columns.block_rows :]
    for row in range(0, n_rows, BYTE_LANES):
        signed_keys = load_spaced(keys[row * n_used :], n_used * TILE_ROWS) + sign_bit
        store(ranks, row, to_bytes(_rank(signed_keys, cuts, n_cuts, scratch)) + LOWEST_BYTE)

    # Only a group's last column can have missing as the lowest. It may also be the first.
    last_column = columns.groups[index + 1].first_column - 1
    if columns.missing_is_lowest[last_column]:
        target = out[last_column * columns.block_rows :]
        for row in range(0, n_rows, BYTE_LANES):
            some = load(ranks, row)
            store(target, row, where(some == n_cuts + LOWEST_BYTE, LOWEST_BYTE, some))


@inline
def _fill_answers(
    forest: CompactForest,
    columns: ByteColumns,
    index: int,
    keys: Ints,
    n_rows: int,
    out: Bytes,
    codes: Ints,
) -> None:
    """Fills the columns of a categorical group."""
    group = columns.groups[index]
    n_categories, n_used = group.size, forest.n_used
    for row in range(n_rows):
        row_in_tile = row % TILE_ROWS
        code = category_code(forest, keys[(row - row_in_tile) * n_used + row_in_tile])
        codes[row] = select(code == code, min(int(code), n_categories), n_categories + 1)
    for column in range(group.first_column, columns.groups[index + 1].first_column):
        answers = columns.answers[columns.answer_starts[column] :]
        target = out[column * columns.block_rows :]
        for row in range(n_rows):
            target[row] = answers[codes[row]]


@helper
def fill_columns(
    forest: CompactForest, columns: ByteColumns, tiles: Ints, n_rows: int, out: Bytes, scratch: Ints
) -> None:
    """Writes a block's columns to `out`. `scratch` has room for `n_rows` keys, and at least 128."""
    for index in range(len(columns.groups) - 1):
        group = columns.groups[index]
        keys = tiles[group.used_index * TILE_ROWS :]
        if columns.has_masks and group.is_category:
            _fill_answers(forest, columns, index, keys, n_rows, out, scratch)
        else:
            _fill_ranks(columns, index, keys, forest.n_used, n_rows, out, scratch)
