"""Splits that send a set of categories each way.

Sorting K categories by their own gradients finds a large gain even in pure noise. So a split in
the node's own order is charged for that freedom, in proportion to the node's noise. A second order
is tried that the node had little say in, and is therefore charged less: the root's.

Under a monotone constraint nothing is sorted. The categories are cut in the order of their codes.
"""

from typing import Any

from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.structs import Struct
from xgb_numba.tree.fixed_point import NO_SUMS, Encoding, clear_sums, last_sums, plus, write_sums
from xgb_numba.tree.growing_tree import (
    beats,
    best_candidate,
    frontier_node,
    may_split_on,
    pair_indices,
)
from xgb_numba.tree.rules import MAX_UNCHARGED_CATEGORIES
from xgb_numba.tree.splits.category_order import (
    CODE_MASK,
    category_sums,
    count_and_bound,
    sorted_keys,
)
from xgb_numba.tree.splits.cuts import best_cut, write_split
from xgb_numba.tree.splits.random_cuts import cut_at_quantile, draw_for
from xgb_numba.tree.splits.search import (
    Search,
    candidate_of,
    cells_of,
    groups_of,
    make_prefixes,
    members_of,
    prefixes_of,
    reset_candidate,
)

UNCHARGED_IN_NODE = 4  # Even of a feature that is charged, this many in a node cost nothing.
_ROOT_ORDER_RATE = 0.75  # The charge for the root's order is scaled by this.

# The values of a split's `ordering`.
ONE_HOT = 0  # one category goes left, and all the others right
NODE_ORDER = 1
ROOT_ORDER = 2
CODE_ORDER = 3  # the categories' own, which a monotone constraint must respect


class CategoricalSearch(Struct):
    search: Search
    max_cat_to_onehot: int
    max_cat_threshold: int
    extra_trees: bool
    # From each feature's `first_cell`: the number of categories at the root, then their keys.
    root_keys: Ints
    # (threads, 3 * max_cells): a node's keys, then the prefixes of its sorted categories.
    scratch: Ints
    max_cells: int


@inline
def root_keys(job: CategoricalSearch, feature: int) -> Ints:
    """The sorted keys that the root gave to a feature's categories."""
    start = job.search.features.records[feature].first_cell
    return job.root_keys[start + 1 : start + 1 + job.root_keys[start]]


@inline
def save_root_keys(job: CategoricalSearch, root: Any, feature: int, scratch: Ints) -> None:
    """Sorts a feature's categories at the root, for all of the tree's nodes to use."""
    search = job.search
    saved = job.root_keys[search.features.records[feature].first_cell :]
    running = prefixes_of(search, root, feature)
    saved[0] = len(sorted_keys(search.scoring, root, running, saved[1:], scratch))


@inline
def _count_too_even(job: CategoricalSearch, n_keys: int, ordering: int) -> int:
    """The number of cuts that leave neither side with fewer than `max_cat_threshold` categories."""
    return 0 if ordering == ONE_HOT else max(n_keys + 1 - 2 * job.max_cat_threshold, 0)


@helper
def cuts_to_try(job: CategoricalSearch, n_keys: int, ordering: int, draw: float) -> range:
    """All the cuts of some sorted categories, or under `extra_trees` the one that `draw` picks."""
    if not job.extra_trees:
        return range(n_keys + 1)
    n_too_even = _count_too_even(job, n_keys, ordering)
    n_choices = n_keys if ordering == ONE_HOT else n_keys - 1 - n_too_even
    n_left = min(1 + int(draw * max(n_choices, 0)), n_keys)
    if n_left >= job.max_cat_threshold:
        n_left = min(n_left + n_too_even, n_keys)
    return range(n_left, n_left + 1)


@helper
def line_up(job: CategoricalSearch, running: Ints, keys: Ints, ordering: int, out: Ints) -> Ints:
    """The left side of each split to try: each prefix of the keys, or for one-hot each key."""
    n_words, n_keys = job.search.scoring.n_words, len(keys)
    left = NO_SUMS
    write_sums(out, 0, n_words, left)
    for position in range(n_keys):
        own = category_sums(running, keys[position] & CODE_MASK, n_words)
        left = own if ordering == ONE_HOT else plus(left, own)
        write_sums(out, position + 1, n_words, left)
    # These are cleared, so that they repeat the empty prefix and never win.
    n_too_even = _count_too_even(job, n_keys, ordering)
    if n_too_even > 0:
        clear_sums(out[job.max_cat_threshold * n_words :], n_too_even, n_words)
    return out[: (n_keys + 1) * n_words]


@helper
def _try_ordering(
    job: CategoricalSearch,
    node: Any,
    feature: int,
    ordering: int,
    charge: float,
    best: Any,
    scratch: Ints,
) -> None:
    """Tries the cuts of the categories in one order, and keeps any that beats `best`."""
    search, scoring = job.search, job.search.scoring
    running = prefixes_of(search, node, feature)
    is_charged = search.features.records[feature].n_seen_categories > MAX_UNCHARGED_CATEGORIES
    if ordering == ROOT_ORDER or (node.depth == 0 and is_charged):
        keys = root_keys(job, feature)
    else:
        keys = sorted_keys(scoring, node, running, scratch, scratch[job.max_cells :])
    prefixes = line_up(job, running, keys, ordering, scratch[job.max_cells :])
    present = last_sums(running, scoring.n_words)
    cuts = cuts_to_try(job, len(keys), ordering, draw_for(node.seed, feature))
    cut = best_cut(scoring, node, 0, prefixes, cuts, present)
    if beats(cut.gain - charge, feature, best):
        write_split(best, feature, cut, charge)
        best.ordering = ordering
        best.last_left_key = keys[max(cut.n_left - 1, 0)]


@inline
def _try_code_order(job: CategoricalSearch, node: Any, feature: int, best: Any) -> None:
    """Tries the cuts of the categories as they stand, and keeps any that beats `best`."""
    search = job.search
    scoring, direction = search.scoring, search.features.monotone[feature]
    prefixes = prefixes_of(search, node, feature)
    cuts = range(len(prefixes) // scoring.n_words)
    if job.extra_trees:
        cuts = cut_at_quantile(scoring, prefixes, draw_for(node.seed, feature), cuts)
    cut = best_cut(scoring, node, direction, prefixes, cuts, last_sums(prefixes, scoring.n_words))
    if beats(cut.gain, feature, best):
        write_split(best, feature, cut, 0.0)
        best.ordering = CODE_ORDER


@helper
def _noise(node: Any, encoding: Encoding) -> float:
    """The gain that one more free parameter is expected to find in this node by chance."""
    squares = node.squared_gradients * encoding.squares_unit
    row_weights = node.row_weights * encoding.weight_unit
    if row_weights <= 0:
        return 0.0
    return max(squares - node.gradient**2 / row_weights, 0.0) / node.hessian


@inline
def root_order_charge(search: Search, node: Any, n_seen: int) -> float:
    """The charge for cutting a node's categories in the root's order, for the say it had in it."""
    share_of_root = node.hessian / search.frontier.tree.nodes[0].hessian
    noise = _noise(node, search.scoring.encoding)
    return _ROOT_ORDER_RATE * noise * (n_seen - MAX_UNCHARGED_CATEGORIES) * share_of_root


@helper
def _search_feature(
    job: CategoricalSearch, node: Any, feature: int, best: Any, scratch: Ints
) -> None:
    """Tries the orders that suit a feature, unless they cannot win."""
    search, frontier = job.search, job.search.frontier
    n_seen = search.features.records[feature].n_seen_categories
    cells = cells_of(search, node.slot, feature, feature)
    n_present, bound = count_and_bound(search.scoring, node, cells)
    n_charged = 0
    if n_seen > MAX_UNCHARGED_CATEGORIES:
        n_charged = max(n_present - UNCHARGED_IN_NODE, 0)
    noise = _noise(node, search.scoring.encoding)

    # The numeric features have been searched already, and most sorts cannot beat them.
    numeric_gain = 0.0
    if search.first_block > 0:
        numeric_gain = best_candidate(frontier, node, search.first_block).penalised_gain

    is_one_hot = n_seen < job.max_cat_to_onehot
    ordering = ONE_HOT if is_one_hot else NODE_ORDER
    charge = 0.0 if is_one_hot else noise * n_charged
    if bound - charge >= max(numeric_gain, best.penalised_gain):
        _try_ordering(job, node, feature, ordering, charge, best, scratch)

    if n_charged > 0 and not is_one_hot:
        charge = root_order_charge(search, node, n_seen)
        if bound - charge >= max(numeric_gain, best.penalised_gain):
            _try_ordering(job, node, feature, ROOT_ORDER, charge, best, scratch)


@task
def search_categorical(job: CategoricalSearch, index: int, thread: int) -> None:
    """Searches a pair of nodes over a block of categorical features."""
    search, frontier = job.search, job.search.frontier
    n_blocks = len(search.block_starts) - 1
    pair, block = index // n_blocks, index % n_blocks
    scratch = job.scratch[thread * 3 * job.max_cells :]
    for frontier_index in pair_indices(frontier, pair):
        node = frontier_node(frontier, frontier_index)
        reset_candidate(candidate_of(search, node, block), node)
    for group in groups_of(search, block):
        members = members_of(search, group)
        feature = members[0]
        if not search.histogram_layout.is_used[feature]:
            continue
        n_seen = search.features.records[feature].n_seen_categories
        for frontier_index in pair_indices(frontier, pair):
            node = frontier_node(frontier, frontier_index)
            make_prefixes(search, node, members)
            if node.depth == 0 and n_seen > MAX_UNCHARGED_CATEGORIES:
                save_root_keys(job, node, feature, scratch)
            if not may_split_on(frontier, node, feature):
                continue
            best = candidate_of(search, node, block)
            if search.features.monotone[feature] != 0:
                _try_code_order(job, node, feature, best)
            else:
                _search_feature(job, node, feature, best, scratch)
