"""Sums the gradients of a node's rows by bin. Most of a large fit's time is spent here.

Narrow features have a second, row-major copy of their bins, with up to eight features to a word
and up to eight words (one cache line) to a row of a panel. One load then feeds eight histograms,
which fit in the L1 cache together.
"""


import numpy as np

from xgb_numba.data.layout import EXTRA_CELLS
from xgb_numba.runtime.buffers import Ints
from xgb_numba.runtime.compile import helper, inline, task
from xgb_numba.runtime.intrinsics import add_pair, prefetch, reinterpret, shift_right
from xgb_numba.runtime.structs import Const, Struct
from xgb_numba.tree.arrangement import NARROW_CELLS, Arrangement
from xgb_numba.tree.orders import Orders
from xgb_numba.tree.partition import RUNS_PER_SLICE, Columns, Partition, rows_of

FEATURES_PER_WORD = 8
WORDS_PER_PANEL = 8
BLOCK_ROWS = 512  # whose cache lines stay close by while each of their words takes its turn
CHUNK_ROWS = 8 * BLOCK_ROWS  # whose gradients are gathered at once
GATHERED_WORDS = 3 * CHUNK_ROWS + 2 * BLOCK_ROWS
_PACK_ROWS = 256


class Builder(Struct):
    columns: Columns
    arrangement: Arrangement
    partition: Partition
    orders: Orders
    words: Ints  # (rows, lanes): the encoded gradients
    packed: Ints  # the panels, one after another
    n_panels: int  # this and the next are the most that any tree uses
    n_wide: int
    gathered: Ints  # (threads, GATHERED_WORDS)
    # Sparse features, row-major, in panels that each cover a range of cells.
    sparse_bounds: Ints  # (panels + 1,)
    sparse_starts: Ints  # (panels, rows + 1)
    sparse_cells: Ints
    lanes: Const[int]


@inline
def word_count(n_narrow: int) -> int:
    return (n_narrow + FEATURES_PER_WORD - 1) // FEATURES_PER_WORD


@inline
def panel_stride(n_words: int, panel: int) -> int:
    """Words to a row: rounded up where that cheaply keeps rows from straddling cache lines."""
    held = min(n_words - panel * WORDS_PER_PANEL, WORDS_PER_PANEL)
    return held + 1 if held == 3 or held == 7 else held


@inline
def _first_in_word(builder: Builder, word: int) -> int:
    """Features are spread evenly over the words, since a pass over few features is wasteful."""
    n_narrow = len(builder.arrangement.narrow)
    return word * n_narrow // word_count(n_narrow)


@task
def pack_rows(builder: Builder, slice_index: int, thread: int) -> None:
    """Fills `packed` from the columns of the narrow features in use."""
    columns, narrow, starts = (
        builder.columns,
        builder.arrangement.narrow,
        builder.partition.slice_starts,
    )
    n_words, n_rows = word_count(len(narrow)), len(builder.partition.order)
    joined = builder.gathered[thread * GATHERED_WORDS :]
    for start in range(starts[slice_index], starts[slice_index + 1], _PACK_ROWS):
        count = min(_PACK_ROWS, starts[slice_index + 1] - start)
        for word in range(n_words):
            for row in range(count):
                joined[row] = 0
            first = _first_in_word(builder, word)
            for member in range(_first_in_word(builder, word + 1) - first):
                codes = columns.codes[columns.starts[narrow[first + member]] + start :]
                for row in range(count):
                    joined[row] |= codes[row] << (8 * member)
            panel = word // WORDS_PER_PANEL
            stride = panel_stride(n_words, panel)
            offset = panel * WORDS_PER_PANEL * n_rows + start * stride + word % WORDS_PER_PANEL
            target = builder.packed[offset:]
            for row in range(count):
                target[row * stride] = joined[row]


@helper
def _assignment(builder: Builder, index: int, n_units: int) -> tuple[int, int, int, int, Ints]:
    """A task's node, its unit (a panel or a feature), its slices and its histogram.

    Tasks are numbered part by part, so that each thread tends to the rows it has in cache.
    A node that is not shared out falls to one part, and the other parts get a node of -1.
    """
    orders, n_slices = builder.orders, len(builder.partition.slice_starts) - 1
    part, number = index // n_units // orders.n_builds, index // n_units % orders.n_builds
    build = orders.builds[number]
    node, slot, first, stop = build.node, build.slot, 0, n_slices
    if build.n_parts > 1:
        first, stop = n_slices * part // build.n_parts, n_slices * (part + 1) // build.n_parts
        slot = build.spare + part - 1 if part > 0 else slot
    elif part != number * orders.max_parts // orders.n_builds:
        node = -1
    return node, index % n_units, first, stop, orders.histograms[slot * orders.slot_words :]


@inline
def _clear(words: Ints, count: int) -> None:
    for word in range(count):
        words[word] = 0


@inline
def _add(histogram: Ints, cell: int, first: int, second: int, lanes: int) -> None:
    if lanes == 1:
        histogram[cell] += first
    else:
        add_pair(histogram, 2 * cell, first, second)


@inline
def _add_features(
    histogram: Ints, packed: Ints, offsets: Ints, sums: Ints, ahead: Ints, width: int, lanes: int
) -> None:
    for row in range(len(offsets)):
        if row % 4 == 0:
            prefetch(packed, ahead[row >> 2])
        codes = packed[offsets[row]]
        first, second = sums[row * lanes], sums[row * lanes + lanes - 1]
        for member in range(width):
            code = shift_right(codes, 8 * member) & 0xFF
            _add(histogram, member * NARROW_CELLS + 1 + code, first, second, lanes)


@helper
def _add_chunk(
    builder: Builder, panel: int, histogram: Ints, offsets: Ints, sums: Ints, count: int
) -> None:
    lanes, arrangement = builder.lanes, builder.arrangement
    first_word = panel * WORDS_PER_PANEL
    n_words = min(word_count(len(arrangement.narrow)) - first_word, WORDS_PER_PANEL)
    for start in range(0, count, BLOCK_ROWS):
        block, held = offsets[start : min(start + BLOCK_ROWS, count)], sums[start * lanes :]
        for word in range(n_words):
            first = _first_in_word(builder, first_word + word)
            width = _first_in_word(builder, first_word + word + 1) - first
            cells = histogram[arrangement.cells[arrangement.narrow[first]] * lanes :]
            packed = builder.packed[first_word * len(builder.partition.order) + word :]
            ahead = offsets[start + BLOCK_ROWS + word % 4 * (BLOCK_ROWS // 4) :]
            # A constant width lets the compiler unroll the features.
            if width == 8:
                _add_features(cells, packed, block, held, ahead, 8, lanes)
            elif width == 7:
                _add_features(cells, packed, block, held, ahead, 7, lanes)
            elif width == 6:
                _add_features(cells, packed, block, held, ahead, 6, lanes)
            elif width == 5:
                _add_features(cells, packed, block, held, ahead, 5, lanes)
            elif width == 4:
                _add_features(cells, packed, block, held, ahead, 4, lanes)
            else:
                _add_features(cells, packed, block, held, ahead, width & 3, lanes)


@task
def build_narrow(builder: Builder, index: int, thread: int) -> None:
    lanes, narrow, words = builder.lanes, builder.arrangement.narrow, builder.words
    n_words = word_count(len(narrow))
    node, panel, first_slice, stop_slice, histogram = _assignment(builder, index, builder.n_panels)
    if node < 0 or panel * WORDS_PER_PANEL >= n_words:
        return
    stop = _first_in_word(builder, min((panel + 1) * WORDS_PER_PANEL, n_words))
    for position in range(_first_in_word(builder, panel * WORDS_PER_PANEL), stop):
        n_cells = builder.columns.features[narrow[position]].n_bins + EXTRA_CELLS
        _clear(histogram[builder.arrangement.cells[narrow[position]] * lanes :], n_cells * lanes)
    sums = builder.gathered[thread * GATHERED_WORDS :]
    offsets, stride, count = sums[2 * CHUNK_ROWS :], panel_stride(n_words, panel), 0
    for slice_index in range(first_slice, stop_slice):
        rows = rows_of(builder.partition, slice_index * RUNS_PER_SLICE, node)
        while len(rows) > 0:
            taken = min(len(rows), CHUNK_ROWS - count)
            for position in range(taken):
                row = rows[position]
                offsets[count + position] = row * stride
                for lane in range(lanes):
                    sums[(count + position) * lanes + lane] = words[row * lanes + lane]
            rows, count = rows[taken:], count + taken
            if count == CHUNK_ROWS:
                _add_chunk(builder, panel, histogram, offsets, sums, count)
                count = 0
    _add_chunk(builder, panel, histogram, offsets, sums, count)


@inline
def _add_column(bins: Ints, codes: Ints, rows: Ints, words: Ints, lanes: int) -> None:
    for position in range(len(rows)):
        row = rows[position]
        _add(bins, codes[row], words[row * lanes], words[row * lanes + lanes - 1], lanes)


@task
def build_wide(builder: Builder, index: int, thread: int) -> None:
    lanes, wide, columns = builder.lanes, builder.arrangement.wide, builder.columns
    node, unit, first_slice, stop_slice, histogram = _assignment(builder, index, builder.n_wide)
    if node < 0 or unit >= len(wide):
        return
    feature, codes = columns.features[wide[unit]], columns.codes[columns.starts[wide[unit]] :]
    cells = histogram[builder.arrangement.cells[wide[unit]] * lanes :]
    _clear(cells, (feature.n_bins + EXTRA_CELLS) * lanes)
    for slice_index in range(first_slice, stop_slice):
        rows = rows_of(builder.partition, slice_index * RUNS_PER_SLICE, node)
        if feature.width == 2:
            _add_column(cells[lanes:], reinterpret(codes, np.uint16), rows, builder.words, lanes)
        else:
            _add_column(cells[lanes:], reinterpret(codes, np.uint32), rows, builder.words, lanes)


@task
def build_sparse(builder: Builder, index: int, thread: int) -> None:
    """Leaves out each feature's common bin, which the search derives from the node's total."""
    lanes, bounds, words, cells = (
        builder.lanes,
        builder.sparse_bounds,
        builder.words,
        builder.sparse_cells,
    )
    node, panel, first_slice, stop_slice, histogram = _assignment(builder, index, len(bounds) - 1)
    if node < 0:
        return
    _clear(histogram[bounds[panel] * lanes :], (bounds[panel + 1] - bounds[panel]) * lanes)
    starts = builder.sparse_starts[panel * (len(builder.partition.order) + 1) :]
    for slice_index in range(first_slice, stop_slice):
        rows = rows_of(builder.partition, slice_index * RUNS_PER_SLICE, node)
        for position in range(len(rows)):
            prefetch(cells, starts[rows[min(position + 8, len(rows) - 1)]])
            row = rows[position]
            first, second = words[row * lanes], words[row * lanes + lanes - 1]
            for entry in range(starts[row], starts[row + 1]):
                _add(histogram, cells[entry], first, second, lanes)
