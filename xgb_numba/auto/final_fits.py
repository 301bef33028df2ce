"""A member's final fit: on all rows, and as far as its trials went, but in smaller steps."""

import math
import statistics
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xgb_numba.auto.clock import LEAST_ROUNDS, Clock
from xgb_numba.auto.forests import renumbered
from xgb_numba.auto.lineup import Lineup, Member
from xgb_numba.auto.trials import Trial
from xgb_numba.auto.views import Views
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.nodes import Forest

_HIGHEST_RATE = 0.5


class FinalFit(NamedTuple):
    forest: Forest  # whose features are positions among the views' columns
    intercept: np.ndarray


def fit_on_all_rows(
    member: Member,
    trials: Sequence[Trial],
    views: Views,
    lineup: Lineup,
    clock: Clock,
    end: float,
    pool: ThreadPool,
) -> FinalFit:
    """If the rounds would not be over when `time.monotonic()` reaches `end`, there are fewer."""
    trainer, positions = views.trainer(member, pool)
    n_rows = views.columns.table.n_rows
    # This is the sum of the rounds' learning rates. More rows bear more boosting.
    distance = lineup.trial_rate * statistics.fmean(
        trial.n_best * n_rows / trial.n_rows for trial in trials
    )
    wanted = int(np.clip(round(distance / lineup.final_rate), *lineup.final_rounds))

    seconds_per_round = n_rows * statistics.fmean(
        trial.seconds_per_round / trial.n_rows for trial in trials
    )
    affordable = (end - time.monotonic()) / max(seconds_per_round, 1e-9)
    n_rounds = math.floor(min(wanted, max(affordable, LEAST_ROUNDS)))
    if n_rounds < wanted:
        clock.has_cut_short = True

    rounds, rate = [], min(distance / n_rounds, _HIGHEST_RATE)
    for number in range(n_rounds):
        rounds.append(trainer.boost(rate))
        clock.note_round(member.name, number + 1)
    forest = renumbered(Forest.from_rounds(rounds), dict(enumerate(positions)))
    return FinalFit(forest, trainer.plan.start.intercept)
