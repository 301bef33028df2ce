"""From the node table to XGBoost's tree arrays."""

from typing import Any

import numpy as np

from xgb_numba.io.fields import spans
from xgb_numba.io.float32 import FLOAT32_MAX, to_float32
from xgb_numba.io.tree_arrays import (
    FIELDS,
    ID,
    N_FIELDS,
    PER_NODE,
    PER_SET,
    NodeArrays,
    TreeArrays,
    node_arrays,
)
from xgb_numba.jit.buffers import Bytes, Ints, Records
from xgb_numba.jit.decorators import inline, kernel
from xgb_numba.jit.intrinsics import select
from xgb_numba.model.nodes import LEAF, Forest, offsets
from xgb_numba.tables.schema import Schema

_NO_PARENT = 2**31 - 1
_NODE_FIELDS = np.array([FIELDS[name] for name in ("num_nodes", "parents", *PER_NODE)])


def forest_arrays(forest: Forest, schema: Schema) -> tuple[TreeArrays, bool]:
    """The arrays, and whether float32 fails to hold some threshold or leaf."""
    counts = np.zeros((forest.n_trees, N_FIELDS), np.int64)
    counts[:, _NODE_FIELDS] = (forest.starts[1:] - forest.starts[:-1])[:, None]
    counts[:, ID] = np.arange(forest.n_trees)
    counts[:, FIELDS["num_feature"]] = schema.n_features
    counts[:, FIELDS["size_leaf_vector"]] = 1
    lists = _category_lists(forest, schema, counts) if len(forest.sets) else {}
    trees = TreeArrays(counts)
    for name, values in lists.items():
        trees[name][:] = values
    is_lossy = _fill_arrays(trees.block, trees.firsts, forest.nodes, forest.starts)
    return trees, is_lossy


@kernel
def _fill_arrays(block: Bytes, firsts: Ints, nodes: Records, starts: Ints) -> bool:
    arrays, is_lossy = node_arrays(block, firsts), False
    for index in range(len(nodes)):
        node = nodes[index]
        feature, left, threshold = node.feature, node.left, node.threshold32
        value, weight = np.float32(node.value), np.float32(node.weight)
        gain, cover = np.float32(node.gain), np.float32(node.cover)
        is_split = feature != LEAF
        arrays.left_children[index] = select(is_split, left, -1)
        arrays.right_children[index] = select(is_split, left + 1, -1)
        arrays.split_indices[index] = select(feature > 0, feature, 0)
        arrays.split_conditions[index] = select(is_split, threshold, value)
        arrays.split_type[index] = 0
        arrays.default_left[index] = node.default_left
        arrays.base_weights[index] = weight
        arrays.loss_changes[index] = gain
        arrays.sum_hessian[index] = cover
        size = abs(value) + abs(weight) + abs(gain) + abs(cover)
        if node.set_words > 0 or threshold != threshold or not size < FLOAT32_MAX:
            is_lossy |= _amend_unusual(arrays, index, node)
    for tree in range(len(starts) - 1):
        root, stop = starts[tree], starts[tree + 1]
        _fill_parents(arrays.parents[root:stop], arrays.left_children[root:stop])
    return is_lossy


@inline
def _amend_unusual(arrays: NodeArrays, index: int, node: Any) -> bool:
    """For a node with a set, or with numbers that float32 lacks. Returns whether that matters."""
    arrays.base_weights[index] = to_float32(node.weight)
    arrays.loss_changes[index] = to_float32(node.gain)
    arrays.sum_hessian[index] = to_float32(node.cover)
    if node.feature == LEAF:
        arrays.split_conditions[index] = to_float32(node.value)
    elif node.set_words > 0:
        arrays.split_conditions[index], arrays.split_type[index] = 0, 1
    elif node.threshold32 != node.threshold32:
        arrays.split_conditions[index] = to_float32(node.threshold)
        return True
    return abs(node.value) > FLOAT32_MAX


@inline
def _fill_parents(parents: Ints, lefts: Ints) -> None:
    """Of one tree. A leaf writes to the root's entry, which costs less than a branch."""
    for index in range(len(parents)):
        left = lefts[index]
        has_children = (left > 0) & (left + 1 < len(parents))
        parents[select(has_children, left, 0)] = index
        parents[select(has_children, left + 1, 0)] = index
    parents[0] = _NO_PARENT


def _category_lists(forest: Forest, schema: Schema, counts: np.ndarray) -> dict[str, np.ndarray]:
    """The arrays that list the category sets. Fills in their lengths in `counts`."""
    feature = forest.nodes["feature"]
    holders = np.flatnonzero((forest.nodes["set_words"] > 0) & (feature != LEAF))
    tree = np.searchsorted(forest.starts, holders, side="right") - 1
    codes, code_starts = _list_sets(forest, holders, tree)
    # XGBoost refuses an empty set, so that one lists the first code that no category has.
    sizes = np.diff(code_starts)
    unused = [schema.n_categories[index] for index in feature[holders[sizes == 0]].tolist()]
    codes = np.insert(codes, code_starts[:-1][sizes == 0], unused)
    code_starts = offsets(np.maximum(sizes, 1))
    set_starts = np.searchsorted(holders, forest.starts)
    category_starts = code_starts[set_starts]
    counts[:, [FIELDS[name] for name in PER_SET]] = np.diff(set_starts)[:, None]
    counts[:, FIELDS["categories"]] = np.diff(category_starts)
    return {
        "categories_nodes": holders - forest.starts[tree],
        "categories_segments": code_starts[:-1] - category_starts[tree],
        "categories_sizes": np.diff(code_starts),
        "categories": codes,
    }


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
