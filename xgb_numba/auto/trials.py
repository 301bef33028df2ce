"""A member's trial on one fold: quick boosting, until the held-out rows gain no more."""

import math
import time
from typing import NamedTuple

import numpy as np

from xgb_numba.auto.clock import LEAST_ROUNDS, Clock
from xgb_numba.auto.lineup import Lineup, Member
from xgb_numba.auto.views import Views
from xgb_numba.jit.threads import ThreadPool

# Boosting stops after this many rounds without gain, or this share of the best round if more.
_PATIENCE, _PATIENCE_SHARE = 20, 0.15


class Trial(NamedTuple):
    """What is kept of it. The trees are not."""

    n_best: int  # the number of rounds with the least error
    held_margins: np.ndarray  # (held-out rows, outputs), after those rounds
    n_rows: int  # that it was fitted on
    seconds_per_round: float


def run_trial(
    member: Member, views: Views, lineup: Lineup, clock: Clock, end: float, pool: ThreadPool
) -> Trial:
    """It ends early when `time.monotonic()` reaches `end`."""
    trainer, _ = views.trainer(member, pool)
    least_error, n_best = math.inf, 0
    times = [time.monotonic()]
    for n_rounds in range(1, lineup.max_trial_rounds + 1):
        trainer.boost(lineup.trial_rate)
        [error] = trainer.evaluate()[0].values()
        if error < least_error or n_best == 0:
            least_error, n_best = error, n_rounds
            margins = trainer.shards.evaluation_margins()[0].copy()
        clock.note_round(member.name, n_rounds)
        times.append(time.monotonic())
        if n_rounds >= n_best + max(_PATIENCE, _PATIENCE_SHARE * n_best):
            break
        if n_rounds >= LEAST_ROUNDS and clock.must_stop(end):
            break
    # The first round also loads or compiles code, so it is not timed.
    seconds_per_round = (times[-1] - times[1]) / (n_rounds - 1)
    return Trial(n_best, margins, views.columns.table.n_rows, seconds_per_round)
