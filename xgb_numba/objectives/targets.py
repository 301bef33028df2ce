"""The values that come beside each row of features, as one record."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from xgb_numba.dmatrix import DMatrix
from xgb_numba.objectives.queries import Queries

_PER_ROW = ("labels", "weights", "base_margin", "queries")


@dataclasses.dataclass(frozen=True, eq=False)
class Targets:
    labels: np.ndarray  # (rows, targets)
    weights: np.ndarray | None = None  # (rows,), as the user gave them
    base_margin: np.ndarray | None = None  # (rows, outputs)
    queries: np.ndarray | None = None  # (rows,): for ranking, the number of each row's query
    origin: Any = None  # the DMatrix that these came from, if there is one

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(**{name: values[rows] for name, values in self._arrays().items()})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        names = parts[0]._arrays()
        joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return cls(**joined)

    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in _PER_ROW if getattr(self, name) is not None}

    @cached_property
    def total_weight(self) -> float:
        return len(self.labels) if self.weights is None else float(self.weights.sum())

    @cached_property
    def by_query(self) -> Queries:
        return Queries.of(self.queries, len(self.labels))

    @property
    def query_weights(self) -> np.ndarray | None:
        """The rows of a query all have its weight."""
        first_rows = self.by_query.rows[self.by_query.starts[:-1]]
        return None if self.weights is None else self.weights[first_rows]

    def remembered(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        """What a metric derives from the labels is computed once, and not in every round."""
        kept = vars(self).setdefault("_remembered", {})
        if key not in kept:
            kept[key] = compute()
        return kept[key]

    def as_dmatrix(self) -> DMatrix:
        """What the user's `obj` and `custom_metric` receive."""
        return _FeaturelessDMatrix(self) if self.origin is None else self.origin


class _FeaturelessDMatrix(DMatrix):
    """Stands in where the features are elsewhere, as on a cluster."""

    def __init__(self, targets: Targets) -> None:
        self.labels, self.weights = targets.labels, targets.weights
        self.base_margin, self.queries = targets.base_margin, targets.queries

    def num_row(self) -> int:
        assert self.labels is not None
        return len(self.labels)


def copy_for_user(values: np.ndarray) -> np.ndarray:
    """A (rows, outputs) array as the user's functions get it: a copy, and flat for one output."""
    return np.array(values[:, 0] if values.shape[1] == 1 else values, order="C")
