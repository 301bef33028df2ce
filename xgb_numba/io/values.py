"""Parameters as JSON, with tags for the types that JSON would blur."""

from typing import Any

import numpy as np

from xgb_numba.io.fields import invalid

# Booleans, integers and floats of up to 64 bits.
_NUMPY_TYPES = {np.dtype(code).name for code in "?bhiqBHIQefd"}


def tagged(value: Any) -> Any:
    """Raises TypeError for what JSON cannot hold, such as a function or a random generator."""
    if isinstance(value, (np.ndarray, np.generic)):
        if value.dtype.name not in _NUMPY_TYPES:
            return tagged(value.tolist()) if value.dtype.kind in "OU" else _refuse(value)
        tag = "array" if isinstance(value, np.ndarray) else "scalar"
        return {tag: [value.dtype.name, value.tolist()]}
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, list):
        return [tagged(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": [tagged(item) for item in value]}
    if isinstance(value, dict):
        return {"dict": [[tagged(key), tagged(item)] for key, item in value.items()]}
    return _refuse(value)


def _refuse(value: Any) -> Any:
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")


def untagged(stored: Any) -> Any:
    try:
        return _untagged(stored)
    except (TypeError, ValueError, OverflowError, RecursionError):
        raise invalid("a stored parameter is malformed") from None


def _untagged(stored: Any) -> Any:
    match stored:
        case list():
            return [_untagged(item) for item in stored]
        case {"tuple": list(items)}:
            return tuple(_untagged(item) for item in items)
        case {"dict": list(pairs)}:
            return {_untagged(key): _untagged(item) for key, item in pairs}
        case {"array": [str(name), items]} if name in _NUMPY_TYPES:
            return np.array(items, name)
        case {"scalar": [str(name), number]} if name in _NUMPY_TYPES:
            return np.dtype(name).type(number)
        case dict():
            raise ValueError("unknown tag")
    return stored
