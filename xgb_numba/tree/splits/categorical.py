"""Splits that send a set of categories each way.

Sorting K categories by their own gradients finds a large gain even in pure noise. So a split in
the node's own order is charged for that freedom, in proportion to the node's noise. A second order
is tried that the node had little say in, and is therefore charged less: the root's.

Under a monotone constraint nothing is sorted. The categories are cut in the order of their codes.
"""

from typing import Any

from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.intrinsics import atomic_add
from xgb_numba.jit.maths import ceil_div
from xgb_numba.jit.structs import Struct
from xgb_numba.tree.fixed_point import NO_SUMS, Encoding, clear_sums, last_sums, plus, write_sums
from xgb_numba.tree.growing_tree import (
    NONE,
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
    has_rows,
    sort_key,
    sorted_keys,
)
from xgb_numba.tree.splits.cuts import best_cut, write_split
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

_UNCHARGED_IN_NODE = 4  # Even of a feature that is charged, this many in a node cost nothing.
_ROOT_ORDER_RATE = 0.75  # The charge for the root's order is scaled by this.

# The values of a split's `ordering`.
_ONE_HOT = 0  # one category goes left, and all the others right
_NODE_ORDER = 1
_ROOT_ORDER = 2
_CODE_ORDER = 3  # the categories' own, which a monotone constraint must respect


class CategoricalSearch(Struct):
    search: Search
    max_cat_to_onehot: int
    max_cat_threshold: int
    # From each feature's `first_cell`: the number of categories at the root, then their keys.
    root_keys: Ints
    # (threads, 3 * max_cells): a node's keys, then the prefixes of its sorted categories.
    scratch: Ints
    max_cells: int


@inline
def _root_keys(job: CategoricalSearch, feature: int) -> Ints:
    """The sorted keys that the root gave to a feature's categories."""
    start = job.search.features.records[feature].first_cell
    return job.root_keys[start + 1 : start + 1 + job.root_keys[start]]


@inline
def _save_root_keys(job: CategoricalSearch, root: Any, feature: int, scratch: Ints) -> None:
    """Sorts a feature's categories at the root, for all of the tree's nodes to use."""
    search = job.search
    saved = job.root_keys[search.features.records[feature].first_cell :]
    running = prefixes_of(search, root, feature)
    saved[0] = len(sorted_keys(search.scoring, root, running, saved[1:], scratch))


@helper
def _line_up(job: CategoricalSearch, running: Ints, keys: Ints, ordering: int, out: Ints) -> Ints:
    """The left side of each split to try: each prefix of the keys, or for one-hot each key."""
    n_words, n_keys = job.search.scoring.n_words, len(keys)
    left = NO_SUMS
    write_sums(out, 0, n_words, left)
    for position in range(n_keys):
        own = category_sums(running, keys[position] & CODE_MASK, n_words)
        left = own if ordering == _ONE_HOT else plus(left, own)
        write_sums(out, position + 1, n_words, left)
    # One side must have fewer than `max_cat_threshold` categories. The prefixes that would break
    # this are cleared, so that they repeat the empty one and never win.
    n_too_even = n_keys + 1 - 2 * job.max_cat_threshold
    if ordering != _ONE_HOT and n_too_even > 0:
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
    """Tries every cut of the categories in one order, and keeps any that beats `best`."""
    search, scoring = job.search, job.search.scoring
    running = prefixes_of(search, node, feature)
    is_charged = search.features.records[feature].n_seen_categories > MAX_UNCHARGED_CATEGORIES
    if ordering == _ROOT_ORDER or (node.depth == 0 and is_charged):
        keys = _root_keys(job, feature)
    else:
        keys = sorted_keys(scoring, node, running, scratch, scratch[job.max_cells :])
    prefixes = _line_up(job, running, keys, ordering, scratch[job.max_cells :])
    present = last_sums(running, scoring.n_words)
    cut = best_cut(scoring, node, 0, prefixes, 0, present)
    if beats(cut.gain - charge, feature, best):
        write_split(best, feature, cut, charge)
        best.ordering = ordering
        best.last_left_key = keys[max(cut.n_left - 1, 0)]


@inline
def _try_code_order(search: Search, node: Any, feature: int, best: Any) -> None:
    """Tries every cut of the categories as they stand, and keeps any that beats `best`."""
    scoring, direction = search.scoring, search.features.monotone[feature]
    prefixes = prefixes_of(search, node, feature)
    cut = best_cut(scoring, node, direction, prefixes, 0, last_sums(prefixes, scoring.n_words))
    if beats(cut.gain, feature, best):
        write_split(best, feature, cut, 0.0)
        best.ordering = _CODE_ORDER


@helper
def _noise(node: Any, encoding: Encoding) -> float:
    """The gain that one more free parameter is expected to find in this node by chance."""
    squares = node.squared_gradients * encoding.squares_unit
    row_weights = node.row_weights * encoding.weight_unit
    if row_weights <= 0:
        return 0.0
    return max(squares - node.gradient**2 / row_weights, 0.0) / node.hessian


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
        n_charged = max(n_present - _UNCHARGED_IN_NODE, 0)
    noise = _noise(node, search.scoring.encoding)

    # The numeric features have been searched already, and most sorts cannot beat them.
    numeric_gain = 0.0
    if search.first_block > 0:
        numeric_gain = best_candidate(frontier, node, search.first_block).penalised_gain

    is_one_hot = n_seen < job.max_cat_to_onehot
    ordering = _ONE_HOT if is_one_hot else _NODE_ORDER
    charge = 0.0 if is_one_hot else noise * n_charged
    if bound - charge >= max(numeric_gain, best.penalised_gain):
        _try_ordering(job, node, feature, ordering, charge, best, scratch)

    if n_charged > 0 and not is_one_hot:
        share_of_root = node.hessian / frontier.tree.nodes[0].hessian
        charge = _ROOT_ORDER_RATE * noise * (n_seen - MAX_UNCHARGED_CATEGORIES) * share_of_root
        if bound - charge >= max(numeric_gain, best.penalised_gain):
            _try_ordering(job, node, feature, _ROOT_ORDER, charge, best, scratch)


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
                _save_root_keys(job, node, feature, scratch)
            if not may_split_on(frontier, node, feature):
                continue
            best = candidate_of(search, node, block)
            if search.features.monotone[feature] != 0:
                _try_code_order(search, node, feature, best)
            else:
                _search_feature(job, node, feature, best, scratch)


@inline
def _set_side(words: Ints, code: int, goes_right: bool) -> None:
    """Writes one category's bit of a set."""
    word, bit = code >> 6, code & 63
    words[word] = (words[word] & ~(1 << bit)) | (goes_right << bit)


@helper
def _write_set(job: CategoricalSearch, node: Any, split: Any, words: Ints) -> None:
    """Sets the bit of each category that goes right."""
    search, scoring = job.search, job.search.scoring
    n_categories = search.features.records[split.feature].n_bins
    # Categories that were not in the order that was cut go the way of missing values.
    for word in range(len(words)):
        n_bits = min(n_categories - 64 * word, 64)
        all_right = (2 << (n_bits - 1)) - 1  # since `1 << 64` is undefined in a kernel
        words[word] = 0 if split.default_left else all_right

    if split.ordering == _CODE_ORDER:
        for code in range(n_categories):
            _set_side(words, code, code >= split.n_left)
        return
    if split.ordering == _ROOT_ORDER and split.n_left > 0:
        keys = _root_keys(job, split.feature)
        for position in range(len(keys)):
            _set_side(words, keys[position] & CODE_MASK, position >= split.n_left)
        return
    running = prefixes_of(search, node, split.feature)
    for code in range(n_categories):
        if has_rows(running, code, scoring.n_words):
            key = sort_key(scoring, node, running, code)
            if split.ordering == _ONE_HOT:
                goes_right = key != split.last_left_key
            else:
                goes_right = key > split.last_left_key
            _set_side(words, code, goes_right | (split.n_left == 0))


@task
def write_sets(job: CategoricalSearch, pair: int, thread: int) -> None:
    """Spells out the categories of the splits that won, while their histograms are at hand."""
    search, frontier = job.search, job.search.frontier
    sets = search.messages.sets
    for frontier_index in pair_indices(frontier, pair):
        node = frontier_node(frontier, frontier_index)
        split = best_candidate(frontier, node, frontier.n_blocks)
        if split.feature == NONE or search.features.records[split.feature].n_seen_categories == 0:
            continue
        split.set_words = ceil_div(search.features.records[split.feature].n_bins, 64)
        split.set_start = atomic_add(frontier.tree.n_set_words, 0, split.set_words)
        stop = split.set_start + split.set_words
        if stop > len(sets):
            frontier.tree.is_full = True
        else:
            _write_set(job, node, split, sets[split.set_start : stop])
