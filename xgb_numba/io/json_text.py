"""JSON as XGBoost uses it, which may have the bare words NaN and Infinity."""

import json
from typing import Any

import orjson

from xgb_numba.io.fields import invalid


def dumps(document: dict[str, Any]) -> bytes:
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)


def loads(text: bytes) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return loads_exactly(text)


def loads_exactly(text: bytes) -> Any:
    """Slower than orjson, but it reads the bare words, and integers of over 64 bits."""
    try:
        return json.loads(text)
    except RecursionError:
        raise invalid("it is nested too deeply") from None
    except ValueError as error:
        raise invalid(f"its JSON is cut short or malformed ({error})") from None
