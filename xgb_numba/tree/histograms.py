"""Sums the gradients of a node's rows by bin: the shared parts, and wide and sparse features."""

import numpy as np

from xgb_numba.binning.layout import EXTRA_CELLS
from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.intrinsics import add_pair, prefetch, reinterpret
from xgb_numba.jit.structs import Const, Struct
from xgb_numba.tree.arrangement import Arrangement
from xgb_numba.tree.messages import Messages
from xgb_numba.tree.partition import RUNS_PER_SLICE, Columns, Partition, rows_of


class Builder(Struct):
    columns: Columns
    arrangement: Arrangement
    partition: Partition
    messages: Messages
    words: Ints  # (rows, lanes): the encoded gradients
    packed: Ints  # the panels, one after another
    n_panels: int  # this and the next are the most that any tree uses
    n_wide: int
    gathered: Ints  # (threads, words): scratch
    # Sparse features, row-major, in panels that each cover a range of cells.
    sparse_bounds: Ints  # (panels + 1,)
    sparse_starts: Ints  # (panels, rows + 1)
    sparse_cells: Ints
    lanes: Const[int]


@helper
def assignment(builder: Builder, index: int, n_units: int) -> tuple[int, int, range, Ints]:
    """A task's node, its unit (a panel or a feature), its slices and its histogram.

    Tasks are numbered part by part, so that each thread tends to the rows it has in cache.
    A node that is not shared out falls to one part, and the other parts get a node of -1.
    """
    messages, n_slices = builder.messages, len(builder.partition.slice_starts) - 1
    part, number = index // n_units // messages.n_builds, index // n_units % messages.n_builds
    build = messages.builds[number]
    node, slot, first, stop = build.node, build.slot, 0, n_slices
    if build.n_parts > 1:
        first, stop = n_slices * part // build.n_parts, n_slices * (part + 1) // build.n_parts
        slot = build.spare + part - 1 if part > 0 else slot
    elif part != number * messages.max_parts // messages.n_builds:
        node = -1
    return (
        node,
        index % n_units,
        range(first, stop),
        messages.histograms[slot * messages.slot_words :],
    )


@inline
def clear(words: Ints, count: int) -> None:
    for word in range(count):
        words[word] = 0


@inline
def add_to(histogram: Ints, cell: int, first: int, second: int, lanes: int) -> None:
    if lanes == 1:
        histogram[cell] += first
    else:
        add_pair(histogram, 2 * cell, first, second)


@helper
def build_column(
    builder: Builder, feature: int, codes: Ints, node: int, slices: range, histogram: Ints
) -> None:
    lanes, words = builder.lanes, builder.words
    cells = histogram[builder.arrangement.cells[feature] * lanes :]
    clear(cells, (builder.columns.features[feature].n_bins + EXTRA_CELLS) * lanes)
    for slice_index in slices:
        rows = rows_of(builder.partition, slice_index * RUNS_PER_SLICE, node)
        for position in range(len(rows)):
            row = rows[position]
            add_to(cells, codes[row] + 1, words[row * lanes], words[row * lanes + lanes - 1], lanes)


@task
def build_wide(builder: Builder, index: int, thread: int) -> None:
    node, unit, slices, histogram = assignment(builder, index, builder.n_wide)
    if node < 0 or unit >= builder.arrangement.n_wide:
        return
    feature, columns = builder.arrangement.wide[unit], builder.columns
    codes = columns.codes[columns.starts[feature] :]
    if columns.features[feature].width == 2:
        build_column(builder, feature, reinterpret(codes, np.uint16), node, slices, histogram)
    else:
        build_column(builder, feature, reinterpret(codes, np.uint32), node, slices, histogram)


@task
def build_sparse(builder: Builder, index: int, thread: int) -> None:
    """Leaves out each feature's common bin, which the search derives from the node's total."""
    lanes = builder.lanes
    bounds = builder.sparse_bounds
    words = builder.words
    cells = builder.sparse_cells
    node, panel, slices, histogram = assignment(builder, index, len(bounds) - 1)
    if node < 0:
        return
    clear(histogram[bounds[panel] * lanes :], (bounds[panel + 1] - bounds[panel]) * lanes)
    starts = builder.sparse_starts[panel * (len(builder.partition.order) + 1) :]
    for slice_index in slices:
        rows = rows_of(builder.partition, slice_index * RUNS_PER_SLICE, node)
        for position in range(len(rows)):
            prefetch(cells, starts[rows[min(position + 8, len(rows) - 1)]])
            row = rows[position]
            first, second = words[row * lanes], words[row * lanes + lanes - 1]
            for entry in range(starts[row], starts[row + 1]):
                add_to(histogram, cells[entry], first, second, lanes)
