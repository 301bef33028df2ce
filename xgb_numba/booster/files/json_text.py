"""JSON as XGBoost uses it, which has the bare words NaN and Infinity."""

import json
from typing import Any

import numpy as np
import orjson

from xgb_numba.booster.files.fields import Rows, Runs, invalid

# The one float32 whose shortest digits, read as float64 and then rounded, give its neighbour.
_MISREAD = np.uint32(0x15AE43FD).view(np.float32)


def dumps(document: dict[str, Any]) -> bytes:
    """With orjson, which prints NumPy arrays without making a Python object of each number."""
    return orjson.dumps(document, default=_objects, option=orjson.OPT_SERIALIZE_NUMPY)


def _objects(rows: Rows) -> list[dict[str, Any]]:
    objects = rows.objects()
    for key, column in rows.columns.items():
        if isinstance(column, Runs) and not _prints_exactly(column.values):
            for each in objects:
                if not _prints_exactly(each[key]):
                    each[key] = orjson.Fragment(json.dumps(each[key].tolist()))
    return objects


def _prints_exactly(values: np.ndarray) -> bool:
    """orjson would write an infinity as null."""
    return values.dtype != np.float32 or not (
        np.isinf(values).any() or (np.abs(values) == _MISREAD).any()
    )


def loads(text: bytes | bytearray) -> Any:
    """With orjson where it can, since it is quicker. It rounds integers of over 64 bits."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return loads_exactly(text)


def loads_exactly(text: bytes | bytearray) -> Any:
    """With the standard library, which also reads the bare words."""
    try:
        return json.loads(text)
    except RecursionError:
        raise invalid("it is nested too deeply") from None
    except ValueError as error:
        raise invalid(f"its JSON is cut short or malformed ({error})") from None
