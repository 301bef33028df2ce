"""Parameters and class labels as JSON, with tags for the types that JSON would blur."""

import sys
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
    if isinstance(value, (list, range)) or _is_pandas(value, "Index"):
        return [tagged(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": [tagged(item) for item in value]}
    if isinstance(value, dict):
        return {"dict": [[tagged(key), tagged(item)] for key, item in value.items()]}
    if isinstance(value, (set, frozenset)):
        return {"set": sorted(map(tagged, value), key=repr)}
    if _is_pandas(value, "Series"):
        return {"series": [tagged(value.index), tagged(value.tolist())]}
    return _refuse(value)


def _is_pandas(value: Any, class_name: str) -> bool:
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], class_name))


def storable(value: Any) -> bool:
    try:
        tagged(value)
    except TypeError:
        return False
    return True


def _refuse(value: Any) -> Any:
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")


def untagged(stored: Any) -> Any:
    try:
        return _untagged(stored)
    except TypeError, ValueError, OverflowError, RecursionError:
        raise invalid("a stored parameter is malformed") from None


def _untagged(stored: Any) -> Any:
    match stored:
        case list():
            return [_untagged(item) for item in stored]
        case {"tuple": list(items)}:
            return tuple(_untagged(item) for item in items)
        case {"dict": list(pairs)}:
            return {_untagged(key): _untagged(item) for key, item in pairs}
        case {"set": list(items)}:
            return {_untagged(item) for item in items}
        case {"series": [list(index), list(items)]}:
            return _series(_untagged(index), _untagged(items))
        case {"array": [str(name), items]} if name in _NUMPY_TYPES:
            return np.array(items, name)
        case {"scalar": [str(name), number]} if name in _NUMPY_TYPES:
            return np.dtype(name).type(number)
        case dict():
            raise ValueError("unknown tag")
    return stored


def _series(index: list[Any], items: list[Any]) -> Any:
    """A model must load where pandas is not installed, so there a Series becomes a dict."""
    try:
        import pandas as pd
    except ImportError:
        return dict(zip(index, items, strict=True))
    return pd.Series(items, index)


def write_classes(classes: np.ndarray) -> list[Any]:
    """The labels' dtype, and the labels. Dates and durations are written as their counts."""
    labels = (classes.astype(np.int64) if classes.dtype.kind in "Mm" else classes).tolist()
    if not storable(labels):
        raise ValueError(
            "A model file holds class labels that are text, numbers, booleans or NumPy dates, "
            f"and not such as {labels[0]!r}. Fit on str(label), or pickle the model."
        )
    return ["str" if classes.dtype.kind == "U" else classes.dtype.name, tagged(labels)]


def read_classes(stored: Any) -> np.ndarray:
    try:
        name, labels = stored
        if name in {*_NUMPY_TYPES, "str", "object"} or name.startswith(("datetime", "timedelta")):
            return np.array(_untagged(labels), name).reshape(len(labels))
    except TypeError, ValueError, OverflowError, RecursionError, AttributeError:
        pass
    raise invalid("the class labels are malformed")
