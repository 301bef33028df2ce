"""Universal Binary JSON as XGBoost uses it, with typed arrays as NumPy arrays.

py-ubjson and bjdata do not serve: each allocates whatever count a file declares, and
py-ubjson cannot write the typed arrays that XGBoost reads.
"""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from xgb_numba.io.fields import MAX_DEPTH, invalid

# A value starts with a byte, its marker, that says what it is.
_OBJECT, _OBJECT_END, _ARRAY, _ARRAY_END, _STRING, _TYPE, _COUNT = b"{}[]S$#"
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
# For the marker of each type of number, the code that `struct` and NumPy have for it.
_CODES = dict(zip(b"iUIlLdD", "bBhiqfd", strict=True))
_NUMBERS = {marker: struct.Struct(f">{code}") for marker, code in _CODES.items()}
_LENGTHS = {marker: _NUMBERS[marker] for marker in b"iUIlL"}
_DTYPES = {marker: np.dtype(f">{code}") for marker, code in _CODES.items()}
_MARKERS = {dtype.newbyteorder("="): marker for marker, dtype in _DTYPES.items()}


def dumps(document: dict[str, Any]) -> bytes:
    parts: list[bytes] = []
    _write(document, parts)
    return b"".join(parts)


def _write(value: Any, parts: list[bytes]) -> None:
    if isinstance(value, dict):
        parts.append(b"{")
        for key, item in value.items():
            parts.append(_text(key))
            _write(item, parts)
        parts.append(b"}")
    elif isinstance(value, str):
        parts += b"S", _text(value)
    elif isinstance(value, list):
        parts += b"[#", _integer(len(value))
        for item in value:
            _write(item, parts)
    elif isinstance(value, np.ndarray):
        marker = _MARKERS[value.dtype]
        parts += b"[$%c#" % marker, _integer(len(value)), value.astype(_DTYPES[marker]).tobytes()
    else:
        parts.append(_integer(value))


def _integer(number: int) -> bytes:
    """XGBoost reads a length only in this eight-byte form."""
    return struct.pack(">cq", b"L", number)


def _text(text: str) -> bytes:
    encoded = text.encode()
    return _integer(len(encoded)) + encoded


def loads(data: bytes) -> Any:
    reader = _Reader(data)
    try:
        document = reader.value(depth=0)
    except IndexError, struct.error:
        raise invalid("it is cut short") from None
    except KeyError:
        raise invalid(f"it is not UBJSON near byte {reader.position}") from None
    except UnicodeDecodeError:
        raise invalid(f"the text before byte {reader.position} is not UTF-8") from None
    if reader.position != len(data):
        raise invalid("other data follows the model")
    return document


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def value(self, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise invalid(f"it is nested more than {MAX_DEPTH} levels deep")
        marker = self.marker()
        if marker == _STRING:
            return self.text()
        if marker == _OBJECT:
            return {self.text(): self.value(depth + 1) for _ in self.members(_OBJECT_END)}
        if marker == _ARRAY:
            if self.skip(_TYPE):
                return self.typed_array()
            return [self.value(depth + 1) for _ in self.members(_ARRAY_END)]
        return self.number(_NUMBERS[marker]) if marker in _NUMBERS else _CONSTANTS[marker]

    def marker(self) -> int:
        self.position += 1
        return self.data[self.position - 1]

    def skip(self, marker: int) -> bool:
        """Moves past this marker if it comes next, and says whether it did."""
        if self.data[self.position] != marker:
            return False
        self.position += 1
        return True

    def number(self, layout: struct.Struct) -> Any:
        (number,) = layout.unpack_from(self.data, self.position)
        self.position += layout.size
        return number

    def count(self, item_size: int) -> int:
        """A number of items, which must fit in the rest of the file."""
        count = self.number(_LENGTHS[self.marker()])
        if not 0 <= count * item_size <= len(self.data) - self.position:
            raise invalid(f"it is cut short, or the length before byte {self.position} is wrong")
        return count

    def items(self, item_size: int) -> bytes:
        """Reads a count, and then the bytes of that many items."""
        size = self.count(item_size) * item_size
        self.position += size
        return self.data[self.position - size : self.position]

    def text(self) -> str:
        return self.items(1).decode()

    def typed_array(self) -> np.ndarray:
        dtype = _DTYPES[self.marker()]
        if not self.skip(_COUNT):
            raise invalid(f"the array at byte {self.position} has no length")
        return np.frombuffer(self.items(dtype.itemsize), dtype)

    def members(self, end: int) -> Iterator[Any]:
        """Yields once for each member of a container, which has a count or an end marker."""
        if self.skip(_COUNT):
            yield from range(self.count(1))
        else:
            while not self.skip(end):
                yield
