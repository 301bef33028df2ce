"""The rows of an evaluation set that one shard holds, and their margins."""

from typing import NamedTuple, Self

import numpy as np

from xgb_numba.boosting.plan import ShardPlan
from xgb_numba.boosting.source import Part
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.objectives.targets import Targets
from xgb_numba.predict import RunningMargins


class EvaluationRows(NamedTuple):
    first_row: int  # in the whole evaluation set
    targets: Targets
    margins: np.ndarray  # (outputs, rows)
    adder: RunningMargins | None = None  # None for training rows, whose margins are kept already

    @classmethod
    def of(cls, part: Part, plan: ShardPlan, pool: ThreadPool) -> Self:
        margins = plan.starting_margins(part, pool)
        adder = RunningMargins(part.table, margins, pool, plan.leaf_size)
        return cls(part.first_row, part.targets, margins, adder)


def check_evaluation(part: Part, plan: ShardPlan) -> None:
    labels = part.targets.labels
    if labels.shape[1] != plan.n_targets:
        raise ValueError(
            f"An evaluation set's y has {labels.shape[1]} columns, not {plan.n_targets}."
        )
    plan.objective.check_labels(labels, plan.parameters, part.first_row, "an evaluation set's y")
