"""Where each feature that a tree may use lies in a histogram, and in the row-major bins."""

import numpy as np

from xgb_numba.binning.layout import EXTRA_CELLS, NARROW, SPARSE, WIDE, Layout
from xgb_numba.jit.buffers import Bytes, Ints, Records
from xgb_numba.jit.decorators import inline, kernel
from xgb_numba.jit.structs import Struct

# Channels lie a fixed distance apart, which the histogram loop folds into its addresses.
# It is not a power of two, so that their first bins do not compete for one set of the L1 cache.
CHANNEL_CELLS = 264
MIN_CHANNELS = 4  # that loop adds to so many without asking how many there are


class Arrangement(Struct):
    """Sparse features keep their cells. Those of the others are packed anew for each tree."""

    features: Records
    by_channel: Ints  # all the features, in the order of their channels
    used: Bytes  # for each feature
    cells: Ints  # for each feature: its first cell
    narrow: Ints  # the narrow features in use, channel by channel
    channel_starts: Ints  # among those; and the end
    wide: Ints
    n_channels: int = 0
    n_wide: int = 0
    first_channel_cell: int = 0
    n_cells: int = 0
    few_rows: int = 0  # fewer are sooner added feature by feature than bundles are summed out

    def use(self, used: np.ndarray | bool) -> None:
        self.used[:] = used
        _arrange(self)


def arrange(layout: Layout, used: np.ndarray | bool = True) -> Arrangement:
    features = layout.features
    cells, narrow, channel_starts, wide = np.zeros((4, len(features) + 1), np.int64)
    arrangement = Arrangement(
        features=features,
        by_channel=features["channel"].argsort(kind="stable"),
        used=np.empty(len(features), np.uint8),
        cells=cells,
        narrow=narrow,
        channel_starts=channel_starts,
        wide=wide,
    )
    arrangement.use(used)
    return arrangement


@inline
def channel_size(arrangement: Arrangement, members: Ints) -> int:
    """The number of codes of a channel that holds these features."""
    size = 1
    for member in range(len(members)):
        size *= arrangement.features[members[member]].n_codes
    return size


@inline
def _list_features(out: Arrangement) -> None:
    """Sorts the features in use by their storage, and places the sparse ones."""
    n_narrow, n_channels, n_wide, end, channel = 0, 0, 0, 0, -1
    for position in range(len(out.features)):
        index = out.by_channel[position]
        feature = out.features[index]
        if feature.storage == SPARSE:
            out.cells[index], end = feature.start, end + feature.n_bins + EXTRA_CELLS
        elif out.used[index] & (feature.storage == WIDE):
            out.wide[n_wide], n_wide = index, n_wide + 1
        elif out.used[index] & (feature.storage == NARROW):
            n_channels, channel = n_channels + (feature.channel != channel), feature.channel
            out.narrow[n_narrow], n_narrow = index, n_narrow + 1
            out.channel_starts[n_channels] = n_narrow
    out.n_channels, out.n_wide, out.first_channel_cell = n_channels, n_wide, end


@kernel
def _arrange(out: Arrangement) -> None:
    _list_features(out)
    n_channels, n_wide = out.n_channels, out.n_wide
    end = out.first_channel_cell + CHANNEL_CELLS * max(n_channels, MIN_CHANNELS * (n_channels > 0))
    n_joint = 0  # the cells of all bundles' joint histograms
    # A feature alone in its channel has the channel's cells. Others need their own.
    for channel in range(n_channels + 1):
        members = out.wide[:n_wide]
        if channel < n_channels:
            members = out.narrow[out.channel_starts[channel] : out.channel_starts[channel + 1]]
        if (channel < n_channels) & (len(members) == 1):
            out.cells[members[0]] = out.first_channel_cell + CHANNEL_CELLS * channel
            continue
        for member in range(len(members)):
            out.cells[members[member]] = end
            end += out.features[members[member]].n_bins + EXTRA_CELLS
        if channel < n_channels:
            n_joint += channel_size(out, members) - 1
    out.n_cells, out.few_rows = end, 2 * n_joint // max(out.channel_starts[n_channels], 1)
