"""LambdaMART: objectives that put the rows of each query in order."""

import dataclasses
from collections.abc import Callable
from functools import partial

import numpy as np

from xgb_numba.jit.threads import ThreadPool
from xgb_numba.objectives import ranking_pairs
from xgb_numba.objectives.gradients import Derivatives, total_outputs
from xgb_numba.objectives.ranking_metrics import discounted_gains, discounts_by_rank, gains_of
from xgb_numba.objectives.record import NOT_NEGATIVE, ZERO_OR_ONE, Objective, Settings
from xgb_numba.objectives.targets import Targets
from xgb_numba.parameter_checks import INT_MAX, Parameter, flag, one_of, whole_number

_UNSET = 2**32 - 1  # XGBoost's value for a number of pairs that was not given
_DEFAULT_PAIRS = {"topk": 32, "mean": 1}

_PARAMETERS = {
    "lambdarank_pair_method": Parameter("topk", one_of("topk", "mean")),
    "lambdarank_num_pair_per_sample": Parameter(_UNSET, whole_number(1, _UNSET)),
    "lambdarank_normalization": Parameter(True, flag),
    "lambdarank_score_normalization": Parameter(True, flag),
    "ndcg_exp_gain": Parameter(True, flag),
}


def _pair_count(settings: Settings) -> int:
    given = settings["lambdarank_num_pair_per_sample"]
    return _DEFAULT_PAIRS[settings["lambdarank_pair_method"]] if given == _UNSET else given


def _default_metric(name: str, settings: Settings) -> str:
    """It looks as far down each query as the top ranks that training pairs."""
    is_cut = settings["lambdarank_pair_method"] == "topk"
    return f"{name}@{_pair_count(settings)}" if is_cut else name


def _check_weights(targets: Targets) -> None:
    """Unequal weights would make a pair push one of its rows harder than the other."""
    if targets.weights is None or targets.query_weights is None:
        return
    queries = targets.by_query
    if (targets.weights[queries.rows] != np.repeat(targets.query_weights, queries.sizes)).any():
        raise ValueError("In ranking a weight belongs to a query, so all its rows must share it.")


def _prepare(
    measure: int, job: Derivatives, targets: Targets, settings: Settings, pool: ThreadPool
) -> Callable[[], None]:
    _check_weights(targets)
    queries, gains = targets.by_query, np.ascontiguousarray(targets.labels[:, 0])
    draws_pairs = settings["lambdarank_pair_method"] == "mean"
    ideal_gains = np.ones(len(queries.ids))
    if measure == ranking_pairs.NDCG:
        gains = gains_of(gains, settings["ndcg_exp_gain"])
        top = INT_MAX if draws_pairs else _pair_count(settings)
        ideal_gains = discounted_gains(targets, gains, gains, top)
    state = ranking_pairs.Ranking(
        derivatives=job,
        rows=queries.rows,
        starts=queries.starts,
        ids=queries.ids,
        gains=gains,
        ideal_gains=ideal_gains,
        discounts=discounts_by_rank(queries.longest),
        numbers=np.arange(queries.longest),
        floats=np.empty((pool.size, ranking_pairs.FLOAT_ARRAYS, queries.longest)),
        ints=np.empty((pool.size, ranking_pairs.INT_ARRAYS, queries.longest), np.int64),
        measure=measure,
        n_pairs=_pair_count(settings),
        draws_pairs=draws_pairs,
        normalises=settings["lambdarank_normalization"],
        normalises_scores=settings["lambdarank_score_normalization"],
    )

    def differentiate() -> None:
        state.seed = hash((settings["random_state"] % 2**61, job.round))
        pool.run(ranking_pairs.differentiate_query, state, len(queries.ids))
        pool.run(total_outputs, job, len(job.totals))

    return differentiate


NDCG = Objective(
    name="rank:ndcg",
    kind="ranking",
    gradients=partial(_prepare, ranking_pairs.NDCG),
    metric=partial(_default_metric, "ndcg"),
    labels=NOT_NEGATIVE,
    parameters=_PARAMETERS,
    file_block="lambdarank_param",
    outputs=lambda _: 1,
    intercept=lambda labels, _: np.zeros(1),  # Only differences between scores matter.
)

PAIRWISE = dataclasses.replace(
    NDCG, name="rank:pairwise", gradients=partial(_prepare, ranking_pairs.PAIRWISE), labels=None
)

MAP = dataclasses.replace(
    NDCG,
    name="rank:map",
    gradients=partial(_prepare, ranking_pairs.MAP),
    metric=partial(_default_metric, "map"),
    labels=ZERO_OR_ONE,
)
