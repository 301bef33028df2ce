"""A whole fit, step by step.

1. Each member of the lineup has a quick trial on each fold, which shows how far to boost it.
2. The members' shares of the blend are chosen on the trials' held-out rows.
3. Those with a share have a final fit on all rows, and are joined into one forest.
4. The errors of the trials' blend calibrate the prediction intervals.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from xgb_numba.auto.assemble import assemble
from xgb_numba.auto.blend import HeldOut, blended, choose_shares
from xgb_numba.auto.clock import Clock
from xgb_numba.auto.columns import Recipe
from xgb_numba.auto.final_fits import FinalFit, fit_on_all_rows
from xgb_numba.auto.findings import Findings, MemberReport, Report, with_findings
from xgb_numba.auto.folds import Fold
from xgb_numba.auto.forests import scaled
from xgb_numba.auto.intervals import calibrate
from xgb_numba.auto.lineup import Lineup, Member
from xgb_numba.auto.rows import Rows
from xgb_numba.auto.trials import Trial, run_trial
from xgb_numba.auto.views import Views
from xgb_numba.boosting.local import pool_for
from xgb_numba.jit.threads import ThreadPool, thread_count
from xgb_numba.model.model import Model
from xgb_numba.training.fit_config import FitConfig

# From this many cells, one tree keeps all threads busy, so members take turns and save memory.
_CELLS_FOR_ALL_THREADS = 2**21
# The shares of a time limit by which each stage should end.
_TIME_FOR_TRIALS, _TIME_FOR_ALL_FITS = 0.45, 0.92


class Plan(NamedTuple):
    rows: Rows
    folds: list[Fold]
    lineup: Lineup
    config: FitConfig
    portable: bool


def fit_blend(plan: Plan, clock: Clock) -> Model:
    rows, config = plan.rows, plan.config
    trials, combinations = _run_trials(plan, clock)

    held = np.concatenate([fold.held for fold in plan.folds])
    held_out = HeldOut(rows.part.targets.take(held), config.settings)
    margins = {
        name: np.concatenate([each.held_margins for each in own]) for name, own in trials.items()
    }
    shares = choose_shares(held_out, margins)
    blend = blended(list(margins.values()), shares.values())

    views = Views(rows, None, config.settings)
    views.combinations = combinations
    with_a_share = {name: trials[name] for name in trials if shares[name]}
    fits = _run_final_fits(plan, with_a_share, views, clock)
    forests = [scaled(fit.forest, shares[name]) for name, fit in fits.items()]
    intercept = next(iter(fits.values())).intercept  # All members start from the same one.
    model = assemble(forests, intercept, views.columns, config, plan.portable)

    rounds = {name: fit.forest.n_rounds for name, fit in fits.items()}
    report = Report(
        metric=held_out.metric.name,
        error=held_out.error(blend),
        members=[
            MemberReport(name, shares[name], rounds.get(name, 0), held_out.error(margins[name]))
            for name in trials
        ],
        n_folds=len(plan.folds),
        n_held_rows=len(np.unique(held)),
        derived_columns=list((model.schema.names or ())[model.input_schema.n_features :]),
        ran_out_of_time=clock.has_cut_short,
    )
    has_intervals = config.classes is None and model.n_outputs == 1
    intervals = calibrate(model, rows, held, blend) if has_intervals else None
    return with_findings(model, Findings(report, intervals))


def _run_trials(plan: Plan, clock: Clock) -> tuple[dict[str, list[Trial]], list[Recipe] | None]:
    """Each member's trial on every fold, and the combined columns that the largest fold chose.

    A member for which no time was left is left out.
    """
    rows, members = plan.rows, plan.lineup.members
    folds = [
        Views(rows.take(fold.fitted), rows.part.take(fold.held), plan.config.settings)
        for fold in plan.folds
    ]
    n_at_once = _count_at_once(plan, len(members) * len(folds))

    def run(member: Member, fold: int, pool: ThreadPool) -> Trial | None:
        # A member's folds share the time that is left, since it needs them all.
        end = clock.end_of_turn(math.ceil((len(folds) - fold) / n_at_once))
        if member is not members[0] and clock.must_stop(end):
            return None
        return run_trial(member, folds[fold], plan.lineup, clock, end, pool)

    tasks = [partial(run, member, fold) for member in members for fold in range(len(folds))]
    clock.start_stage("Trials", len(tasks), _TIME_FOR_TRIALS)
    results = iter(_run(tasks, plan, clock))
    trials = {member.name: [next(results) for _ in folds] for member in members}
    finished = {name: list(filter(None, own)) for name, own in trials.items() if all(own)}
    largest_fold = max(folds, key=lambda views: views.columns.table.n_rows)
    return finished, largest_fold.combinations


def _run_final_fits(
    plan: Plan, trials: Mapping[str, list[Trial]], views: Views, clock: Clock
) -> dict[str, FinalFit]:
    members = [member for member in plan.lineup.members if member.name in trials]
    n_at_once = _count_at_once(plan, len(members))

    def run(index: int, pool: ThreadPool) -> FinalFit:
        member = members[index]
        end = clock.end_of_turn(math.ceil((len(members) - index) / n_at_once))
        return fit_on_all_rows(member, trials[member.name], views, plan.lineup, clock, end, pool)

    clock.start_stage("Final fits", len(members), _TIME_FOR_ALL_FITS)
    fits = _run([partial(run, index) for index in range(len(members))], plan, clock)
    return {member.name: fit for member, fit in zip(members, fits, strict=True)}


def _count_at_once(plan: Plan, n_tasks: int) -> int:
    table = plan.rows.part.table
    if table.n_rows * table.schema.n_features >= _CELLS_FOR_ALL_THREADS:
        return 1
    return min(thread_count(plan.config.settings["n_jobs"]), n_tasks)


def _run[T](tasks: Sequence[Callable[[ThreadPool], T]], plan: Plan, clock: Clock) -> list[T]:
    """Runs the tasks side by side, each with its part of the threads."""
    n_at_once = _count_at_once(plan, len(tasks))
    threads_each = thread_count(plan.config.settings["n_jobs"]) // n_at_once
    settings = {**plan.config.settings, "n_jobs": threads_each}

    def run_one(task: Callable[[ThreadPool], T]) -> T:
        with pool_for(plan.rows.part.table, settings) as pool:
            result = task(pool)
        clock.note_step()
        return result

    return clock.side_by_side([partial(run_one, task) for task in tasks], n_at_once)
