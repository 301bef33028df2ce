"""JSON as XGBoost uses it, which has the bare words NaN and Infinity."""

import json
from typing import Any

import numpy as np
import orjson

from xgb_numba.booster.files.fields import invalid

# The one float32 whose shortest digits, read as float64 and then rounded, give its neighbour.
_MISREAD = np.uint32(0x15AE43FD).view(np.float32)


def dumps(document: dict[str, Any]) -> bytes:
    """With orjson, which prints NumPy arrays without making a Python object of each number."""
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)


def floats(values: np.ndarray) -> Any:
    """A float32 array, ready for `dumps`. orjson itself would write an infinity as null."""
    if np.isinf(values).any() or (np.abs(values) == _MISREAD).any():
        return orjson.Fragment(json.dumps(values.tolist()))
    return values


def loads(text: bytes | str) -> Any:
    """With the standard library, since orjson refuses those bare words."""
    try:
        return json.loads(text)
    except RecursionError:
        raise invalid("it is nested too deeply") from None
    except ValueError as error:
        raise invalid(f"its JSON is cut short or malformed ({error})") from None
