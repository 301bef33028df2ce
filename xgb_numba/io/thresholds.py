"""Between XGBoost's float32 thresholds and float64 ones."""

import numpy as np

from xgb_numba.jit.buffers import Floats
from xgb_numba.jit.decorators import inline, kernel
from xgb_numba.jit.intrinsics import bits_of, float_from_bits, select

# Rounding to float32 treats an infinity as the power of two after the largest finite value.
_PAST_FLOAT32 = 2.0**128
# Half of a step between float32 values, in the bits of a float64.
_HALF_STEP = 1 << 28
# Up to the smallest normal float32, every step has one size.
_SMALLEST_NORMAL, _SMALLEST_HALF_STEP = 2.0**-126, 2.0**-150


@inline
def flip_point(threshold: float) -> float:
    """For a float32 t, the float64 T for which `x < T` exactly when `float32(x) < t`."""
    if not threshold > -np.inf:
        return threshold
    finite = select(threshold > _PAST_FLOAT32, _PAST_FLOAT32, threshold)
    midway = select(
        abs(finite) <= _SMALLEST_NORMAL, finite - _SMALLEST_HALF_STEP, _up(finite, -_HALF_STEP)
    )
    # A value midway rounds to the even neighbour, which may be either.
    return _up(midway, select(np.float32(midway) < threshold, 1, 0))


@inline
def _up(value: float, steps: int) -> float:
    """Positive floats ascend with their bits, and negative ones descend."""
    return float_from_bits(bits_of(value) + select(value < 0, -steps, steps))


def flip_points(thresholds: np.ndarray) -> np.ndarray:
    points = thresholds.astype(np.float64)
    _flip_all(points)
    return points


@kernel
def _flip_all(thresholds: Floats) -> None:
    for index in range(len(thresholds)):
        thresholds[index] = flip_point(thresholds[index])
