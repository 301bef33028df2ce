"""Where training rows come from. A fit sees one machine and a cluster alike."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from xgb_numba.jit.threads import ThreadPool
from xgb_numba.objectives import objective_of
from xgb_numba.objectives.record import Settings
from xgb_numba.objectives.targets import Targets
from xgb_numba.tables.schema import Schema
from xgb_numba.tables.table import Table
from xgb_numba.tables.targets import read_bounds, read_labels, read_margins, read_weights, require_y


@dataclass(frozen=True, eq=False)
class Part:
    """Consecutive rows of a table, with their targets."""

    table: Table
    targets: Targets
    first_row: int = 0  # in the whole table
    # Layouts and bins made from this table and these weights, kept for the next fit.
    cache: dict[Any, Any] = field(default_factory=dict)

    def take(self, rows: np.ndarray) -> Part:
        return Part(self.table.take(rows), self.targets.take(rows))


class Source(Protocol):
    """The training rows, before they are binned."""

    schema: Schema
    n_rows: int
    is_sparse: bool  # This and the next are as in `Table`.
    fill: float
    features_at_once: int  # to sketch in one pass
    cache: dict[Any, Any]

    def reduce[T](
        self, function: Callable[[Part, ThreadPool], T], combine: Callable[[list[T]], T]
    ) -> T:
        """Applies the function to each part of the training rows, and combines the results."""


def count_outputs(settings: Settings, n_targets: int) -> int:
    objective = objective_of(settings["objective"])
    if objective.outputs is None and n_targets == 1:
        return settings["num_class"] or 1  # which only gradients of the user's may have
    return objective.count_outputs(settings, n_targets)


def read_targets(
    n_rows: int,
    y: Any,
    weights: Any,
    margins: Any,
    settings: Settings,
    queries: np.ndarray | None = None,
) -> Targets:
    """Under an objective whose labels are bounds, `y` has a column for each, or one for both."""
    has_bounds = objective_of(settings["objective"]).has_label_bounds
    labels = _read_bounds(y, n_rows) if has_bounds else read_labels(y, n_rows)
    base_margin = read_margins(margins, n_rows, count_outputs(settings, labels.shape[1]))
    return Targets(labels, read_weights(weights, n_rows), base_margin, queries)


def _read_bounds(y: Any, n_rows: int) -> np.ndarray:
    require_y(y)
    columns = np.asarray(y).T
    if columns.ndim == 2 and len(columns) == 2:
        return read_bounds(columns[0], columns[1], n_rows)
    times = read_labels(y, n_rows)
    if times.shape[1] != 1:
        raise ValueError(
            f"y must have two columns, a lower and an upper bound, but it has {times.shape[1]}."
        )
    return np.repeat(times, 2, axis=1)
