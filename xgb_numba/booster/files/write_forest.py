"""From the node table to XGBoost's tree arrays."""

import numpy as np

from xgb_numba.booster.files.columns import PER_CATEGORY, PER_NODE, PER_SET, Columns
from xgb_numba.booster.files.fields import Rows, Runs, offsets, spans
from xgb_numba.booster.files.objective import to_float32
from xgb_numba.data.schema import Schema
from xgb_numba.tree.nodes import LEAF, Forest

_NO_PARENT = 2**31 - 1


def forest_columns(forest: Forest, schema: Schema) -> Columns:
    nodes = forest.nodes
    feature = nodes["feature"].copy()
    is_leaf = feature == LEAF
    is_categorical = (nodes["set_words"] > 0) & ~is_leaf
    holders = np.flatnonzero(is_categorical)
    conditions = np.where(is_leaf, to_float32(nodes["value"]), nodes["threshold32"])
    conditions[holders] = 0
    inexact = np.flatnonzero(np.isnan(conditions))
    conditions[inexact] = to_float32(nodes["threshold"][inexact])

    tree = np.searchsorted(forest.starts, holders, side="right") - 1
    codes, code_starts = _list_sets(forest, holders, tree)
    # XGBoost refuses an empty set, so that one lists the first code that no category has.
    sizes = np.diff(code_starts)
    unused = [schema.n_categories[index] for index in feature[holders[sizes == 0]].tolist()]
    codes = np.insert(codes, code_starts[:-1][sizes == 0], unused)
    code_starts = offsets(np.maximum(sizes, 1))
    set_starts = np.searchsorted(holders, forest.starts)
    category_starts = code_starts[set_starts]
    left = np.where(is_leaf, -1, nodes["left"])
    arrays = {
        "left_children": left,
        "right_children": left + ~is_leaf,
        "split_indices": np.maximum(feature, 0),
        "split_conditions": conditions,
        "split_type": is_categorical,
        "default_left": nodes["default_left"],
        "base_weights": to_float32(nodes["weight"]),
        "loss_changes": to_float32(nodes["gain"]),
        "sum_hessian": to_float32(nodes["cover"]),
        "categories_nodes": holders - forest.starts[tree],
        "categories_segments": code_starts[:-1] - category_starts[tree],
        "categories_sizes": np.diff(code_starts),
        "categories": codes,
    }
    types = PER_NODE | PER_SET | PER_CATEGORY
    return Columns(
        arrays={name: np.ascontiguousarray(arrays[name], types[name]) for name in types},
        node_starts=forest.starts,
        set_starts=set_starts,
        category_starts=category_starts,
        outputs=forest.outputs,
        round_starts=forest.round_starts,
        scales=np.ones(forest.n_trees, np.float32),
    )


def _list_sets(
    forest: Forest, holders: np.ndarray, tree: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The codes in those nodes' sets, end to end, and where each set starts."""
    n_words = forest.nodes["set_words"][holders]
    word_starts = offsets(n_words)
    words = forest.sets[
        spans(forest.nodes["set_start"][holders] + forest.set_starts[tree], n_words)
    ]
    used = np.flatnonzero(words)
    bits = np.flatnonzero(np.unpackbits(words[used].view(np.uint8), bitorder="little").view(bool))
    members = used[bits >> 6] * 64 + (bits & 63)
    code_starts = np.searchsorted(members, word_starts * 64)
    return members - np.repeat(word_starts[:-1] * 64, np.diff(code_starts)), code_starts


def tree_rows(columns: Columns, n_features: int) -> Rows:
    """The "trees" list."""
    n_trees = len(columns.outputs)
    settings = {
        "num_deleted": "0",
        "num_feature": str(n_features),
        "num_nodes": list(map(str, np.diff(columns.node_starts).tolist())),
        "size_leaf_vector": "1",
    }
    runs = {"parents": Runs(_parents(columns), columns.node_starts)}
    for names, starts in (
        (PER_NODE, columns.node_starts),
        (PER_SET, columns.set_starts),
        (PER_CATEGORY, columns.category_starts),
    ):
        runs |= {name: Runs(columns.arrays[name], starts) for name in names}
    return Rows(n_trees, {"id": list(range(n_trees)), "tree_param": Rows(n_trees, settings)} | runs)


def _parents(columns: Columns) -> np.ndarray:
    left, starts = columns.arrays["left_children"], columns.node_starts
    splits = np.flatnonzero(left >= 0)
    roots = np.repeat(starts[:-1], np.diff(np.searchsorted(splits, starts)))
    children = roots + left[splits]
    parents = np.full(len(left), _NO_PARENT, np.int32)
    parents[children] = parents[children + 1] = splits - roots
    return parents
