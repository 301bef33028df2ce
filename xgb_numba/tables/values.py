"""The rules for single values, which arrays, frames and sparse matrices share."""

import functools
import math
from typing import Any

import numpy as np

from xgb_numba.tables.schema import MAX_CATEGORIES, Kind

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)

# The kind of column for each value of NumPy's `dtype.kind`.
KINDS: dict[str, Kind] = {
    "f": "float",
    "i": "int",
    "u": "int",
    "b": "bool",
    "M": "instant",
    "m": "duration",
}


@functools.cache
def float_dtype(dtype: np.dtype) -> np.dtype:
    """float32 if it holds every value of `dtype`, and float64 otherwise."""
    return FLOAT32 if np.can_cast(dtype, FLOAT32) else FLOAT64


def is_marker(missing: Any) -> bool:
    """Whether `missing` marks some number as missing. None and NaN, its defaults, do not."""
    return missing is not None and missing == missing


def missing_marker(missing: Any, dtype: np.dtype) -> float | None:
    """What `missing` is once stored as `dtype`, or None if no such value can mean it."""
    if not is_marker(missing):
        return None
    try:
        marker = float(missing)
    except TypeError, ValueError:
        raise TypeError(f"missing must be a number, not {missing!r}.") from None
    if dtype.kind != "f":
        return marker if marker.is_integer() and abs(marker) <= 2**64 else None
    with np.errstate(over="ignore"):
        stored = float(dtype.type(marker))
    # A marker that the type cannot hold must not match the 0 or infinity that it rounds to.
    out_of_range = stored != marker and (stored == 0 or math.isinf(stored))
    return None if out_of_range else stored


def mark_missing(values: np.ndarray, marker: float | None) -> None:
    if marker is not None:
        np.putmask(values, values == marker, np.nan)


def is_code(values: np.ndarray, n_categories: Any) -> np.ndarray:
    return (values >= 0) & (values < n_categories) & (values == np.floor(values))


def count_codes(values: np.ndarray, name: str) -> int:
    """The number of categories in a training column of codes and NaN."""
    present = values[~np.isnan(values)]
    valid = is_code(present, MAX_CATEGORIES)
    if not valid.all():
        raise ValueError(
            f"Column {name!r} is categorical, so it must hold whole numbers from 0 to "
            f"{MAX_CATEGORIES - 1:,}, but it holds {present[~valid][0]}."
        )
    return int(present.max(initial=0)) + 1


def seconds(times: np.ndarray) -> np.ndarray:
    """datetime64 or timedelta64 values as float64 seconds, whatever their unit."""
    second = np.dtype(f"{times.dtype.kind}8[s]")
    # Whole seconds and the fraction are converted apart, and each is the same number in any
    # unit. A count of nanoseconds would be rounded before it was divided.
    whole = times.astype(second)
    result = whole.view(np.int64).astype(np.float64)
    if not np.can_cast(times.dtype, second):
        result += (times - whole) / np.timedelta64(1, "s")
    result[np.isnat(times)] = np.nan
    return result


def refuse_complex(dtype: np.dtype, subject: str) -> None:
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {subject} has dtype {dtype}.")
