"""Finds the best split of a node among the prefixes of a sequence of bins.

Numeric, categorical and presorted features differ only in how they come by the prefix sums.
"""

import math
from typing import Any

from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import helper, inline
from xgb_numba.jit.intrinsics import bits_of, float_from_bits, select
from xgb_numba.jit.structs import Const, Struct
from xgb_numba.tree.gain import free_scores, leaf_weight, score
from xgb_numba.tree.screen import Screen, ceiling, screen_for
from xgb_numba.tree.state import NONE, Growth
from xgb_numba.tree.sums import count_of, decode

# A gain's low bits make way for its position, so that one integer maximum finds both. Gains that
# agree to the remaining 8 digits count as tied, and the earliest wins.
POSITION_BITS = 24
POSITION = (1 << POSITION_BITS) - 1

# A gain below this share of the node's own score may be nothing but rounding.
_ROUNDING = 2.0**-46


class Search(Struct):
    growth: Growth
    members: Ints  # the features that this search covers
    band_starts: Ints  # cuts them into bands, which are mostly one feature
    block_starts: Ints  # cuts the bands into tasks
    first_block: int  # among the growth's blocks
    ceilings: Floats  # (threads, most_bands)
    most_bands: int
    lanes: Const[int]
    is_free: Const[bool]  # of α, bounds on weights and a least count of rows


@inline
def _gain(search: Search, node: Any, direction: int, first: int, second: int) -> float:
    """The gain if the rows with these sums go left, or 0 if they may not."""
    encoding, penalties = search.growth.encoding, search.growth.penalties
    G_left, H_left = decode(first, second, search.lanes, encoding)
    G_right, H_right = node.gradient - G_left, node.hessian - H_left
    least = max(penalties.min_child_weight, encoding.hessian_unit)
    allowed = (H_left >= least) & (H_right >= least)
    if search.is_free:
        scores = free_scores(G_left, H_left, G_right, H_right, penalties)
    else:
        left = leaf_weight(G_left, H_left, node.lower, node.upper, penalties)
        right = leaf_weight(G_right, H_right, node.lower, node.upper, penalties)
        scores = score(G_left, H_left, left, penalties) + score(G_right, H_right, right, penalties)
        allowed &= direction * (right - left) >= 0
        allowed &= count_of(second, encoding) >= penalties.min_child_samples
        allowed &= count_of(node.second - second, encoding) >= penalties.min_child_samples
    return select(allowed, scores - node.score, 0.0)


@helper
def _best_prefix(
    search: Search, node: Any, direction: int, prefixes: Ints, more_first: int, more_second: int
) -> int:
    lanes, best = search.lanes, 0
    for position in range(len(prefixes) // lanes):
        first = prefixes[position * lanes] + more_first
        second = prefixes[position * lanes + lanes - 1] + more_second
        rounded = bits_of(_gain(search, node, direction, first, second)) + POSITION // 2
        best = max(best, (rounded | POSITION) - position)
    return best


@inline
def screen_of(search: Search, seat: int) -> Screen:
    growth = search.growth
    return screen_for(
        growth.nodes[growth.pairs[seat]], search.lanes, growth.encoding, growth.penalties
    )


@inline
def gain_ceiling(search: Search, node: Any, screen: Screen, prefixes: Ints, present: Ints) -> float:
    first, second = node.first - present[0], node.second - present[search.lanes - 1]
    return ceiling(prefixes, search.lanes, first, second, screen, search.growth.encoding)


@helper
def offer_prefixes(
    search: Search, seat: int, feature: int, prefixes: Ints, present: Ints, charge: float, best: Any
) -> bool:
    """Replaces `best` if a prefix beats it, or ties it on a lower feature.

    The first prefix must be the empty one. `present` holds the sums of the node's rows that are
    not missing.
    """
    growth, lanes = search.growth, search.lanes
    node, direction = growth.nodes[growth.pairs[seat]], growth.monotone[feature]
    missing_first, missing_second = node.first - present[0], node.second - present[lanes - 1]
    has_missing = (missing_first | missing_second) != 0
    key, missing_left = 0, 0
    for side in range(1 + has_missing):
        rival = _best_prefix(
            search, node, direction, prefixes, side * missing_first, side * missing_second
        )
        if rival >> POSITION_BITS > key >> POSITION_BITS:
            key, missing_left = rival, side
    gain = float_from_bits(key & ~POSITION)
    if not (gain - charge > best.merit or (gain - charge == best.merit and feature < best.feature)):
        return False

    n_left = POSITION - (key & POSITION)
    first, second = prefixes[n_left * lanes], prefixes[n_left * lanes + lanes - 1]
    if (first == present[0]) & (second == present[lanes - 1]):
        # Present against missing has one form, which no new value can fall outside of.
        n_left, first, second, missing_left = 0, 0, 0, 1
    best.merit, best.gain, best.feature, best.n_left = gain - charge, gain, feature, n_left
    best.first = first + missing_left * missing_first
    best.second = second + missing_left * missing_second
    best.default_left, best.next_bin, best.set_words = missing_left, n_left, 0
    if not has_missing:
        # With nothing to learn from, a missing value is most likely to be like most rows.
        best.default_left = 2 * decode(first, second, lanes, growth.encoding)[1] > node.hessian
    return True


@helper
def open_block(search: Search, pair: int, block: int) -> tuple[range, range]:
    """Resets a task's candidates. Returns its seats and its bands."""
    growth = search.growth
    seats = range(2 * pair, 2 * pair + 1 + (growth.pairs[2 * pair + 1] != NONE))
    for seat in seats:
        best = candidate_of(search, seat, block)
        best.merit, best.feature = abs(growth.nodes[growth.pairs[seat]].score) * _ROUNDING, NONE
    return seats, range(search.block_starts[block], search.block_starts[block + 1])


@inline
def candidate_of(search: Search, seat: int, block: int) -> Any:
    return search.growth.candidates[seat * search.growth.n_blocks + search.first_block + block]


@inline
def highest(ceilings: Floats) -> int:
    """Where the highest is, of those that say anything."""
    top, most = 0, 0.0
    for position in range(len(ceilings)):
        if most < ceilings[position] < math.inf:
            top, most = position, ceilings[position]
    return top
