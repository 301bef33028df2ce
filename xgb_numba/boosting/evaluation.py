"""The rows of an evaluation set that one shard holds, and their margins."""

from typing import NamedTuple, Self

import numpy as np

from xgb_numba.boosting.plan import ShardPlan
from xgb_numba.boosting.source import Part
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.nodes import Tree
from xgb_numba.objectives.targets import Targets
from xgb_numba.predict.predictor import batches, run_walk
from xgb_numba.predict.steps import LatestTree
from xgb_numba.predict.walk import Walk
from xgb_numba.tables.table import Table


class TreeAdder:
    """Adds one new tree after another to the margins of a table."""

    def __init__(self, table: Table, margins: np.ndarray, pool: ThreadPool) -> None:
        self.latest, self.pool = LatestTree(table.schema, table.dtype), pool
        own = batches(table, 1, table.schema.n_features, margins, pool)
        self.walks = [Walk(trees=self.latest.trees, batch=batch) for batch in own]

    def add(self, output: int, tree: Tree) -> None:
        self.latest.replace(output, tree)
        for job in self.walks:
            run_walk(job, self.pool)


class EvaluationRows(NamedTuple):
    first_row: int  # in the whole evaluation set
    targets: Targets
    margins: np.ndarray  # (outputs, rows)
    adder: TreeAdder | None = None  # None for training rows, whose margins training keeps current

    @classmethod
    def of(cls, part: Part, plan: ShardPlan, pool: ThreadPool) -> Self:
        margins = plan.starting_margins(part, pool)
        return cls(part.first_row, part.targets, margins, TreeAdder(part.table, margins, pool))


def check_evaluation(part: Part, plan: ShardPlan) -> None:
    labels = part.targets.labels
    if labels.shape[1] != plan.n_targets:
        raise ValueError(
            f"An evaluation set's y has {labels.shape[1]} columns, not {plan.n_targets}."
        )
    plan.objective.check_labels(labels, plan.parameters, part.first_row, "an evaluation set's y")
