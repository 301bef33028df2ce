"""Whole numbers in decimal, inside kernels."""

from xgb_numba.jit.buffers import Bytes
from xgb_numba.jit.decorators import inline

# In place of a position: the bytes are not what was expected.
MISFIT = -1
ZERO = ord("0")
_MAX_DIGITS = 18  # that an int64 always holds


@inline
def read_digits(text: Bytes, start: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number, at = 0, start
    while at < len(text) and ZERO <= text[at] <= ZERO + 9:
        number = number * 10 + text[at] - ZERO
        at += 1
    return number, at if 0 < at - start <= _MAX_DIGITS else MISFIT


@inline
def count_digits(number: int) -> int:
    n_digits, limit = 1, 10
    while number >= limit:
        n_digits, limit = n_digits + 1, limit * 10
    return n_digits


@inline
def put_digits(text: Bytes, n_digits: int, number: int) -> None:
    for index in range(n_digits - 1, -1, -1):
        text[index] = ZERO + number % 10
        number //= 10
