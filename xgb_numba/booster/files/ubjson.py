"""Universal Binary JSON as XGBoost uses it, with typed arrays as NumPy arrays.

py-ubjson and bjdata do not serve: each allocates whatever count a file declares, and
py-ubjson cannot write the typed arrays that XGBoost reads.
"""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from xgb_numba.booster.files.fields import MAX_DEPTH, invalid

# UBJSON's marker for each type of number, and the code that `struct` and NumPy have for it.
_CODES = dict(zip(b"iUIlLdD", "bBhiqfd", strict=True))
_NUMBERS = {marker: struct.Struct(f">{code}") for marker, code in _CODES.items()}
_DTYPES = {marker: np.dtype(f">{code}") for marker, code in _CODES.items()}
_MARKERS = {dtype.newbyteorder("="): marker for marker, dtype in _DTYPES.items()}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_OBJECT, _OBJECT_END, _ARRAY, _ARRAY_END, _STRING, _TYPE, _COUNT = b"{}[]S$#"
# XGBoost reads a length only in its eight-byte form.
_INT64 = struct.Struct(">cq")


def dumps(document: dict[str, Any]) -> bytes:
    parts: list[bytes] = []
    _write(document, parts)
    return b"".join(parts)


def _write(value: Any, parts: list[bytes]) -> None:
    if isinstance(value, np.ndarray):
        marker = _MARKERS[value.dtype]
        head = b"[$%c#%b" % (marker, _INT64.pack(b"L", len(value)))
        parts += head, value.astype(_DTYPES[marker]).tobytes()
    elif isinstance(value, str):
        text = value.encode()
        parts += b"S", _INT64.pack(b"L", len(text)), text
    elif isinstance(value, dict):
        parts.append(b"{")
        for key, item in value.items():
            text = key.encode()
            parts += _INT64.pack(b"L", len(text)), text
            _write(item, parts)
        parts.append(b"}")
    elif isinstance(value, list):
        parts += b"[#", _INT64.pack(b"L", len(value))
        for item in value:
            _write(item, parts)
    else:
        parts.append(_INT64.pack(b"L", value))


def loads(data: bytes) -> Any:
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
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.at = 0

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
            return {self.text(): self.value(depth + 1) for _ in self.members(_OBJECT_END)}
        if self.data[self.at] == _TYPE:
            return self.typed_array()
        return [self.value(depth + 1) for _ in self.members(_ARRAY_END)]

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
        dtype = _DTYPES[self.data[self.at + 1]]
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
