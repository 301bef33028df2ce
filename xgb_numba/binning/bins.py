"""A table's values as bin codes, column by column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from xgb_numba.binning.layout import PACKED, PRESORTED, SPARSE, WIDE, Layout
from xgb_numba.binning.locate import GRID, grid_size, lay_grid, locate, locate_in_grid
from xgb_numba.binning.sketch import column_groups
from xgb_numba.jit.buffers import CACHE_LINE, Floats, Ints, Records
from xgb_numba.jit.decorators import kernel
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tables.table import Allocate, Table

_DENSE = PACKED, WIDE, PRESORTED


@dataclass(frozen=True, eq=False)
class Bins:
    layout: Layout
    n_rows: int
    codes: np.ndarray  # the bytes of the dense columns
    code_starts: np.ndarray  # where each feature's column starts among them
    # A `csc_array` of (rows, features), which holds the cell of each entry of a sparse feature.
    # It is None if no feature is sparse.
    entries: Any
    allocate: Allocate  # which made `codes`, and is to make any other copy of them

    @classmethod
    def empty(cls, layout: Layout, n_rows: int, entries: Any, allocate: Allocate) -> Self:
        """Bins whose dense columns are yet to be filled."""
        dense = layout.stored_as(*_DENSE)
        n_bytes = np.zeros(len(layout.features), np.int64)
        n_bytes[dense] = layout.features["code_bytes"][dense]
        n_bytes *= n_rows
        n_bytes += -n_bytes % CACHE_LINE  # so that each column starts on a cache line
        code_starts = np.cumsum(n_bytes) - n_bytes
        codes = allocate(int(n_bytes.sum()), np.uint8)
        return cls(layout, n_rows, codes, code_starts, entries, allocate)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        entries = _stacked([part.entries for part in parts])
        n_rows = sum(part.n_rows for part in parts)
        whole = cls.empty(parts[0].layout, n_rows, entries, parts[0].allocate)
        for feature in whole.layout.stored_as(*_DENSE).tolist():
            np.concatenate([part.column(feature) for part in parts], out=whole.column(feature))
        return whole

    def column(self, feature: int) -> np.ndarray:
        """A view of the codes of a dense feature."""
        code_bytes = int(self.layout.features["code_bytes"][feature])
        start = self.code_starts[feature]
        return self.codes[start : start + code_bytes * self.n_rows].view(f"u{code_bytes}")


def _stacked(entries: list[Any]) -> Any:
    """The `Bins.entries` of a table, from those of its parts."""
    if len(entries) == 1 or entries[0] is None:
        return entries[0]
    return sparse.vstack(entries, format="csc")


def bin_table(table: Table, layout: Layout, pool: ThreadPool) -> Bins:
    """Turns every value of a table into its code."""
    bins = Bins.empty(layout, table.n_rows, None, table.allocate)

    def bin_batch(rows: slice, batch: Table) -> Any:
        entries = _bin_entries(batch, layout, pool)
        _fill_columns(bins, rows, batch, pool)
        return entries

    return replace(bins, entries=_stacked(table.map_batches(bin_batch)))


def _fill_columns(bins: Bins, rows: slice, table: Table, pool: ThreadPool) -> None:
    """Writes the codes of the dense features. `table` holds those rows."""
    layout = bins.layout
    dense = layout.stored_as(*_DENSE)
    n_codes = layout.features["n_codes"]

    def bin_group(group: slice) -> None:
        for feature, values in zip(dense[group].tolist(), table.columns(dense[group]), strict=True):
            # Missing takes the last code. Where it has none of its own, only a row of weight 0
            # can be missing. That adds nothing to any histogram, so the last bin will do.
            last_code = int(n_codes[feature]) - 1
            locate(values, layout.edges(feature), last_code, bins.column(feature)[rows])

    pool.map(bin_group, column_groups(table, len(dense), pool))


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
        first_bin = feature.first_cell + 1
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
    _locate_entries(stored.data, column_starts, features, layout.thresholds, grids, work, cells)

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
