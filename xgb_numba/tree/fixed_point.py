"""Gradients and hessians as integers, so that their sums are exact in any order.

Exact sums keep threads, shards and the order of rows from changing the model, and they make a
sibling's histogram an exact difference. The gradient, the hessian and the count of some rows are
packed into one or two 64-bit *words*, so that one or two additions update all three:

    n_words = 1, where every hessian is 1 and the count is therefore the hessian

        g_word, h_word    |            gradient            |  count  |

    n_words = 2, otherwise

        g_word            |              gradient               |  0  |
        h_word            |            hessian             |  count  |

Other modules never look inside a word. They hold `Sums`, and use the functions here. Units are
chosen for each tree so that the sums over all rows just fill their words.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import helper, inline
from xgb_numba.jit.halves import group_numbers, load_halves, to_float32
from xgb_numba.jit.intrinsics import add_pair, bit_length, select, shift_right
from xgb_numba.jit.lanes import LANES, load, repeat, repeat_last, shift_up, store
from xgb_numba.jit.maths import FLOAT_BITS, round_to_int, to_float, unit_for
from xgb_numba.jit.structs import Struct

_WORD_BITS = 62  # leaves room for the sign, and for rounding
_LOW_BITS = _WORD_BITS - FLOAT_BITS  # are below a number that has its full precision
_MIN_TYPICAL_STEPS = 2**12  # units in a typical gradient, if it is to share its word with a count
_MAX_OPTIONAL_COUNT_BITS = 24  # a larger count would leave the hessians too few bits
MAX_COUNTED_ROWS = 2**27


# ---- Choosing the units


class Totals(NamedTuple):
    """Weighted sums over all rows, which bound the sums in any node."""

    gradient: float  # of absolute values
    hessian: float  # of absolute values
    squares: float  # of gradients
    weight: float
    exponents: float  # of the gradients that are not zero; unweighted
    nonzero: float


N_TOTALS = len(Totals._fields)


class Units(NamedTuple):
    """How one tree's sums are packed. Each unit is what the integer 1 stands for."""

    n_words: int
    count_bits: int
    count_mask: int  # 0 where the rows are too many to count
    gradient_unit: float
    hessian_unit: float
    squares_unit: float
    weight_unit: float


class Encoding(Struct):
    """`Units`, as kernels see them."""

    n_words: int = 1
    count_bits: int = _LOW_BITS
    count_mask: int = 0
    gradient_unit: float = 1.0
    hessian_unit: float = 1.0
    squares_unit: float = 1.0
    weight_unit: float = 1.0


@inline
def can_search(totals: Totals) -> bool:
    """Whether no product of sums in the split search can overflow."""
    gradient, hessian = totals.gradient, totals.hessian
    return math.isfinite(totals.squares + (gradient * gradient + hessian) * hessian)


@helper
def choose_units(totals: Totals, n_rows: int, unit_hessians: bool, needs_counts: bool) -> Units:
    """The finest units in which no sum of these rows can overflow. Python calls it too."""
    n_words = 2
    gradient_unit, hessian_unit = unit_for(totals.gradient), unit_for(totals.hessian)
    count_bits = max(bit_length(n_rows), _LOW_BITS)
    count_mask = (1 << count_bits) - 1
    # A number that shares its word with the count has fewer bits, and so a coarser unit.
    coarser = float(1 << (count_bits - _LOW_BITS))

    # A few huge labels make the unit coarse. The geometric mean speaks for the other rows.
    typical = math.ldexp(1.0, math.floor(totals.exponents / max(totals.nonzero, 1.0)))
    is_fine_enough = typical / (gradient_unit * coarser) >= _MIN_TYPICAL_STEPS
    if unit_hessians and (is_fine_enough or count_bits == _LOW_BITS) and count_bits < 32:
        n_words, gradient_unit, hessian_unit = 1, gradient_unit * coarser, 1.0
    elif count_bits > _MAX_OPTIONAL_COUNT_BITS and not needs_counts:
        count_bits, count_mask = _LOW_BITS, 0
    else:
        hessian_unit *= coarser
    squares_unit, weight_unit = unit_for(totals.squares), unit_for(totals.weight)
    return Units(
        n_words, count_bits, count_mask, gradient_unit, hessian_unit, squares_unit, weight_unit
    )


@inline
def set_units(encoding: Encoding, units: Units) -> None:
    """Python calls it too."""
    encoding.n_words = units.n_words
    encoding.count_bits = units.count_bits
    encoding.count_mask = units.count_mask
    encoding.gradient_unit = units.gradient_unit
    encoding.hessian_unit = units.hessian_unit
    encoding.squares_unit = units.squares_unit
    encoding.weight_unit = units.weight_unit


# ---- Holding, storing and adding sums


class Sums(NamedTuple):
    """The packed gradient, hessian and count of some rows. With one word, both fields hold it."""

    g_word: int
    h_word: int


NO_SUMS = Sums(0, 0)


@inline
def plus(left: Sums, right: Sums) -> Sums:
    """The sums of two sets of rows together."""
    return Sums(left.g_word + right.g_word, left.h_word + right.h_word)


@inline
def minus(whole: Sums, some: Sums) -> Sums:
    """The sums of a set of rows without some of them."""
    return Sums(whole.g_word - some.g_word, whole.h_word - some.h_word)


@inline
def is_zero(sums: Sums) -> bool:
    """Whether these are the sums of no rows."""
    return (sums.g_word | sums.h_word) == 0


@inline
def sums_of(record: Any) -> Sums:
    """The sums that a node or a split keeps in its fields."""
    return Sums(record.g_word, record.h_word)


@inline
def read_sums(words: Ints, index: int, n_words: int) -> Sums:
    """Reads an element of an array of sums, such as a histogram."""
    return Sums(words[index * n_words], words[index * n_words + n_words - 1])


@inline
def last_sums(words: Ints, n_words: int) -> Sums:
    """Reads the last element of an array of sums."""
    return Sums(words[len(words) - n_words], words[len(words) - 1])


@inline
def write_sums(words: Ints, index: int, n_words: int, sums: Sums) -> None:
    """Replaces an element of an array of sums."""
    words[index * n_words] = sums.g_word
    words[index * n_words + n_words - 1] = sums.h_word


@inline
def add_sums(words: Ints, index: int, n_words: int, sums: Sums) -> None:
    """Adds to an element of an array of sums, with one instruction."""
    if n_words == 1:
        words[index] += sums.g_word
    else:
        add_pair(words, 2 * index, sums.g_word, sums.h_word)


@inline
def clear_sums(words: Ints, count: int, n_words: int) -> None:
    """Sets the first `count` elements of an array of sums to zero."""
    for word in range(count * n_words):
        words[word] = 0


@inline
def accumulate(words: Ints, n_words: int) -> None:
    """Turns an array of sums into running sums.

    Adding a vector to itself moved up by one, two and then four lanes gives its own running sums.
    """
    n_in_vectors = len(words) - len(words) % LANES
    before = repeat(np.int64(0))
    for start in range(0, n_in_vectors, LANES):
        own = load(words, start)
        if n_words == 1:
            own = own + shift_up(own, 1)
        own = own + shift_up(own, 2)
        own = own + shift_up(own, 4)
        store(words, start, before + own)
        before = before + (repeat_last(own, 1) if n_words == 1 else repeat_last(own, 2))
    n_done = max(n_in_vectors // n_words, 1)
    running = read_sums(words, n_done - 1, n_words)
    for index in range(n_done, len(words) // n_words):
        running = plus(running, read_sums(words, index, n_words))
        write_sums(words, index, n_words, running)


# ---- Between sums and floats


@inline
def whole_hessian(hessian: float) -> int:
    """Rounds a hessian in its units. A row with any at all must not vanish from a histogram."""
    return round_to_int(select((hessian > 0) & (hessian < 1), 1.0, hessian))


@inline
def encode(gradient: float, hessian: float, n_words: int, count_bits: int, count: int) -> Sums:
    """The sums of one row, from its gradient and hessian in their units."""
    if n_words == 1:
        word = (round_to_int(gradient) << count_bits) + count
        return Sums(word, word)
    return Sums(round_to_int(gradient) << _LOW_BITS, (whole_hessian(hessian) << count_bits) + count)


@inline
def count_of(sums: Sums, encoding: Encoding) -> int:
    """The number of rows, or 0 where rows are not counted."""
    return sums.h_word & encoding.count_mask


@inline
def _drop_low_bits(word: int, n_bits: int) -> int:
    """`word >> n_bits`, without the signed 64-bit shift that AVX2 lacks."""
    sign_bit = -1 << 63
    return shift_right(word ^ sign_bit, n_bits) - shift_right(sign_bit, n_bits)


@inline
def decode(sums: Sums, n_words: int, encoding: Encoding) -> tuple[float, float]:
    """G and H: the sums of the gradients and of the hessians."""
    above_count = _drop_low_bits(sums.h_word, encoding.count_bits)
    if n_words == 1:
        G = to_float(above_count, encoding.gradient_unit)
        H = to_float(count_of(sums, encoding), 1.0)
    else:
        G = to_float(_drop_low_bits(sums.g_word, _LOW_BITS), encoding.gradient_unit)
        H = to_float(above_count, encoding.hessian_unit)
    return G, H


@inline
def decode_roughly(words: Ints, index: int, n_words: int, count_mask: int) -> tuple[Any, Any]:
    """G and H of sixteen sums from `index` on, as float32 lanes in whole `rough_units`.

    It reads only the upper half of each word, and so rounds down. The halves of a sum are
    numbered from the lowest.
    """
    if n_words == 1:
        gradients = load_halves(words, index, 1, 1)
        counts = load_halves(words, index, 1, 0) & count_mask
        return to_float32(gradients), to_float32(counts)
    gradients = load_halves(words, 2 * index, 2, 1)
    hessians = load_halves(words, 2 * index, 2, 3)
    return to_float32(gradients), to_float32(hessians)


@inline
def rough_indices(n_words: int) -> Any:
    """Which of its sixteen sums each lane of `decode_roughly` holds, as float32."""
    return to_float32(group_numbers(1) if n_words == 1 else group_numbers(2))


@inline
def rough_units(n_words: int, encoding: Encoding) -> tuple[float, float]:
    """What 1 stands for in the G and the H of `decode_roughly`."""
    scale_above_count = 2.0**32 / (1 << encoding.count_bits)
    if n_words == 1:
        return encoding.gradient_unit * scale_above_count, 1.0
    gradient_unit = encoding.gradient_unit * (1 << (32 - _LOW_BITS))
    return gradient_unit, encoding.hessian_unit * scale_above_count
