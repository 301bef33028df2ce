"""The "gradient_booster" block: the trees' arrays, and each tree's output and round."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.io.fields import (
    MAX_ENTRIES,
    MAX_OUTPUTS,
    get,
    get_array,
    get_count,
    get_list,
    require,
    require_offsets,
)
from xgb_numba.io.tree_arrays import (
    DEFINING,
    FIELDS,
    N_FIELDS,
    PER_NODE,
    TreeArrays,
    are_even,
)
from xgb_numba.model.nodes import offsets


class Columns(NamedTuple):
    trees: TreeArrays
    outputs: np.ndarray  # int64 (trees,)
    round_starts: np.ndarray  # int64 (rounds + 1,)
    scales: np.ndarray  # float32 (trees,): dart's factor on each tree's leaves


def read_columns(booster: dict[str, Any], n_outputs: int) -> Columns:
    """From the "gradient_booster" block. Checks types and lengths, but not yet the trees' shape."""
    name = get(booster, "name", str)
    if name not in ("gbtree", "dart"):
        raise ValueError(f"Cannot load a model of booster {name!r}: only trees are supported.")
    model = get(get(booster, "gbtree", dict, booster), "model", dict)
    trees, widths = _read_trees(model, n_outputs)
    for name in ("left_children", "categories_nodes", "categories"):
        require(len(trees[name]) <= MAX_ENTRIES, f"{name!r} has over {MAX_ENTRIES} entries")
    require(trees.counts[:, FIELDS["num_nodes"]], "a tree has no nodes")
    n_trees = len(widths)
    settings = get(model, "gbtree_model_param", dict)
    require(get_count(settings, "num_trees", MAX_ENTRIES) == n_trees, "'num_trees' is wrong")

    outputs = get_array(model, "tree_info", np.int64)
    require(len(outputs) == n_trees, "'tree_info' must have an entry for each tree")
    scales = np.ones(n_trees, np.float32)
    holder = booster if "weight_drop" in booster else model
    if "weight_drop" in holder and len(drops := get_array(holder, "weight_drop", np.float32)):
        require(len(drops) == n_trees, "'weight_drop' must have an entry for each tree")
        scales[:] = drops

    has_vectors = len(trees) > n_trees
    per_round = n_parallel_trees(model) * (1 if has_vectors else n_outputs)
    round_starts = _round_starts(model, n_trees, per_round)
    if not has_vectors:
        return Columns(trees, outputs.astype(np.int64), round_starts.astype(np.int64), scales)
    first_of_group = offsets(widths)
    outputs = (outputs - first_of_group[:-1]).repeat(widths) + np.arange(len(trees))
    return Columns(trees, outputs, first_of_group[round_starts], scales.repeat(widths))


def n_parallel_trees(model: dict[str, Any]) -> int:
    return max(get_count(model["gbtree_model_param"], "num_parallel_tree", MAX_ENTRIES, "1"), 1)


def _round_starts(model: dict[str, Any], n_trees: int, per_round: int) -> np.ndarray:
    # Before XGBoost 2.0, every round has the same number of trees and the file does not list them.
    regular = np.arange(0, n_trees + 1, per_round)
    starts = get_array(model, "iteration_indptr", np.int64, regular)
    require_offsets(starts, n_trees, "'iteration_indptr'")
    return starts


def _read_trees(model: dict[str, Any], n_outputs: int) -> tuple[TreeArrays, list[int]]:
    """The arrays of all trees, and how many trees each stored one has become."""
    if isinstance(trees := model.get("trees"), TreeArrays):
        return trees, [1] * len(trees)
    # XGBoost places a tree by its id, not by its position.
    stored = sorted(get_list(model, "trees", dict), key=lambda tree: get(tree, "id", int))
    require([tree["id"] for tree in stored] == list(range(len(stored))), "tree ids are wrong")
    groups = [list(_scalar_trees(tree, n_outputs)) for tree in stored]
    return _join([tree for group in groups for tree in group]), list(map(len, groups))


def _join(trees: list[dict[str, np.ndarray]]) -> TreeArrays:
    counts = np.zeros((len(trees), N_FIELDS), np.int64)
    for name in DEFINING:
        counts[:, FIELDS[name]] = [len(tree[name]) for tree in trees]
    counts[:, FIELDS["num_nodes"]] = counts[:, FIELDS["left_children"]]
    require(are_even(counts), "the category lists differ in length")
    joined = TreeArrays(counts)
    for name in DEFINING if trees else ():
        np.concatenate([tree[name] for tree in trees], out=joined[name])
    return joined


def _scalar_trees(stored: dict[str, Any], n_outputs: int) -> Iterator[dict[str, np.ndarray]]:
    """The arrays of the tree itself, or of one tree for each output if its leaves are vectors."""
    settings = get(stored, "tree_param", dict)
    width = max(get_count(settings, "size_leaf_vector", MAX_OUTPUTS, "1"), 1)
    require(width in (1, n_outputs), "'size_leaf_vector' differs from the number of outputs")
    tree = {name: get_array(stored, name, dtype, []) for name, dtype in DEFINING.items()}
    n_nodes = get_count(settings, "num_nodes", MAX_ENTRIES)
    require(len(tree["left_children"]) == n_nodes, "'num_nodes' is wrong")
    # Older trees with vector leaves have no statistics.
    for name in ("split_type", "loss_changes", "sum_hessian") if width > 1 else ("split_type",):
        if len(tree[name]) == 0:
            tree[name] = np.zeros(n_nodes, PER_NODE[name])
    for name in PER_NODE:
        expected = n_nodes * width if name == "base_weights" else n_nodes
        require(len(tree[name]) == expected, f"{name!r} must have an entry for each node")
    return iter([tree]) if width == 1 else _one_per_output(stored, tree, width)


def _one_per_output(
    stored: dict[str, Any], tree: dict[str, np.ndarray], width: int
) -> Iterator[dict[str, np.ndarray]]:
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
    shared = tree | shares
    for output in range(width):
        conditions = np.where(is_leaf, values[:, output], tree["split_conditions"])
        yield shared | {"split_conditions": conditions, "base_weights": weights[:, output]}
