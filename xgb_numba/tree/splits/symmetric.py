"""The search for one split that a whole level of a symmetric tree shares.

A cut's gain for the level is the sum of its gains in the nodes that would take it. Those are the
nodes in which it is allowed and worth making. The sum runs in the order of the frontier, which
depends on neither threads nor shards.

Each block leaves its best split as the candidate of the frontier's first node.
"""

from typing import Any

from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.intrinsics import select
from xgb_numba.jit.structs import Struct
from xgb_numba.model.nodes import in_set
from xgb_numba.tree.fixed_point import (
    NO_SUMS,
    Sums,
    clear_sums,
    decode,
    is_zero,
    last_sums,
    minus,
    plus,
    read_sums,
    sums_of,
)
from xgb_numba.tree.growing_tree import (
    NONE,
    beats,
    best_candidate,
    frontier_node,
    level_seed,
    may_split_on,
)
from xgb_numba.tree.splits.category_order import category_sums
from xgb_numba.tree.splits.copies import copy_node, copy_scoring
from xgb_numba.tree.splits.cuts import (
    INDEX_BITS,
    Cut,
    Scoring,
    gain_of,
    ranked_gain,
    unrank,
    write_split,
)
from xgb_numba.tree.splits.random_cuts import cut_at_quantile, draw_for
from xgb_numba.tree.splits.search import (
    Search,
    candidate_of,
    groups_of,
    make_prefixes,
    members_of,
    possible_cuts,
    prefixes_of,
    rounding_gain,
)


class LevelSearch(Struct):
    search: Search
    extra_trees: bool
    max_cells: int
    gains: Floats  # (threads, 2, max_cells): of each cut, with missing on the right and on the left
    pooled: Ints  # (threads, 2 * max_cells): one feature's prefixes, added over the level


@inline
def _gain_if_taken(scoring: Scoring, node: Any, direction: int, left: Sums) -> float:
    """A cut's gain in a node, or 0 if the node would not take it."""
    gain = gain_of(scoring, node, direction, left)
    return select((gain > rounding_gain(node)) & (gain >= scoring.penalties.gamma), gain, 0.0)


@inline
def _missing_in(search: Search, node: Any, feature: int) -> Sums:
    """The sums of a node's rows that lack a feature."""
    present = last_sums(prefixes_of(search, node, feature), search.scoring.n_words)
    return minus(sums_of(node), present)


@helper
def start_block(search: Search, block: int) -> Any:
    """Returns the block's candidate, which says that there is no split yet."""
    best = candidate_of(search, frontier_node(search.frontier, 0), block)
    best.feature = NONE
    best.penalised_gain = 0.0
    return best


@helper
def make_level_prefixes(search: Search, members: Ints) -> None:
    """Completes the histograms of the level's new nodes. Those of older leaves are complete."""
    for index in range(min(2 * search.messages.n_pairs, search.frontier.size)):
        make_prefixes(search, frontier_node(search.frontier, index), members)


@helper
def start_gains(job: LevelSearch, feature: int, cuts: range, thread: int) -> Floats:
    """Zeros for the gains of some cuts. They come twice if a node of the level has missing rows."""
    search, n_sides = job.search, 1
    record = search.features.records[feature]
    if record.n_codes > record.n_bins:
        for index in range(search.frontier.size):
            if not is_zero(_missing_in(search, frontier_node(search.frontier, index), feature)):
                n_sides = 2
    gains = job.gains[thread * 2 * job.max_cells :][: n_sides * (cuts.stop - cuts.start)]
    for index in range(len(gains)):
        gains[index] = 0.0
    return gains


@helper
def add_gains(
    search: Search, node: Any, feature: int, prefixes: Ints, cuts: range, gains: Floats
) -> None:
    """Adds one node's part to the gains of some cuts."""
    scoring, node_values = copy_scoring(search.scoring), copy_node(node)
    direction = search.features.monotone[feature]
    tried, n_cuts = prefixes[cuts.start * scoring.n_words :], cuts.stop - cuts.start
    for side in range(1 if len(gains) == n_cuts else 2):
        also_left = _missing_in(search, node, feature) if side == 1 else NO_SUMS
        side_gains = gains[side * n_cuts :]
        for index in range(n_cuts):
            left = plus(read_sums(tried, index, scoring.n_words), also_left)
            side_gains[index] += _gain_if_taken(scoring, node_values, direction, left)


@helper
def best_level_cut(gains: Floats, cuts: range) -> Cut:
    """The cut with the highest gain. It has no sums, and a tie sends missing rows right."""
    n_cuts = cuts.stop - cuts.start
    best, default_left = 0, False
    for side in range(1 if len(gains) == n_cuts else 2):
        ranked = 0
        for index in range(n_cuts):
            ranked = max(ranked, ranked_gain(gains[side * n_cuts + index], index))
        if side == 0 or ranked >> INDEX_BITS > best >> INDEX_BITS:
            best = ranked
            default_left = side == 1
    gain, index = unrank(best)
    return Cut(gain, cuts.start + index, NO_SUMS, default_left)


@inline
def level_draw(search: Search, feature: int) -> float:
    """The number that places a feature's one cut under `extra_trees`."""
    tree = search.frontier.tree
    return draw_for(level_seed(tree, tree.n_levels), feature)


@helper
def _pooled_prefixes(job: LevelSearch, feature: int, thread: int) -> Ints:
    """A feature's prefixes over the rows of all the level's nodes that can split."""
    search = job.search
    n_words, n_prefixes = search.scoring.n_words, search.features.records[feature].n_bins + 1
    pooled = job.pooled[thread * 2 * job.max_cells :][: n_prefixes * n_words]
    clear_sums(pooled, n_prefixes, n_words)
    for index in range(search.frontier.size):
        node = frontier_node(search.frontier, index)
        if node.can_split:
            prefixes = prefixes_of(search, node, feature)
            for word in range(len(pooled)):
                pooled[word] += prefixes[word]
    return pooled


@helper
def cut_in_code_order(job: LevelSearch, feature: int, thread: int) -> Cut:
    """The level's best cut of a feature's bins as they stand."""
    search, frontier = job.search, job.search.frontier
    cuts = possible_cuts(search.features, feature)
    if job.extra_trees:
        pooled = _pooled_prefixes(job, feature, thread)
        cuts = cut_at_quantile(search.scoring, pooled, level_draw(search, feature), cuts)
    elif cuts.start == 0:
        cuts = range(cuts.stop - 1)  # The full prefix is the same split as the empty one.
    gains = start_gains(job, feature, cuts, thread)
    for index in range(frontier.size):
        node = frontier_node(frontier, index)
        if may_split_on(frontier, node, feature):
            add_gains(search, node, feature, prefixes_of(search, node, feature), cuts, gains)
    return best_level_cut(gains, cuts)


@task
def search_level_numeric(job: LevelSearch, block: int, thread: int) -> None:
    """Searches the whole level over a block of numeric features."""
    search, is_used = job.search, job.search.histogram_layout.is_used
    best = start_block(search, block)
    for group in groups_of(search, block):
        members = members_of(search, group)
        if len(members) > 1 or is_used[members[0]]:
            make_level_prefixes(search, members)
        for member in range(len(members)):
            feature = members[member]
            if is_used[feature]:
                cut = cut_in_code_order(job, feature, thread)
                if beats(cut.gain, feature, best):
                    write_split(best, feature, cut, 0.0)


@helper
def _present_on_left(search: Search, node: Any, split: Any) -> Sums:
    """The sums of the node's rows that have the feature, and that the split sends left."""
    n_words, prefixes = search.scoring.n_words, prefixes_of(search, node, split.feature)
    if split.set_words == 0:
        return read_sums(prefixes, split.n_left, n_words)
    words = search.messages.sets[split.set_start : split.set_start + split.set_words]
    left = NO_SUMS
    for code in range(len(prefixes) // n_words - 1):
        if not in_set(words, code):
            left = plus(left, category_sums(prefixes, code, n_words))
    return left


@task
def share_level_split(search: Search, _: int, thread: int) -> None:
    """Gives the level's split, with its own sums and gain, to each node that takes it."""
    frontier, scoring, tree = search.frontier, search.scoring, search.frontier.tree
    shared = best_candidate(frontier, frontier_node(frontier, 0), frontier.n_blocks)
    for index in range(frontier.size):
        tree.splits[frontier.node_ids[index]].feature = NONE
    if shared.feature == NONE or tree.is_full:
        return

    has_missing = False
    more_hessian_on_left = 0.0
    for index in range(frontier.size):
        node = frontier_node(frontier, index)
        if not may_split_on(frontier, node, shared.feature):
            continue
        missing = _missing_in(search, node, shared.feature)
        left = _present_on_left(search, node, shared)
        if shared.default_left:
            left = plus(left, missing)
        gain = _gain_if_taken(scoring, node, search.features.monotone[shared.feature], left)
        if gain > 0:
            tree.splits[frontier.node_ids[index]] = shared
            split = tree.splits[frontier.node_ids[index]]
            split.gain = gain
            split.g_word = left.g_word
            split.h_word = left.h_word
            has_missing |= not is_zero(missing)
            H_left = decode(left, scoring.n_words, scoring.encoding)[1]
            more_hessian_on_left += 2 * H_left - node.hessian

    # With nothing to learn from, a missing value is most likely to be like most rows.
    if not has_missing:
        for index in range(frontier.size):
            tree.splits[frontier.node_ids[index]].default_left = more_hessian_on_left > 0
