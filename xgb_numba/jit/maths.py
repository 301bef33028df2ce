"""Arithmetic that vectorises, or that does not depend on the order of its inputs."""

import math
from fractions import Fraction

import numpy as np

from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import helper, inline, kernel
from xgb_numba.jit.intrinsics import bits_of, copy, float_from_bits, select, shift_right

MANTISSA_BITS = 52
_MANTISSA = (1 << MANTISSA_BITS) - 1
ALL_BUT_SIGN = (1 << 63) - 1

# Floats near this are one apart, so adding it rounds a number and leaves it in the low bits.
# That converts between int64 and float64 below 2**51, for which AVX2 has no instruction.
ROUNDER = 1.5 * 2.0**MANTISSA_BITS
FLOAT_BITS = 50  # what a sum may fill, so that `to_float` can still take it after rounding

_LN2 = math.log(2)


@inline
def ceil_div(dividend: int, divisor: int) -> int:
    """The quotient rounded up, for a positive divisor. Plain Python can call it too."""
    return (dividend + divisor - 1) // divisor


@inline
def round_to_int(value: float) -> int:
    """The nearest integer, for a magnitude below 2**51."""
    return bits_of(value + ROUNDER) - bits_of(ROUNDER)


@inline
def to_float(whole: int, unit: float) -> float:
    """`whole * unit`, where the unit is a power of two."""
    return float_from_bits(whole + bits_of(ROUNDER * unit)) - ROUNDER * unit


@inline
def clamp(value: float, lowest: float, highest: float) -> float:
    """NaN becomes `lowest`."""
    value = select(value > lowest, value, lowest)
    return select(value < highest, value, highest)


@inline
def exp(x: float) -> float:
    """Right to 13 digits, and finite. A call to the C library's would keep a loop scalar."""
    x = clamp(x, -700.0, 700.0)
    twos = round_to_int(x * (1 / _LN2))
    r = x - to_float(twos, 1.0) * _LN2
    r2 = r * r
    even = 1 + r2 * (1 / 2 + r2 * (1 / 24 + r2 * (1 / 720 + r2 * (1 / 40320 + r2 * (1 / 3628800)))))
    odd = 1 + r2 * (1 / 6 + r2 * (1 / 120 + r2 * (1 / 5040 + r2 * (1 / 362880))))
    return float_from_bits(bits_of(even + r * odd) + (twos << MANTISSA_BITS))


@inline
def log(x: float) -> float:
    """To 13 digits, for positive x: x = m * 2**twos with m near 1, and log m = 2 atanh(z)."""
    twos = shift_right(bits_of(x * math.sqrt(2)), MANTISSA_BITS) - 1023
    m = float_from_bits(bits_of(x) - (twos << MANTISSA_BITS))
    z = (m - 1) / (m + 1)
    s = z * z
    tail = 1 / 9 + s * (1 / 11 + s * (1 / 13 + s * (1 / 15)))
    return to_float(twos, 1.0) * _LN2 + 2 * z * (
        1 + s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s * tail)))
    )


@inline
def scramble(seed: int, number: int) -> int:
    """64 random bits that depend only on the arguments (SplitMix64)."""
    bits = seed + (number + 1) * -0x61C8864680B583EB
    bits = (bits ^ shift_right(bits, 30)) * -0x40A7B892E31B1A47
    bits = (bits ^ shift_right(bits, 27)) * -0x6B2FB644ECCEEE15
    return bits ^ shift_right(bits, 31)


@inline
def uniform(seed: int, number: int) -> float:
    """A random number in [0, 1)."""
    return to_float(shift_right(scramble(seed, number), 14), 2.0**-50)


@helper
def sort(keys: Ints, spare: Ints) -> None:
    """A merge sort without unpredictable branches. `spare` is as long as `keys`."""
    count = len(keys)
    width = 1
    while width < count:
        copy(spare, keys, count)
        for start in range(0, count, 2 * width):
            left, right = start, min(start + width, count)
            left_stop, right_stop = right, min(right + width, count)
            filled = start
            while (left < left_stop) & (right < right_stop):
                from_right = spare[right] < spare[left]
                keys[filled] = select(from_right, spare[right], spare[left])
                left, right, filled = left + 1 - from_right, right + from_right, filled + 1
            # What remains of the right run is in place already.
            for position in range(left, left_stop):
                keys[filled + position - left] = spare[position]
        width *= 2


@kernel
def _sum_by_exponent(values: Floats, sums: Ints) -> None:
    """Adds each value's digits to the two words for its exponent: the low 26 bits, and the rest."""
    for position in range(len(values)):
        bits = bits_of(values[position])
        exponent = shift_right(bits & ALL_BUT_SIGN, MANTISSA_BITS)
        # A normal float has a leading 1 that is not stored. A subnormal one has none, and is
        # scaled as if its exponent were 1.
        mantissa = bits & _MANTISSA
        digits = select(exponent > 0, mantissa | (1 << MANTISSA_BITS), mantissa * 2)
        digits = select(bits < 0, -digits, digits)
        sums[2 * exponent] += digits & 0x3FFFFFF
        sums[2 * exponent + 1] += digits >> 26


def exact_sum(values: np.ndarray) -> Fraction:
    """A sum with no rounding, so that neither the order of rows nor their sharding shows in it."""
    sums = np.zeros(2 * 2048, np.int64)
    _sum_by_exponent(np.ascontiguousarray(values, np.float64), sums)
    total = 0
    for word in np.flatnonzero(sums).tolist():
        exponent, is_high = divmod(word, 2)
        total += int(sums[word]) << (exponent + 26 * is_high)
    return Fraction(total, 1 << 1075)  # the exponent's bias, 1023, and the mantissa's 52 bits


def round_to_20_bits(value: float) -> float:
    """Rounding hides the order in which a sum of positive floats was taken."""
    mantissa, exponent = math.frexp(value)
    return math.ldexp(round(mantissa * 2**20), exponent - 20) if math.isfinite(value) else value


@helper
def unit_for(total: float) -> float:
    """The least power of two in units of which a sum fits in `FLOAT_BITS`. Python calls it too."""
    _, exponent = math.frexp(total)
    return math.ldexp(1.0, max(exponent - FLOAT_BITS, -1000))
