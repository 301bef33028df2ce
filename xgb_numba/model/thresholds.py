"""Between XGBoost's float32 thresholds and the float64 ones of the node table."""

from typing import Any

import numpy as np

FLOAT32_MAX = float(np.finfo(np.float32).max)
# No file has a lower threshold, since shap takes the float32 below each one.
LOWEST_THRESHOLD = float(np.nextafter(np.float32(-FLOAT32_MAX), 0))

# Rounding to float32 treats an infinity as the power of two after the largest finite value.
_PAST_FLOAT32 = 2.0**128


def flip_points(thresholds: np.ndarray) -> np.ndarray:
    """For each float32 t, the float64 T for which `x < T` exactly when `float32(x) < t`."""
    with np.errstate(over="ignore"):
        previous = np.nextafter(thresholds, np.float32(-np.inf))
        pair = np.array([previous, thresholds], np.float64).clip(-_PAST_FLOAT32, _PAST_FLOAT32)
        midway = pair.mean(axis=0)
        # A value midway rounds to the even neighbour, which may be either of the two.
        rounds_down = midway.astype(np.float32) < thresholds
    points = np.where(rounds_down, np.nextafter(midway, np.inf), midway)
    return np.where(thresholds == -np.inf, -np.inf, points)


def shown_thresholds(nodes: np.ndarray) -> np.ndarray:
    """The thresholds as people should read them: finite, and a float32 wherever one is meant."""
    exact, rounded = nodes["threshold"], nodes["threshold32"]
    shown = np.where(flip_points(rounded) == exact, rounded, exact)
    return np.nan_to_num(shown, neginf=-FLOAT32_MAX, posinf=FLOAT32_MAX)


def asks_if_missing(nodes: Any) -> Any:
    """Whether each split sends missing values left, and all others right."""
    is_lowest = (nodes["set_words"] == 0) & (nodes["threshold32"] <= LOWEST_THRESHOLD)
    return is_lowest & (nodes["default_left"] == 1)
