"""What every shard of a fit is built from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xgb_numba.binning.layout import Layout
from xgb_numba.boosting.source import Part
from xgb_numba.boosting.start import Start
from xgb_numba.boosting.survey import Weighting
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.nodes import Forest
from xgb_numba.objectives import objective_of
from xgb_numba.objectives.metrics import MeanMetric
from xgb_numba.objectives.record import Objective, Settings
from xgb_numba.objectives.targets import Targets
from xgb_numba.predict.predictor import Predictor
from xgb_numba.tree import CellShape, TreeRules

# Takes the targets and the margins as (rows, outputs). Returns weighted gradients and hessians.
OwnGradients = Callable[[Targets, np.ndarray], tuple[Any, Any]]


@dataclass(frozen=True, eq=False)
class ShardPlan:
    layout: Layout
    coarse_layout: Layout | None  # under `approx`: what the layout's fine bins are merged into
    rules: TreeRules
    cell_shape: CellShape | None  # None unless leaves are vectors
    weighting: Weighting
    objective_name: Any  # or the user's function
    parameters: Settings  # the objective's own
    own_gradients: OwnGradients | None  # the user's, in place of the objective's
    n_targets: int
    start: Start
    forest: Forest  # the trees so far
    metrics: Sequence[MeanMetric]

    @property
    def objective(self) -> Objective:
        """The one whose link, labels and metric hold."""
        return objective_of(self.objective_name)

    @property
    def trained_objective(self) -> Objective:
        """The one whose gradients and leaves hold."""
        return objective_of(self.own_gradients or self.objective_name)

    @property
    def leaf_size(self) -> int:
        """The number of outputs that share a tree's splits."""
        return 1 if self.cell_shape is None else self.cell_shape.n_outputs

    @property
    def constants(self) -> np.ndarray:
        constant = self.trained_objective.constant(self.parameters)
        return np.full(len(self.start.intercept), constant, np.float64)

    def starting_margins(self, part: Part, pool: ThreadPool) -> np.ndarray:
        """(outputs, rows)"""
        table, base_margin, intercept = part.table, part.targets.base_margin, self.start.intercept
        margins = np.empty((len(intercept), table.n_rows))
        margins[:] = intercept[:, None] if base_margin is None else base_margin.T
        if self.forest.n_trees:
            Predictor(self.forest, table.schema, table.dtype).add(table, margins, pool)
        return margins
