"""Rounding for XGBoost's fields, which must be finite."""

from typing import Any

import numpy as np

from xgb_numba.model.thresholds import FLOAT32_MAX

# This is the one float32 whose shortest digits, read as float64 and rounded, give its neighbour.
_MISREAD = np.uint32(0x15AE43FD).view(np.float32)


def to_float32(values: Any) -> Any:
    """The nearest finite float32 values that survive being written as JSON, with 0 for NaN."""
    rounded = np.nan_to_num(values).clip(-FLOAT32_MAX, FLOAT32_MAX).astype(np.float32)
    return np.where(abs(rounded) == _MISREAD, np.nextafter(rounded, 0), rounded)[()]
