"""Sorts a node's categories, so that they can be cut like bins.

A category's *excess* is its gradient beyond its share of the node's. Categories are sorted by
excess over hessian, as integer *keys* that carry the category's code in their low bits.
"""

from typing import Any

from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import helper, inline, reordering_sums
from xgb_numba.jit.intrinsics import select
from xgb_numba.jit.keys import ordered_bits
from xgb_numba.jit.maths import sort
from xgb_numba.tree.fixed_point import Sums, decode, minus, read_sums
from xgb_numba.tree.splits.cuts import Scoring

CODE_MASK = (1 << 20) - 1  # The code in a key's low bits also breaks ties.


@inline
def category_sums(running: Ints, code: int, n_words: int) -> Sums:
    """One category's sums, from the running sums of a histogram."""
    return minus(read_sums(running, code + 1, n_words), read_sums(running, code, n_words))


@inline
def has_rows(running: Ints, code: int, n_words: int) -> bool:
    """Whether a node holds a category."""
    return category_sums(running, code, n_words).h_word != 0


@inline
def _excess(scoring: Scoring, node: Any, running: Ints, code: int) -> tuple[float, float]:
    """A category's excess and its hessian."""
    sums = category_sums(running, code, scoring.n_words)
    G, H = decode(sums, scoring.n_words, scoring.encoding)
    return G - H * (node.gradient / node.hessian), H


@inline
def sort_key(scoring: Scoring, node: Any, running: Ints, code: int) -> int:
    """A category's key in a node."""
    excess, H = _excess(scoring, node, running, code)
    return (ordered_bits(excess / (H + scoring.penalties.reg_lambda)) & ~CODE_MASK) | code


@helper
def sorted_keys(scoring: Scoring, node: Any, running: Ints, out: Ints, scratch: Ints) -> Ints:
    """The keys of the categories that a node holds, in order. They are written to `out`."""
    n_keys = 0
    for code in range(len(running) // scoring.n_words - 1):
        # Every key is written, but the next overwrites it unless it counts. That needs no branch.
        out[n_keys] = sort_key(scoring, node, running, code)
        n_keys += has_rows(running, code, scoring.n_words)
    sort(out[:n_keys], scratch)
    return out[:n_keys]


@reordering_sums
def count_and_bound(scoring: Scoring, node: Any, cells: Ints) -> tuple[int, float]:
    """The number of categories that a node holds, and a bound on the gain of any split of them.

    `cells` includes that of missing values, which are one more category as far as the bound goes.
    """
    missing_code = len(cells) // scoring.n_words - 2
    n_present = 0
    bound = 0.0
    for code in range(missing_code + 1):
        excess, H = _excess(scoring, node, cells, code)
        n_present += (H > 0) & (code < missing_code)
        bound += select(H > 0, excess * excess / H, 0.0)
    return n_present, bound * (1 + 1e-6)
