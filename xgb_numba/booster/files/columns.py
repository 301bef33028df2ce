"""XGBoost's per-tree arrays, each joined end to end over the forest."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.booster.files.fields import (
    MAX_ENTRIES,
    MAX_OUTPUTS,
    Rows,
    Runs,
    get,
    get_array,
    get_count,
    get_list,
    get_runs,
    offsets,
    require,
    require_offsets,
)

PER_NODE = {
    "left_children": np.int32,
    "right_children": np.int32,
    "split_indices": np.int32,
    "split_conditions": np.float32,
    "split_type": np.uint8,
    "default_left": np.uint8,
    "base_weights": np.float32,
    "loss_changes": np.float32,
    "sum_hessian": np.float32,
}
PER_SET = {
    "categories_nodes": np.int32,
    "categories_segments": np.int64,
    "categories_sizes": np.int64,
}
PER_CATEGORY = {"categories": np.int32}
_ARRAYS = PER_NODE | PER_SET | PER_CATEGORY


class Columns(NamedTuple):
    arrays: dict[str, np.ndarray]
    # int64 (trees + 1,): where each tree starts in the PER_NODE, PER_SET and PER_CATEGORY arrays.
    node_starts: np.ndarray
    set_starts: np.ndarray
    category_starts: np.ndarray
    outputs: np.ndarray  # int64 (trees,)
    round_starts: np.ndarray  # int64 (rounds + 1,)
    scales: np.ndarray  # float32 (trees,): dart's factor on each tree's leaves


def read_columns(booster: dict[str, Any], n_outputs: int) -> Columns:
    """From the "gradient_booster" block. Checks types and lengths, but not yet the trees' shape."""
    name = get(booster, "name", str)
    if name not in ("gbtree", "dart"):
        raise ValueError(f"Cannot load a model of booster {name!r}: only trees are supported.")
    model = get(get(booster, "gbtree", dict, booster), "model", dict)
    runs, widths = _read_trees(model, n_outputs)
    n_trees = len(widths)
    settings = get(model, "gbtree_model_param", dict)
    require(get_count(settings, "num_trees", MAX_ENTRIES) == n_trees, "'num_trees' is wrong")

    outputs = get_array(model, "tree_info", np.int64)
    require(len(outputs) == n_trees, "'tree_info' must have an entry for each tree")
    scales = get_array(
        booster if "weight_drop" in booster else model, "weight_drop", np.float32, []
    )
    require(len(scales) in (0, n_trees), "'weight_drop' must have an entry for each tree")
    scales = scales if len(scales) else np.ones(n_trees)

    first_of_group = offsets(widths)
    per_round = n_parallel_trees(model) * (1 if (widths > 1).any() else n_outputs)
    return Columns(
        arrays={name: each.values for name, each in runs.items()},
        node_starts=runs["left_children"].starts,
        set_starts=runs["categories_nodes"].starts,
        category_starts=runs["categories"].starts,
        outputs=np.repeat(outputs - first_of_group[:-1], widths) + np.arange(widths.sum()),
        round_starts=first_of_group[_round_starts(model, n_trees, per_round)],
        scales=np.repeat(scales, widths).astype(np.float32),
    )


def n_parallel_trees(model: dict[str, Any]) -> int:
    return max(get_count(model["gbtree_model_param"], "num_parallel_tree", MAX_ENTRIES, "1"), 1)


def _round_starts(model: dict[str, Any], n_trees: int, per_round: int) -> np.ndarray:
    # Before XGBoost 2.0, every round has the same number of trees and the file does not list them.
    regular = np.arange(0, n_trees + 1, per_round)
    starts = get_array(model, "iteration_indptr", np.int64, regular)
    require_offsets(starts, n_trees, "'iteration_indptr'")
    return starts


def _read_trees(model: dict[str, Any], n_outputs: int) -> tuple[dict[str, Runs], np.ndarray]:
    """The arrays of all trees, and how many trees each stored one has become."""
    rows = model.get("trees")
    if isinstance(rows, Rows) and _are_scalar_and_in_order(rows):
        return _join(rows), np.ones(rows.n_rows, np.int64)
    stored = rows.objects() if isinstance(rows, Rows) else get_list(model, "trees", dict)
    # XGBoost places a tree by its id, not by its position.
    stored = sorted(stored, key=lambda tree: get(tree, "id", int))
    require([tree["id"] for tree in stored] == list(range(len(stored))), "tree ids are wrong")
    groups = [_scalar_trees(tree, n_outputs) for tree in stored]
    widths = np.array([len(group) for group in groups], np.int64)
    return _join([tree for group in groups for tree in group]), widths


def _are_scalar_and_in_order(trees: Rows) -> bool:
    settings = get(trees.columns, "tree_param", Rows).columns
    widths = get(settings, "size_leaf_vector", list, [])
    return get(trees.columns, "id", list) == list(range(trees.n_rows)) and {*widths} <= {"0", "1"}


def _join(trees: Rows | list[dict[str, Any]], width: int = 1) -> dict[str, Runs]:
    """The arrays of trees with `width` values in each leaf, with their lengths checked."""
    if isinstance(trees, Rows):
        texts = get(trees.columns["tree_param"].columns, "num_nodes", list)
    else:
        texts = [get(tree["tree_param"], "num_nodes", str) for tree in trees]
    sizes = [get_count({"num_nodes": text}, "num_nodes", MAX_ENTRIES) for text in texts]
    starts = offsets(sizes)
    runs = {name: get_runs(trees, name, dtype) for name, dtype in _ARRAYS.items()}
    for name in ("left_children", "categories_nodes", "categories"):
        count = len(runs[name].values)
        require(count <= MAX_ENTRIES, f"{name!r} has more than {MAX_ENTRIES} entries in all")
    require(all(sizes) and (runs["left_children"].starts == starts).all(), "'num_nodes' is wrong")
    # Older trees with vector leaves have no statistics.
    for name in ("split_type", "loss_changes", "sum_hessian") if width > 1 else ("split_type",):
        if len(runs[name].values) == 0:
            runs[name] = Runs(np.zeros(starts[-1], PER_NODE[name]), starts)
    for name in PER_NODE:
        expected = starts * width if name == "base_weights" else starts
        require(runs[name].starts == expected, f"{name!r} must have an entry for each node")
    for name in PER_SET:
        is_even = runs[name].starts == runs["categories_nodes"].starts
        require(is_even, "the category lists differ in length")
    return runs


def _scalar_trees(stored: dict[str, Any], n_outputs: int) -> list[dict[str, Any]]:
    """The tree itself, or one tree for each output if its leaves are vectors."""
    settings = get(stored, "tree_param", dict)
    width = max(get_count(settings, "size_leaf_vector", MAX_OUTPUTS, "1"), 1)
    require(width in (1, n_outputs), "'size_leaf_vector' differs from the number of outputs")
    return [stored] if width == 1 else list(_one_per_output(stored, width))


def _one_per_output(stored: dict[str, Any], width: int) -> Iterator[dict[str, Any]]:
    tree = {name: runs.values for name, runs in _join([stored], width).items()}
    is_leaf = tree["left_children"] == -1
    weights = tree["base_weights"].reshape(-1, width)
    values = weights
    if "leaf_weights" in stored:
        # From XGBoost 3.2, a leaf's right child is its row in a table of values.
        table = get_array(stored, "leaf_weights", np.float32)
        rows = np.where(is_leaf, tree["right_children"], 0)
        require(len(table) % width == 0, "'leaf_weights' has a partial row")
        require((rows >= 0) & (rows < len(table) // width), "a leaf has no row in 'leaf_weights'")
        values = table.reshape(-1, width)[rows]
    # The statistics are sums over the outputs.
    shares = {name: tree[name] / np.float32(width) for name in ("loss_changes", "sum_hessian")}
    shared = stored | tree | shares
    for output in range(width):
        conditions = np.where(is_leaf, values[:, output], tree["split_conditions"])
        yield shared | {"split_conditions": conditions, "base_weights": weights[:, output]}
