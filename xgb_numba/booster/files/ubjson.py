"""Universal Binary JSON as XGBoost uses it.

py-ubjson and bjdata do not serve: each allocates whatever count a file declares, and
py-ubjson cannot write the typed arrays that XGBoost reads.
"""

import struct
from collections.abc import Iterator
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np

from xgb_numba.booster.files.fields import MAX_DEPTH, Packed, Rows, Runs, invalid

# UBJSON's marker for each type of number, and the code that `struct` and NumPy have for it.
_CODES = dict(zip(b"iUIlLdD", "bBhiqfd", strict=True))
_NUMBERS = {marker: struct.Struct(f">{code}") for marker, code in _CODES.items()}
_COUNTS = {marker: _NUMBERS[marker] for marker in b"iUIlL"}
_DTYPES = {marker: np.dtype(f">{code}") for marker, code in _CODES.items()}
_MARKERS = {dtype.newbyteorder("="): marker for marker, dtype in _DTYPES.items()}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_OBJECT, _OBJECT_END, _ARRAY, _ARRAY_END, _STRING, _TYPE, _COUNT = b"{}[]S$#"
# XGBoost reads a length only in its eight-byte form.
_integer = partial(struct.Struct(">cq").pack, b"L")
_UINT64 = struct.Struct(">Q")

# A key, its bytes together with those that open a typed array, and that array's type if any.
_Member = tuple[str, bytes, np.dtype | None]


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
            parts += *_text(key), *_parts(item)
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
            columns += _columns(item, n_rows, b"".join(_text(key)))
        return [*columns, [b"}"] * n_rows]
    if isinstance(value, Runs):
        marker, starts = _MARKERS[value.values.dtype], value.starts
        head = b"%b[$%c#" % (before, marker)
        if len(value.values) == 0:
            return [[head + _integer(0)] * n_rows]
        numbers = value.values.astype(_DTYPES[marker]).data
        sizes = (starts[1:] - starts[:-1]).astype(">i8").view("V8").tolist()
        runs = [numbers[start:stop] for start, stop in pairwise(starts.tolist())]
        return [[head + b"L"] * n_rows, sizes, runs]
    if isinstance(value, list):
        return [[before] * n_rows, _items(value)]
    return [[before + b"".join(_parts(value))] * n_rows]


def _text(text: str) -> tuple[bytes, bytes]:
    encoded = text.encode()
    return _integer(len(encoded)), encoded


def loads(data: bytes | bytearray) -> Any:
    """Typed arrays are left `Packed`."""
    reader = _Reader(data)
    try:
        document = reader.value(depth=0)
    except (IndexError, struct.error):
        raise invalid("it is cut short") from None
    except KeyError:
        raise invalid(f"it is not UBJSON near byte {reader.at}") from None
    except UnicodeDecodeError:
        raise invalid(f"the text before byte {reader.at} is not UTF-8") from None
    if reader.at != len(data):
        raise invalid("other data follows the model")
    return document


class _Reader:
    def __init__(self, data: bytes | bytearray) -> None:
        self.data, self.view = data, memoryview(data)
        self.at = 0
        # The members of the latest object at each depth. Trees all have the same keys, and
        # recognising a key is several times quicker than parsing it.
        self.layouts: dict[int, list[_Member]] = {}

    def value(self, depth: int) -> Any:
        marker = self.data[self.at]
        if marker in _NUMBERS:
            return self.number()
        self.at += 1
        if marker == _STRING:
            return self.text()
        if marker not in (_ARRAY, _OBJECT):
            return _CONSTANTS[marker]
        if depth == MAX_DEPTH:
            raise invalid(f"it is nested more than {MAX_DEPTH} levels deep")
        if marker == _OBJECT:
            return self.object(depth + 1)
        if self.data[self.at] == _TYPE:
            return self.typed_array()
        return [self.value(depth + 1) for _ in self.members(_ARRAY_END)]

    def object(self, depth: int) -> dict[str, Any]:
        if self.data[self.at] == _COUNT:
            return {self.text(): self.value(depth) for _ in self.members(_OBJECT_END)}
        found: dict[str, Any] = {}
        layout = self.layouts.setdefault(depth, [])
        del layout[self.repeat(layout, found, depth) :]
        while self.data[self.at] != _OBJECT_END:
            start, key = self.at, self.text()
            key_end = self.at
            found[key] = value = self.value(depth)
            head = bytes(self.view[start : key_end + len(b"[$d#L")])
            if isinstance(value, tuple) and head.endswith(b"L"):
                layout.append((key, head, value[0]))
            else:
                layout.append((key, head[: key_end - start], None))
        self.at += 1
        return found

    def repeat(self, layout: list[_Member], found: dict[str, Any], depth: int) -> int:
        """Reads members for as long as they begin like those of `layout`. Returns how many."""
        data, view = self.data, self.view
        for index, (key, head, dtype) in enumerate(layout):
            if not data.startswith(head, self.at):
                return index
            self.at = at = self.at + len(head)
            if dtype is None:
                found[key] = self.value(depth)
            else:
                # A count that is too large, or negative, leaves no byte to end the object.
                self.at = stop = at + 8 + _UINT64.unpack_from(data, at)[0] * dtype.itemsize
                found[key] = dtype, view[at + 8 : stop]
        return len(layout)

    def number(self) -> Any:
        layout = _NUMBERS[self.data[self.at]]
        (number,) = layout.unpack_from(self.data, self.at + 1)
        self.at += 1 + layout.size
        return number

    def take(self, item_size: int) -> memoryview:
        """Reads a count, and then the bytes of that many items."""
        data, at = self.data, self.at
        layout = _COUNTS[data[at]]
        start = at + 1 + layout.size
        self.at = stop = start + layout.unpack_from(data, at + 1)[0] * item_size
        if not start <= stop <= len(data):
            raise invalid(f"it is cut short, or the length at byte {at} is wrong")
        return self.view[start:stop]

    def text(self) -> str:
        return str(self.take(1), "utf-8")

    def typed_array(self) -> Packed:
        dtype = _DTYPES[self.data[self.at + 1]]
        if self.data[self.at + 2] != _COUNT:
            raise invalid(f"the array at byte {self.at} has no length")
        self.at += 3
        return dtype, self.take(dtype.itemsize)

    def members(self, end: int) -> Iterator[Any]:
        """Yields once before each member of a container, which has a count or an end marker."""
        if self.data[self.at] == _COUNT:
            self.at += 1
            # A member has a byte at least, so this refuses a count that the file has no room for.
            count = len(self.take(1))
            self.at -= count
            yield from range(count)
        else:
            while self.data[self.at] != end:
                yield
            self.at += 1
