"""The search of numeric features by their histograms."""

from typing import Any

from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.structs import Struct
from xgb_numba.tree.fixed_point import last_sums, minus, read_sums, sums_of
from xgb_numba.tree.growing_tree import beats, frontier_node, may_split_on, pair_indices
from xgb_numba.tree.splits.cuts import best_cut, write_split
from xgb_numba.tree.splits.gain_bound import bound_terms, gain_bound, most_promising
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

_NOT_SEARCHED = -1.0  # a bound that no candidate is below


class NumericSearch(Struct):
    search: Search
    is_exact: bool
    bounds: Floats  # (threads, bounds_per_thread): on the gains of each group of a block
    bounds_per_thread: int


@inline
def _next_filled_bin(prefixes: Ints, n_left: int, n_words: int) -> int:
    """The first bin right of a cut that holds any of the node's rows."""
    n_bins = len(prefixes) // n_words - 1
    left = read_sums(prefixes, n_left, n_words)
    next_bin = n_left
    while next_bin < n_bins and read_sums(prefixes, next_bin + 1, n_words).h_word == left.h_word:
        next_bin += 1
    return next_bin


@helper
def _search_group(job: NumericSearch, node: Any, group: int, best: Any) -> None:
    """Tries every cut of a group's features, and keeps any that beats `best`."""
    search, scoring = job.search, job.search.scoring
    members = members_of(search, group)
    for member in range(len(members)):
        feature = members[member]
        is_used = search.histogram_layout.is_used[feature]
        if not (is_used and may_split_on(search.frontier, node, feature)):
            continue
        prefixes = prefixes_of(search, node, feature)
        present = last_sums(prefixes, scoring.n_words)
        cuts = possible_cuts(search.features, feature)
        cut = best_cut(scoring, node, search.features.monotone[feature], prefixes, cuts, present)
        if beats(cut.gain, feature, best):
            write_split(best, feature, cut, 0.0)
            if job.is_exact:
                # `exact` puts its threshold midway to the next value that this node holds.
                best.next_bin = _next_filled_bin(prefixes, cut.n_left, scoring.n_words)


@inline
def _bound_groups(search: Search, node: Any, groups: range, bounds: Floats) -> None:
    """Makes the prefixes of each group, and bounds their gains while they are in the cache."""
    scoring = search.scoring
    terms = bound_terms(scoring, node)
    for group in groups:
        members = members_of(search, group)
        is_several = len(members) > 1
        bound = _NOT_SEARCHED
        if is_several or search.histogram_layout.is_used[members[0]]:
            # A node that may not split on the group still needs its sums, for its relatives' sake.
            prefixes = make_prefixes(search, node, members)
            if may_split_on(search.frontier, node, members[0]) or (is_several and node.can_split):
                missing = minus(sums_of(node), last_sums(prefixes, scoring.n_words))
                bound = gain_bound(scoring, terms, prefixes, missing)
        bounds[group - groups.start] = bound


@task
def search_numeric(job: NumericSearch, index: int, thread: int) -> None:
    """Searches a pair of nodes over a block: its most promising group, then any that may win."""
    search = job.search
    n_blocks = len(search.block_starts) - 1
    pair, block = index // n_blocks, index % n_blocks
    groups = groups_of(search, block)
    bounds = job.bounds[thread * job.bounds_per_thread :][: groups.stop - groups.start]
    for frontier_index in pair_indices(search.frontier, pair):
        node = frontier_node(search.frontier, frontier_index)
        best = candidate_of(search, node, block)
        reset_candidate(best, node)
        _bound_groups(search, node, groups, bounds)

        favourite = most_promising(bounds)
        if bounds[favourite] >= best.penalised_gain:
            _search_group(job, node, groups.start + favourite, best)
        for other in range(len(bounds)):
            if (other != favourite) & (bounds[other] >= best.penalised_gain):
                _search_group(job, node, groups.start + other, best)
