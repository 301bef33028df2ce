"""From XGBoost's tree arrays to the node table."""

import numpy as np

from xgb_numba.booster.files.columns import Columns
from xgb_numba.booster.files.fields import MAX_ENTRIES, offsets, require, spans
from xgb_numba.booster.files.thresholds import flip_points
from xgb_numba.data.schema import MAX_CATEGORIES
from xgb_numba.tree.nodes import LEAF, NODE, Forest

_DELETED = 2**31 - 1  # the feature of a node that pruning has removed


def node_fields(columns: Columns) -> dict[str, np.ndarray]:
    """Each field of NODE as the arrays state it, in a fresh array. Category sets are left out."""
    arrays = columns.arrays
    is_leaf = arrays["left_children"] == -1
    thresholds = np.where(is_leaf, np.float32(0), arrays["split_conditions"])
    fields = {
        "feature": np.where(is_leaf, LEAF, arrays["split_indices"]),
        "left": np.maximum(arrays["left_children"], 0),
        "threshold": thresholds,
        "value": np.where(is_leaf, arrays["split_conditions"], np.float32(0)),
        "weight": arrays["base_weights"],
        "gain": arrays["loss_changes"],
        "cover": arrays["sum_hessian"],
        "set_start": np.zeros(len(is_leaf), np.uint8),
        "set_words": np.zeros(len(is_leaf), np.uint8),
        "threshold32": thresholds,
        "default_left": arrays["default_left"],
    }
    return {name: values.astype(NODE[name]) for name, values in fields.items()}


def node_table(fields: dict[str, np.ndarray]) -> np.ndarray:
    nodes = np.zeros(len(fields["feature"]), NODE)
    for name, values in fields.items():
        nodes[name] = values
    return nodes


def read_forest(columns: Columns) -> Forest:
    """The trees of a model that XGBoost trained. `check_model` has yet to check their shape."""
    arrays, starts = columns.arrays, columns.node_starts
    left = arrays["left_children"].astype(np.int64)
    is_leaf = left == -1
    require(is_leaf | (arrays["right_children"] == left + 1), "a right child is not after the left")
    require(is_leaf | (arrays["split_indices"] >= 0), "a split has a negative feature")

    fields = node_fields(columns)
    sets, set_starts = _pack_sets(columns, fields)
    is_categorical = fields["set_words"] > 0
    require(
        is_leaf | (is_categorical == (arrays["split_type"] != 0)),
        "'split_type' disagrees with 'categories_nodes'",
    )
    fields["threshold32"][is_categorical] = 0
    numeric = np.flatnonzero(~is_leaf & ~is_categorical)
    fields["threshold"][:] = 0
    fields["threshold"][numeric] = flip_points(fields["threshold32"][numeric])
    fields["value"] *= np.repeat(columns.scales, np.diff(starts))
    # A split that pruning made a leaf keeps its old fields.
    for name in ("gain", "set_start", "set_words"):
        fields[name] = np.where(is_leaf, 0, fields[name])

    is_kept = arrays["split_indices"] != _DELETED
    if not is_kept.all():
        fields, starts = _without_deleted(fields, starts, is_kept)
    nodes = node_table(fields)
    return Forest(nodes, sets, starts, set_starts, columns.outputs, columns.round_starts)


def _pack_sets(columns: Columns, fields: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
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
    fields["set_start"][node] = word_starts[:-1] - tree_starts[tree]
    fields["set_words"][node] = n_words
    return words, tree_starts


def _without_deleted(
    fields: dict[str, np.ndarray], starts: np.ndarray, is_kept: np.ndarray
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    splits = np.flatnonzero(is_kept & (fields["feature"] != LEAF))
    tree = np.searchsorted(starts, splits, side="right") - 1
    left = starts[tree] + fields["left"][splits]
    require(left + 1 < starts[tree + 1], "a child lies outside its tree")
    require(is_kept[left] & is_kept[left + 1], "a child is deleted")
    require(is_kept[starts[:-1]], "a root is deleted")
    position = offsets(is_kept)
    fields["left"][splits] = position[left] - position[starts[tree]]
    return {name: values[is_kept] for name, values in fields.items()}, position[starts]
