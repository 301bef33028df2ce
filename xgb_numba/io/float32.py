"""Rounding for the standard fields, which must be finite."""

import numpy as np

from xgb_numba.jit.decorators import inline

FLOAT32_MAX = float(np.finfo(np.float32).max)


@inline
def to_float32(value: float) -> np.float32:
    """The nearest finite float32, with 0 for NaN."""
    if abs(value) <= FLOAT32_MAX:
        return np.float32(value)
    return np.float32(FLOAT32_MAX * ((value > 0) - (value < 0)))
