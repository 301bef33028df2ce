"""`extra_trees`: each feature offers a node one cut, drawn at random, and the best feature wins."""

from typing import Any

from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.maths import scramble, uniform
from xgb_numba.tree.fixed_point import decode, last_sums, read_sums
from xgb_numba.tree.growing_tree import CUTS_DRAW, beats, frontier_node, may_split_on, pair_indices
from xgb_numba.tree.splits.cuts import Scoring, best_cut, write_split
from xgb_numba.tree.splits.search import (
    Search,
    candidate_of,
    groups_of,
    make_prefixes,
    members_of,
    possible_cuts,
    prefixes_of,
    reset_candidate,
)


@inline
def draw_for(seed: int, feature: int) -> float:
    """The number in [0, 1) that places a feature's cut, from the seed of a node or a level."""
    return uniform(scramble(seed, CUTS_DRAW), feature)


@inline
def _hessian_of(scoring: Scoring, prefixes: Ints, index: int) -> float:
    """The hessian of one prefix."""
    _, H = decode(read_sums(prefixes, index, scoring.n_words), scoring.n_words, scoring.encoding)
    return H


@helper
def cut_at_quantile(scoring: Scoring, prefixes: Ints, quantile: float, possible: range) -> range:
    """The one cut to try: just after the bin that holds this quantile of the hessian.

    If that would leave no present row on the right, it is just before the bin.
    """
    n_bins = len(prefixes) // scoring.n_words - 1
    total = _hessian_of(scoring, prefixes, n_bins)
    low, high = 1, n_bins
    while low < high:
        middle = (low + high) // 2
        if _hessian_of(scoring, prefixes, middle) > quantile * total:
            high = middle
        else:
            low = middle + 1
    n_left = low if _hessian_of(scoring, prefixes, low) < total else low - 1
    n_left = max(n_left, possible.start)
    return range(n_left, n_left + 1)


@inline
def _try_random_cut(search: Search, node: Any, feature: int, best: Any) -> None:
    """Keeps a feature's one cut if it beats `best`."""
    scoring, direction = search.scoring, search.features.monotone[feature]
    prefixes = prefixes_of(search, node, feature)
    possible = possible_cuts(search.features, feature)
    cuts = cut_at_quantile(scoring, prefixes, draw_for(node.seed, feature), possible)
    cut = best_cut(scoring, node, direction, prefixes, cuts, last_sums(prefixes, scoring.n_words))
    if beats(cut.gain, feature, best):
        write_split(best, feature, cut, 0.0)


@task
def search_random_cuts(search: Search, index: int, thread: int) -> None:
    """Searches a pair of nodes over a block of numeric features."""
    n_blocks = len(search.block_starts) - 1
    pair, block = index // n_blocks, index % n_blocks
    is_used = search.histogram_layout.is_used
    for frontier_index in pair_indices(search.frontier, pair):
        node = frontier_node(search.frontier, frontier_index)
        best = candidate_of(search, node, block)
        reset_candidate(best, node)
        for group in groups_of(search, block):
            members = members_of(search, group)
            if len(members) > 1 or is_used[members[0]]:
                make_prefixes(search, node, members)
            for member in range(len(members)):
                feature = members[member]
                if is_used[feature] and may_split_on(search.frontier, node, feature):
                    _try_random_cut(search, node, feature, best)
