"""A cheap upper bound on the gains of some prefixes, so that few are searched in full.

With A = H_left + λ, B = H_right + λ and T = A + B, the children's scores add up to at most

    G² / T + T q,   where   q = (G_left - A G / T)² / (A B).

Only q varies from cut to cut, and it cancels few digits, so float32 serves. That gives twice the
vector lanes, with half the work in each. Every rounding is allowed for, so the bound decides how
soon the best split is found, and never which it is.
"""

import math
from typing import Any, NamedTuple

from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import inline
from xgb_numba.jit.halves import HALF_LANES, largest
from xgb_numba.jit.intrinsics import select
from xgb_numba.jit.lanes import where
from xgb_numba.jit.maths import ceil_div
from xgb_numba.tree.fixed_point import (
    Sums,
    decode,
    decode_roughly,
    is_zero,
    rough_indices,
    rough_units,
)
from xgb_numba.tree.splits.cuts import Scoring

_EPSILON = 2.0**-21  # a few roundings of float32
# A bound reads a whole vector of sums, so this many words must follow the first prefix.
READ_WORDS = 2 * HALF_LANES


class BoundTerms(NamedTuple):
    """The terms that are the same for all of a node's features, in `rough_units`."""

    per_gradient: float  # turns a gradient into those units
    per_hessian: float
    reg_lambda: float
    T: float
    G_over_T: float
    min_side: float  # A and B of an allowed cut are above this; 0 if float32 cannot tell
    # The true √q is at most (the √q found + deviation_error * error_scale) * relative_error.
    deviation_error: float
    error_scale: float
    relative_error: float
    gain_at_zero: float  # the gain is this plus q times the next
    gain_per_q: float


@inline
def bound_terms(scoring: Scoring, node: Any) -> BoundTerms:
    """Works out a node's terms."""
    encoding, penalties = scoring.encoding, scoring.penalties
    gradient_unit, hessian_unit = rough_units(scoring.n_words, encoding)
    score_unit = gradient_unit * gradient_unit / hessian_unit
    G = node.gradient / gradient_unit
    reg_lambda = penalties.reg_lambda / hessian_unit
    T = node.hessian / hessian_unit + 2 * reg_lambda

    # Rough decoding loses up to one unit of a gradient. It loses as much of a hessian, unless
    # that is a count.
    hessian_error = (0.0 if scoring.n_words == 1 else 1.0) + _EPSILON * T
    deviation_error = 1 + hessian_error * abs(G / T) + _EPSILON * abs(G)

    min_hessian = max(penalties.min_child_weight, encoding.hessian_unit)
    true_min_side = min_hessian / hessian_unit + reg_lambda
    can_tell = 3 * hessian_error < true_min_side < 2.0**40
    min_side = true_min_side - hessian_error if can_tell else 0.0
    return BoundTerms(
        per_gradient=1 / gradient_unit,
        per_hessian=1 / hessian_unit,
        reg_lambda=reg_lambda,
        T=T,
        G_over_T=G / T,
        min_side=min_side,
        deviation_error=deviation_error,
        error_scale=1 / math.sqrt(min_side * T / 2),  # as the larger of A and B is at least T / 2
        relative_error=1 + 2 * hessian_error / min_side + _EPSILON,
        gain_at_zero=G * G / T * score_unit * (1 + 2.0**-44) - node.score,
        gain_per_q=T * score_unit,
    )


@inline
def _largest_q_with(
    scoring: Scoring, terms: BoundTerms, prefixes: Ints, count: int, more_G: float, more_H: float
) -> float:
    """The largest q, if rows with the sums `more_G` and `more_H` go left with each prefix."""
    n_words, count_mask = scoring.n_words, scoring.encoding.count_mask
    more_A = terms.reg_lambda + more_H
    offset = more_A * terms.G_over_T - more_G
    indices = rough_indices(n_words)
    zeros = indices * 0.0
    # Where the prefixes do not fill a vector, no side is large enough in the lanes beyond them.
    min_side = where(count > indices, zeros + terms.min_side, math.inf)
    highest = zeros
    for step in range(ceil_div(count, HALF_LANES)):
        # The last step overlaps the one before, which does a maximum no harm.
        start = min(step * HALF_LANES, max(count - HALF_LANES, 0))
        G, H = decode_roughly(prefixes, start, n_words, count_mask)
        A = H + more_A
        B = (terms.T - more_A) - H
        deviation = G - (H * terms.G_over_T + offset)
        q = where(where(A > B, B, A) > min_side, deviation * deviation / (A * B), 0.0)
        highest = where(q > highest, q, highest)
    return float(largest(highest))


@inline
def largest_q(
    scoring: Scoring, terms: BoundTerms, prefixes: Ints, count: int, missing: Sums
) -> float:
    """That of the first `count` prefixes, whichever way the missing rows go. It may be infinite."""
    if terms.min_side == 0:
        return math.inf
    q = _largest_q_with(scoring, terms, prefixes, count, 0.0, 0.0)
    if is_zero(missing):
        return q
    G, H = decode(missing, scoring.n_words, scoring.encoding)
    G *= terms.per_gradient
    H *= terms.per_hessian
    if abs(H) > terms.T:  # Only negative hessians can do this.
        return math.inf
    q = max(q, _largest_q_with(scoring, terms, prefixes, count, G, H))
    root_q = math.sqrt(q) + _EPSILON * abs(G) * terms.error_scale  # for the rounding of G
    return root_q * root_q


@inline
def gain_bound(terms: BoundTerms, q: float) -> float:
    """No cut gains more than this, where `largest_q` gave `q`."""
    root_q = (math.sqrt(q) + terms.deviation_error * terms.error_scale) * terms.relative_error
    gain = terms.gain_at_zero + terms.gain_per_q * root_q * root_q
    return select(q < math.inf, gain + _EPSILON * abs(gain), math.inf)


@inline
def most_promising(bounds: Floats) -> int:
    """The index of the highest finite bound. Searching it first lets most others be skipped."""
    best_index = 0
    highest = 0.0
    for index in range(len(bounds)):
        if highest < bounds[index] < math.inf:
            best_index = index
            highest = bounds[index]
    return best_index
