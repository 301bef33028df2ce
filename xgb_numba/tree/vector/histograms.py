"""Sums a node's rows by bin, for all outputs in one pass.

The work is divided as for one output, except that a portion of the packed features is one word of
the packed rows. Its eight histograms are as much as a cache holds, now that cells are long.
"""

import numpy as np

from xgb_numba.binning.layout import EXTRA_CELLS
from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.intrinsics import prefetch, reinterpret, shift_right
from xgb_numba.jit.lanes import store
from xgb_numba.jit.quads import QUAD, load_quad
from xgb_numba.jit.structs import Struct
from xgb_numba.tree.growing_tree import NONE
from xgb_numba.tree.histogram_layout import CHANNEL_CELLS, channel_members, channel_size
from xgb_numba.tree.rows.columns import codes_of
from xgb_numba.tree.rows.histograms import HistogramBuilder, Work, work_of_task
from xgb_numba.tree.rows.packed_rows import (
    CHANNELS_PER_WORD,
    WORDS_PER_PANEL,
    first_channel,
    panel_stride,
    panel_words,
    words_per_row,
)
from xgb_numba.tree.rows.partition import sampled_rows
from xgb_numba.tree.vector.cells import add_cells, cell_at, clear_cells

_LOOK_AHEAD = 12  # rows


class VectorBuilder(Struct):
    builder: HistogramBuilder  # for its layout, its codes and its division of the work
    row_cells: Ints  # (rows, n_words)
    n_words: int
    max_packed_words: int  # of a packed row


@inline
def _cleared_cells(job: VectorBuilder, work: Work, feature: int) -> Ints:
    """Clears a feature's own cells, and returns them."""
    layout = job.builder.layout
    n_cells = layout.features[feature].n_bins + EXTRA_CELLS
    cells = work.histogram[layout.first_cells[feature] * job.n_words :][: n_cells * job.n_words]
    clear_cells(cells)
    return cells


@inline
def _add_rows(
    job: VectorBuilder, rows: Ints, packed: Ints, stride: int, n_channels: int, cells: Ints
) -> None:
    """Adds rows to the histograms of a word's channels. The compiler unrolls the inner loop."""
    n_words, row_cells = job.n_words, job.row_cells
    for position in range(len(rows)):
        row, row_ahead = rows[position], rows[min(position + _LOOK_AHEAD, len(rows) - 1)]
        prefetch(packed, row_ahead * stride)
        codes = packed[row * stride]
        for word in range(0, n_words, QUAD):
            prefetch(row_cells, row_ahead * n_words + word)
            sums = load_quad(row_cells, row * n_words + word)
            for channel in range(CHANNELS_PER_WORD):
                if channel < n_channels:
                    code = shift_right(codes, 8 * channel) & 0xFF
                    place = (channel * CHANNEL_CELLS + 1 + code) * n_words + word
                    store(cells, place, load_quad(cells, place) + sums)


@helper
def _unbundle(job: VectorBuilder, work: Work, members: Ints, joint: Ints) -> None:
    """Fills the cells of a bundle's features, by the method drawn in `rows.packed_histograms`."""
    layout, n_words = job.builder.layout, job.n_words
    stretch_cells = channel_size(layout, members)
    for member in range(len(members) - 1, -1, -1):
        cells = _cleared_cells(job, work, members[member])
        n_codes = layout.features[members[member]].n_codes
        stretch_cells //= n_codes
        for code in range(n_codes):
            stretch = joint[code * stretch_cells * n_words :]
            for cell in range(stretch_cells):
                add_cells(cell_at(cells, code + 1, n_words), stretch[cell * n_words :])
            if code > 0:
                add_cells(joint[: stretch_cells * n_words], stretch)


@task
def build_packed_vectors(job: VectorBuilder, index: int, thread: int) -> None:
    """Fills the cells of the features in one word of the packed rows."""
    builder, layout, n_words = job.builder, job.builder.layout, job.n_words
    work = work_of_task(builder, index, job.max_packed_words)
    if work.node_id == NONE or work.portion >= words_per_row(layout):
        return
    first = first_channel(layout, work.portion)
    n_channels = first_channel(layout, work.portion + 1) - first
    cells = work.histogram[(layout.first_channel_cell + first * CHANNEL_CELLS) * n_words :]
    for channel in range(n_channels):
        n_cells = channel_size(layout, channel_members(layout, first + channel)) + EXTRA_CELLS
        clear_cells(cells[channel * CHANNEL_CELLS * n_words :][: n_cells * n_words])

    panel = work.portion // WORDS_PER_PANEL
    packed = panel_words(builder, panel)[work.portion % WORDS_PER_PANEL :]
    for slice_index in work.slices:
        rows = sampled_rows(builder.partition, slice_index, work.node_id)
        _add_rows(job, rows, packed, panel_stride(layout, panel), n_channels, cells)

    for channel in range(n_channels):
        members = channel_members(layout, first + channel)
        if len(members) > 1:
            _unbundle(job, work, members, cells[(channel * CHANNEL_CELLS + 1) * n_words :])


@helper
def _build_column(job: VectorBuilder, work: Work, feature: int, codes: Ints) -> None:
    """Fills one feature's cells from its column."""
    cells, n_words, row_cells = _cleared_cells(job, work, feature), job.n_words, job.row_cells
    for slice_index in work.slices:
        rows = sampled_rows(job.builder.partition, slice_index, work.node_id)
        for position in range(len(rows)):
            row = rows[position]
            add_cells(cell_at(cells, codes[row] + 1, n_words), row_cells[row * n_words :])


@task
def build_wide_vectors(job: VectorBuilder, index: int, thread: int) -> None:
    """Fills the cells of one feature whose codes need more than a byte."""
    builder = job.builder
    work = work_of_task(builder, index, builder.max_wide)
    if work.node_id == NONE or work.portion >= builder.layout.n_wide:
        return
    feature = builder.layout.wide_features[work.portion]
    codes = codes_of(builder.columns, feature)
    if builder.columns.features[feature].code_bytes == 2:
        _build_column(job, work, feature, reinterpret(codes, np.uint16))
    else:
        _build_column(job, work, feature, reinterpret(codes, np.uint32))


@task
def build_sparse_vectors(job: VectorBuilder, index: int, thread: int) -> None:
    """Fills the cells of a panel of sparse features, except for each one's common bin."""
    builder, n_words, row_cells = job.builder, job.n_words, job.row_cells
    first_cells, entry_cells = builder.sparse_first_cells, builder.sparse_cells
    work = work_of_task(builder, index, len(first_cells) - 1)
    if work.node_id == NONE:
        return
    panel, histogram = work.portion, work.histogram
    clear_cells(histogram[first_cells[panel] * n_words : first_cells[panel + 1] * n_words])
    row_starts = builder.sparse_row_starts[panel * (builder.partition.n_rows + 1) :]
    for slice_index in work.slices:
        rows = sampled_rows(builder.partition, slice_index, work.node_id)
        for position in range(len(rows)):
            row = rows[position]
            sums = row_cells[row * n_words :]
            for entry in range(row_starts[row], row_starts[row + 1]):
                add_cells(cell_at(histogram, entry_cells[entry], n_words), sums)
