"""Gradients as integers, so that their sums are exact in any order.

Exact sums make a sibling's histogram an exact difference, and keep threads, shards and the order
of rows from changing the model. A sum is a pair of words, `first` and `second`:

    one lane,  where every hessian is 1:  first = second = gradient << count_bits | count
    two lanes, otherwise:                 first = gradient, second = hessian << count_bits | count

One lane takes one addition and 8 bytes for each cell of a histogram.
"""

from typing import NamedTuple

from xgb_numba.runtime.compile import inline
from xgb_numba.runtime.intrinsics import select, shift_right
from xgb_numba.runtime.maths import round_to_int, to_float, unit_for
from xgb_numba.runtime.structs import Struct

_FLOAT_BITS = 50  # what `to_float` can take, with room for rounding
_WORD_BITS = 62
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


class Encoding(Struct):
    lanes: int = 1
    count_bits: int = 0
    gradient_unit: float = 1.0
    hessian_unit: float = 1.0
    squares_unit: float = 1.0
    weight_unit: float = 1.0


class Units(NamedTuple):
    """The fields of an `Encoding`, as a message."""

    lanes: int
    count_bits: int
    gradient_unit: float
    hessian_unit: float
    squares_unit: float
    weight_unit: float

    def write_to(self, encoding: Encoding) -> None:
        for name, value in zip(self._fields, self, strict=True):
            setattr(encoding, name, value)


def choose_units(totals: Totals, n_rows: int, unit_hessians: bool, needs_counts: bool) -> Units:
    count_bits = n_rows.bit_length()
    packed_bits = min(_WORD_BITS - count_bits, _FLOAT_BITS)
    moments = unit_for(totals.squares, _FLOAT_BITS), unit_for(totals.weight, _FLOAT_BITS)
    if unit_hessians:
        # A few huge labels make the unit coarse. The geometric mean speaks for the other rows.
        unit = unit_for(totals.gradient, packed_bits)
        typical = 2.0 ** (totals.exponents / max(totals.nonzero, 1))
        if typical >= unit * 2**_TYPICAL_BITS or packed_bits == _FLOAT_BITS or not totals.nonzero:
            return Units(1, count_bits, unit, 1.0, *moments)
    if count_bits > 24 and not needs_counts:  # counts would leave the hessians too few bits
        count_bits, packed_bits = 0, _FLOAT_BITS
    gradient_unit = unit_for(totals.gradient, _FLOAT_BITS)
    return Units(2, count_bits, gradient_unit, unit_for(totals.hessian, packed_bits), *moments)


@inline
def encode(gradient: float, hessian: float, lanes: int, count_bits: int) -> tuple[int, int]:
    """One row's words, from its gradient and hessian in units."""
    if lanes == 1:
        word = (round_to_int(gradient) << count_bits) + 1
        return word, word
    # A row with any hessian at all must not vanish from a histogram.
    whole = round_to_int(select((hessian > 0) & (hessian < 1), 1.0, hessian))
    return round_to_int(gradient), (whole << count_bits) + (count_bits > 0)


@inline
def count_of(second: int, encoding: Encoding) -> int:
    return second & ((1 << encoding.count_bits) - 1)


@inline
def decode(first: int, second: int, lanes: int, encoding: Encoding) -> tuple[float, float]:
    """The sums of gradients and of hessians."""
    sign = -1 << 63
    upper = shift_right(second ^ sign, encoding.count_bits) - shift_right(sign, encoding.count_bits)
    if lanes == 1:
        return to_float(upper, encoding.gradient_unit), to_float(count_of(second, encoding), 1.0)
    return to_float(first, encoding.gradient_unit), to_float(upper, encoding.hessian_unit)
