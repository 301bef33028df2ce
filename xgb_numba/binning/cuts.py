"""Groups a column's cells into bins of about equal weight, and places the cuts between them."""

import math
import sys

import numpy as np

from xgb_numba.jit.buffers import Bytes, Floats, Ints
from xgb_numba.jit.decorators import helper, inline, kernel

_LARGEST = sys.float_info.max
_BINS_PER_GAP = 32


@inline
def threshold_between(lower: float, upper: float) -> float:
    """The midpoint, kept above `lower` and at most `upper`, and finite beside an infinity."""
    if lower == -math.inf:
        return 0.0 if upper == math.inf else max(upper - abs(upper) - 1, -_LARGEST)
    middle = lower / 2 + upper / 2 if upper < math.inf else min(lower + abs(lower) + 1, _LARGEST)
    return middle if middle > lower else upper


@kernel
def find_edges(lows: Floats, highs: Floats, edges: Floats) -> None:
    for edge in range(len(edges)):
        edges[edge] = threshold_between(highs[edge], lows[edge + 1])


@helper
def _cut_widest_gaps(lows: Floats, highs: Floats, most: int, cut_before: Bytes) -> int:
    """A rare code far from the other values, such as 999999, should not share their bin."""
    count = len(lows)
    for n_cuts in range(most):
        widest, after = (lows[3 * count // 4] - lows[count // 4]) / 2, 0
        for cell in range(1, count):
            if lows[cell] - highs[cell - 1] > widest and not cut_before[cell]:
                widest, after = lows[cell] - highs[cell - 1], cell
        if after == 0:
            return n_cuts
        cut_before[after] = True
    return most


@inline
def _isolate(weights: Floats, heavy: float, most: int, cut_before: Bytes) -> tuple[int, float]:
    """Gives each heavy cell a bin to itself. Returns the cuts made, and those cells' weight."""
    n_cuts, isolated = 0, 0.0
    for cell in range(len(weights)):
        if weights[cell] > heavy:
            isolated += weights[cell]
            for boundary in range(max(cell, 1), min(cell + 2, len(weights))):
                if n_cuts < most and not cut_before[boundary]:
                    cut_before[boundary] = True
                    n_cuts += 1
    return n_cuts, isolated


@inline
def _share_out(
    weights: Floats, heavy: float, light: float, free: int, cut_before: Bytes, starts: Ints
) -> None:
    """Places the `free` cuts so that bins share the `light` cells' weight evenly."""
    count, n_bins = len(weights), len(starts) - 1
    open_boundaries = count - n_bins + free
    starts[0], starts[n_bins] = 0, count
    n_started, held, target = 1, 0.0, light / (free + 1)
    for cell in range(1, count):
        held += 0.0 if weights[cell - 1] > heavy else weights[cell - 1]
        cut = cut_before[cell] != 0
        if not cut:
            cut = free > 0 and (held + weights[cell] / 2 > target or free == open_boundaries)
            free, open_boundaries = free - cut, open_boundaries - 1
        if cut:
            starts[n_started], cut_before[cell] = cell, True
            light -= held
            n_started, held, target = n_started + 1, 0.0, light / (free + 1)


@helper
def group_cells(
    lows: Floats, highs: Floats, weights: Floats, cut_before: Bytes, starts: Ints
) -> None:
    """Fills `starts` with the first cell of each bin and the end, and marks the cuts between them.

    Cells must outnumber bins.
    """
    n_bins, total = len(starts) - 1, 0.0
    for cell in range(len(weights)):
        total += weights[cell]
        cut_before[cell] = False
    most_gaps = (n_bins + _BINS_PER_GAP // 2) // _BINS_PER_GAP
    free = n_bins - 1 - _cut_widest_gaps(lows, highs, most_gaps, cut_before)
    heavy = 2 * total / n_bins
    n_cuts, isolated = _isolate(weights, heavy, free, cut_before)
    _share_out(weights, heavy, total - isolated, free - n_cuts, cut_before, starts)


@kernel
def _group(lows: Floats, highs: Floats, weights: Floats, cut_before: Bytes, starts: Ints) -> None:
    group_cells(lows, highs, weights, cut_before, starts)


def bin_ranges(
    lows: np.ndarray, highs: np.ndarray, weights: np.ndarray, n_bins: int
) -> tuple[np.ndarray, np.ndarray]:
    """The smallest and the largest value in each of at most `n_bins` bins."""
    if len(lows) <= n_bins:
        return lows, highs
    starts = np.empty(n_bins + 1, np.int64)
    _group(lows, highs, weights, np.empty(len(lows), np.uint8), starts)
    return lows[starts[:-1]], highs[starts[1:] - 1]
