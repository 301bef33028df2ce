"""From a document to UBJSON."""

import struct
from functools import lru_cache, partial
from typing import Any

import numpy as np

from xgb_numba.io.tree_arrays import TreeArrays
from xgb_numba.io.tree_layout import tree_layouts
from xgb_numba.io.ubjson.lists import write_strings, write_trees
from xgb_numba.io.ubjson.markers import DTYPES, INT64, MARKERS

# XGBoost reads a length only in its eight-byte form.
_integer = partial(struct.Struct(">cq").pack, b"L")
_MARKED_INTEGER = np.dtype([("marker", np.uint8), ("value", ">i8")])


def dumps(document: dict[str, Any]) -> bytearray:
    """A `memoryview` stands for a string that is already encoded."""
    parts: list[Any] = []
    _add(document, parts)
    return bytearray().join(parts)


def _add(value: Any, parts: list[Any]) -> None:
    if isinstance(value, dict):
        parts.append(b"{")
        for key, item in value.items():
            parts.append(_key(key))
            _add(item, parts)
        parts.append(b"}")
    elif isinstance(value, str):
        parts += b"S", _text(value)
    elif isinstance(value, list):
        parts += b"[#", _integer(len(value))
        _add_items(value, parts)
    elif isinstance(value, np.ndarray):
        marker = MARKERS[value.dtype]
        parts += b"[$%c#" % marker, _integer(len(value)), value.astype(DTYPES[marker])
    elif isinstance(value, memoryview):
        parts += b"S", _integer(len(value)), value
    elif isinstance(value, TreeArrays):
        parts += b"[#", _integer(len(value)), write_trees(value, LAYOUTS[0])
    else:
        parts.append(_integer(value))


def _add_items(values: list[Any], parts: list[Any]) -> None:
    """Lists of integers and of strings have an item for each tree or feature, so may be long."""
    kinds = set(map(type, values))
    if kinds == {int}:
        integers = np.empty(len(values), _MARKED_INTEGER)
        integers["marker"], integers["value"] = INT64, values
        parts.append(integers)
    elif kinds == {str} and (items := write_strings(values)) is not None:
        parts.append(items)
    else:
        for item in values:
            _add(item, parts)


def _text(text: str) -> bytes:
    encoded = text.encode()
    return _integer(len(encoded)) + encoded


_key = lru_cache(_text)  # every file has the same few

LAYOUTS = tree_layouts(dumps, blank=_integer(0))
