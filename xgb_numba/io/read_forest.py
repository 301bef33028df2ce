"""From XGBoost's tree arrays to the node table."""

import numpy as np

from xgb_numba.io.columns import Columns
from xgb_numba.io.fields import MAX_ENTRIES, NO_FAULT, require, require_no_fault
from xgb_numba.io.stated import stated_nodes
from xgb_numba.io.thresholds import flip_point
from xgb_numba.io.tree_arrays import TreeArrays, node_arrays
from xgb_numba.jit.buffers import Bytes, Floats, Ints, Records
from xgb_numba.jit.decorators import kernel
from xgb_numba.jit.intrinsics import select
from xgb_numba.model.nodes import LEAF, Forest, offsets
from xgb_numba.tables.schema import MAX_CATEGORIES

_DELETED = 2**31 - 1  # the feature of a node that pruning has removed
_REASONS = (
    "a right child is not after the left",
    "a split has a negative feature",
    "'split_type' disagrees with 'categories_nodes'",
)
_RIGHT_CHILD, _FEATURE, _SPLIT_TYPE = range(len(_REASONS))


def read_forest(columns: Columns) -> Forest:
    """The trees of a model that XGBoost trained. `check_model` has yet to check their shape."""
    trees, starts = columns.trees, columns.trees.node_starts
    nodes = stated_nodes(trees)
    sets, set_starts = _pack_sets(trees, nodes)
    fault = _convert_nodes(nodes, starts, columns.scales, trees.block, trees.firsts)
    require_no_fault(fault, _REASONS)
    is_kept = trees["split_indices"] != _DELETED
    if not is_kept.all():
        nodes, starts = _without_deleted(nodes, starts, is_kept)
    return Forest(nodes, sets, starts, set_starts, columns.outputs, columns.round_starts)


@kernel
def _convert_nodes(nodes: Records, starts: Ints, scales: Floats, block: Bytes, firsts: Ints) -> int:
    """Gives stated nodes the meaning that they have in XGBoost. Returns the first fault."""
    arrays = node_arrays(block, firsts)
    for tree in range(len(scales)):
        for index in range(starts[tree], starts[tree + 1]):
            node = nodes[index]
            is_split, has_set = node.left != -1, node.set_words > 0
            if arrays.right_children[index] != node.left + is_split and is_split:
                return _RIGHT_CHILD
            if arrays.split_indices[index] < 0 and is_split:
                return _FEATURE
            if has_set != (arrays.split_type[index] != 0) and is_split:
                return _SPLIT_TYPE
            node.threshold = select(is_split, flip_point(node.threshold), 0.0)
            node.value *= scales[tree]
            # A split that pruning made a leaf keeps its old gain and set.
            node.gain = select(is_split, node.gain, 0.0)
            if has_set:
                node.threshold = node.threshold32 = 0
                if not is_split:
                    node.set_start = node.set_words = 0
    return NO_FAULT


def _pack_sets(trees: TreeArrays, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The words of all sets, and where each tree's start. Fills in the nodes' set fields."""
    node = trees["categories_nodes"]
    if len(node) == 0:
        return np.empty(0, np.int64), np.zeros(len(trees) + 1, np.int64)
    set_starts, category_starts = trees.starts("categories_nodes"), trees.starts("categories")
    tree = np.repeat(np.arange(len(trees)), np.diff(set_starts))
    require((node >= 0) & (node < np.diff(trees.node_starts)[tree]), "a set belongs to no node")
    node = node + trees.node_starts[tree]
    require(np.diff(node) > 0, "'categories_nodes' must ascend")

    codes, segments = trees["categories"], trees["categories_segments"]
    sizes, listed = trees["categories_sizes"], np.diff(category_starts)[tree]
    in_bounds = (segments >= 0) & (segments <= listed) & (sizes >= 0) & (sizes <= listed - segments)
    require(in_bounds, "a set lies outside 'categories'")
    require(sizes.sum() <= len(codes), "sets overlap in 'categories'")
    are_codes = codes.min(initial=0) >= 0 and codes.max(initial=0) <= MAX_CATEGORIES
    require(are_codes, f"a category code is over {MAX_CATEGORIES}")

    firsts, n_words = segments + category_starts[tree], np.empty(len(node), np.int64)
    _count_words(codes, firsts, sizes, n_words)
    word_starts = offsets(n_words)
    require(word_starts[-1] <= MAX_ENTRIES, f"its category sets need over {MAX_ENTRIES} words")
    words = np.zeros(word_starts[-1], np.int64)
    _set_bits(codes, firsts, sizes, word_starts, words)
    tree_starts = word_starts[set_starts]
    nodes["set_start"][node] = word_starts[:-1] - tree_starts[tree]
    nodes["set_words"][node] = n_words
    return words, tree_starts


@kernel
def _count_words(codes: Ints, firsts: Ints, sizes: Ints, n_words: Ints) -> None:
    for index in range(len(firsts)):
        largest = 0
        for position in range(firsts[index], firsts[index] + sizes[index]):
            largest = select(codes[position] > largest, codes[position], largest)
        n_words[index] = (largest >> 6) + 1


@kernel
def _set_bits(codes: Ints, firsts: Ints, sizes: Ints, word_starts: Ints, words: Ints) -> None:
    for index in range(len(firsts)):
        own = words[word_starts[index] :]
        for position in range(firsts[index], firsts[index] + sizes[index]):
            own[codes[position] >> 6] |= 1 << (codes[position] & 63)


def _without_deleted(
    nodes: np.ndarray, starts: np.ndarray, is_kept: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    splits = np.flatnonzero(is_kept & (nodes["feature"] != LEAF))
    tree = np.searchsorted(starts, splits, side="right") - 1
    left = starts[tree] + nodes["left"][splits]
    require((left > splits) & (left + 1 < starts[tree + 1]), "a child lies outside its tree")
    require(is_kept[left] & is_kept[left + 1], "a child is deleted")
    require(is_kept[starts[:-1]], "a root is deleted")
    position = offsets(is_kept)
    nodes["left"][splits] = position[left] - position[starts[tree]]
    return nodes.compress(is_kept), position[starts]
