"""A table's values as bin codes, column by column."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from xgb_numba.binning.layout import NARROW, PRESORTED, SPARSE, WIDE, Layout
from xgb_numba.binning.locate import GRID, grid_size, lay_grid, locate, locate_in_grid
from xgb_numba.binning.sketch import column_groups
from xgb_numba.jit.buffers import CACHE_LINE, Floats, Ints, Records, aligned_zeros
from xgb_numba.jit.decorators import kernel
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tables.table import Table


@dataclass(frozen=True, eq=False)
class Bins:
    layout: Layout
    n_rows: int
    codes: np.ndarray  # the bytes of the dense columns
    starts: np.ndarray  # where each feature's column starts in `codes`
    # csc_array (rows, features). For each entry of a sparse feature, the number of its cell.
    # None if no feature is sparse.
    entries: Any

    @classmethod
    def empty(cls, layout: Layout, n_rows: int, entries: Any) -> Self:
        features = layout.features
        sizes = np.where(
            features["storage"] == SPARSE, 0, features["width"].astype(np.int64) * n_rows
        )
        sizes += -sizes % CACHE_LINE  # so that each column starts on a cache line
        starts = np.cumsum(sizes) - sizes
        return cls(layout, n_rows, aligned_zeros(int(sizes.sum()), np.uint8), starts, entries)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        stored = [part.entries for part in parts if part.entries is not None]
        entries = sparse.vstack(stored, format="csc") if stored else None
        whole = cls.empty(parts[0].layout, sum(part.n_rows for part in parts), entries)
        for feature in whole.layout.stored_as(NARROW, WIDE, PRESORTED).tolist():
            np.concatenate([part.column(feature) for part in parts], out=whole.column(feature))
        return whole

    def column(self, feature: int) -> np.ndarray:
        width, start = int(self.layout.features["width"][feature]), self.starts[feature]
        return self.codes[start : start + width * self.n_rows].view(f"u{width}")


def bin_table(table: Table, layout: Layout, pool: ThreadPool) -> Bins:
    bins = Bins.empty(layout, table.n_rows, _bin_entries(table, layout, pool))
    dense = layout.stored_as(NARROW, WIDE, PRESORTED)
    n_codes = layout.features["n_codes"].tolist()

    def bin_group(group: slice) -> None:
        for feature, values in zip(dense[group].tolist(), table.columns(dense[group]), strict=True):
            # Where missing has no code, only a row of weight 0 can be missing. It adds nothing
            # to any histogram, so the last bin will do.
            locate(values, layout.edges(feature), n_codes[feature] - 1, bins.column(feature))

    pool.map(bin_group, column_groups(table, len(dense), pool))
    return bins


@kernel
def _locate_entries(
    values: Floats,
    column_starts: Ints,
    features: Records,
    thresholds: Floats,
    grids: Records,
    work: Ints,
    cells: Ints,
) -> None:
    """Writes the histogram cell of each entry of a CSC matrix. Each column has its own grid."""
    for column in range(len(grids)):
        feature, grid = features[column], grids[column]
        start, stop = column_starts[column], column_starts[column + 1]
        first_bin = feature.start + 1
        lay_grid(thresholds[first_bin : first_bin + feature.n_bins - 1], grid, work)
        locate_in_grid(values[start:], grid, work, feature.n_bins, cells[start:stop])
        for entry in range(start, stop):
            cells[entry] += first_bin


def _bin_entries(table: Table, layout: Layout, pool: ThreadPool) -> Any:
    """Makes `Bins.entries`."""
    chosen = layout.stored_as(SPARSE)
    if not len(chosen):
        return None
    stored = _stored(table, chosen, pool)
    features = layout.features[chosen]
    n_entries = np.diff(stored.indptr)
    grids = np.zeros(len(chosen), GRID)
    grids["n_intervals"], n_words = grid_size(features["n_bins"] - 1, n_entries)
    work = np.empty(n_words.max(), np.int64)
    cells = np.empty(stored.nnz, np.uint32)
    column_starts = stored.indptr.astype(np.int64)
    _locate_entries(stored.data, column_starts, features, layout.cuts, grids, work, cells)

    # The result has a column for every feature, and those of dense features are empty.
    all_starts = np.zeros(len(layout.features) + 1, stored.indices.dtype)
    all_starts[chosen + 1] = n_entries
    np.cumsum(all_starts, out=all_starts)
    shape = table.n_rows, len(layout.features)
    return sparse.csc_array((cells, stored.indices, all_starts), shape=shape)


def _stored(table: Table, features: np.ndarray, pool: ThreadPool) -> Any:
    """The values of these features that are not the table's fill, as a `csc_array`."""
    if table.is_sparse:
        return table.entries()[:, features]

    def find_nonzeros(group: slice) -> Any:
        columns = table.columns(features[group])
        found = np.flatnonzero(columns != 0)
        starts = found.searchsorted(np.arange(len(columns) + 1) * table.n_rows)
        return sparse.csc_array(
            (columns.ravel()[found], found % table.n_rows, starts), shape=columns.T.shape
        )

    return sparse.hstack(pool.map(find_nonzeros, column_groups(table, len(features), pool)), "csc")
