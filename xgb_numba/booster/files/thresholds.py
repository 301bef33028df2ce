"""Between XGBoost's float32 thresholds and float64 ones."""

import numpy as np

# Rounding to float32 treats an infinity as the power of two after the largest finite value.
_PAST_FLOAT32 = 2.0**128


def flip_points(thresholds: np.ndarray) -> np.ndarray:
    """For each float32 t, the float64 T for which `x < T` exactly when `float32(x) < t`."""
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        below = np.nextafter(thresholds, np.float32(-np.inf))
        ends = np.clip(np.array([below, thresholds], np.float64), -_PAST_FLOAT32, _PAST_FLOAT32)
        midway = (ends[0] + ends[1]) / 2
        # A value midway rounds to the even neighbour, which may be either.
        rounds_down = midway.astype(np.float32) < thresholds
    # One step up: positive floats ascend with their bits, and negative ones descend.
    midway.view(np.int64)[...] += rounds_down * np.where(midway < 0, -1, 1)
    return np.where(thresholds == -np.inf, -np.inf, midway)
