"""Where each feature that a tree may use lies in a histogram, and in the row-major bins."""

from typing import Any

import numpy as np

from xgb_numba.data.layout import EXTRA_CELLS, NARROW, SPARSE, WIDE, Layout
from xgb_numba.runtime.buffers import Bytes, Ints
from xgb_numba.runtime.structs import Struct

# Narrow features lie a fixed distance apart, which the histogram loop folds into its addresses.
# It is not a power of two, so that their first bins do not compete for one set of the L1 cache.
NARROW_CELLS = 264


class Arrangement(Struct):
    """Sparse features keep their cells. Those of the others are packed anew for each tree."""

    used: Bytes  # for each feature
    cells: Ints  # for each feature: its first cell
    narrow: Ints  # the features in use, by storage
    wide: Ints
    n_cells: int


def arrange(layout: Layout, used: np.ndarray) -> dict[str, Any]:
    """The fields of an `Arrangement` of the features that are `used`."""
    features = layout.features
    storage, sizes = features["storage"], features["n_bins"] + EXTRA_CELLS
    narrow, wide = (np.flatnonzero(used & (storage == kind)) for kind in (NARROW, WIDE))
    cells = features["start"].copy()
    end = int(sizes[storage == SPARSE].sum())
    cells[narrow] = np.arange(end, end + NARROW_CELLS * len(narrow), NARROW_CELLS)
    end += NARROW_CELLS * len(narrow)
    if len(wide):
        ends = end + np.cumsum(sizes[wide])
        cells[wide], end = ends - sizes[wide], int(ends[-1])
    return {
        "used": used.view(np.uint8),
        "cells": cells,
        "narrow": narrow,
        "wide": wide,
        "n_cells": end,
    }
