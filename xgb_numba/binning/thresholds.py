"""Places a threshold between two training values. A value below a threshold goes left.

A row must take the same branch whether it comes as float64 or as float32, here or in XGBoost,
which rounds every value to float32. So wherever float32 can tell the two values apart, a threshold
is a *flip point*: the lowest float64 that rounds to a chosen float32.

    float32 values          |               |
    float64 values    . . . . . . . . . . . . . . .
                                    ^ flip point: from here on, values round to the right

Every threshold is finite, since strict JSON and several exporters refuse an infinity.
"""

import math
import sys

import numpy as np

from xgb_numba.jit.buffers import Floats
from xgb_numba.jit.decorators import helper, inline, kernel
from xgb_numba.jit.intrinsics import bits_of, float_from_bits
from xgb_numba.jit.maths import clamp

FLOAT64_MAX = sys.float_info.max
FLOAT32_MAX = float(np.finfo(np.float32).max)
# A model file's lowest threshold lies just under this. No threshold can be below a column that
# reaches further down, as one does that marks its gaps by the lowest float32.
LOWEST_ORDINARY_VALUE = -3.4e38

# Half of the step from one float32 to the next, counted in steps from one float64 to the next.
HALF_FLOAT32_STEP = 1 << 28
# Up to the smallest normal float32, all of its steps have one size.
_SMALLEST_NORMAL_FLOAT32 = 2.0**-126
_HALF_SMALLEST_STEP = 2.0**-150


@inline
def _rounded(value: float) -> float:
    """The nearest float32, which is infinite for a value beyond its range."""
    return np.float64(np.float32(value))


@inline
def _step_up(value: float, n_steps: int) -> float:
    """Moves along the float64 values. Positive ones ascend with their bits, and others descend."""
    return float_from_bits(bits_of(value) + (-n_steps if value < 0 else n_steps))


@inline
def _flip_point(target: float) -> float:
    """The lowest float64 that rounds to `target`, which is a finite float32."""
    if abs(target) <= _SMALLEST_NORMAL_FLOAT32:
        midway = target - _HALF_SMALLEST_STEP
    else:
        midway = _step_up(target, -HALF_FLOAT32_STEP)
    # A value midway between two float32 rounds to the even one, which may be either.
    return _step_up(midway, int(_rounded(midway) < target))


@inline
def _float32_separates(lower: float, upper: float) -> bool:
    """Whether a finite float32 threshold can send these two values different ways."""
    return _rounded(lower) < min(_rounded(upper), FLOAT32_MAX)


@inline
def _middle(lower: float, upper: float, is_lower_infinite: bool, is_upper_infinite: bool) -> float:
    """The midpoint, or beside an infinity a point well clear of the other value."""
    if is_lower_infinite and is_upper_infinite:
        return 0.0
    if is_lower_infinite:
        return upper - abs(upper) - 1
    if is_upper_infinite:
        return lower + abs(lower) + 1
    return lower / 2 + upper / 2


@helper
def threshold_between(lower: float, upper: float) -> float:
    """A threshold near the midpoint that is above `lower` and at most `upper`.

    There is none above `FLOAT64_MAX`, so that value always shares a bin with infinity.
    """
    if _float32_separates(lower, upper):
        lower32, upper32 = _rounded(lower), _rounded(upper)
        middle = _middle(lower, upper, lower32 == -math.inf, upper32 == math.inf)
        target = _rounded(clamp(middle, -FLOAT32_MAX, FLOAT32_MAX))
        return _flip_point(target if target > lower32 else min(upper32, FLOAT32_MAX))
    middle = _middle(lower, upper, lower == -math.inf, upper == math.inf)
    middle = clamp(middle, -FLOAT64_MAX, FLOAT64_MAX)
    return middle if middle > lower else upper


@inline
def thresholds_between(lower: float, upper: float) -> tuple[float, float]:
    """The threshold, and its form for readers that compare in float32, or NaN if it has none."""
    threshold = threshold_between(lower, upper)
    return threshold, _rounded(threshold) if _float32_separates(lower, upper) else math.nan


@inline
def thresholds_below(lowest: float) -> tuple[float, float]:
    """The same two for a split that sends every value right, and only missing ones left."""
    if _rounded(lowest) >= -FLOAT32_MAX:
        return _flip_point(-FLOAT32_MAX), -FLOAT32_MAX
    return min(lowest, -FLOAT64_MAX), math.nan


@kernel
def fill_thresholds(lows: Floats, highs: Floats, thresholds: Floats) -> None:
    """Writes the threshold between each bin and the next."""
    for index in range(len(thresholds)):
        thresholds[index] = threshold_between(highs[index], lows[index + 1])
