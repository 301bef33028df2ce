"""A batch of rows, and its values as the integer keys that prediction compares.

A *tile* holds the keys of eight rows, feature by feature. Only features that the trees use have a
place in it, which is their *slot*.
"""

from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import helper, inline
from xgb_numba.jit.keys import NAN_KEY, key_of
from xgb_numba.jit.lanes import LANES, as_bits, gather, load, store
from xgb_numba.jit.structs import Struct

TILE_ROWS = LANES


class Batch(Struct):
    """Some rows of a table, where their results go, and room to work on them."""

    values: Floats  # dense: the cell of a row and a feature is at a multiple of each step
    row_step: int
    feature_step: int
    row_starts: Ints  # sparse: where each row's values start, and their features
    features: Ints
    fill_key: int
    n_rows: int
    block_rows: int  # to a task
    margins: Floats  # (outputs, output_step), from this batch's first row
    output_step: int
    leaves: Ints  # (rows, trees); empty unless wanted
    keys: Ints  # (threads, keys_per_thread)
    keys_per_thread: int
    nodes: Ints  # (threads, nodes_per_thread): where each walk is
    nodes_per_thread: int


@inline
def _put(tiles: Ints, start: int, values: Floats) -> int:
    """Stores the keys of some lanes. Returns a bit for each that is missing."""
    keys = key_of(values)
    store(tiles, start, keys)
    return as_bits(keys == NAN_KEY)


@helper
def fill_tiles(batch: Batch, used: Ints, first: int, count: int, tiles: Ints) -> bool:
    """Reads `count` dense rows in the order that they lie in. Returns whether a key is missing."""
    row_step, feature_step, missing = batch.row_step, batch.feature_step, 0
    n_by_column = count & -TILE_ROWS if row_step == 1 else 0
    for slot in range(len(used) if n_by_column else 0):
        column = batch.values[used[slot] * feature_step + first :]
        for row in range(0, n_by_column, TILE_ROWS):
            missing |= _put(tiles, row * len(used) + slot * TILE_ROWS, load(column, row))
    for row in range(n_by_column, count, TILE_ROWS):
        rows, tile = batch.values[(first + row) * row_step :], tiles[row * len(used) :]
        last = (count - 1 - row) * row_step  # which a tile that is short of rows repeats
        for slot in range(len(used)):
            values = gather(rows[used[slot] * feature_step :], row_step, last)
            missing |= _put(tile, slot * TILE_ROWS, values)
    return missing != 0
