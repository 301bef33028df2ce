"""A second copy of the features whose codes fit a byte, row by row, for building histograms.

Each byte of a row is a *channel*. Eight channels make a word, and up to eight words, which is one
cache line, make a row of a *panel*. So one load feeds eight histograms, which fit in the L1 cache
together. With 20 channels, a panel looks like this:

               word 0            word 1            word 2       padding
    row 0  | 0 1 2 3 4 5 6 7 | 8 9 ...   15 | 16 17 18 19 . . . . |  ...  |
    row 1  | 0 1 2 3 4 5 6 7 | 8 9 ...   15 | 16 17 18 19 . . . . |  ...  |

A channel holds the code of one feature, or a *bundle* of few-valued features as the digits of one
number. For features with 3, 2 and 5 codes, that is `a + 3 * b + 6 * c`.
"""

from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.maths import ceil_div
from xgb_numba.tree.histogram_layout import MIN_CHANNELS, HistogramLayout, channel_members
from xgb_numba.tree.rows.columns import BinnedColumns, codes_of
from xgb_numba.tree.rows.histograms import HistogramBuilder

CHANNELS_PER_WORD = 8
WORDS_PER_PANEL = 8
_CHUNK_ROWS = 256  # are packed at a time, so that their words stay in the L1 cache


@inline
def words_per_row(layout: HistogramLayout) -> int:
    """The number of words that hold channels, over all panels."""
    return ceil_div(layout.n_channels, CHANNELS_PER_WORD)


@inline
def panel_stride(layout: HistogramLayout, panel: int) -> int:
    """The words from one row of a panel to the next."""
    n_filled = min(words_per_row(layout) - panel * WORDS_PER_PANEL, WORDS_PER_PANEL)
    # One word of padding is worth it where it keeps rows from straddling cache lines.
    return n_filled + 1 if (n_filled == 3) | (n_filled == 7) else n_filled


@inline
def panel_words(builder: HistogramBuilder, panel: int) -> Ints:
    """The words of a panel, and all after them. Only the last panel can be short."""
    return builder.packed_rows[panel * WORDS_PER_PANEL * builder.partition.n_rows :]


@inline
def first_channel(layout: HistogramLayout, word: int) -> int:
    """The first channel of a word, counting words over all panels. Past the last, it is the end.

    Words are full, except that the last takes from the one before to have MIN_CHANNELS.
    """
    if word * CHANNELS_PER_WORD >= layout.n_channels:
        return layout.n_channels
    return min(word * CHANNELS_PER_WORD, max(layout.n_channels - MIN_CHANNELS, 0))


@helper
def _pack_word(
    columns: BinnedColumns, layout: HistogramLayout, word: int, first_row: int, out: Ints
) -> None:
    """Fills `out` with one word of each of some rows."""
    for row in range(len(out)):
        out[row] = 0
    first = first_channel(layout, word)
    for channel in range(first, first_channel(layout, word + 1)):
        members = channel_members(layout, channel)
        shift = 8 * (channel - first)
        place_value = 1
        for member in range(len(members)):
            codes = codes_of(columns, members[member])[first_row:]
            # The mask changes nothing, but lets the compiler use a narrow multiplication.
            factor = place_value & 0xFF
            for row in range(len(out)):
                out[row] += (codes[row] * factor) << shift
            place_value *= columns.features[members[member]].n_codes


@task
def pack_rows(builder: HistogramBuilder, slice_index: int, thread: int) -> None:
    """Packs a slice's rows from the columns of the features in use."""
    layout, slice_starts = builder.layout, builder.partition.slice_starts
    stop = slice_starts[slice_index + 1]
    for first_row in range(slice_starts[slice_index], stop, _CHUNK_ROWS):
        n_rows = min(_CHUNK_ROWS, stop - first_row)
        packed = builder.scratch[thread * builder.scratch_words :][:n_rows]
        for word in range(words_per_row(layout)):
            _pack_word(builder.columns, layout, word, first_row, packed)
            panel = word // WORDS_PER_PANEL
            stride = panel_stride(layout, panel)
            target = panel_words(builder, panel)[word % WORDS_PER_PANEL :]
            for row in range(n_rows):
                target[(first_row + row) * stride] = packed[row]
