"""Gradients as integers, so that their sums are exact in any order.

Exact sums make a sibling's histogram an exact difference, and keep threads, shards and the order
of rows from changing the model. A sum is a pair of words, `first` and `second`:

    one lane, where every hessian is 1:   first = second = gradient << count_bits | count
    two lanes, otherwise:                 first = gradient << 12
                                          second = hessian << count_bits | count

One lane takes one addition and 8 bytes for each cell of a histogram. Units are chosen for each
tree so that the sums over all rows just fill their words.
"""

import functools
from math import frexp
from typing import Any, NamedTuple

from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import inline
from xgb_numba.jit.intrinsics import select, shift_right
from xgb_numba.jit.lanes import load_halves, to_float32
from xgb_numba.jit.maths import FLOAT_BITS, round_to_int, to_float, unit_for
from xgb_numba.jit.structs import Struct

_WORD_BITS = 62  # leaves room for the sign, and for rounding
_LOW_BITS = _WORD_BITS - FLOAT_BITS
_TYPICAL_BITS = 12  # the least precision at which a typical gradient may share a word
MAX_COUNTED_ROWS = 2**27


class Totals(NamedTuple):
    """Weighted sums over all rows, which bound the sums in any node."""

    gradient: float  # of absolute values
    hessian: float  # of absolute values
    squares: float  # of gradients
    weight: float
    exponents: float  # of the gradients that are not zero; unweighted
    nonzero: float


N_TOTALS = len(Totals._fields)


class Encoding(Struct):
    lanes: int = 1
    count_bits: int = _LOW_BITS
    count_mask: int = 0  # 0 where rows are too many to count
    gradient_unit: float = 1.0
    hessian_unit: float = 1.0
    squares_unit: float = 1.0
    weight_unit: float = 1.0


class Units(NamedTuple):
    """The fields of an `Encoding`, as a message."""

    lanes: int
    count_bits: int
    count_mask: int
    gradient_unit: float
    hessian_unit: float
    squares_unit: float
    weight_unit: float


def choose_units(totals: Totals, n_rows: int, unit_hessians: bool, needs_counts: bool) -> Units:
    gradient, hessian, squares, weight, exponents, nonzero = totals
    sizes = frexp(gradient)[1], frexp(hessian)[1], frexp(squares)[1], frexp(weight)[1]
    typical = exponents // nonzero if nonzero else 0
    return _units(sizes, typical, n_rows.bit_length(), unit_hessians, needs_counts)


@functools.lru_cache(256)  # they change only every few trees
def _units(
    sizes: tuple[int, ...], typical: float, row_bits: int, unit_hessians: bool, needs_counts: bool
) -> Units:
    """`sizes` and `typical` are exponents of two."""
    gradient, hessian, *moments = map(unit_for, sizes)
    bits = max(row_bits, _LOW_BITS)
    mask, coarser = (1 << bits) - 1, 2.0 ** (bits - _LOW_BITS)
    # A few huge labels make the unit coarse. The geometric mean speaks for the other rows.
    is_fine = 2.0**typical >= gradient * coarser * 2**_TYPICAL_BITS or bits == _LOW_BITS
    if unit_hessians and is_fine and bits < 32:
        return Units(1, bits, mask, gradient * coarser, 1.0, *moments)
    if bits > 24 and not needs_counts:  # counts would leave the hessians too few bits
        return Units(2, _LOW_BITS, 0, gradient, hessian, *moments)
    return Units(2, bits, mask, gradient, hessian * coarser, *moments)


@inline
def encode(
    gradient: float, hessian: float, lanes: int, count_bits: int, count: int
) -> tuple[int, int]:
    """One row's words, from its gradient and hessian in units."""
    if lanes == 1:
        word = (round_to_int(gradient) << count_bits) + count
        return word, word
    # A row with any hessian at all must not vanish from a histogram.
    whole = round_to_int(select((hessian > 0) & (hessian < 1), 1.0, hessian))
    return round_to_int(gradient) << _LOW_BITS, (whole << count_bits) + count


@inline
def count_of(second: int, encoding: Encoding) -> int:
    return second & encoding.count_mask


@inline
def _upper(word: int, low_bits: int) -> int:
    """`word >> low_bits`, in steps that AVX2 has for 64 bits."""
    sign = -1 << 63
    return shift_right(word ^ sign, low_bits) - shift_right(sign, low_bits)


@inline
def decode(first: int, second: int, lanes: int, encoding: Encoding) -> tuple[float, float]:
    """The sums of gradients and of hessians."""
    upper = _upper(second, encoding.count_bits)
    if lanes == 1:
        return to_float(upper, encoding.gradient_unit), to_float(count_of(second, encoding), 1.0)
    gradient = to_float(_upper(first, _LOW_BITS), encoding.gradient_unit)
    return gradient, to_float(upper, encoding.hessian_unit)


@inline
def decode_roughly(words: Ints, cell: int, lanes: int, count_mask: int) -> tuple[Any, Any]:
    """Eight cells' sums as float32 lanes, rounded down to whole `rough_units`."""
    if lanes == 1:
        return to_float32(load_halves(words, cell, 1, 1)), to_float32(
            load_halves(words, cell, 1, 0) & count_mask
        )
    return to_float32(load_halves(words, 2 * cell, 2, 1)), to_float32(
        load_halves(words, 2 * cell, 2, 3)
    )


@inline
def rough_units(lanes: int, encoding: Encoding) -> tuple[float, float]:
    """What a step in the upper half of a word is worth."""
    steps = 2.0**32 / (1 << encoding.count_bits)
    if lanes == 1:
        return encoding.gradient_unit * steps, 1.0
    return encoding.gradient_unit * (1 << (32 - _LOW_BITS)), encoding.hessian_unit * steps
