"""From UBJSON of any layout to a document."""

import struct
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from xgb_numba.booster.files.fields import MAX_DEPTH, invalid
from xgb_numba.booster.files.ubjson.lists import read_scalars, read_trees
from xgb_numba.booster.files.ubjson.markers import (
    ARRAY,
    ARRAY_END,
    CODES,
    COUNT,
    DTYPES,
    OBJECT,
    OBJECT_END,
    STRING,
    TYPE,
)
from xgb_numba.booster.files.ubjson.write import LAYOUTS

_NUMBERS = {marker: struct.Struct(f">{code}") for marker, code in CODES.items()}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_LONG_LIST = 8  # from which a kernel repays the cost of calling it
_LONG_TEXT = 4096  # from which a view costs less than a copy


def loads(data: bytes | bytearray) -> Any:
    """The "trees" list comes as `TreeArrays` if it has the usual form."""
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

    def value(self, depth: int, key: str = "") -> Any:
        marker = self.data[self.at]
        if marker in _NUMBERS:
            return self.number()
        self.at += 1
        if marker == STRING:
            return self.text()
        if marker not in (ARRAY, OBJECT):
            return _CONSTANTS[marker]
        if depth == MAX_DEPTH:
            raise invalid(f"it is nested more than {MAX_DEPTH} levels deep")
        return self.object(depth + 1) if marker == OBJECT else self.array(depth + 1, key)

    def object(self, depth: int) -> dict[str, Any]:
        members = {}
        for _ in self.members(OBJECT_END):
            key = self.text()
            members[key] = self.value(depth, key)
        return members

    def array(self, depth: int, key: str) -> Any:
        if self.data[self.at] == TYPE:
            return self.typed_array()
        members = self.members(ARRAY_END)
        if isinstance(members, range):
            found: tuple[Any, int] | None = None
            if key == "trees":
                found = read_trees(self.data, self.at, len(members), LAYOUTS)
            elif len(members) >= _LONG_LIST:
                found = read_scalars(self.data, self.at, len(members))
            if found:
                items, self.at = found
                return items
        return [self.value(depth) for _ in members]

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
        start = self.at
        self.at = start + size
        if size < _LONG_TEXT:
            return self.data[start : start + size].decode()
        return str(memoryview(self.data)[start : start + size], "utf-8")

    def typed_array(self) -> np.ndarray:
        dtype = DTYPES[self.data[self.at + 1]]
        if self.data[self.at + 2] != COUNT:
            raise invalid(f"the array at byte {self.at} has no length")
        self.at += 3
        values = np.frombuffer(self.data, dtype, self.count(dtype.itemsize), self.at)
        self.at += values.nbytes
        return values

    def members(self, end: int) -> Iterable[Any]:
        """An item for each member of a container, which has a count or an end marker."""
        if self.data[self.at] != COUNT:
            return self.until(end)
        self.at += 1
        return range(self.count(1))

    def until(self, end: int) -> Iterator[None]:
        while self.data[self.at] != end:
            yield
        self.at += 1
