"""From XGBoost's tree arrays to the node table."""

import numpy as np

from xgb_numba.io.fields import MAX_ENTRIES, require
from xgb_numba.io.stored_nodes import from_stored, nodes_of_arrays
from xgb_numba.io.tree_arrays import TreeArrays
from xgb_numba.model.nodes import LEAF, Forest, offsets, spans
from xgb_numba.model.thresholds import flip_points
from xgb_numba.tables.schema import MAX_CATEGORIES

_DELETED = 2**31 - 1  # the feature of a node that pruning has removed


def read_forest(trees: TreeArrays) -> Forest:
    """The trees as XGBoost understands them. `check_model` has yet to check their shape."""
    nodes, starts = from_stored(nodes_of_arrays(trees)), trees.node_starts
    sets, set_starts = _pack_sets(trees, nodes)
    is_leaf, has_set = nodes["left"] == -1, nodes["set_words"] > 0
    are_adjacent = trees["right_children"] == nodes["left"] + 1
    require(is_leaf | are_adjacent, "a right child is not after the left")
    require(is_leaf | (trees["split_indices"] >= 0), "a split has a negative feature")
    types_agree = has_set == (trees["split_type"] != 0)
    require(is_leaf | types_agree, "'split_type' disagrees with 'categories_nodes'")

    nodes["value"] *= trees.scales.repeat(np.diff(starts))
    nodes["threshold"] = flip_points(nodes["threshold32"])
    for name in ("threshold", "threshold32"):
        nodes[name][is_leaf | has_set] = 0
    # A split that pruning made a leaf still has its old gain and set.
    for name in ("gain", "set_start", "set_words"):
        nodes[name][is_leaf] = 0
    is_kept = trees["split_indices"] != _DELETED
    if not is_kept.all():
        nodes, starts = _without_deleted(nodes, starts, is_kept)
    return Forest(nodes, sets, starts, set_starts, trees.outputs, trees.round_starts)


def _pack_sets(trees: TreeArrays, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The words of all sets, and where each tree's start. Fills in the nodes' set fields."""
    tree = np.repeat(np.arange(trees.n_trees), np.diff(trees.set_starts))
    node = trees["categories_nodes"]
    require((node >= 0) & (node < np.diff(trees.node_starts)[tree]), "a set belongs to no node")
    node = node + trees.node_starts[tree]
    require(np.diff(node) > 0, "'categories_nodes' must ascend")

    segments, sizes = trees["categories_segments"], trees["categories_sizes"]
    listed = np.diff(trees.category_starts)[tree]
    in_bounds = (segments >= 0) & (segments <= listed) & (sizes >= 0) & (sizes <= listed - segments)
    require(in_bounds, "a set lies outside 'categories'")
    require(sizes.sum() <= len(trees["categories"]), "sets overlap in 'categories'")
    codes = trees["categories"][spans(segments + trees.category_starts[tree], sizes)].astype("i8")
    require((codes >= 0) & (codes <= MAX_CATEGORIES), f"a category code is over {MAX_CATEGORIES}")

    set_of_code = np.repeat(np.arange(len(node)), sizes)
    n_words = np.ones(len(node), np.int64)
    np.maximum.at(n_words, set_of_code, codes // 64 + 1)
    word_starts = offsets(n_words)
    require(word_starts[-1] <= MAX_ENTRIES, f"its category sets need over {MAX_ENTRIES} words")
    words = np.zeros(word_starts[-1], np.int64)
    np.bitwise_or.at(words, word_starts[set_of_code] + codes // 64, 1 << (codes % 64))
    tree_starts = word_starts[trees.set_starts]
    nodes["set_start"][node] = word_starts[:-1] - tree_starts[tree]
    nodes["set_words"][node] = n_words
    return words, tree_starts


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
