"""From a document to UBJSON."""

import struct
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np

from xgb_numba.booster.files.fields import Rows, Runs

# UBJSON's marker for each type of number, and the code that `struct` and NumPy have for it.
CODES = dict(zip(b"iUIlLdD", "bBhiqfd", strict=True))
DTYPES = {marker: np.dtype(f">{code}") for marker, code in CODES.items()}
MARKERS = {dtype.newbyteorder("="): marker for marker, dtype in DTYPES.items()}
# XGBoost reads a length only in its eight-byte form.
_integer = partial(struct.Struct(">cq").pack, b"L")


def dumps(document: dict[str, Any]) -> bytes:
    return b"".join(_parts(document))


def _parts(value: Any) -> list[Any]:
    if isinstance(value, int):
        return [_integer(value)]
    if isinstance(value, str):
        return [b"S", *_text(value)]
    if isinstance(value, dict):
        parts = [b"{"]
        for key, item in value.items():
            parts += key_bytes(key), *_parts(item)
        return [*parts, b"}"]
    if isinstance(value, Rows):
        columns = _columns(value, value.n_rows)
        return [b"[#", _integer(value.n_rows), *chain.from_iterable(zip(*columns, strict=True))]
    if isinstance(value, np.ndarray):
        return [part for (part,) in _columns(Runs(value, np.array([0, len(value)])), 1)]
    return [b"[#", _integer(len(value)), *_items(value)]


def _items(values: list[Any]) -> list[bytes]:
    return [_integer(item) if isinstance(item, int) else b"".join(_parts(item)) for item in values]


def _columns(value: Any, n_rows: int, before: bytes = b"") -> list[list[Any]]:
    """The parts of one of the values in `Rows`, led by `before`. Each list has one for each row."""
    if isinstance(value, Rows):
        columns = [[before + b"{"] * n_rows]
        for key, item in value.columns.items():
            columns += _columns(item, n_rows, key_bytes(key))
        return [*columns, [b"}"] * n_rows]
    if isinstance(value, Runs):
        marker, starts = MARKERS[value.values.dtype], value.starts
        head = b"%b[$%c#" % (before, marker)
        if len(value.values) == 0:
            return [[head + _integer(0)] * n_rows]
        numbers = value.values.astype(DTYPES[marker]).data
        sizes = (starts[1:] - starts[:-1]).astype(">i8").view("V8").tolist()
        runs = [numbers[start:stop] for start, stop in pairwise(starts.tolist())]
        return [[head + b"L"] * n_rows, sizes, runs]
    if isinstance(value, list):
        return [[before] * n_rows, _items(value)]
    return [[before + b"".join(_parts(value))] * n_rows]


def key_bytes(key: str) -> bytes:
    return b"".join(_text(key))


def _text(text: str) -> tuple[bytes, bytes]:
    encoded = text.encode()
    return _integer(len(encoded)), encoded
