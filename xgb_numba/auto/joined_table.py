"""The table that a member of the blend is fitted on: some inputs, and some derived columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xgb_numba.tables.schema import Kind, Schema
from xgb_numba.tables.table import Table

NUMBERS: Kind = "float"  # the kind of every derived column


class JoinedTable(Table):
    """Some columns of a dense table, which is not copied, and then further columns of numbers."""

    dtype = np.dtype(np.float64)

    def __init__(self, table: Table, kept: Sequence[int], further: Sequence[np.ndarray]) -> None:
        self.table, self.kept, self.further = table, np.array(kept, np.intp), further
        self.n_rows = table.n_rows
        schema, places = table.schema, list(enumerate(kept))
        self.schema = Schema(
            kinds=tuple(schema.kinds[feature] for feature in kept) + (NUMBERS,) * len(further),
            n_categories={
                place: schema.n_categories[feature]
                for place, feature in places
                if feature in schema.n_categories
            },
            ordered=frozenset(place for place, feature in places if feature in schema.ordered),
        )

    def block(self, start: int, stop: int, features: np.ndarray | None = None) -> np.ndarray:
        kept: Any = self.table.block(start, stop, self.kept).T if len(self.kept) else []
        columns = np.array([*kept, *(column[start:stop] for column in self.further)], np.float64)
        return (columns if features is None else columns[features]).T

    def columns(self, features: np.ndarray) -> np.ndarray:
        features = np.asarray(features, np.intp)
        is_kept = features < len(self.kept)
        columns = np.empty((len(features), self.n_rows))
        if is_kept.any():
            columns[is_kept] = self.table.columns(self.kept[features[is_kept]])
        for place in np.flatnonzero(~is_kept):
            columns[place] = self.further[features[place] - len(self.kept)]
        return columns

    def take(self, rows: np.ndarray) -> JoinedTable:
        further = [column[rows] for column in self.further]
        return JoinedTable(self.table.take(rows), self.kept.tolist(), further)
