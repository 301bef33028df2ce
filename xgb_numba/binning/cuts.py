"""Groups a column's buckets into bins of about equal weight.

In each function here, `is_cut[b]` says whether a new bin starts at bucket `b`.
"""

import numpy as np

from xgb_numba.jit.buffers import Bytes, Floats, Ints
from xgb_numba.jit.decorators import helper, inline, kernel

_BINS_PER_GAP = 32  # one cut in this many may go to a wide gap between values


@helper
def _cut_widest_gaps(lows: Floats, highs: Floats, max_cuts: int, is_cut: Bytes) -> int:
    """Keeps a rare value far from the others, such as 999999, out of their bin.

    Returns the number of cuts made.
    """
    n_buckets = len(lows)
    half_the_middle_range = (lows[3 * n_buckets // 4] - lows[n_buckets // 4]) / 2
    for n_cuts in range(max_cuts):
        widest_gap = half_the_middle_range
        after_gap = 0
        for bucket in range(1, n_buckets):
            gap = lows[bucket] - highs[bucket - 1]
            if gap > widest_gap and not is_cut[bucket]:
                widest_gap = gap
                after_gap = bucket
        if after_gap == 0:
            return n_cuts
        is_cut[after_gap] = True
    return max_cuts


@inline
def _isolate_heavy(
    weights: Floats, heavy: float, max_cuts: int, is_cut: Bytes
) -> tuple[int, float]:
    """Cuts on both sides of each heavy bucket. Returns the cuts made, and those buckets' weight."""
    n_cuts = 0
    heavy_weight = 0.0
    for bucket in range(len(weights)):
        if weights[bucket] > heavy:
            heavy_weight += weights[bucket]
            for boundary in range(max(bucket, 1), min(bucket + 2, len(weights))):
                if n_cuts < max_cuts and not is_cut[boundary]:
                    is_cut[boundary] = True
                    n_cuts += 1
    return n_cuts, heavy_weight


@inline
def _cut_evenly(
    weights: Floats, heavy: float, light_weight: float, n_free: int, is_cut: Bytes, starts: Ints
) -> None:
    """Places the last `n_free` cuts so that bins share the weight of the light buckets evenly."""
    n_buckets, n_bins = len(weights), len(starts) - 1
    n_uncut = n_buckets - n_bins + n_free  # boundaries ahead that have no cut yet
    starts[0] = 0
    starts[n_bins] = n_buckets
    n_started = 1
    in_bin = 0.0
    target = light_weight / (n_free + 1)
    for bucket in range(1, n_buckets):
        if weights[bucket - 1] <= heavy:
            in_bin += weights[bucket - 1]
        if not is_cut[bucket]:
            is_bin_full = in_bin + weights[bucket] / 2 > target
            if n_free > 0 and (is_bin_full or n_free == n_uncut):
                is_cut[bucket] = True
                n_free -= 1
            n_uncut -= 1
        if is_cut[bucket]:
            starts[n_started] = bucket
            n_started += 1
            light_weight -= in_bin
            in_bin = 0.0
            target = light_weight / (n_free + 1)


@helper
def group_buckets(
    lows: Floats, highs: Floats, weights: Floats, is_cut: Bytes, starts: Ints
) -> None:
    """Fills `starts` with the first bucket of each bin and then the end, and fills `is_cut`.

    Buckets must outnumber bins.
    """
    n_bins = len(starts) - 1
    total = 0.0
    for bucket in range(len(weights)):
        total += weights[bucket]
        is_cut[bucket] = False
    max_gap_cuts = (n_bins + _BINS_PER_GAP // 2) // _BINS_PER_GAP
    n_free = n_bins - 1 - _cut_widest_gaps(lows, highs, max_gap_cuts, is_cut)
    heavy = 2 * total / n_bins
    n_cuts, heavy_weight = _isolate_heavy(weights, heavy, n_free, is_cut)
    _cut_evenly(weights, heavy, total - heavy_weight, n_free - n_cuts, is_cut, starts)


_group_buckets = kernel(group_buckets)


def bin_ranges(
    lows: np.ndarray, highs: np.ndarray, weights: np.ndarray, n_bins: int
) -> tuple[np.ndarray, np.ndarray]:
    """From those of the buckets, the smallest and the largest value in each of at most `n_bins`."""
    if len(lows) <= n_bins:
        return lows, highs
    starts = np.empty(n_bins + 1, np.int64)
    _group_buckets(lows, highs, weights, np.empty(len(lows), np.uint8), starts)
    return lows[starts[:-1]], highs[starts[1:] - 1]
