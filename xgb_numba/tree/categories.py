"""Splits that send a set of categories each way.

Sorting K categories by their own gradients finds a large gain even in pure noise. So a split in
the node's own order is charged for that freedom, in proportion to the node's noise, and a second
order is tried that the node had little part in choosing: the root's.
"""

from typing import Any

from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import helper, inline, reordering_sums, task
from xgb_numba.jit.intrinsics import atomic_add, select
from xgb_numba.jit.keys import ordered_bits
from xgb_numba.jit.maths import sort
from xgb_numba.jit.structs import Struct
from xgb_numba.tree.numeric import band_of, cells_of, prefix_sums
from xgb_numba.tree.search import Search, candidate_of, offer_prefixes, open_block
from xgb_numba.tree.state import NONE, best_candidate, may_use
from xgb_numba.tree.sums import decode

FREE_LEVELS = 16  # a feature with no more categories than this is never charged
_FREE_IN_NODE = 4  # of one with more, so many in a node cost nothing
_ROOT_CHARGE = 0.75
_CODE = (1 << 20) - 1  # a sort key's low bits, which also break ties

_ONE_HOT, _NODE_ORDER, _ROOT_ORDER = range(3)


class CategorySearch(Struct):
    search: Search
    max_cat_to_onehot: int
    max_cat_threshold: int
    # At each feature's cells: the number of categories at the root, then their sorted keys.
    root_keys: Ints
    scratch: Ints  # (threads, 3, most_cells)
    most_cells: int


@inline
def _sums_of(sums: Ints, code: int, lanes: int) -> tuple[int, int]:
    """One category's sums, from the running sums."""
    word = code * lanes
    return sums[word + lanes] - sums[word], sums[word + 2 * lanes - 1] - sums[word + lanes - 1]


@inline
def _excess(search: Search, node: Any, sums: Ints, code: int) -> tuple[float, float]:
    """A category's gradient beyond its share of the node's, and its hessian."""
    first, second = _sums_of(sums, code, search.lanes)
    G, H = decode(first, second, search.lanes, search.growth.encoding)
    return G - H * (node.gradient / node.hessian), H


@inline
def _key(search: Search, node: Any, sums: Ints, code: int) -> int:
    excess, H = _excess(search, node, sums, code)
    return ordered_bits(excess / (H + search.growth.penalties.reg_lambda)) & ~_CODE | code


@reordering_sums
def _survey(search: Search, node: Any, cells: Ints) -> tuple[int, float]:
    """The number of categories present, and a bound on the gain of any split of them."""
    n_codes = len(cells) // search.lanes - 2
    n_present, bound = 0, 0.0
    for code in range(n_codes + 1):  # the last is missing, which may go either way too
        excess, H = _excess(search, node, cells, code)
        n_present += (H > 0) & (code < n_codes)
        bound += select(H > 0, excess * excess / H, 0.0)
    return n_present, bound * (1 + 1e-6)


@helper
def _sorted_keys(search: Search, node: Any, sums: Ints, keys: Ints, spare: Ints) -> Ints:
    count = 0
    for code in range(len(sums) // search.lanes - 1):
        keys[count] = _key(search, node, sums, code)
        count += _sums_of(sums, code, search.lanes)[1] != 0
    sort(keys[:count], spare)
    return keys[:count]


@helper
def _arrange(job: CategorySearch, sums: Ints, keys: Ints, order: int, prefixes: Ints) -> Ints:
    """The sums of each prefix of the keys' categories, or for one-hot splits of each alone."""
    lanes = job.search.lanes
    first, second = 0, 0
    prefixes[0], prefixes[lanes - 1] = 0, 0
    for position in range(1, len(keys) + 1):
        own_first, own_second = _sums_of(sums, keys[position - 1] & _CODE, lanes)
        first = own_first + select(order == _ONE_HOT, 0, first)
        second = own_second + select(order == _ONE_HOT, 0, second)
        prefixes[position * lanes], prefixes[position * lanes + lanes - 1] = first, second
    if order != _ONE_HOT:
        # A prefix of zeros repeats the empty one, and so never wins.
        for word in range(
            job.max_cat_threshold * lanes, (len(keys) - job.max_cat_threshold + 1) * lanes
        ):
            prefixes[word] = 0
    return prefixes[: (len(keys) + 1) * lanes]


@helper
def _noise(search: Search, node: Any) -> float:
    """The gain that one more free parameter is expected to find in this node by chance."""
    encoding = search.growth.encoding
    squares, mass = node.squares * encoding.squares_unit, node.mass * encoding.weight_unit
    return max(squares - node.gradient**2 / mass, 0.0) / node.hessian if mass > 0 else 0.0


@inline
def _root_keys(job: CategorySearch, feature: int) -> Ints:
    start = job.search.growth.features[feature].start
    return job.root_keys[start + 1 : start + 1 + job.root_keys[start]]


@helper
def _search_feature(job: CategorySearch, seat: int, feature: int, best: Any, scratch: Ints) -> None:
    search, growth = job.search, job.search.growth
    node, n_levels = growth.nodes[growth.pairs[seat]], growth.features[feature].n_levels
    cells = cells_of(search, node.slot, feature, feature)
    sums = cells[: len(cells) - search.lanes]
    present, prefixes = sums[len(sums) - search.lanes :], scratch[job.most_cells :]
    n_present, bound = _survey(search, node, cells)
    noise = _noise(search, node)
    n_charged = max(n_present - _FREE_IN_NODE, 0) if n_levels > FREE_LEVELS else 0
    # The numeric features have been searched, and most sorts cannot beat them.
    floor = best_candidate(growth, seat, search.first_block).merit if search.first_block else 0.0
    for order in range(3):
        is_one_hot = n_levels < job.max_cat_to_onehot
        if is_one_hot != (order == _ONE_HOT) or (order == _ROOT_ORDER and n_charged == 0):
            continue
        charge = 0.0
        if order == _NODE_ORDER:
            charge = noise * n_charged
        elif order == _ROOT_ORDER:
            share = node.hessian / growth.nodes[0].hessian
            charge = _ROOT_CHARGE * noise * (n_levels - FREE_LEVELS) * share
        if bound - charge < max(floor, best.merit):
            continue
        if order == _ROOT_ORDER or (node.depth == 0 and n_levels > FREE_LEVELS):
            keys = _root_keys(job, feature)
        else:
            keys = _sorted_keys(search, node, sums, scratch, prefixes)
        arranged = _arrange(job, sums, keys, order, prefixes)
        if offer_prefixes(search, seat, feature, arranged, present, charge, best):
            best.order, best.pivot = order, keys[max(best.n_left - 1, 0)]


@task
def search_categories(job: CategorySearch, index: int, thread: int) -> None:
    search, growth, n_blocks = job.search, job.search.growth, len(job.search.block_starts) - 1
    scratch = job.scratch[thread * 3 * job.most_cells :]
    seats, bands = open_block(search, index // n_blocks, index % n_blocks)
    for band in bands:
        feature = search.members[band]
        if not growth.arrangement.used[feature]:
            continue
        for seat in seats:
            sums = prefix_sums(search, seat, band_of(search, band))
            column = growth.features[feature]
            if growth.pairs[seat] == 0 and column.n_levels > FREE_LEVELS:
                keys = job.root_keys[column.start + 1 :]
                job.root_keys[column.start] = len(
                    _sorted_keys(search, growth.nodes[0], sums, keys, scratch)
                )
            if may_use(growth, seat, feature):
                best = candidate_of(search, seat, index % n_blocks)
                _search_feature(job, seat, feature, best, scratch)


@inline
def _place(words: Ints, code: int, right: bool) -> None:
    words[code >> 6] = words[code >> 6] & ~(1 << (code & 63)) | right << (code & 63)


@helper
def _write_set(job: CategorySearch, node: Any, split: Any, words: Ints) -> None:
    """Categories that the scanned order does not hold go the way of missing values."""
    search = job.search
    n_codes = search.growth.features[split.feature].n_bins
    for word in range(len(words)):
        n_bits = min(n_codes - 64 * word, 64)
        words[word] = 0 if split.default_left else (2 << (n_bits - 1)) - 1
    if split.order == _ROOT_ORDER and split.n_left > 0:
        keys = _root_keys(job, split.feature)
        for position in range(len(keys)):
            _place(words, keys[position] & _CODE, position >= split.n_left)
        return
    sums = cells_of(search, node.slot, split.feature, split.feature)
    for code in range(n_codes):
        if _sums_of(sums, code, search.lanes)[1] != 0:
            key = _key(search, node, sums, code)
            right = key != split.pivot if split.order == _ONE_HOT else key > split.pivot
            _place(words, code, right | (split.n_left == 0))


@task
def write_sets(job: CategorySearch, pair: int, thread: int) -> None:
    """Spells out the categories of the splits that won, while their histograms are at hand."""
    growth = job.search.growth
    for seat in range(2 * pair, 2 * pair + 2):
        if growth.pairs[seat] == NONE:
            continue
        split = best_candidate(growth, seat, growth.n_blocks)
        if split.feature == NONE or growth.features[split.feature].n_levels == 0:
            continue
        split.set_words = (growth.features[split.feature].n_bins + 63) // 64
        split.set_start = atomic_add(growth.counters, 0, split.set_words)
        if split.set_start + split.set_words > len(growth.messages.sets):
            growth.is_full = True
        else:
            words = growth.messages.sets[split.set_start : split.set_start + split.set_words]
            _write_set(job, growth.nodes[growth.pairs[seat]], split, words)
