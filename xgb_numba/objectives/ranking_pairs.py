"""The gradients of one query, from its pairs of rows.

A pair with different labels pushes its rows apart by its logistic loss, times the change in the
objective's metric if the two swapped places. For the rows at ranks i < j, that change has one
form under every objective:

    |gain[i] - gain[j]| * |as_upper[i] - as_lower[j]|
"""

import math
from typing import NamedTuple

from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.intrinsics import select
from xgb_numba.jit.maths import exp, log, scramble, uniform
from xgb_numba.jit.structs import Struct
from xgb_numba.objectives.binary import LEAST_HESSIAN
from xgb_numba.objectives.gradients import Derivatives
from xgb_numba.objectives.queries import rank_rows

PAIRWISE, NDCG, MAP = range(3)
FLOAT_ARRAYS, INT_ARRAYS = 9, 3  # in a thread's scratch space, each as long as the longest query


class Ranking(Struct):
    derivatives: Derivatives
    rows: Ints  # These three are as in `Queries`.
    starts: Ints
    ids: Ints
    gains: Floats  # (rows,)
    ideal_gains: Floats  # (queries,): each one's best possible DCG
    discounts: Floats  # by rank, as far as the longest query reaches
    numbers: Ints  # 0, 1, 2 and so on, as far
    floats: Floats  # (threads, FLOAT_ARRAYS, longest)
    ints: Ints  # (threads, INT_ARRAYS, longest)
    measure: int  # PAIRWISE, NDCG or MAP
    n_pairs: int  # the top ranks that are paired with every lower one, or else each row's draws
    draws_pairs: bool
    normalises: bool
    normalises_scores: bool
    seed: int = 0  # of this round's draws


class _Query(NamedTuple):
    """Each array is by rank."""

    scores: Floats
    powers: Floats  # exp(score - the highest score)
    gains: Floats
    as_upper: Floats
    as_lower: Floats
    gradients: Floats
    hessians: Floats
    pushes: Floats  # those of one upper row on the lower ones
    curvatures: Floats


@inline
def _scratch(job: Ranking, thread: int, array: int, size: int) -> Floats:
    return job.floats[(thread * FLOAT_ARRAYS + array) * len(job.discounts) :][:size]


@inline
def _int_scratch(job: Ranking, thread: int, array: int) -> Ints:
    return job.ints[(thread * INT_ARRAYS + array) * len(job.discounts) :]


@helper
def _set_swap_terms(job: Ranking, query: _Query, ideal_gain: float) -> None:
    n_relevant, n_so_far, reciprocals = 0.0, 0.0, 0.0
    for rank in range(len(query.gains)):
        n_relevant += query.gains[rank]
    for rank in range(len(query.gains)):
        as_upper, as_lower = 1.0, 0.0
        if job.measure == NDCG:
            as_upper = job.discounts[rank] / ideal_gain if ideal_gain > 0 else 0.0
            as_lower = as_upper
        elif job.measure == MAP and n_relevant > 0:
            # A swap changes the precision at its two ranks, and at each relevant row between them.
            gain = query.gains[rank]
            n_so_far += gain
            reciprocals += gain / (rank + 1)
            as_upper = ((n_so_far + 1 - gain) / (rank + 1) - reciprocals) / n_relevant
            as_lower = ((n_so_far + gain) / (rank + 1) - reciprocals) / n_relevant
        query.as_upper[rank], query.as_lower[rank] = as_upper, as_lower


@inline
def _push(
    query: _Query, upper: int, lower: int, by_sign: bool, by_score: bool
) -> tuple[float, float]:
    """What a pair adds to the lower row's gradient and takes from the upper's, and its hessian."""
    difference = query.gains[upper] - query.gains[lower]
    change = select(by_sign, select(difference != 0, 1.0, 0.0), abs(difference))
    change *= abs(query.as_upper[upper] - query.as_lower[lower])
    # XGBoost damps the pairs that are far apart already.
    change /= select(by_score, abs(query.scores[upper] - query.scores[lower]) + 0.01, 1.0)
    lower_wins = query.powers[lower] / (query.powers[upper] + query.powers[lower])
    push = select(difference > 0, lower_wins, lower_wins - 1) * change
    return push, 2 * max(lower_wins * (1 - lower_wins), LEAST_HESSIAN) * change


@helper
def _pair_top_ranks(job: Ranking, query: _Query, by_score: bool) -> float:
    """Pairs each of the top ranks with every lower one. Returns the total size of the pushes."""
    size, by_sign, total = len(query.gains), job.measure == PAIRWISE, 0.0
    for upper in range(min(job.n_pairs, size)):
        # The first loop is vectorised. The sums stay in order, so every CPU gives the same bits.
        for lower in range(upper + 1, size):
            push, curvature = _push(query, upper, lower, by_sign, by_score)
            query.pushes[lower], query.curvatures[lower] = push, curvature
        gradient, hessian = 0.0, 0.0
        for lower in range(upper + 1, size):
            push, curvature = query.pushes[lower], query.curvatures[lower]
            query.gradients[lower] += push
            query.hessians[lower] += curvature
            gradient -= push
            hessian += curvature
            total += abs(push)
        query.gradients[upper] += gradient
        query.hessians[upper] += hessian
    return total


@helper
def _draw_pairs(job: Ranking, query: _Query, by_score: bool, seed: int, by_gain: Ints) -> None:
    """Pairs each row with random ones of another gain. `by_gain` has the ranks in that order."""
    size, start, by_sign = len(query.gains), 0, job.measure == PAIRWISE
    while start < size:
        stop = start + 1
        while stop < size and query.gains[by_gain[stop]] == query.gains[by_gain[start]]:
            stop += 1
        n_others = size - (stop - start)
        if n_others == 0:
            return
        for draw in range(start * job.n_pairs, stop * job.n_pairs):
            other = int(uniform(seed, draw) * n_others)
            partner = by_gain[other if other < start else other + stop - start]
            own = by_gain[draw // job.n_pairs]
            upper, lower = min(own, partner), max(own, partner)
            push, curvature = _push(query, upper, lower, by_sign, by_score)
            query.gradients[lower] += push
            query.gradients[upper] -= push
            query.hessians[lower] += curvature
            query.hessians[upper] += curvature
        start = stop


@task
def differentiate_query(job: Ranking, index: int, thread: int) -> None:
    derivatives = job.derivatives
    rows = job.rows[job.starts[index] : job.starts[index + 1]]
    size = len(rows)
    ranked, spare = _int_scratch(job, thread, 0), _int_scratch(job, thread, 1)
    query = _Query(
        _scratch(job, thread, 0, size),
        _scratch(job, thread, 1, size),
        _scratch(job, thread, 2, size),
        _scratch(job, thread, 3, size),
        _scratch(job, thread, 4, size),
        _scratch(job, thread, 5, size),
        _scratch(job, thread, 6, size),
        _scratch(job, thread, 7, size),
        _scratch(job, thread, 8, size),
    )
    rank_rows(derivatives.margins, rows, ranked, spare)
    highest = derivatives.margins[ranked[0]]
    for rank in range(size):
        query.scores[rank] = derivatives.margins[ranked[rank]]
        query.gains[rank] = job.gains[ranked[rank]]
    for rank in range(size):
        query.powers[rank] = exp(query.scores[rank] - highest)
        query.gradients[rank], query.hessians[rank] = 0.0, 0.0
    _set_swap_terms(job, query, job.ideal_gains[index])

    scores_differ = query.scores[size - 1] != highest
    by_score = (job.normalises_scores != 0) & scores_differ
    factor = 1.0
    if job.draws_pairs:
        by_gain = _int_scratch(job, thread, 2)
        rank_rows(query.gains, job.numbers[:size], by_gain, spare)
        _draw_pairs(job, query, by_score, scramble(job.seed, job.ids[index]), by_gain)
        if job.normalises:
            factor = 1 / job.n_pairs
    else:
        total = 2 * _pair_top_ranks(job, query, by_score)
        if job.normalises and total > 1e-6:  # so that long queries do not drown the short ones
            factor = log(1 + total) / math.log(2.0) / total
    for rank in range(size):
        derivatives.gradients[ranked[rank]] = query.gradients[rank] * factor
        derivatives.hessians[ranked[rank]] = query.hessians[rank] * factor
