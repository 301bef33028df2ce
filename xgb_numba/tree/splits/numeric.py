"""The search of numeric features by their histograms."""

from typing import Any

from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.intrinsics import select
from xgb_numba.jit.structs import Struct
from xgb_numba.tree.fixed_point import is_zero, last_sums, minus, read_sums, sums_of
from xgb_numba.tree.growing_tree import beats, frontier_node, may_split_on, pair_indices
from xgb_numba.tree.messages import histogram_in
from xgb_numba.tree.splits.cuts import best_cut, write_split
from xgb_numba.tree.splits.gain_bound import (
    BoundTerms,
    bound_terms,
    gain_bound,
    largest_q,
    most_promising,
)
from xgb_numba.tree.splits.search import (
    Search,
    candidate_of,
    cells_of,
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
def _group_q(search: Search, node: Any, terms: BoundTerms, members: Ints) -> float:
    """The `largest_q` of a group whose prefixes have been made."""
    first, n_words = members[0], search.scoring.n_words
    cells = cells_of(search, node.slot, first, members[len(members) - 1])
    missing = minus(sums_of(node), last_sums(cells[: len(cells) - n_words], n_words))
    # The last prefix parts the rows only if some are missing.
    count = len(cells) // n_words - (2 if is_zero(missing) else 1)
    start = search.histogram_layout.first_cells[first] * n_words
    return largest_q(
        search.scoring, terms, histogram_in(search.messages, node.slot)[start:], count, missing
    )


@inline
def _bound_groups(search: Search, node: Any, groups: range, bounds: Floats) -> None:
    """Makes the prefixes of each group, and bounds their gains.

    Each stage has a loop of its own, so that no group has to wait for the last one's result.
    """
    is_used = search.histogram_layout.is_used
    # A node that may not split on a group still needs its sums, for its relatives' sake.
    for group in groups:
        members = members_of(search, group)
        if len(members) > 1 or is_used[members[0]]:
            make_prefixes(search, node, members)

    terms = bound_terms(search.scoring, node)
    for group in groups:
        members = members_of(search, group)
        is_allowed = is_used[members[0]] != 0 and may_split_on(search.frontier, node, members[0])
        q = _NOT_SEARCHED
        if is_allowed or (len(members) > 1 and node.can_split):
            q = _group_q(search, node, terms, members)
        bounds[group - groups.start] = q

    for position in range(len(bounds)):
        q = bounds[position]
        bounds[position] = select(q == _NOT_SEARCHED, q, gain_bound(terms, q))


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
