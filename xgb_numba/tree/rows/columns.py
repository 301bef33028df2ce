"""A shard's binned table, in the forms that kernels read."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from xgb_numba.binning.bins import Bins
from xgb_numba.binning.layout import EXTRA_CELLS, PRESORTED, SPARSE
from xgb_numba.jit.buffers import Bytes, Ints, Records
from xgb_numba.jit.decorators import inline
from xgb_numba.jit.structs import Struct
from xgb_numba.jit.threads import ThreadPool

PRESORTED_PADDING = 32  # rows, so that a scan can look this far ahead without a test
_MIN_PANEL_ENTRIES_PER_ROW = 8  # With fewer, visiting each row once more costs more than it saves.

_NO_ENTRIES = sparse.csc_array((1, 1), dtype=np.uint32)


class BinnedColumns(Struct):
    """`Bins`, column by column."""

    features: Records  # FEATURE
    codes: Bytes  # of the dense columns
    code_starts: Ints
    # The sparse columns, in CSC form. An entry's value is its cell in a histogram.
    entry_starts: Ints
    entry_rows: Ints
    entry_cells: Ints

    @classmethod
    def of(cls, bins: Bins) -> BinnedColumns:
        entries = _NO_ENTRIES if bins.entries is None else bins.entries
        return cls(
            features=bins.layout.features,
            codes=bins.codes,
            code_starts=bins.code_starts,
            entry_starts=entries.indptr.astype(np.int64),
            entry_rows=entries.indices.astype(np.int32, copy=False),
            entry_cells=entries.data,
        )


@inline
def codes_of(columns: BinnedColumns, feature: int) -> Bytes:
    """The bytes of a dense column. Where a code has several, the caller must reinterpret them."""
    return columns.codes[columns.code_starts[feature] :]


def presort(bins: Bins, pool: ThreadPool) -> np.ndarray:
    """For each presorted feature in turn, the row ids in the order of their values."""
    features, n_rows = bins.layout.stored_as(PRESORTED), bins.n_rows
    presorted = np.zeros(len(features) * n_rows + PRESORTED_PADDING, np.uint32)
    row_ids = np.arange(n_rows)

    def sort_column(position: int) -> None:
        # Sorting codes with the row ids in their low bits is several times quicker than argsort.
        keys = (bins.column(features[position]).astype(np.int64) << 32) | row_ids
        keys.sort()
        presorted[position * n_rows : (position + 1) * n_rows] = keys.astype(np.uint32)

    pool.map(sort_column, range(len(features)))
    return presorted


class SparsePanels(NamedTuple):
    """The sparse entries row by row, in *panels* of features that threads build side by side."""

    first_cells: np.ndarray  # of each panel, and then the end
    row_starts: np.ndarray  # (panels, rows + 1)
    cells: np.ndarray


def sparse_panels(bins: Bins, pool: ThreadPool) -> SparsePanels:
    entries = bins.entries
    if entries is None:
        return SparsePanels(np.zeros(1, np.int64), np.empty(0, np.int64), np.empty(0, np.uint32))
    chosen, features = bins.layout.stored_as(SPARSE), bins.layout.features
    worthwhile = entries.nnz // max(_MIN_PANEL_ENTRIES_PER_ROW * bins.n_rows, 1)
    groups = np.array_split(chosen, max(min(pool.size, worthwhile, len(chosen)), 1))
    panels = pool.map(lambda group: entries[:, group[0] : group[-1] + 1].tocsr(), groups)

    last = features[chosen[-1]]
    first_cells = [features["first_cell"][group[0]] for group in groups]
    first_cells.append(last["first_cell"] + last["n_bins"] + EXTRA_CELLS)
    entries_before = np.cumsum([0, *(panel.nnz for panel in panels[:-1])])
    row_starts = np.array([panel.indptr for panel in panels], np.int64) + entries_before[:, None]
    cells = np.concatenate([panel.data for panel in panels])
    return SparsePanels(np.array(first_cells), row_starts, cells)
