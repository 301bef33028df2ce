"""From UBJSON of any layout to a document."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from xgb_numba.booster.files.fields import MAX_DEPTH, Rows, invalid
from xgb_numba.booster.files.ubjson.rows import read_rows
from xgb_numba.booster.files.ubjson.write import CODES, DTYPES

_NUMBERS = {marker: struct.Struct(f">{code}") for marker, code in CODES.items()}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_OBJECT, _OBJECT_END, _ARRAY, _ARRAY_END, _STRING, _TYPE, _COUNT = b"{}[]S$#"


def loads(data: bytes | bytearray) -> Any:
    """The "trees" list comes as `Rows` if its objects all have one layout."""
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
        self.data = data
        self.at = 0
        self.has_met_trees = False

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
            return dict(self.member(depth + 1) for _ in self.members(_OBJECT_END))
        if self.data[self.at] == _TYPE:
            return self.typed_array()
        return [self.value(depth + 1) for _ in self.members(_ARRAY_END)]

    def member(self, depth: int) -> tuple[str, Any]:
        key = self.text()
        # Only one such list is tried, so that nesting them cannot multiply the work.
        rows = self.rows(depth) if key == "trees" and not self.has_met_trees else None
        return key, rows or self.value(depth)

    def rows(self, depth: int) -> Rows | None:
        """Reads a list of objects that are all laid out like the first, or else nothing."""
        self.has_met_trees, start = True, self.at
        if self.data.startswith(b"[#", start):
            self.at += 2
            n_rows, first = self.count(1), self.at
            example = self.value(depth + 1) if n_rows and depth < MAX_DEPTH else None
            if found := read_rows(self.data, first, n_rows, example):
                rows, self.at = found
                return rows
        self.at = start
        return None

    def number(self) -> Any:
        layout = _NUMBERS[self.data[self.at]]
        (number,) = layout.unpack_from(self.data, self.at + 1)
        self.at += 1 + layout.size
        return number

    def count(self, item_size: int) -> int:
        count = self.number()
        if not (type(count) is int and 0 <= count * item_size <= len(self.data) - self.at):
            raise invalid(f"it is cut short, or the length before byte {self.at} is wrong")
        return count

    def text(self) -> str:
        size = self.count(1)
        self.at += size
        return self.data[self.at - size : self.at].decode()

    def typed_array(self) -> np.ndarray:
        dtype = DTYPES[self.data[self.at + 1]]
        if self.data[self.at + 2] != _COUNT:
            raise invalid(f"the array at byte {self.at} has no length")
        self.at += 3
        values = np.frombuffer(self.data, dtype, self.count(dtype.itemsize), self.at)
        self.at += values.nbytes
        return values

    def members(self, end: int) -> Iterator[Any]:
        """Yields once before each member of a container, which has a count or an end marker."""
        if self.data[self.at] == _COUNT:
            self.at += 1
            yield from range(self.count(1))
        else:
            while self.data[self.at] != end:
                yield
            self.at += 1
