"""From UBJSON of any layout to a document."""

import struct
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from xgb_numba.io.fields import MAX_DEPTH, invalid
from xgb_numba.io.ubjson.lists import read_scalars, read_trees
from xgb_numba.io.ubjson.markers import (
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
from xgb_numba.io.ubjson.write import LAYOUTS

# Each skips the marker.
_NUMBERS = {marker: struct.Struct(f">x{code}") for marker, code in CODES.items()}
_LENGTHS = {marker: _NUMBERS[marker] for marker in b"iUIlL"}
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
        self.at += 1
        if marker == STRING:
            return self.text()
        if layout := _NUMBERS.get(marker):
            (number,) = layout.unpack_from(self.data, self.at - 1)
            self.at += layout.size - 1
            return number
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

    def span(self, item_size: int) -> tuple[int, int]:
        """Reads a count, and gives where that many items start and stop. It stays at the start."""
        layout = _LENGTHS[self.data[self.at]]
        (count,) = layout.unpack_from(self.data, self.at)
        start = self.at = self.at + layout.size
        stop = start + count * item_size
        if not start <= stop <= len(self.data):
            raise invalid(f"it is cut short, or the length before byte {start} is wrong")
        return start, stop

    def text(self) -> str:
        start, stop = self.span(1)
        self.at = stop
        if stop - start < _LONG_TEXT:
            return self.data[start:stop].decode()
        return str(memoryview(self.data)[start:stop], "utf-8")

    def typed_array(self) -> np.ndarray:
        dtype = DTYPES[self.data[self.at + 1]]
        if self.data[self.at + 2] != COUNT:
            raise invalid(f"the array at byte {self.at} has no length")
        self.at += 3
        start, self.at = self.span(dtype.itemsize)
        return np.frombuffer(self.data, dtype, (self.at - start) // dtype.itemsize, start)

    def members(self, end: int) -> Iterable[Any]:
        """An item for each member of a container, which has a count or an end marker."""
        if self.data[self.at] != COUNT:
            return self.until(end)
        self.at += 1
        return range(*self.span(1))  # a member has at least a byte

    def until(self, end: int) -> Iterator[None]:
        while self.data[self.at] != end:
            yield
        self.at += 1
