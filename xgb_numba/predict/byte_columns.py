"""Turns tiles into columns of bytes, on which every split is the test `byte & mask > limit`.

- A numeric column holds the rank of the value among up to 254 of the feature's thresholds. Missing
  is the lowest rank or the highest, according to the splits that read the column.
- A categorical column holds the answers of seven splits as bits, looked up by category.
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
from xgb_numba.predict.steps import Trees, code_of
from xgb_numba.predict.tiles import TILE_ROWS

EDGES_PER_COLUMN = 254
SPLITS_PER_COLUMN = 7  # the eighth bit is the sign
LOWEST, HIGHEST = -128, 127  # bytes are signed, as AVX2 compares them
_FEW_EDGES = 28  # up to which it is quickest to compare a key with each

# What some neighbouring columns are made from. `size` counts its edges, or its categories.
SOURCE = np.dtype(
    [(name, np.int64) for name in ("slot", "start", "size", "first_column", "is_category")]
)


class Columns(Struct):
    """An *edge* is the highest key that a split sends left, plus `sign`.

    A source's edges are in order. The last is one that only a missing value is above, and is
    followed by the largest integer as far as the next multiple of eight.
    """

    sources: Records  # SOURCE, and one more that ends the columns
    edges: Ints
    sign: int  # makes keys sort as signed numbers, the only kind that AVX2 compares
    forms: Ints  # numeric: whether missing goes left. Categorical: where its answers start
    answers: Bytes  # by category; then for any other category; then for missing
    block_rows: int
    has_masks: Const[bool]


@inline
def _count_below(keys: Any, edges: Ints, step: int) -> Any:
    """For each lane, how many of every `step`th edge are below its key."""
    counts = keys & 0
    for edge in range(step - 1, len(edges), step):
        counts = where(keys > edges[edge], counts + 1, counts)
    return counts


@inline
def _rank(keys: Any, edges: Ints, size: int, scratch: Ints) -> Any:
    if size <= _FEW_EDGES:
        return _count_below(keys, edges[:size], 1)
    # Counts whole groups of eight edges, then compares each key with all of the next at once.
    store(scratch, 0, _count_below(keys, edges[:size], LANES) * LANES)
    store(scratch, BYTE_LANES, keys)
    for row in range(BYTE_LANES):
        below = scratch[BYTE_LANES + row] > load(edges, scratch[row])
        scratch[row] += count_ones(as_bits(below))
    return load_spaced(scratch, LANES)


@inline
def _own_forms(columns: Columns, source: int) -> Ints:
    first, stop = columns.sources[source].first_column, columns.sources[source + 1].first_column
    return columns.forms[first:stop]


@inline
def _fill_ranks(
    trees: Trees, columns: Columns, index: int, keys: Ints, count: int, block: Bytes, scratch: Ints
) -> None:
    source, forms, n_slots = columns.sources[index], _own_forms(columns, index), trees.n_slots
    edges, size, sign = columns.edges[source.start :], source.size, columns.sign
    for row in range(0, count, BYTE_LANES):
        own = load_spaced(keys[row * n_slots :], n_slots * TILE_ROWS) + sign
        store(block, row, to_bytes(_rank(own, edges, size, scratch)) + LOWEST)
    if forms[len(forms) - 1]:  # the last column, which may be the first, has missing lowest
        last = block[(len(forms) - 1) * columns.block_rows :]
        for row in range(0, count, BYTE_LANES):
            ranks = load(block, row)
            store(last, row, where(ranks == size + LOWEST, LOWEST, ranks))


@inline
def _fill_answers(
    trees: Trees, columns: Columns, index: int, keys: Ints, count: int, block: Bytes, codes: Ints
) -> None:
    size, forms, n_slots = columns.sources[index].size, _own_forms(columns, index), trees.n_slots
    for row in range(count):
        code = code_of(trees, keys[(row & -TILE_ROWS) * n_slots + row % TILE_ROWS])
        codes[row] = select(code == code, min(int(code), size), size + 1)
    for column in range(len(forms)):
        answers, target = columns.answers[forms[column] :], block[column * columns.block_rows :]
        for row in range(count):
            target[row] = answers[codes[row]]


@helper
def fill_columns(
    trees: Trees, columns: Columns, tiles: Ints, count: int, block: Bytes, scratch: Ints
) -> None:
    """`scratch` has the dtype of the keys, and room for `count` of them and at least 64."""
    for index in range(len(columns.sources) - 1):
        source = columns.sources[index]
        keys = tiles[source.slot * TILE_ROWS :]
        own = block[source.first_column * columns.block_rows :]
        if columns.has_masks and source.is_category:
            _fill_answers(trees, columns, index, keys, count, own, scratch)
        else:
            _fill_ranks(trees, columns, index, keys, count, own, scratch)
