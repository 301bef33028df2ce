"""Histograms of the features that fit a byte. Most of a large fit's time is spent here.

These have a second, row-major copy of their bins: eight channels of a byte to a word, and up to
eight words (one cache line) to a row of a panel. One load feeds eight histograms, which fit in the
L1 cache together. A channel holds one feature, or a bundle of few-valued ones as the digits of one
number, whose joint histogram is then summed out into theirs.
"""

from xgb_numba.binning.layout import EXTRA_CELLS
from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.intrinsics import prefetch, shift_right
from xgb_numba.tree.arrangement import CHANNEL_CELLS, MIN_CHANNELS, channel_size
from xgb_numba.tree.histograms import Builder, add_to, assignment, build_column, clear
from xgb_numba.tree.partition import RUNS_PER_SLICE, rows_of, span_of

CHANNELS_PER_WORD = 8
WORDS_PER_PANEL = 8
LOOK_AHEAD = 24  # rows; about one trip to main memory

_BLOCK_ROWS = 1024
_STRIPE = _BLOCK_ROWS + 8  # so that stripes do not compete for one set of the L1 cache
GATHERED_WORDS = (WORDS_PER_PANEL + 2) * _STRIPE
_PACK_ROWS = 256


@inline
def word_count(n_channels: int) -> int:
    return (n_channels + CHANNELS_PER_WORD - 1) // CHANNELS_PER_WORD


@inline
def panel_stride(n_words: int, panel: int) -> int:
    """Words to a row: rounded up where that cheaply keeps rows from straddling cache lines."""
    held = min(n_words - panel * WORDS_PER_PANEL, WORDS_PER_PANEL)
    return held + ((held == 3) | (held == 7))


@inline
def _first_channel(builder: Builder, word: int) -> int:
    """Words are full, except that the last takes from the one before if it would be too short."""
    n_channels = builder.arrangement.n_channels
    first = word * CHANNELS_PER_WORD
    return n_channels if first >= n_channels else min(first, max(n_channels - MIN_CHANNELS, 0))


@inline
def _members(builder: Builder, channel: int) -> Ints:
    """From the lowest digit to the highest."""
    starts = builder.arrangement.channel_starts
    return builder.arrangement.narrow[starts[channel] : starts[channel + 1]]


@helper
def _join_word(builder: Builder, word: int, start: int, joined: Ints) -> None:
    columns, first = builder.columns, _first_channel(builder, word)
    clear(joined, len(joined))
    for channel in range(first, _first_channel(builder, word + 1)):
        members, place = _members(builder, channel), 1
        for member in range(len(members)):
            codes = columns.codes[columns.starts[members[member]] + start :]
            shift = 8 * (channel - first)
            for row in range(len(joined)):
                joined[row] += codes[row] * (place & 0xFF) << shift
            place *= columns.features[members[member]].n_codes


@task
def pack_rows(builder: Builder, slice_index: int, thread: int) -> None:
    """Fills `packed` from the columns of the narrow features in use."""
    starts, n_rows = builder.partition.slice_starts, len(builder.partition.order)
    n_words = word_count(builder.arrangement.n_channels)
    for start in range(starts[slice_index], starts[slice_index + 1], _PACK_ROWS):
        count = min(_PACK_ROWS, starts[slice_index + 1] - start)
        joined = builder.gathered[thread * GATHERED_WORDS :][:count]
        for word in range(n_words):
            _join_word(builder, word, start, joined)
            panel = word // WORDS_PER_PANEL
            stride = panel_stride(n_words, panel)
            target = builder.packed[panel * WORDS_PER_PANEL * n_rows + word % WORDS_PER_PANEL :]
            for row in range(count):
                target[(start + row) * stride] = joined[row]


@inline
def _add_word(cells: Ints, codes: int, first: int, second: int, width: int, lanes: int) -> None:
    for channel in range(CHANNELS_PER_WORD):
        if channel < MIN_CHANNELS or channel < width:  # each test that remains costs 2%
            code = shift_right(codes, 8 * channel) & 0xFF
            add_to(cells, channel * CHANNEL_CELLS + 1 + code, first, second, lanes)


@inline
def _first_pass(
    builder: Builder,
    cells: Ints,
    packed: Ints,
    stride: int,
    rows: Ints,
    count: int,
    stripes: Ints,
    width: int,
) -> None:
    """Adds each row's first word while it waits for memory, and lays out the rest in stripes."""
    lanes, words = builder.lanes, builder.words
    for position in range(count):
        ahead, row = rows[position + LOOK_AHEAD], rows[position]
        prefetch(packed, ahead * stride)
        prefetch(words, ahead * lanes)
        first, second = words[row * lanes], words[row * lanes + lanes - 1]
        if stride > 1:
            stripes[position * lanes], stripes[position * lanes + lanes - 1] = first, second
        for word in range(1, WORDS_PER_PANEL):
            if word < stride:
                stripes[(word + 1) * _STRIPE + position] = packed[row * stride + word]
        _add_word(cells, packed[row * stride], first, second, width, lanes)


@inline
def _later_pass(builder: Builder, cells: Ints, stripe: Ints, sums: Ints, width: int) -> None:
    lanes = builder.lanes
    for position in range(len(stripe)):
        first, second = sums[position * lanes], sums[position * lanes + lanes - 1]
        _add_word(cells, stripe[position], first, second, width, lanes)


@helper
def _add_rows(
    builder: Builder, panel: int, cells: Ints, rows: Ints, count: int, stripes: Ints
) -> None:
    """`cells` start at the first channel of all."""
    n_words, word = word_count(builder.arrangement.n_channels), panel * WORDS_PER_PANEL
    packed = builder.packed[word * len(builder.partition.order) :]
    stride = panel_stride(n_words, panel)
    for turn in range(min(n_words - word, WORDS_PER_PANEL)):
        first = _first_channel(builder, word + turn)
        width = _first_channel(builder, word + turn + 1) - first
        own = cells[first * CHANNEL_CELLS * builder.lanes :]
        stripe = stripes[(turn + 1) * _STRIPE :][:count]
        # The common cases, as constants, are spared the tests of the general loops.
        if turn > 0 and width == CHANNELS_PER_WORD:
            _later_pass(builder, own, stripe, stripes, CHANNELS_PER_WORD)
        elif turn > 0:
            _later_pass(builder, own, stripe, stripes, width)
        elif stride == 1:
            _first_pass(builder, own, packed, 1, rows, count, stripes, width)
        elif stride == 2:
            _first_pass(builder, own, packed, 2, rows, count, stripes, width)
        elif stride == WORDS_PER_PANEL:
            _first_pass(
                builder, own, packed, WORDS_PER_PANEL, rows, count, stripes, CHANNELS_PER_WORD
            )
        else:
            _first_pass(builder, own, packed, stride, rows, count, stripes, width)


@helper
def _sum_out(builder: Builder, members: Ints, joint: Ints, histogram: Ints) -> None:
    """Takes off one digit after another, from the highest, folding the rest onto its value 0."""
    lanes, size = builder.lanes, channel_size(builder.arrangement, members)
    for member in range(len(members) - 1, -1, -1):
        feature = builder.columns.features[members[member]]
        cells = histogram[builder.arrangement.cells[members[member]] * lanes :]
        clear(cells, (feature.n_bins + EXTRA_CELLS) * lanes)
        size //= feature.n_codes
        for code in range(feature.n_codes):
            part, first, second = joint[code * size * lanes :], 0, 0
            for cell in range(size):
                first, second = first + part[cell * lanes], second + part[cell * lanes + lanes - 1]
            add_to(cells, code + 1, first, second, lanes)
            for word in range(size * lanes if code > 0 else 0):
                joint[word] += part[word]


@inline
def _build_by_words(
    builder: Builder,
    panel: int,
    channels: range,
    node: int,
    slices: range,
    histogram: Ints,
    thread: int,
) -> None:
    lanes, partition = builder.lanes, builder.partition
    cells = histogram[builder.arrangement.first_channel_cell * lanes :]
    for channel in channels:
        size = channel_size(builder.arrangement, _members(builder, channel))
        clear(cells[channel * CHANNEL_CELLS * lanes :], (size + EXTRA_CELLS) * lanes)
    stripes = builder.gathered[thread * GATHERED_WORDS :]
    for slice_index in slices:
        span = span_of(partition, slice_index * RUNS_PER_SLICE, node)
        for start in range(span.start, span.stop, _BLOCK_ROWS):
            count = min(_BLOCK_ROWS, span.stop - start)
            _add_rows(builder, panel, cells, partition.padded_order[start:], count, stripes)
    for channel in channels:
        members = _members(builder, channel)
        if len(members) > 1:
            _sum_out(builder, members, cells[(channel * CHANNEL_CELLS + 1) * lanes :], histogram)


@task
def build_narrow(builder: Builder, index: int, thread: int) -> None:
    node, panel, slices, histogram = assignment(builder, index, builder.n_panels)
    arrangement, columns, n_rows = builder.arrangement, builder.columns, 0
    if node < 0 or arrangement.n_channels == 0:
        return
    first = _first_channel(builder, panel * WORDS_PER_PANEL)
    stop = _first_channel(builder, (panel + 1) * WORDS_PER_PANEL)
    for slice_index in slices:
        n_rows += len(rows_of(builder.partition, slice_index * RUNS_PER_SLICE, node))
    if n_rows >= arrangement.few_rows:
        _build_by_words(builder, panel, range(first, stop), node, slices, histogram, thread)
        return
    for place in range(arrangement.channel_starts[first], arrangement.channel_starts[stop]):
        feature = arrangement.narrow[place]
        codes = columns.codes[columns.starts[feature] :]
        build_column(builder, feature, codes, node, slices, histogram)
