"""From the node table to XGBoost's tree arrays."""

import numpy as np

from xgb_numba.io.float32 import to_float32
from xgb_numba.io.tree_arrays import ARRAYS, TreeArrays
from xgb_numba.model.nodes import LEAF, Forest, offsets
from xgb_numba.model.thresholds import LOWEST_THRESHOLD
from xgb_numba.tables.schema import Schema


def forest_arrays(forest: Forest, schema: Schema, n_outputs: int) -> TreeArrays:
    nodes = forest.nodes
    is_leaf, has_set = nodes["feature"] == LEAF, nodes["set_words"] > 0
    thresholds = np.where(np.isnan(nodes["threshold32"]), nodes["threshold"], nodes["threshold32"])
    thresholds = np.maximum(thresholds, LOWEST_THRESHOLD)
    holders = np.flatnonzero(has_set)
    tree = forest.tree_of(holders)
    codes, code_starts = _listed_codes(forest, holders, schema)
    set_starts = np.searchsorted(holders, forest.starts)
    category_starts = code_starts[set_starts]
    arrays = {
        "left_children": np.where(is_leaf, -1, nodes["left"]),
        "right_children": np.where(is_leaf, -1, nodes["left"] + 1),
        "split_indices": np.where(is_leaf, 0, nodes["feature"]),
        "split_conditions": to_float32(np.where(is_leaf, nodes["value"], thresholds)),
        "split_type": has_set,
        "default_left": nodes["default_left"],
        # XGBoost's `hist` repeats each leaf's value here, so some readers take it from here.
        "base_weights": to_float32(np.where(is_leaf, nodes["value"], nodes["weight"])),
        "loss_changes": to_float32(nodes["gain"]),
        "sum_hessian": to_float32(nodes["cover"]),
        "categories_nodes": holders - forest.starts[tree],
        "categories_segments": code_starts[:-1] - category_starts[tree],
        "categories_sizes": np.diff(code_starts),
        "categories": codes,
    }
    return TreeArrays(
        arrays={name: arrays[name].astype(dtype) for name, dtype in ARRAYS.items()},
        node_starts=forest.starts,
        set_starts=set_starts,
        category_starts=category_starts,
        outputs=forest.outputs,
        round_starts=forest.round_starts,
        scales=np.ones(forest.n_trees, np.float32),
        n_outputs=n_outputs,
    )


def _listed_codes(
    forest: Forest, holders: np.ndarray, schema: Schema
) -> tuple[np.ndarray, np.ndarray]:
    """XGBoost refuses an empty set, so that one lists the first code that no category has."""
    codes, starts = forest.list_sets(holders)
    sizes = np.diff(starts)
    unused = schema.code_limits[forest.nodes["feature"][holders[sizes == 0]]]
    return np.insert(codes, starts[:-1][sizes == 0], unused), offsets(np.maximum(sizes, 1))
