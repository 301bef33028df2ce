"""Numbers as JSON text, with no Python object for each."""

import json
from collections.abc import Callable
from functools import cache

import numpy as np
import orjson

from xgb_numba.io.digits import MISFIT, ZERO, read_digits
from xgb_numba.io.float32 import FLOAT32_MAX
from xgb_numba.jit.buffers import Bytes, Floats
from xgb_numba.jit.decorators import inline
from xgb_numba.jit.intrinsics import select

COMMA, _MINUS, _PLUS, _POINT, _E, _BIG_E = b",-+.eE"
_INFINITY, _NAN = int.from_bytes(b"Infinity"), int.from_bytes(b"NaN")
# The one float32 whose shortest digits, read as float64 and then rounded, give its neighbour.
_MISREAD = np.uint32(0x15AE43FD).view(np.float32)

POWERS_OF_TEN = np.array([float(10**power) for power in range(64)])
# Up to these, a float64 holds the digits and the power exactly, so their product rounds only once.
_EXACT_DIGITS, _EXACT_POWER = 2**53, 22
_DOUBT = 2.0**-50  # more than the relative error of any other product


def listed(values: np.ndarray, spell: Callable[[float], str] = json.dumps) -> bytes:
    """A JSON list with the fewest digits that read back. `spell` writes what orjson cannot."""
    if values.dtype.kind != "f" or (is_plain := _is_plain(values)).all():
        return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)
    text = orjson.dumps(np.where(is_plain, values, np.nan), option=orjson.OPT_SERIALIZE_NUMPY)
    word = cache(lambda value: spell(value).encode())
    return text.replace(b"null", b"%b") % tuple(map(word, values[~is_plain].tolist()))


def _is_plain(values: np.ndarray) -> np.ndarray:
    sizes = np.abs(values)
    return (sizes < np.inf) & (sizes != _MISREAD)


@inline
def read_whole(text: Bytes, at: int) -> tuple[int, int]:
    """An integer and where it ends. Here and below, a bracket must follow somewhere in `text`."""
    is_negative = text[at] == _MINUS
    size, end = _read_unsigned(text, at + is_negative)
    return select(is_negative, -size, size), end


@inline
def _read_unsigned(text: Bytes, at: int) -> tuple[int, int]:
    size, end = read_digits(text, at)
    return size, select((text[at] == ZERO) & (end > at + 1), MISFIT, end)


@inline
def read_float32(text: Bytes, at: int, powers_of_ten: Floats) -> tuple[float, int]:
    """A number that rounds to the float32 that Python's `float` of it does, and where it ends."""
    sign = select(text[at] == _MINUS, -1.0, 1.0)
    start = at + (sign < 0)
    digits, at = _read_unsigned(text, start)
    if at == MISFIT:
        if sign > 0 and _spells(text, start, _NAN, 3):
            return np.nan, start + 3
        return sign * np.inf, start + 8 if _spells(text, start, _INFINITY, 8) else MISFIT
    power = 0
    if text[at] == _POINT:
        at += 1
        while ZERO <= text[at] <= ZERO + 9 and digits < 10**17:
            digits = digits * 10 + text[at] - ZERO
            at, power = at + 1, power - 1
        if power == 0:
            return 0.0, MISFIT
    if text[at] == _E or text[at] == _BIG_E:
        after = text[at + 1]
        exponent, at = read_digits(text, at + 1 + ((after == _MINUS) | (after == _PLUS)))
        if at == MISFIT:
            return 0.0, MISFIT
        power += select(after == _MINUS, -exponent, exponent)
    size = _scaled(digits, power, powers_of_ten)
    return sign * size, select(size == size, at, MISFIT)


@inline
def _scaled(digits: int, power: int, powers_of_ten: Floats) -> float:
    """`digits * 10**power`, or NaN if its float32 is in doubt or not finite."""
    if abs(power) >= len(powers_of_ten):
        return np.nan
    scale = powers_of_ten[abs(power)]
    size = select(power < 0, digits / scale, digits * scale)
    is_exact = (digits <= _EXACT_DIGITS) & (abs(power) <= _EXACT_POWER)
    if not is_exact and np.float32(size * (1 - _DOUBT)) != np.float32(size * (1 + _DOUBT)):
        return np.nan
    return size if np.float32(size) <= FLOAT32_MAX else np.nan


@inline
def _spells(text: Bytes, at: int, word: int, size: int) -> bool:
    """Whether the next bytes are those of `word`."""
    if at + size > len(text):
        return False
    found = 0
    for index in range(at, at + size):
        found = found << 8 | text[index]
    return found == word
