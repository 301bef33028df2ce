"""Finds the best place to cut a line of bins or rows in two.

The line is given by its *prefixes*: an array whose element k is the `Sums` of the first k of them.
So the first prefix is empty. Rows whose value is missing are in no prefix, and may go either way.
"""

from typing import Any, NamedTuple

from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import helper, inline
from xgb_numba.jit.intrinsics import bits_of, float_from_bits, select
from xgb_numba.jit.structs import Const, Struct
from xgb_numba.tree.fixed_point import (
    NO_SUMS,
    Encoding,
    Sums,
    count_of,
    decode,
    is_zero,
    minus,
    plus,
    read_sums,
    sums_of,
)
from xgb_numba.tree.gain import Penalties, leaf_weight, score, unconstrained_scores

# A *ranked gain* is the bits of a gain, with the lowest replaced by an index counted down from
# INDEX_MASK. One integer maximum then finds both the best gain and where it is. Gains that agree
# to the remaining 8 digits are tied, and the lowest index wins.
INDEX_BITS = 24
INDEX_MASK = (1 << INDEX_BITS) - 1


class Scoring(Struct):
    """What it takes to turn sums into a gain."""

    encoding: Encoding
    penalties: Penalties
    n_words: Const[int]
    is_unconstrained: Const[bool]  # see `TreeRules.is_unconstrained`


class Cut(NamedTuple):
    gain: float  # 0 if no cut is allowed
    n_left: int  # the index of its prefix
    left: Sums  # with the missing rows, if they go left
    default_left: bool


@inline
def gain_of(scoring: Scoring, node: Any, direction: int, left: Sums) -> float:
    """The gain if the rows with these sums go left, or 0 if they may not.

    `direction` is the feature's monotone constraint.
    """
    encoding, penalties = scoring.encoding, scoring.penalties
    G_left, H_left = decode(left, scoring.n_words, encoding)
    G_right, H_right = node.gradient - G_left, node.hessian - H_left
    min_hessian = max(penalties.min_child_weight, encoding.hessian_unit)
    is_allowed = (H_left >= min_hessian) & (H_right >= min_hessian)
    if scoring.is_unconstrained:
        scores = unconstrained_scores(G_left, H_left, G_right, H_right, penalties)
    else:
        left_weight = leaf_weight(G_left, H_left, node.lower_bound, node.upper_bound, penalties)
        right_weight = leaf_weight(G_right, H_right, node.lower_bound, node.upper_bound, penalties)
        scores = score(G_left, H_left, left_weight, penalties)
        scores += score(G_right, H_right, right_weight, penalties)
        is_allowed &= direction * (right_weight - left_weight) >= 0
        is_allowed &= count_of(left, encoding) >= penalties.min_child_samples
        is_allowed &= count_of(minus(sums_of(node), left), encoding) >= penalties.min_child_samples
    return select(is_allowed, scores - node.score, 0.0)


@inline
def ranked_gain(gain: float, index: int) -> int:
    """Rounds a gain, and puts the index in its low bits."""
    return ((bits_of(gain) + INDEX_MASK // 2) | INDEX_MASK) - index


@inline
def unrank(ranked: int) -> tuple[float, int]:
    """The rounded gain and the index."""
    return float_from_bits(ranked & ~INDEX_MASK), INDEX_MASK - (ranked & INDEX_MASK)


@helper
def _best_ranked_gain(
    scoring: Scoring, node: Any, direction: int, prefixes: Ints, also_left: Sums
) -> int:
    """The highest ranked gain, if the rows of `also_left` go left with each prefix."""
    best = 0
    for index in range(len(prefixes) // scoring.n_words):
        left = plus(read_sums(prefixes, index, scoring.n_words), also_left)
        best = max(best, ranked_gain(gain_of(scoring, node, direction, left), index))
    return max(best, INDEX_MASK)  # which is no gain, at the first prefix


@helper
def best_cut(
    scoring: Scoring, node: Any, direction: int, prefixes: Ints, cuts: range, present: Sums
) -> Cut:
    """The best of some prefixes, with missing rows on either side. A tie sends them right.

    `cuts` are the indices of those to try. `present` holds the sums of the node's rows that are
    not missing.
    """
    tried = prefixes[cuts.start * scoring.n_words : cuts.stop * scoring.n_words]
    missing = minus(sums_of(node), present)
    n_sides = 1 if is_zero(missing) else 2
    best = 0
    default_left = False
    for side in range(n_sides):
        also_left = missing if side == 1 else NO_SUMS
        ranked = _best_ranked_gain(scoring, node, direction, tried, also_left)
        if side == 0 or ranked >> INDEX_BITS > best >> INDEX_BITS:
            best = ranked
            default_left = side == 1

    gain, index = unrank(best)
    n_left = cuts.start + index
    prefix = read_sums(prefixes, n_left, scoring.n_words)
    if is_zero(missing):
        # With nothing to learn from, a missing value is most likely to be like most rows.
        _, H_left = decode(prefix, scoring.n_words, scoring.encoding)
        return Cut(gain, n_left, prefix, 2 * H_left > node.hessian)
    if is_zero(minus(present, prefix)) and cuts.start == 0:
        # This is present against missing. As the empty prefix with missing on the left, it keeps
        # any new value with the present ones.
        return Cut(gain, 0, missing, True)
    return Cut(gain, n_left, plus(prefix, missing) if default_left else prefix, default_left)


@inline
def write_split(split: Any, feature: int, cut: Cut, charge: float) -> None:
    """Makes a SPLIT record hold this cut."""
    split.penalised_gain = cut.gain - charge
    split.gain = cut.gain
    split.g_word = cut.left.g_word
    split.h_word = cut.left.h_word
    split.feature = feature
    split.default_left = cut.default_left
    split.n_left = cut.n_left
    split.next_bin = cut.n_left
    split.set_words = 0
