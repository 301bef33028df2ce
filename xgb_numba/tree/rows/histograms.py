"""Sums a node's rows by bin: how the work is divided, and the wide and the sparse features.

A task fills the cells of one *portion* of the features (a panel, or a wide feature) for one share
of one node's rows. `packed_histograms` has the features that fit a byte.
"""

from typing import NamedTuple

import numpy as np

from xgb_numba.binning.layout import EXTRA_CELLS
from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import helper, task
from xgb_numba.jit.intrinsics import prefetch, reinterpret
from xgb_numba.jit.structs import Const, Struct
from xgb_numba.tree.fixed_point import add_sums, clear_sums, read_sums
from xgb_numba.tree.growing_tree import NONE
from xgb_numba.tree.histogram_layout import HistogramLayout
from xgb_numba.tree.messages import Messages, histogram_in
from xgb_numba.tree.rows.columns import BinnedColumns, codes_of
from xgb_numba.tree.rows.partition import Partition, sampled_rows

_SPARSE_LOOK_AHEAD = 8  # rows


class HistogramBuilder(Struct):
    messages: Messages  # whose histograms are filled
    layout: HistogramLayout
    partition: Partition
    row_sums: Ints
    n_words: Const[int]

    columns: BinnedColumns
    max_wide: int  # the most wide features that any tree uses

    packed_rows: Ints  # the panels, one after another
    max_panels: int  # the most that any tree uses
    scratch: Ints  # (threads, scratch_words)
    scratch_words: int

    # The fields of `SparsePanels`.
    sparse_first_cells: Ints
    sparse_row_starts: Ints
    sparse_cells: Ints


class Work(NamedTuple):
    """What one task has to do."""

    node_id: int  # NONE if it has nothing to do
    portion: int
    slices: range
    histogram: Ints


@helper
def work_of_task(builder: HistogramBuilder, index: int, n_portions: int) -> Work:
    """Tasks are numbered by share, then by build, then by portion.

    Threads start on equal stretches of the tasks, so each tends to get the rows in its own cache.
    """
    messages = builder.messages
    portion = index % n_portions
    build_index = index // n_portions % messages.n_builds
    share = index // n_portions // messages.n_builds
    build = messages.builds[build_index]
    n_slices = len(builder.partition.slice_starts) - 1

    if build.n_shares == 1:
        # Such builds are dealt out among the shares, so that every thread gets some.
        is_dealt_here = share == build_index * messages.max_shares // messages.n_builds
        node_id = build.node if is_dealt_here else NONE
        return Work(node_id, portion, range(n_slices), histogram_in(messages, build.slot))
    slices = range(n_slices * share // build.n_shares, n_slices * (share + 1) // build.n_shares)
    slot = build.slot if share == 0 else build.first_spare_slot + share - 1
    return Work(build.node, portion, slices, histogram_in(messages, slot))


@helper
def build_column(builder: HistogramBuilder, work: Work, feature: int, codes: Ints) -> None:
    """Fills one feature's cells from its column. This is the plain form of every build."""
    n_words, row_sums = builder.n_words, builder.row_sums
    cells = work.histogram[builder.layout.first_cells[feature] * n_words :]
    clear_sums(cells, builder.columns.features[feature].n_bins + EXTRA_CELLS, n_words)
    for slice_index in work.slices:
        rows = sampled_rows(builder.partition, slice_index, work.node_id)
        for position in range(len(rows)):
            row = rows[position]
            add_sums(cells, codes[row] + 1, n_words, read_sums(row_sums, row, n_words))


@task
def build_wide(builder: HistogramBuilder, index: int, thread: int) -> None:
    """Fills the cells of one feature whose codes need more than a byte."""
    work = work_of_task(builder, index, builder.max_wide)
    if work.node_id == NONE or work.portion >= builder.layout.n_wide:
        return
    feature = builder.layout.wide_features[work.portion]
    codes = codes_of(builder.columns, feature)
    if builder.columns.features[feature].code_bytes == 2:
        build_column(builder, work, feature, reinterpret(codes, np.uint16))
    else:
        build_column(builder, work, feature, reinterpret(codes, np.uint32))


@task
def build_sparse(builder: HistogramBuilder, index: int, thread: int) -> None:
    """Fills the cells of a panel of sparse features, except for each one's common bin."""
    n_words, row_sums, entry_cells = builder.n_words, builder.row_sums, builder.sparse_cells
    first_cells = builder.sparse_first_cells
    work = work_of_task(builder, index, len(first_cells) - 1)
    if work.node_id == NONE:
        return
    panel, histogram = work.portion, work.histogram
    n_cells = first_cells[panel + 1] - first_cells[panel]
    clear_sums(histogram[first_cells[panel] * n_words :], n_cells, n_words)
    row_starts = builder.sparse_row_starts[panel * (builder.partition.n_rows + 1) :]
    for slice_index in work.slices:
        rows = sampled_rows(builder.partition, slice_index, work.node_id)
        for position in range(len(rows)):
            row_ahead = rows[min(position + _SPARSE_LOOK_AHEAD, len(rows) - 1)]
            prefetch(entry_cells, row_starts[row_ahead])
            row = rows[position]
            sums = read_sums(row_sums, row, n_words)
            for entry in range(row_starts[row], row_starts[row + 1]):
                add_sums(histogram, entry_cells[entry], n_words, sums)
