"""A cheap ceiling on the gains of a run of prefixes, so that few runs are searched in full.

With A = H_left + λ, B = H_right + λ and T = A + B, the children's scores add up to at most

    G² / T + T q,   where   q = (G_left - A G / T)² / (A B).

Only q varies, and it cancels few digits, so float32 serves: twice the lanes, and half the work
in each. Every rounding is allowed for, so the ceiling decides how soon the best split is found
and never which it is.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import inline
from xgb_numba.jit.lanes import LANES, largest, repeat, where
from xgb_numba.tree.gain import Penalties
from xgb_numba.tree.sums import Encoding, decode, decode_roughly, rough_units

_EPSILON = 2.0**-21  # a few roundings of float32
_MIN_PREFIXES = 2 * LANES  # fewer are as quickly searched in full


class Screen(NamedTuple):
    """A node in rough units, worked out once for all of its features."""

    per_gradient: float
    per_hessian: float
    ridge: float  # λ
    total: float  # T
    slope: float  # G / T
    least: float  # of A and B; 0 where float32 cannot tell
    # sqrt(q) is off by at most (its error + the missing rows' |G| * _EPSILON) * spread, and then by
    # a factor of `slack`.
    error: float
    spread: float
    slack: float
    base: float  # the gain at q = 0
    per_q: float


@inline
def screen_for(node: Any, lanes: int, encoding: Encoding, penalties: Penalties) -> Screen:
    gradient_unit, hessian_unit = rough_units(lanes, encoding)
    G, ridge = node.gradient / gradient_unit, penalties.reg_lambda / hessian_unit
    T = node.hessian / hessian_unit + 2 * ridge
    hessian_error = (lanes - 1) + _EPSILON * T
    least = max(penalties.min_child_weight, encoding.hessian_unit) / hessian_unit + ridge
    least = least - hessian_error if 3 * hessian_error < least < 2.0**40 else 0.0
    to_score = gradient_unit * gradient_unit / hessian_unit
    return Screen(
        1 / gradient_unit,
        1 / hessian_unit,
        ridge,
        T,
        G / T,
        least,
        1 + hessian_error * abs(G / T) + _EPSILON * abs(G),
        1 / math.sqrt(least * T / 2),
        1 + 2 * hessian_error / least + _EPSILON,
        G * G / T * to_score * (1 + 2.0**-44) - node.score,
        T * to_score,
    )


@inline
def _peak(
    prefixes: Ints, lanes: int, count_mask: int, screen: Screen, more_G: float, more_H: float
) -> float:
    """The largest q, with these sums added to each prefix."""
    extra, count = screen.ridge + more_H, len(prefixes) // lanes
    offset, peak = extra * screen.slope - more_G, repeat(np.float32(0))
    for step in range((count + LANES - 1) // LANES):
        # The last step overlaps the one before, which a maximum does not mind.
        G, H = decode_roughly(prefixes, min(step * LANES, count - LANES), lanes, count_mask)
        A, B, deviation = H + extra, (screen.total - extra) - H, G - (H * screen.slope + offset)
        q = where(where(A > B, B, A) > screen.least, deviation * deviation / (A * B), 0.0)
        peak = where(q > peak, q, peak)
    return largest(peak)


@inline
def ceiling(
    prefixes: Ints, lanes: int, first: int, second: int, screen: Screen, encoding: Encoding
) -> float:
    """No prefix gains more, whichever way the missing rows, with these sums, are sent."""
    if (screen.least == 0) | (len(prefixes) < _MIN_PREFIXES * lanes):
        return math.inf
    # The empty prefix is a split only with missing rows beside it.
    peak = _peak(prefixes[lanes:], lanes, encoding.count_mask, screen, 0.0, 0.0)
    error = screen.error
    if first | second:
        G, H = decode(first, second, lanes, encoding)
        G, H = G * screen.per_gradient, H * screen.per_hessian
        if abs(H) > screen.total:  # only negative hessians can do this
            return math.inf
        peak = max(peak, _peak(prefixes, lanes, encoding.count_mask, screen, G, H))
        error += _EPSILON * abs(G)
    root = (math.sqrt(peak) + error * screen.spread) * screen.slack
    gain = screen.base + screen.per_q * root * root
    return gain + _EPSILON * abs(gain)
