"""A batch of rows, and its values as the integer keys that prediction compares.

A *key* is an integer that sorts as its float does (see `jit.keys`). A *tile* holds the keys of
eight rows, for only those features that some split uses:

    | first used feature: rows 0 to 7 | second used feature: rows 0 to 7 | ...

A *block* is the rows of one task. Its tiles lie one after another.
"""

from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import helper, inline
from xgb_numba.jit.keys import NAN_KEY, key_of
from xgb_numba.jit.lanes import LANES, as_bits, gather, load, store
from xgb_numba.jit.structs import Struct

TILE_ROWS = LANES


class Batch(Struct):
    """Some rows of a table, where their results go, and scratch space to work on them."""

    n_rows: int
    block_rows: int

    # In a dense table, a value is at `row * row_stride + feature * feature_stride`.
    values: Floats
    row_stride: int
    feature_stride: int
    # A sparse table is in CSR form, and an entry that it leaves out has the key `fill_key`.
    row_starts: Ints
    entry_features: Ints
    fill_key: int

    margins: Floats  # (outputs, output_stride), starting at this batch's first row
    output_stride: int
    leaves: Ints  # (rows, trees), or empty if they are not wanted

    keys: Ints  # (threads, keys_per_thread)
    keys_per_thread: int
    positions: Ints  # (threads, positions_per_thread): the node that each walk has reached
    positions_per_thread: int


@inline
def _store_keys(tiles: Ints, start: int, values: Floats) -> int:
    """Stores the keys of eight values. Returns a bit for each value that is missing."""
    keys = key_of(values)
    store(tiles, start, keys)
    return as_bits(keys == NAN_KEY)


@helper
def fill_tiles(batch: Batch, used_features: Ints, first_row: int, n_rows: int, tiles: Ints) -> bool:
    """Writes the tiles of some dense rows. Returns whether any of their values is missing."""
    row_stride, feature_stride = batch.row_stride, batch.feature_stride
    n_used = len(used_features)
    missing_bits = 0

    # A column-major table is read a column at a time, as far as its rows fill whole tiles.
    n_done = 0
    if row_stride == 1:
        n_done = n_rows - n_rows % TILE_ROWS
        for used in range(n_used):
            column = batch.values[used_features[used] * feature_stride + first_row :]
            for row in range(0, n_done, TILE_ROWS):
                start = row * n_used + used * TILE_ROWS
                missing_bits |= _store_keys(tiles, start, load(column, row))

    for row in range(n_done, n_rows, TILE_ROWS):
        rows = batch.values[(first_row + row) * row_stride :]
        tile = tiles[row * n_used :]
        # A tile that is short of rows repeats the last one.
        last_row_offset = (n_rows - 1 - row) * row_stride
        for used in range(n_used):
            column = rows[used_features[used] * feature_stride :]
            values = gather(column, row_stride, last_row_offset)
            missing_bits |= _store_keys(tile, used * TILE_ROWS, values)
    return missing_bits != 0
