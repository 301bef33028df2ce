"""The "gradient_booster" block: XGBoost's arrays for each tree, joined over the whole forest."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from xgb_numba.io.derivation import DERIVED_BOOSTER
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
from xgb_numba.model.nodes import offsets

# The checksum of the trees reads the arrays in this order, so it must not change.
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
ARRAYS: dict[str, Any] = PER_NODE | PER_SET | {"categories": np.int32}

_NO_PARENT = 2**31 - 1


@dataclass(frozen=True)
class TreeArrays:
    arrays: dict[str, np.ndarray]  # each of ARRAYS, with the trees end to end
    # These three have an entry for each tree, and a last one for the end.
    node_starts: np.ndarray
    set_starts: np.ndarray
    category_starts: np.ndarray
    outputs: np.ndarray  # int64 (trees,)
    round_starts: np.ndarray  # int64 (rounds + 1,)
    scales: np.ndarray  # float32 (trees,): dart's factor on each tree's leaves
    n_outputs: int

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    @property
    def n_trees(self) -> int:
        return len(self.outputs)

    def starts(self, name: str) -> np.ndarray:
        """Where each tree starts in the array of this name."""
        if name in PER_NODE:
            return self.node_starts
        return self.set_starts if name in PER_SET else self.category_starts

    def require_within_limits(self) -> None:
        for name, array in self.arrays.items():
            require(len(array) <= MAX_ENTRIES, f"{name!r} has over {MAX_ENTRIES} entries")


def write_trees(trees: TreeArrays, n_features: int) -> list[dict[str, Any]]:
    """The "trees" list."""
    settings = {"num_deleted": "0", "num_feature": str(n_features), "size_leaf_vector": "1"}
    stored: list[dict[str, Any]] = [
        {"id": index, "tree_param": settings | {"num_nodes": str(n_nodes)}}
        for index, n_nodes in enumerate(np.diff(trees.node_starts).tolist())
    ]
    for name, joined in trees.arrays.items():
        starts = trees.starts(name).tolist()
        for index, tree in enumerate(stored):
            tree[name] = joined[starts[index] : starts[index + 1]]
    for tree in stored:
        tree["parents"] = _parents(tree["left_children"])
    return stored


def _parents(left_children: np.ndarray) -> np.ndarray:
    parents = np.full(len(left_children), _NO_PARENT, np.int32)
    splits = np.flatnonzero(left_children != -1)
    parents[left_children[splits]] = parents[left_children[splits] + 1] = splits
    return parents


def tree_block(booster: dict[str, Any]) -> dict[str, Any]:
    """The part of the "gradient_booster" block that lists the trees."""
    name = get(booster, "name", str)
    if name not in ("gbtree", "dart", DERIVED_BOOSTER):
        raise ValueError(f"Cannot load a model of booster {name!r}: only trees are supported.")
    return get(get(booster, "gbtree", dict, booster), "model", dict)


def read_trees(booster: dict[str, Any], n_outputs: int, n_parallel: int) -> TreeArrays:
    """From the "gradient_booster" block. Checks types and lengths, but not yet the trees' shape."""
    block = tree_block(booster)
    # XGBoost places a tree by its id, not by its position.
    stored = sorted(get_list(block, "trees", dict), key=lambda tree: get(tree, "id", int))
    require([tree["id"] for tree in stored] == list(range(len(stored))), "tree ids are wrong")
    n_listed = get_count(get(block, "gbtree_model_param", dict), "num_trees", MAX_ENTRIES)
    require(n_listed == len(stored), "'num_trees' is wrong")
    outputs = get_array(block, "tree_info", np.int64)
    require(len(outputs) == len(stored), "'tree_info' must have an entry for each tree")
    scales = get_array(booster if "weight_drop" in booster else block, "weight_drop", "f4", [])
    require(len(scales) in (0, len(stored)), "'weight_drop' must have an entry for each tree")
    if len(scales) == 0:
        scales = np.ones(len(stored))

    # A stored tree whose leaves are vectors becomes a group of trees, with one for each output.
    groups = [list(_scalar_trees(tree, n_outputs)) for tree in stored]
    trees = [tree for group in groups for tree in group]
    group_sizes = list(map(len, groups))
    group_starts = offsets(group_sizes)
    place_in_group = np.arange(len(trees)) - group_starts[:-1].repeat(group_sizes)

    # Before XGBoost 2.0, every round has the same number of trees and the file does not list them.
    per_round = n_parallel if len(trees) > len(stored) else n_parallel * n_outputs
    regular = np.arange(0, len(stored) + 1, per_round)
    round_starts = get_array(block, "iteration_indptr", np.int64, regular)
    require_offsets(round_starts, len(stored), "'iteration_indptr'")
    return TreeArrays(
        arrays={
            name: np.concatenate([np.empty(0, dtype), *(tree[name] for tree in trees)], dtype=dtype)
            for name, dtype in ARRAYS.items()
        },
        node_starts=offsets([len(tree["left_children"]) for tree in trees]),
        set_starts=offsets([len(tree["categories_nodes"]) for tree in trees]),
        category_starts=offsets([len(tree["categories"]) for tree in trees]),
        outputs=outputs.repeat(group_sizes) + place_in_group,
        round_starts=group_starts[round_starts],
        scales=scales.repeat(group_sizes).astype(np.float32),
        n_outputs=n_outputs,
    )


def _scalar_trees(stored: dict[str, Any], n_outputs: int) -> Iterator[dict[str, np.ndarray]]:
    """The arrays of the tree itself, or of one tree for each output if its leaves are vectors."""
    settings = get(stored, "tree_param", dict)
    width = max(get_count(settings, "size_leaf_vector", MAX_OUTPUTS, "1"), 1)
    require(width in (1, n_outputs), "'size_leaf_vector' differs from the number of outputs")
    tree = {name: get_array(stored, name, dtype, []) for name, dtype in ARRAYS.items()}
    n_nodes = get_count(settings, "num_nodes", MAX_ENTRIES)
    require(len(tree["left_children"]) == n_nodes > 0, "'num_nodes' is wrong")
    require(len({len(tree[name]) for name in PER_SET}) == 1, "the category lists differ in length")
    may_be_absent = ["split_type"]
    if width > 1:  # Older trees with vector leaves have no statistics.
        may_be_absent += ["loss_changes", "sum_hessian"]
    for name in may_be_absent:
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
