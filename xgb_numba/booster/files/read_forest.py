"""From XGBoost's tree arrays to the node table."""

import numpy as np

from xgb_numba.booster.files.columns import Columns
from xgb_numba.booster.files.fields import MAX_ENTRIES, offsets, require, spans
from xgb_numba.booster.files.thresholds import flip_points
from xgb_numba.data.schema import MAX_CATEGORIES
from xgb_numba.runtime.buffers import Bytes, Floats, Ints, Records
from xgb_numba.runtime.compile import kernel
from xgb_numba.runtime.intrinsics import select
from xgb_numba.tree.nodes import LEAF, NODE, Forest

_DELETED = 2**31 - 1  # the feature of a node that pruning has removed


def stated_nodes(columns: Columns) -> np.ndarray:
    """The node table as the arrays state it. Category sets are left out."""
    arrays = columns.arrays
    nodes = np.zeros(columns.node_starts[-1], NODE)
    _fill_nodes(
        nodes,
        arrays["left_children"],
        arrays["split_indices"],
        arrays["split_conditions"],
        arrays["default_left"],
        arrays["base_weights"],
        arrays["loss_changes"],
        arrays["sum_hessian"],
    )
    return nodes


@kernel
def _fill_nodes(
    nodes: Records,
    lefts: Ints,
    features: Ints,
    conditions: Floats,
    default_lefts: Bytes,
    weights: Floats,
    gains: Floats,
    covers: Floats,
) -> None:
    """Uses no value as an index, so only the arrays' lengths need to have been checked."""
    zero = np.float32(0)
    for index in range(len(nodes)):
        node, is_leaf = nodes[index], lefts[index] == -1
        node.feature = select(is_leaf, LEAF, features[index])
        node.left = lefts[index]
        node.threshold = node.threshold32 = select(is_leaf, zero, conditions[index])
        node.value = select(is_leaf, conditions[index], zero)
        node.weight, node.gain, node.cover = weights[index], gains[index], covers[index]
        node.default_left = default_lefts[index]


def read_forest(columns: Columns) -> Forest:
    """The trees of a model that XGBoost trained. `check_model` has yet to check their shape."""
    arrays, starts = columns.arrays, columns.node_starts
    left = arrays["left_children"]
    is_leaf = left == -1
    require(is_leaf | (arrays["right_children"] - 1 == left), "a right child is not after the left")
    require(is_leaf | (arrays["split_indices"] >= 0), "a split has a negative feature")

    nodes = stated_nodes(columns)
    sets, set_starts = _pack_sets(columns, nodes)
    has_set = nodes["set_words"] > 0
    require(
        is_leaf | (has_set == (arrays["split_type"] != 0)),
        "'split_type' disagrees with 'categories_nodes'",
    )
    nodes["threshold"][has_set] = nodes["threshold32"][has_set] = 0
    numeric = np.flatnonzero(~is_leaf & ~has_set)
    nodes["threshold"][numeric] = flip_points(arrays["split_conditions"][numeric])
    if (columns.scales != 1).any():
        nodes["value"] *= np.repeat(columns.scales, np.diff(starts))
    # A split that pruning made a leaf keeps its old fields.
    pruned = np.flatnonzero(is_leaf & (has_set | (arrays["loss_changes"] != 0)))
    for name in ("gain", "set_start", "set_words"):
        nodes[name][pruned] = 0

    is_kept = arrays["split_indices"] != _DELETED
    if not is_kept.all():
        nodes, starts = _without_deleted(nodes, starts, is_kept)
    return Forest(nodes, sets, starts, set_starts, columns.outputs, columns.round_starts)


def _pack_sets(columns: Columns, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The words of all sets, and where each tree's start. Fills in the nodes' set fields."""
    arrays = columns.arrays
    tree = np.repeat(np.arange(len(columns.outputs)), np.diff(columns.set_starts))
    node = arrays["categories_nodes"]
    require((node >= 0) & (node < np.diff(columns.node_starts)[tree]), "a set belongs to no node")
    node = node + columns.node_starts[tree]
    require(np.diff(node) > 0, "'categories_nodes' must ascend")

    segments, sizes = arrays["categories_segments"], arrays["categories_sizes"]
    listed = np.diff(columns.category_starts)[tree]
    in_bounds = (segments >= 0) & (segments <= listed) & (sizes >= 0) & (sizes <= listed - segments)
    require(in_bounds, "a set lies outside 'categories'")
    require(sizes.sum() <= len(arrays["categories"]), "sets overlap in 'categories'")
    codes = arrays["categories"][spans(segments + columns.category_starts[tree], sizes)]
    require((codes >= 0) & (codes <= MAX_CATEGORIES), f"a category code is over {MAX_CATEGORIES}")

    owner = np.repeat(np.arange(len(node)), sizes)
    n_words = np.ones(len(node), np.int32)
    np.maximum.at(n_words, owner, (codes >> 6) + 1)
    word_starts = offsets(n_words)
    require(word_starts[-1] <= MAX_ENTRIES, f"its category sets need over {MAX_ENTRIES} words")
    words = np.zeros(word_starts[-1], np.int64)
    np.bitwise_or.at(words, word_starts[owner] + (codes >> 6), np.int64(1) << (codes & 63))
    tree_starts = word_starts[columns.set_starts]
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
