"""Copies of what a gain is computed from, for a loop that stores its gains.

The compiler must assume that a store may change any struct or record, so it would read every field
again for each gain, and would not vectorise the loop. These tuples have the same fields, and live
in registers.
"""

from typing import Any, NamedTuple

from xgb_numba.jit.decorators import inline
from xgb_numba.tree.splits.cuts import Scoring


class _Encoding(NamedTuple):
    count_bits: int
    count_mask: int
    gradient_unit: float
    hessian_unit: float


class _Penalties(NamedTuple):
    reg_lambda: float
    reg_alpha: float
    gamma: float
    min_child_weight: float
    min_child_samples: int


class _Scoring(NamedTuple):
    encoding: _Encoding
    penalties: _Penalties
    n_words: int
    is_unconstrained: bool


class _Node(NamedTuple):
    g_word: int
    h_word: int
    gradient: float
    hessian: float
    score: float
    lower_bound: float
    upper_bound: float


@inline
def copy_scoring(scoring: Scoring) -> Any:
    """Stands in for a `Scoring`."""
    encoding, penalties = scoring.encoding, scoring.penalties
    return _Scoring(
        _Encoding(
            encoding.count_bits, encoding.count_mask, encoding.gradient_unit, encoding.hessian_unit
        ),
        _Penalties(
            penalties.reg_lambda,
            penalties.reg_alpha,
            penalties.gamma,
            penalties.min_child_weight,
            penalties.min_child_samples,
        ),
        scoring.n_words,
        scoring.is_unconstrained,
    )


@inline
def copy_node(node: Any) -> Any:
    """Stands in for a GROWING_NODE record."""
    return _Node(
        node.g_word,
        node.h_word,
        node.gradient,
        node.hessian,
        node.score,
        node.lower_bound,
        node.upper_bound,
    )
