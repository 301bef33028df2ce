"""Finds each leaf's pseudo-Huber centre: the point where its residuals' pulls cancel.

It is sought from 0 and from the leaf's median. The median is within reach however far the leaf has
to go. Starting from 0 as well makes the step vanish exactly when the leaf is at its centre, so that
the rounds converge there.
"""

import math

from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import inline, kernel, task
from xgb_numba.jit.maths import clamp, round_to_int
from xgb_numba.jit.structs import Struct
from xgb_numba.tree.leaves.finished_tree import FinishedTree
from xgb_numba.tree.leaves.quantiles import LOWEST, MINUS_HIGHEST, RANGE_COLUMNS, Candidates

# The columns of `sums`. A residual r has the share δ / √(δ² + r²), and pulls by r times that.
PULL_AT_ZERO, SHARE_AT_ZERO, PULL_AT_MEDIAN, SHARE_AT_MEDIAN, PULL_COLUMNS = range(5)

_TINY = 1e-300


class Pulls(Struct):
    candidates: Candidates  # freshly gathered, so that they are all of each leaf's rows
    medians: Floats
    sums: Ints  # (leaves, PULL_COLUMNS): whole numbers, so that their order cannot show
    slope: float = 1.0  # δ
    row_weight: float = 1.0  # a large whole number, for rows that have no weights of their own


@inline
def _pull_unit(whole_ranges: Floats, leaf: int, slope: float) -> float:
    """No row of the leaf pulls harder than this."""
    own = whole_ranges[leaf * RANGE_COLUMNS :]
    return clamp(-2 * min(own[LOWEST], own[MINUS_HIGHEST]), _TINY, slope)


@task
def sum_pulls(job: Pulls, leaf: int, thread: int) -> None:
    """Fills one leaf's row of `sums`."""
    candidates, median = job.candidates, job.medians[leaf]
    span, per_slope = candidates.spans[leaf], 1 / job.slope
    per_pull = 1 / _pull_unit(candidates.whole_ranges, leaf, job.slope)
    residuals = candidates.residuals[span.start : span.start + span.count]
    weights, row_weight = candidates.weights[span.start :], job.row_weight
    pull_at_zero, share_at_zero, pull_at_median, share_at_median = 0, 0, 0, 0
    for row in range(len(residuals)):
        weight = weights[row] if candidates.has_weights else row_weight
        from_zero, from_median = residuals[row], residuals[row] - median
        share = weight / math.sqrt(1 + (from_zero * per_slope) * (from_zero * per_slope))
        pull_at_zero += round_to_int(share * from_zero * per_pull)
        share_at_zero += round_to_int(share)
        share = weight / math.sqrt(1 + (from_median * per_slope) * (from_median * per_slope))
        pull_at_median += round_to_int(share * from_median * per_pull)
        share_at_median += round_to_int(share)
    sums = job.sums[leaf * PULL_COLUMNS :]
    sums[PULL_AT_ZERO], sums[SHARE_AT_ZERO] = pull_at_zero, share_at_zero
    sums[PULL_AT_MEDIAN], sums[SHARE_AT_MEDIAN] = pull_at_median, share_at_median


@inline
def _centre(sums: Ints, median: float, pull_unit: float) -> float:
    at_zero, at_median = float(sums[PULL_AT_ZERO]), float(sums[PULL_AT_MEDIAN])
    if at_zero == 0:
        return 0.0
    if at_zero * at_median <= 0:  # The centre lies between the two.
        return median * at_zero / (at_zero - at_median)
    # It lies beyond both. From the nearer, a mean of residuals by their shares cannot pass it.
    if at_zero * median > 0:
        return median + at_median * pull_unit / max(sums[SHARE_AT_MEDIAN], 1)
    return at_zero * pull_unit / max(sums[SHARE_AT_ZERO], 1)


@kernel
def huber_weights(
    tree: FinishedTree,
    whole_ranges: Floats,
    sums: Ints,
    slope: float,
    reg_lambda: float,
    weights: Floats,
) -> None:
    """Turns each leaf's median in `weights` into its centre, shrunk as a Newton step would be."""
    for leaf in range(len(weights)):
        own = whole_ranges[leaf * RANGE_COLUMNS :]
        if own[LOWEST] == math.inf:  # A refreshed leaf may have no rows.
            continue
        unit = _pull_unit(whole_ranges, leaf, slope)
        centre = _centre(sums[leaf * PULL_COLUMNS :], weights[leaf], unit)
        cover = tree.nodes[tree.leaf_positions[leaf]].cover
        shrinkage = cover / max(cover + reg_lambda, _TINY)
        weights[leaf] = clamp(centre, own[LOWEST], -own[MINUS_HIGHEST]) * shrinkage
