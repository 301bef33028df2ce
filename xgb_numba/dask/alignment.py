"""Matches the rows of X to those of y, the weights and the margins, however each is partitioned.

    X    | block 0     | block 1       |
    y    | block 0 | block 1 | block 2 |

Here X's block 1 goes with two pieces of y: the end of its block 1, and all of its block 2.
"""

from typing import NamedTuple

import numpy as np

from xgb_numba.tables.schema import MAX_ROWS

# The collections that come beside X, in the order of `Inputs`.
SIDE_NAMES = ("y", "sample_weight", "base_margin", "qid")


class Piece(NamedTuple):
    """Some rows of one block of a collection that comes beside X."""

    block: int
    start: int
    stop: int


class Partition(NamedTuple):
    """A block of X that has rows, and where the values that go with them lie."""

    block: int
    first_row: int
    n_rows: int
    pieces: tuple[list[Piece], ...]  # for each of SIDE_NAMES; empty for one that was not given


def align(x_lengths: list[int], side_lengths: list[list[int]]) -> list[Partition]:
    """From the length of each block of X, and of each of SIDE_NAMES."""
    n_rows = sum(x_lengths)
    if not 0 < n_rows <= MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows, but needs from 1 to {MAX_ROWS:,}.")
    for name, lengths in zip(SIDE_NAMES, side_lengths, strict=True):
        if lengths and sum(lengths) != n_rows:
            raise ValueError(f"{name} has {sum(lengths):,} rows, but X has {n_rows:,}.")
    side_starts = [np.cumsum([0, *lengths]) for lengths in side_lengths]
    partitions, first_row = [], 0
    for block, length in enumerate(x_lengths):
        if length:
            pieces = tuple(_pieces(starts, first_row, first_row + length) for starts in side_starts)
            partitions.append(Partition(block, first_row, length, pieces))
        first_row += length
    return partitions


def _pieces(starts: np.ndarray, first_row: int, stop_row: int) -> list[Piece]:
    """Where those rows lie. `starts` has each block's first row, and last the number of rows."""
    first_block = starts.searchsorted(first_row, "right") - 1
    stop_block = min(int(starts.searchsorted(stop_row)), len(starts) - 1)
    pieces = []
    for block in range(first_block, stop_block):
        start = max(first_row, starts[block]) - starts[block]
        stop = min(stop_row, starts[block + 1]) - starts[block]
        if start < stop:
            pieces.append(Piece(block, int(start), int(stop)))
    return pieces
