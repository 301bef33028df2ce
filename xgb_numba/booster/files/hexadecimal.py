"""Hexadecimal in vector loops. `binascii` would take a third of the time of a save or a load."""

from typing import Any

import numpy as np

from xgb_numba.runtime.buffers import Bytes
from xgb_numba.runtime.compile import inline, kernel
from xgb_numba.runtime.intrinsics import select

_ZERO, _A = b"0a"
_LOWER_CASE = 0x20


def to_hex(data: bytes) -> memoryview:
    """The digits, in ASCII."""
    digits = np.empty(2 * len(data), np.uint8)
    _encode(np.frombuffer(data, np.uint8), digits)
    return digits.data


def from_hex(text: str) -> memoryview:
    digits = np.frombuffer(text.encode("ascii"), np.uint8)
    data = np.empty(len(digits) // 2, np.uint8)
    if len(digits) % 2 or not _decode(digits, data):
        raise ValueError("The text is not hexadecimal.")
    return data.data


@kernel
def _encode(data: Bytes, digits: Bytes) -> None:
    for index in range(len(data)):
        byte = data[index]
        digits[2 * index], digits[2 * index + 1] = _digit(byte >> 4), _digit(byte & 15)


@inline
def _digit(value: int) -> int:
    return value + select(value < 10, _ZERO, _A - 10)


@kernel
def _decode(digits: Bytes, data: Bytes) -> bool:
    """Returns whether all were digits."""
    for index in range(len(data)):
        data[index] = _value(digits[2 * index]) << 4 | _value(digits[2 * index + 1])
    are_digits: Any = True
    for index in range(len(digits)):
        # In bytes, which wrap, so that a vector holds as many as it can.
        digit = digits[index]
        are_digits &= (np.uint8(digit - _ZERO) < 10) | (np.uint8((digit | _LOWER_CASE) - _A) < 6)
    return are_digits


@inline
def _value(digit: int) -> int:
    """Letters of either case have bit 6 set, and their low bits count from 1."""
    return (digit & 15) + 9 * (digit >> 6)
