"""Where each feature that a tree may use lies in a histogram, and in the row-major bins."""

from typing import Any

import numpy as np

from xgb_numba.data.layout import EXTRA_CELLS, NARROW, SPARSE, WIDE, Layout
from xgb_numba.runtime.buffers import Bytes, Ints
from xgb_numba.runtime.structs import Struct

# Channels lie a fixed distance apart, which the histogram loop folds into its addresses.
# It is not a power of two, so that their first bins do not compete for one set of the L1 cache.
CHANNEL_CELLS = 264
MIN_CHANNELS = 4  # that loop adds to so many without asking how many there are


class Arrangement(Struct):
    """Sparse features keep their cells. Those of the others are packed anew for each tree."""

    used: Bytes  # for each feature
    cells: Ints  # for each feature: its first cell
    narrow: Ints  # the narrow features in use, channel by channel
    channel_starts: Ints  # among those; and the end
    wide: Ints
    first_channel_cell: int
    n_cells: int


def arrange(layout: Layout, used: np.ndarray) -> dict[str, Any]:
    """The fields of an `Arrangement` of the features that are `used`."""
    features = layout.features
    storage, sizes = features["storage"], features["n_bins"] + EXTRA_CELLS
    narrow, wide = ((used & (storage == kind)).nonzero()[0] for kind in (NARROW, WIDE))
    channels = features["channel"][narrow]
    narrow, counts = narrow[channels.argsort(kind="stable")], np.bincount(channels)
    counts = counts[counts > 0]
    first = int(sizes[storage == SPARSE].sum())
    end = first + CHANNEL_CELLS * max(len(counts), MIN_CHANNELS if len(counts) else 0)
    cells = features["start"].copy()
    cells[narrow] = (first + CHANNEL_CELLS * np.arange(len(counts))).repeat(counts)
    # A feature alone in its channel has the channel's cells. Others need their own.
    apart = np.concatenate([narrow[(counts > 1).repeat(counts)], wide])
    ends = end + sizes[apart].cumsum()
    cells[apart] = ends - sizes[apart]
    return {
        "used": used.view(np.uint8),
        "cells": cells,
        "narrow": narrow,
        "channel_starts": np.concatenate([[0], counts.cumsum()]),
        "wide": wide,
        "first_channel_cell": first,
        "n_cells": int(ends.max(initial=end)),
    }
