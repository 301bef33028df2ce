"""Checked access to a parsed model file, which may hold anything."""

import struct
from typing import Any

import numpy as np

MAX_BYTES = 2**31 - 1
MAX_DEPTH = 32
MAX_OUTPUTS = 2**20
# This limits a forest's nodes, its listed categories, and its words of category bits.
MAX_ENTRIES = 2**27

_REQUIRED: Any = object()
_STRUCT_CODES = {"uint8": "B", "int32": "i", "int64": "q", "float32": "f", "float64": "d"}
_PACKING = {np.dtype(name): code for name, code in _STRUCT_CODES.items()}


def invalid(reason: str) -> ValueError:
    return ValueError(f"Invalid model file: {reason}.")


def require(condition: Any, reason: str) -> None:
    """Refuse the file unless `condition`, a truth value or an array of them, holds throughout."""
    if not (condition.all() if isinstance(condition, np.ndarray) else condition):
        raise invalid(reason)


def get(block: dict[str, Any], name: str, kind: Any, default: Any = _REQUIRED) -> Any:
    value = block.get(name, default)
    if value is _REQUIRED:
        raise invalid(f"{name!r} is absent")
    if value is not default and not isinstance(value, kind):
        raise invalid(f"{name!r} has the wrong type")
    return value


def get_list(block: dict[str, Any], name: str, kind: Any, default: Any = _REQUIRED) -> list[Any]:
    items = get(block, name, list, default)
    types = set(map(type, items))
    require(all(issubclass(type_, kind) for type_ in types), f"{name!r} holds the wrong type")
    return items


def get_attributes(block: dict[str, Any]) -> dict[str, str]:
    attributes = get(block, "attributes", dict)
    require(all(isinstance(text, str) for text in attributes.values()), "attributes must be text")
    return attributes


def spells_count(text: str) -> bool:
    """Whether it is a whole number of few enough digits, since `int` refuses thousands of them."""
    return text.isdecimal() and len(text) < 20


def get_count(block: dict[str, Any], name: str, limit: int, default: Any = _REQUIRED) -> int:
    """A whole number, which XGBoost stores as a string."""
    text = get(block, name, str, default)
    if not (spells_count(text) and (count := int(text)) <= limit):
        raise invalid(f"{name!r} must be a whole number of at most {limit}")
    return count


def get_array(block: dict[str, Any], name: str, dtype: Any, default: Any = _REQUIRED) -> np.ndarray:
    """A list of numbers, in `dtype` or in a type that converts to it without loss."""
    values = get(block, name, (np.ndarray, list), default)
    if isinstance(values, np.ndarray):
        if np.can_cast(values.dtype, dtype):
            return values
        values = values.tolist()
    # Unlike NumPy, `struct` refuses strings, nested lists, fractions and overflow.
    try:
        packed = struct.pack(f"={len(values)}{_PACKING[np.dtype(dtype)]}", *values)
    except struct.error, OverflowError:
        raise invalid(f"{name!r} must hold {np.dtype(dtype)} numbers") from None
    return np.frombuffer(packed, dtype)


def require_offsets(starts: np.ndarray, total: int, name: str) -> None:
    ends_agree = len(starts) > 0 and starts[0] == 0 and starts[-1] == total
    require(ends_agree and starts[:-1] <= starts[1:], f"{name} must rise from 0 to {total}")


def require_known_version(version: int, latest: int, what: str) -> None:
    if version > latest:
        raise ValueError(
            f"This {what} has format version {version}, and this release of xgb_numba reads"
            f" up to version {latest}. Upgrade xgb_numba to load it."
        )
