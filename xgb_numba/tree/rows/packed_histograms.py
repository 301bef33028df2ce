"""Histograms of the features in packed rows. Most of a large fit's time is spent here.

In effect, it does this for each of a node's rows and each channel of a panel:

    histogram[channel][code of the row in that channel] += sums of the row

All 64 histograms of a panel would not fit in the L1 cache, but the eight of one word do. So a
chunk of rows is added one word at a time. The first pass has to fetch the rows, which lie
scattered. While it waits for them, it adds their first word and copies the rest into *stripes*,
which the later passes read straight through:

    scratch  | the rows' sums (two stripes) | word 1 of each row | word 2 of each row | ...
"""

from xgb_numba.binning.layout import EXTRA_CELLS
from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.intrinsics import prefetch, shift_right
from xgb_numba.tree.fixed_point import (
    NO_SUMS,
    Sums,
    add_sums,
    clear_sums,
    plus,
    read_sums,
    write_sums,
)
from xgb_numba.tree.growing_tree import NONE
from xgb_numba.tree.histogram_layout import (
    CHANNEL_CELLS,
    MIN_CHANNELS,
    channel_members,
    channel_size,
)
from xgb_numba.tree.rows.columns import codes_of
from xgb_numba.tree.rows.histograms import HistogramBuilder, Work, build_column, work_of_task
from xgb_numba.tree.rows.packed_rows import (
    CHANNELS_PER_WORD,
    WORDS_PER_PANEL,
    first_channel,
    panel_stride,
    panel_words,
    words_per_row,
)
from xgb_numba.tree.rows.partition import LOOK_AHEAD, SEGMENTS_PER_SLICE, sampled_rows, span_of

_CHUNK_ROWS = 1024
# A stripe is a little longer than a chunk, so that stripes fall in different sets of the L1 cache.
_STRIPE_WORDS = _CHUNK_ROWS + 8
SCRATCH_WORDS = (WORDS_PER_PANEL + 2) * _STRIPE_WORDS


@inline
def _add_word(cells: Ints, codes: int, sums: Sums, n_channels: int, n_words: int) -> None:
    """Adds a row to the histograms of a word's channels. The compiler unrolls this loop."""
    for channel in range(CHANNELS_PER_WORD):
        # Each test that is left after unrolling costs 2%, so the first channels have none.
        if channel < MIN_CHANNELS or channel < n_channels:
            code = shift_right(codes, 8 * channel) & 0xFF
            add_sums(cells, channel * CHANNEL_CELLS + 1 + code, n_words, sums)


@inline
def _first_pass(
    builder: HistogramBuilder,
    cells: Ints,
    packed: Ints,
    rows: Ints,
    n_rows: int,
    stripes: Ints,
    stride: int,
    n_channels: int,
) -> None:
    """Adds the first word of each row, and copies its sums and its other words to the stripes."""
    n_words, row_sums = builder.n_words, builder.row_sums
    next_codes = packed[rows[0] * stride]
    for position in range(n_rows):
        # The codes are read a row early, so that no store's address has to wait for a load.
        codes, next_codes = next_codes, packed[rows[position + 1] * stride]
        row, row_ahead = rows[position], rows[position + LOOK_AHEAD]
        prefetch(packed, row_ahead * stride)
        if 4 < stride < WORDS_PER_PANEL:  # Such a row may reach into a second cache line.
            prefetch(packed, row_ahead * stride + stride - 1)
        prefetch(row_sums, row_ahead * n_words)
        sums = read_sums(row_sums, row, n_words)
        if stride > 1:
            write_sums(stripes, position, n_words, sums)
        for word in range(1, WORDS_PER_PANEL):  # A loop of constant length is unrolled.
            if word < stride:
                stripes[(word + 1) * _STRIPE_WORDS + position] = packed[row * stride + word]
        _add_word(cells, codes, sums, n_channels, n_words)


@inline
def _later_pass(cells: Ints, codes: Ints, row_sums: Ints, n_channels: int, n_words: int) -> None:
    """Adds one more word of each row, from the stripes."""
    for position in range(len(codes)):
        sums = read_sums(row_sums, position, n_words)
        _add_word(cells, codes[position], sums, n_channels, n_words)


@helper
def _add_chunk(
    builder: HistogramBuilder,
    panel: int,
    channel_cells: Ints,
    rows: Ints,
    n_rows: int,
    stripes: Ints,
) -> None:
    """Adds the first `n_rows` of `rows` to the histograms of a panel's channels.

    The branches of each `if` here do the same thing. Giving the common cases their numbers as
    constants compiles them to loops without tests.
    """
    layout, n_words = builder.layout, builder.n_words
    packed, stride = panel_words(builder, panel), panel_stride(layout, panel)
    first_word = panel * WORDS_PER_PANEL
    for word in range(min(words_per_row(layout) - first_word, WORDS_PER_PANEL)):
        channel = first_channel(layout, first_word + word)
        n_channels = first_channel(layout, first_word + word + 1) - channel
        cells = channel_cells[channel * CHANNEL_CELLS * n_words :]
        if word > 0:
            codes = stripes[(word + 1) * _STRIPE_WORDS :][:n_rows]
            if n_channels == CHANNELS_PER_WORD:
                _later_pass(cells, codes, stripes, CHANNELS_PER_WORD, n_words)
            else:
                _later_pass(cells, codes, stripes, n_channels, n_words)
        elif stride == 1:
            _first_pass(builder, cells, packed, rows, n_rows, stripes, 1, n_channels)
        elif stride == 2:
            _first_pass(builder, cells, packed, rows, n_rows, stripes, 2, n_channels)
        elif stride == 4:
            _first_pass(builder, cells, packed, rows, n_rows, stripes, 4, CHANNELS_PER_WORD)
        elif stride == 5:
            _first_pass(builder, cells, packed, rows, n_rows, stripes, 5, CHANNELS_PER_WORD)
        elif stride == 6:
            _first_pass(builder, cells, packed, rows, n_rows, stripes, 6, CHANNELS_PER_WORD)
        else:  # Three words are padded to four, and seven to eight, so only this case is left.
            _first_pass(builder, cells, packed, rows, n_rows, stripes, 8, CHANNELS_PER_WORD)


@helper
def _unbundle(builder: HistogramBuilder, members: Ints, joint: Ints, histogram: Ints) -> None:
    """Fills the cells of a bundle's features from their joint histogram, which it uses up.

    The feature in the highest digit has one stretch of the joint histogram for each of its codes.
    A stretch's total is that code's cell, and the stretches added together are the joint histogram
    of the remaining features:

        joint, with b in the highest digit    | a=0  a=1  a=2 | a=0  a=1  a=2 |
                                                    b=0             b=1
    """
    layout, n_words = builder.layout, builder.n_words
    stretch_cells = channel_size(layout, members)
    for member in range(len(members) - 1, -1, -1):
        feature = layout.features[members[member]]
        cells = histogram[layout.first_cells[members[member]] * n_words :]
        clear_sums(cells, feature.n_bins + EXTRA_CELLS, n_words)
        stretch_cells //= feature.n_codes
        for code in range(feature.n_codes):
            stretch = joint[code * stretch_cells * n_words :]
            total = NO_SUMS
            for cell in range(stretch_cells):
                total = plus(total, read_sums(stretch, cell, n_words))
            add_sums(cells, code + 1, n_words, total)
            if code > 0:
                for word in range(stretch_cells * n_words):
                    joint[word] += stretch[word]


@inline
def _build_by_words(builder: HistogramBuilder, work: Work, channels: range, thread: int) -> None:
    """Fills a panel's cells from the packed rows."""
    layout, partition, n_words = builder.layout, builder.partition, builder.n_words
    channel_cells = work.histogram[layout.first_channel_cell * n_words :]
    for channel in channels:
        n_cells = channel_size(layout, channel_members(layout, channel)) + EXTRA_CELLS
        clear_sums(channel_cells[channel * CHANNEL_CELLS * n_words :], n_cells, n_words)

    stripes = builder.scratch[thread * SCRATCH_WORDS :]
    for slice_index in work.slices:
        span = span_of(partition, slice_index * SEGMENTS_PER_SLICE, work.node_id)
        for start in range(span.start, span.stop, _CHUNK_ROWS):
            rows, n_rows = partition.row_ids[start:], min(_CHUNK_ROWS, span.stop - start)
            _add_chunk(builder, work.portion, channel_cells, rows, n_rows, stripes)

    for channel in channels:
        members = channel_members(layout, channel)
        if len(members) > 1:
            joint = channel_cells[(channel * CHANNEL_CELLS + 1) * n_words :]
            _unbundle(builder, members, joint, work.histogram)


@task
def build_packed(builder: HistogramBuilder, index: int, thread: int) -> None:
    """Fills the cells of the features in one panel."""
    layout = builder.layout
    work = work_of_task(builder, index, builder.max_panels)
    if work.node_id == NONE or layout.n_channels == 0:
        return
    start = first_channel(layout, work.portion * WORDS_PER_PANEL)
    stop = first_channel(layout, (work.portion + 1) * WORDS_PER_PANEL)
    n_rows = 0
    for slice_index in work.slices:
        n_rows += len(sampled_rows(builder.partition, slice_index, work.node_id))
    if n_rows >= layout.min_packed_rows:
        _build_by_words(builder, work, range(start, stop), thread)
    else:
        for position in range(layout.channel_starts[start], layout.channel_starts[stop]):
            feature = layout.packed_features[position]
            build_column(builder, work, feature, codes_of(builder.columns, feature))
