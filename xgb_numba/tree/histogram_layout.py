"""Where each feature lies in a node's histogram.

A histogram is an array of *cells*, each of which holds the `Sums` of some rows. A feature has a
cell that stays zero, a cell for each bin, and a cell for missing values. A shard fills them, and
the search then turns them into running sums, so that cell k holds the left side of the cut after
k bins:

                    zero    bin 0    bin 1    bin 2    missing
    as built      |  0    |   a    |   b    |   c    |    m      |
    as searched   |  0    |   a    |  a+b   | a+b+c  | a+b+c+m   |

The features follow one another according to how they are stored:

    | sparse features | channel 0 | channel 1 | ... | bundled features | wide features |

A *channel* is one byte of a packed row (see `rows.packed_rows`). A feature that has a channel to
itself uses the channel's cells. Features that are *bundled* into one channel have cells of their
own, which are filled from the channel's joint histogram.
"""

import numpy as np

from xgb_numba.binning.layout import EXTRA_CELLS, PACKED, SPARSE, WIDE, Layout
from xgb_numba.jit.buffers import Bytes, Ints, Records
from xgb_numba.jit.decorators import helper, inline, kernel
from xgb_numba.jit.structs import Struct

# Channels lie a fixed distance apart, which the histogram loop folds into its addresses.
# It is not a power of two, so that their first bins do not compete for one set of the L1 cache.
CHANNEL_CELLS = 264
MIN_CHANNELS = 4  # That loop adds to this many without asking how many there are.


class HistogramLayout(Struct):
    """Sparse features keep their cells. The others are placed anew when a tree samples features."""

    features: Records  # FEATURE
    by_channel: Ints  # those that are not constant, in the order of their channels
    is_used: Bytes  # for each feature: whether this tree may split on it

    first_cells: Ints  # for each feature in use
    packed_features: Ints  # those in use, channel by channel
    channel_starts: Ints  # where each channel starts among those, and then the end
    wide_features: Ints  # those in use
    n_channels: int = 0
    n_wide: int = 0
    first_channel_cell: int = 0
    n_cells: int = 0
    # With fewer rows, it is quicker to add them feature by feature than to unbundle channels.
    min_packed_rows: int = 0

    def use(self, is_used: np.ndarray | bool) -> None:
        self.is_used[:] = is_used
        _place_features(self)


def lay_out_histogram(layout: Layout, is_used: np.ndarray | bool = True) -> HistogramLayout:
    features = layout.features
    lists = np.zeros((4, len(features) + 1), np.int64)
    histogram_layout = HistogramLayout(
        features=features,
        by_channel=layout.varying[features["channel"][layout.varying].argsort(kind="stable")],
        is_used=np.empty(len(features), np.uint8),
        first_cells=lists[0],
        packed_features=lists[1],
        channel_starts=lists[2],
        wide_features=lists[3],
    )
    histogram_layout.use(is_used)
    return histogram_layout


@inline
def channel_members(layout: HistogramLayout, channel: int) -> Ints:
    """The features in a channel, from the lowest digit of its code to the highest."""
    starts = layout.channel_starts
    return layout.packed_features[starts[channel] : starts[channel + 1]]


@inline
def channel_size(layout: HistogramLayout, members: Ints) -> int:
    """The number of codes of a channel that holds these features."""
    size = 1
    for member in range(len(members)):
        size *= layout.features[members[member]].n_codes
    return size


@inline
def _sort_by_storage(layout: HistogramLayout) -> None:
    """Lists the packed and the wide features in use, and places the sparse ones."""
    n_packed, n_channels, n_wide, n_sparse_cells = 0, 0, 0, 0
    latest_channel = -1
    for position in range(len(layout.by_channel)):
        index = layout.by_channel[position]
        feature = layout.features[index]
        if feature.storage == SPARSE:
            layout.first_cells[index] = feature.first_cell
            n_sparse_cells += feature.n_bins + EXTRA_CELLS
        elif layout.is_used[index] & (feature.storage == WIDE):
            layout.wide_features[n_wide] = index
            n_wide += 1
        elif layout.is_used[index] & (feature.storage == PACKED):
            if feature.channel != latest_channel:
                latest_channel = feature.channel
                n_channels += 1
            layout.packed_features[n_packed] = index
            n_packed += 1
            layout.channel_starts[n_channels] = n_packed
    layout.n_channels = n_channels
    layout.n_wide = n_wide
    layout.first_channel_cell = n_sparse_cells


@inline
def _append_cells(layout: HistogramLayout, features: Ints) -> None:
    """Gives each of these features its own cells, at the end of the histogram."""
    for position in range(len(features)):
        layout.first_cells[features[position]] = layout.n_cells
        layout.n_cells += layout.features[features[position]].n_bins + EXTRA_CELLS


@helper
def place_features(layout: HistogramLayout) -> None:
    """Fills in all the fields that follow from `is_used`."""
    _sort_by_storage(layout)
    n_channels = layout.n_channels
    layout.n_cells = layout.first_channel_cell
    if n_channels > 0:
        layout.n_cells += CHANNEL_CELLS * max(n_channels, MIN_CHANNELS)

    n_joint_cells = 0
    for channel in range(n_channels):
        members = channel_members(layout, channel)
        if len(members) == 1:
            layout.first_cells[members[0]] = layout.first_channel_cell + CHANNEL_CELLS * channel
        else:
            _append_cells(layout, members)
            n_joint_cells += channel_size(layout, members) - 1
    _append_cells(layout, layout.wide_features[: layout.n_wide])

    n_packed = layout.channel_starts[n_channels]
    layout.min_packed_rows = 2 * n_joint_cells // max(n_packed, 1)


_place_features = kernel(place_features)
