"""A cheap upper bound on the gains of some prefixes, so that few are searched in full.

With A = H_left + λ, B = H_right + λ and T = A + B, the children's scores add up to at most

    G² / T + T q,   where   q = (G_left - A G / T)² / (A B).

Only q varies from cut to cut, and it cancels few digits, so float32 serves. That gives twice the
vector lanes, with half the work in each. Every rounding is allowed for, so the bound decides how
soon the best split is found, and never which it is.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import inline
from xgb_numba.jit.lanes import LANES, largest, repeat, where
from xgb_numba.tree.fixed_point import Sums, decode, decode_roughly, is_zero, rough_units
from xgb_numba.tree.splits.cuts import Scoring

_EPSILON = 2.0**-21  # a few roundings of float32
_MIN_PREFIXES = 2 * LANES  # fewer are as quickly searched in full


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
def _largest_q(
    scoring: Scoring, terms: BoundTerms, prefixes: Ints, more_G: float, more_H: float
) -> float:
    """The largest q, if rows with the sums `more_G` and `more_H` go left with each prefix."""
    n_words, count_mask = scoring.n_words, scoring.encoding.count_mask
    n_prefixes = len(prefixes) // n_words
    more_A = terms.reg_lambda + more_H
    offset = more_A * terms.G_over_T - more_G
    largest_q = repeat(np.float32(0))
    for step in range((n_prefixes + LANES - 1) // LANES):
        # The last step overlaps the one before, which does a maximum no harm.
        start = min(step * LANES, n_prefixes - LANES)
        G, H = decode_roughly(prefixes, start, n_words, count_mask)
        A = H + more_A
        B = (terms.T - more_A) - H
        deviation = G - (H * terms.G_over_T + offset)
        is_allowed = where(A > B, B, A) > terms.min_side
        q = where(is_allowed, deviation * deviation / (A * B), 0.0)
        largest_q = where(q > largest_q, q, largest_q)
    return largest(largest_q)


@inline
def gain_bound(scoring: Scoring, terms: BoundTerms, prefixes: Ints, missing: Sums) -> float:
    """No prefix gains more than this, whichever way the missing rows go. It may be infinite."""
    n_words = scoring.n_words
    if (terms.min_side == 0) | (len(prefixes) < _MIN_PREFIXES * n_words):
        return math.inf
    # The empty prefix is a split only if the missing rows join it.
    q = _largest_q(scoring, terms, prefixes[n_words:], 0.0, 0.0)
    deviation_error = terms.deviation_error
    if not is_zero(missing):
        G, H = decode(missing, n_words, scoring.encoding)
        G *= terms.per_gradient
        H *= terms.per_hessian
        if abs(H) > terms.T:  # Only negative hessians can do this.
            return math.inf
        q = max(q, _largest_q(scoring, terms, prefixes, G, H))
        deviation_error += _EPSILON * abs(G)
    root_q = (math.sqrt(q) + deviation_error * terms.error_scale) * terms.relative_error
    gain = terms.gain_at_zero + terms.gain_per_q * root_q * root_q
    return gain + _EPSILON * abs(gain)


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
