"""Places a threshold between two training values. A value below a threshold goes left."""

import math
import sys

from xgb_numba.jit.buffers import Floats
from xgb_numba.jit.decorators import inline, kernel

_LARGEST = sys.float_info.max


@inline
def threshold_between(lower: float, upper: float) -> float:
    """The midpoint, kept above `lower` and at most `upper`, and finite beside an infinity."""
    if lower == -math.inf:
        return 0.0 if upper == math.inf else max(upper - abs(upper) - 1, -_LARGEST)
    middle = lower / 2 + upper / 2 if upper < math.inf else min(lower + abs(lower) + 1, _LARGEST)
    return middle if middle > lower else upper


@kernel
def fill_thresholds(lows: Floats, highs: Floats, thresholds: Floats) -> None:
    """Writes the threshold between each bin and the next."""
    for index in range(len(thresholds)):
        thresholds[index] = threshold_between(highs[index], lows[index + 1])
