"""Sums over a leaf's residuals, from which its pseudo-Huber centre is found."""

import math

from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import task
from xgb_numba.jit.maths import round_to_int
from xgb_numba.jit.structs import Struct
from xgb_numba.tree.leaves.quantiles import Candidates

# The columns of `sums`. A residual r has the share δ / √(δ² + r²), and pulls by r times that.
PULL_AT_ZERO, PULL_AT_MEDIAN, SHARE_AT_MEDIAN, PULL_COLUMNS = range(4)


class Pulls(Struct):
    candidates: Candidates  # freshly gathered, so that they are all of each leaf's rows
    medians: Floats
    pull_units: Floats  # for each leaf: no row pulls harder than this
    sums: Ints  # (leaves, PULL_COLUMNS): whole numbers, so that their order cannot show
    slope: float  # δ
    row_weight: float  # a large whole number, for rows that have no weights of their own


@task
def sum_pulls(job: Pulls, leaf: int, thread: int) -> None:
    """Fills one leaf's row of `sums`."""
    candidates, median = job.candidates, job.medians[leaf]
    span, per_slope, per_pull = candidates.spans[leaf], 1 / job.slope, 1 / job.pull_units[leaf]
    residuals = candidates.residuals[span.start : span.start + span.count]
    weights, row_weight = candidates.weights[span.start :], job.row_weight
    pull_at_zero, pull_at_median, share_at_median = 0, 0, 0
    for row in range(len(residuals)):
        weight = weights[row] if candidates.has_weights else row_weight
        from_zero, from_median = residuals[row], residuals[row] - median
        share = weight / math.sqrt(1 + (from_zero * per_slope) * (from_zero * per_slope))
        pull_at_zero += round_to_int(share * from_zero * per_pull)
        share = weight / math.sqrt(1 + (from_median * per_slope) * (from_median * per_slope))
        pull_at_median += round_to_int(share * from_median * per_pull)
        share_at_median += round_to_int(share)
    sums = job.sums[leaf * PULL_COLUMNS :]
    sums[PULL_AT_ZERO], sums[PULL_AT_MEDIAN] = pull_at_zero, pull_at_median
    sums[SHARE_AT_MEDIAN] = share_at_median
