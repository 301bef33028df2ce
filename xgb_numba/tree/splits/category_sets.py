"""Spells out a categorical split as a set: a bit for each category, which is 1 if it goes right."""

from typing import Any

from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.intrinsics import atomic_add
from xgb_numba.jit.maths import ceil_div
from xgb_numba.tree.growing_tree import NONE, best_candidate, frontier_node, pair_indices
from xgb_numba.tree.splits.categorical import (
    CODE_ORDER,
    ONE_HOT,
    ROOT_ORDER,
    CategoricalSearch,
    root_keys,
)
from xgb_numba.tree.splits.category_order import CODE_MASK, has_rows, sort_key
from xgb_numba.tree.splits.search import Search, prefixes_of


@inline
def set_side(words: Ints, code: int, goes_right: bool) -> None:
    """Writes one category's bit."""
    word, bit = code >> 6, code & 63
    words[word] = (words[word] & ~(1 << bit)) | (goes_right << bit)


@inline
def _send_all(words: Ints, n_categories: int, go_right: bool) -> None:
    """Writes every category's bit alike."""
    for word in range(len(words)):
        n_bits = min(n_categories - 64 * word, 64)
        all_ones = (2 << (n_bits - 1)) - 1  # since `1 << 64` is undefined in a kernel
        words[word] = all_ones if go_right else 0


@helper
def start_set(search: Search, split: Any) -> Ints:
    """Finds room for the set of a split, in which every category goes the way of missing values.

    Returns no words if the split is not categorical, or if the tree has run out of room.
    """
    sets, tree = search.messages.sets, search.frontier.tree
    if split.feature == NONE or search.features.records[split.feature].n_seen_categories == 0:
        return sets[:0]
    n_categories = search.features.records[split.feature].n_bins
    split.set_words = ceil_div(n_categories, 64)
    split.set_start = atomic_add(tree.n_set_words, 0, split.set_words)
    if split.set_start + split.set_words > len(sets):
        tree.is_full = True
        return sets[:0]
    words = sets[split.set_start : split.set_start + split.set_words]
    _send_all(words, n_categories, not split.default_left)
    return words


@helper
def write_by_shared_order(job: CategoricalSearch, split: Any, words: Ints) -> None:
    """Writes a split of an order that is the same for every node: the codes' or the root's."""
    if split.ordering == CODE_ORDER:
        for code in range(job.search.features.records[split.feature].n_bins):
            set_side(words, code, code >= split.n_left)
        return
    keys = root_keys(job, split.feature)
    for position in range(len(keys)):
        if split.ordering == ONE_HOT:
            goes_right = position != split.n_left - 1
        else:
            goes_right = position >= split.n_left
        set_side(words, keys[position] & CODE_MASK, goes_right)


@inline
def _write_by_node_order(search: Search, node: Any, split: Any, words: Ints) -> None:
    """Writes the categories that a node holds. Their keys tell their sides without a sort."""
    scoring, running = search.scoring, prefixes_of(search, node, split.feature)
    for code in range(search.features.records[split.feature].n_bins):
        if has_rows(running, code, scoring.n_words):
            key = sort_key(scoring, node, running, code)
            if split.ordering == ONE_HOT:
                goes_right = key != split.last_left_key
            else:
                goes_right = key > split.last_left_key
            set_side(words, code, goes_right | (split.n_left == 0))


@task
def write_sets(job: CategoricalSearch, pair: int, thread: int) -> None:
    """Writes the sets of a pair's best splits, while their histograms are at hand."""
    frontier = job.search.frontier
    for frontier_index in pair_indices(frontier, pair):
        node = frontier_node(frontier, frontier_index)
        split = best_candidate(frontier, node, frontier.n_blocks)
        words = start_set(job.search, split)
        if len(words) == 0:
            continue
        if split.ordering == CODE_ORDER or (split.ordering == ROOT_ORDER and split.n_left > 0):
            write_by_shared_order(job, split, words)
        else:
            _write_by_node_order(job.search, node, split, words)
