"""A table's values as bin codes, column by column."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from xgb_numba.data.layout import NARROW, PRESORTED, SPARSE, WIDE, Layout
from xgb_numba.data.locate import locate
from xgb_numba.data.sketch import column_groups
from xgb_numba.data.table import Table
from xgb_numba.runtime.buffers import CACHE_LINE, aligned_zeros
from xgb_numba.runtime.team import Team


@dataclass(frozen=True, eq=False)
class Bins:
    layout: Layout
    n_rows: int
    codes: np.ndarray  # the bytes of the dense columns
    starts: np.ndarray  # where each feature's column starts in `codes`
    # csc_array (rows, features). For each entry of a sparse feature, the number of its cell.
    entries: Any

    @classmethod
    def empty(cls, layout: Layout, n_rows: int, entries: Any) -> Self:
        features = layout.features
        sizes = np.where(
            features["storage"] == SPARSE, 0, features["width"].astype(np.int64) * n_rows
        )
        sizes = -(-sizes // CACHE_LINE) * CACHE_LINE
        starts = np.cumsum(sizes) - sizes
        return cls(layout, n_rows, aligned_zeros(int(sizes.sum()), np.uint8), starts, entries)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        entries = sparse.vstack([part.entries for part in parts], format="csc")
        whole = cls.empty(parts[0].layout, entries.shape[0], entries)
        for feature in whole.layout.stored_as(NARROW, WIDE, PRESORTED).tolist():
            np.concatenate([part.column(feature) for part in parts], out=whole.column(feature))
        return whole

    def column(self, feature: int) -> np.ndarray:
        width, start = int(self.layout.features["width"][feature]), self.starts[feature]
        return self.codes[start : start + width * self.n_rows].view(f"u{width}")


def bin_table(table: Table, layout: Layout, team: Team) -> Bins:
    bins = Bins.empty(layout, table.n_rows, _bin_entries(table, layout, team))
    dense = layout.stored_as(NARROW, WIDE, PRESORTED)
    n_codes = layout.features["n_codes"].tolist()

    def bin_group(group: slice) -> None:
        for feature, values in zip(dense[group].tolist(), table.columns(dense[group]), strict=True):
            # Where missing has no code, only a row of weight 0 can be missing. It adds nothing
            # to any histogram, so the last bin will do.
            locate(values, layout.edges(feature), n_codes[feature] - 1, bins.column(feature))

    team.map(bin_group, column_groups(table, len(dense), team))
    return bins


def _bin_entries(table: Table, layout: Layout, team: Team) -> Any:
    chosen = layout.stored_as(SPARSE)
    sizes = np.zeros(len(layout.features) + 1, np.int64)
    rows, cells = [np.empty(0, np.int32)], [np.empty(0, np.uint32)]
    for feature, (stored_rows, values) in zip(
        chosen.tolist(), _stored(table, chosen, team), strict=True
    ):
        start, n_bins = layout.features[feature].item()[:2]
        codes = locate(values, layout.edges(feature), n_bins, np.empty(len(values), np.uint32))
        rows.append(stored_rows.astype(np.int32, copy=False))
        cells.append(codes + np.uint32(start + 1))
        sizes[feature + 1] = len(values)
    parts = (np.concatenate(cells), np.concatenate(rows), np.cumsum(sizes))
    return sparse.csc_array(parts, shape=(table.n_rows, len(layout.features)))


def _stored(table: Table, features: np.ndarray, team: Team) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each feature, the rows that do not hold the table's fill, and their values."""
    if table.is_sparse:
        entries = table.entries()
        spans = map(slice, entries.indptr[features], entries.indptr[features + 1])
        return [(entries.indices[span], entries.data[span]) for span in spans]

    def find_nonzeros(group: slice) -> list[tuple[np.ndarray, np.ndarray]]:
        columns = table.columns(features[group])
        return [(rows := np.flatnonzero(column != 0), column[rows]) for column in columns]

    groups = team.map(find_nonzeros, column_groups(table, len(features), team))
    return [column for group in groups for column in group]
