"""A forest as prediction reads it: small records, with thresholds as keys of the table's width."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from xgb_numba.jit.buffers import Bytes, Floats, Ints, Records
from xgb_numba.jit.decorators import helper, inline, kernel
from xgb_numba.jit.keys import NAN_KEY, key_of, magnitude_of
from xgb_numba.jit.structs import Const, Struct
from xgb_numba.model.nodes import LEAF, NODE, Forest, Tree
from xgb_numba.model.vector_leaves import as_vector_forest
from xgb_numba.predict.tiles import TILE_ROWS
from xgb_numba.tables.schema import Schema

# The bits of a node's flags.
DEFAULT_LEFT = 1
IS_SET = 2


def key_dtype(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.int32 if dtype.itemsize == 4 else np.int64)


@cache
def _node_dtype(dtype: np.dtype) -> np.dtype:
    """A leaf sends every row left, to itself, so a walk need not ask whether it has arrived."""
    return np.dtype(
        [
            ("highest_left", key_dtype(dtype)),  # the highest key that goes left
            ("left", np.uint32),  # counted from the start of the forest; right is left + 1
            ("tile_offset", np.uint32),  # where the keys of the node's feature start in a tile
        ]
    )


class CompactForest(Struct):
    # These four have an element for each node of the forest.
    nodes: Records
    flags: Bytes
    values: Floats  # (nodes, leaf_size)
    full_nodes: Records  # NODE, for splits on sets; `set_start` counts from the start of `sets`
    sets: Ints

    # These three have an element for each tree.
    roots: Ints  # and one more, which ends the last tree
    outputs: Ints
    depths: Ints

    used_features: Ints  # the first `n_used` are those that some split reads
    used_index: Ints  # each feature's position among those, or `n_used` if it is not one
    n_used: int = 0
    max_depth: int = 0
    # A tree with vector leaves is held once, and adds to this many outputs. Any other adds to one.
    leaf_size: int
    has_vector_leaves: Const[bool]
    has_sets: Const[bool]
    is_float32: Const[bool]


@inline
def category_code(forest: CompactForest, key: int) -> float:
    """The category's code that a key stands for, or NaN."""
    return magnitude_of(np.int32(key)) if forest.is_float32 else magnitude_of(np.int64(key))


@inline
def _highest_left(forest: CompactForest, threshold: float) -> np.uint64:
    """The key of the largest float, of the table's width, that is below the threshold."""
    if forest.is_float32:
        nearest = np.float32(threshold)
        return np.uint64(key_of(nearest)) - np.uint64(nearest >= threshold)
    return np.uint64(key_of(threshold)) - np.uint64(1)


@helper
def _list_used_features(forest: CompactForest, nodes: Records) -> None:
    """Lists them in ascending order, so that a row of the table is read from left to right."""
    used_features, used_index = forest.used_features, forest.used_index
    is_used = used_index  # borrows its memory until the list is made
    for feature in range(len(is_used)):
        is_used[feature] = 0
    for node in range(len(nodes)):
        if nodes[node].feature != LEAF:
            is_used[nodes[node].feature] = 1

    # A leaf reads the first used feature, so there must be one even if no tree has a split.
    used_features[0] = 0
    n_used = 0
    for feature in range(len(is_used)):
        if is_used[feature]:
            used_features[n_used] = feature
            n_used += 1
    forest.n_used = max(n_used, 1)

    for feature in range(len(used_index)):
        used_index[feature] = forest.n_used
    for used in range(forest.n_used):
        used_index[used_features[used]] = used


@kernel
def _write_nodes(forest: CompactForest, full_nodes: Records) -> None:
    """Fills in the forest from a node table, and finds the depth of each tree."""
    _list_used_features(forest, full_nodes)
    nodes, flags = forest.nodes, forest.flags
    forest.max_depth = 0
    for tree in range(len(forest.depths)):
        root = forest.roots[tree]
        # Parents come before their children. Until a node is written, it carries its own depth
        # in `tile_offset`, which spares an array.
        nodes[root].tile_offset = 0
        tree_depth = 0
        for index in range(root, forest.roots[tree + 1]):
            full, node = full_nodes[index], nodes[index]
            depth = node.tile_offset
            tree_depth = max(tree_depth, depth)
            if not forest.has_vector_leaves:
                forest.values[index] = full.value
            if full.feature == LEAF:
                node.highest_left = NAN_KEY
                node.left = index
                node.tile_offset = 0
                flags[index] = 0
            else:
                node.highest_left = _highest_left(forest, full.threshold)
                node.left = root + full.left
                node.tile_offset = forest.used_index[full.feature] * TILE_ROWS
                flags[index] = full.default_left * DEFAULT_LEFT + (full.set_words > 0) * IS_SET
                nodes[node.left].tile_offset = depth + 1
                nodes[node.left + 1].tile_offset = depth + 1
        forest.depths[tree] = tree_depth
        forest.max_depth = max(forest.max_depth, tree_depth)


def _node_arrays(n_nodes: int, node_dtype: np.dtype, leaf_size: int) -> dict[str, Any]:
    return {
        "nodes": np.empty(n_nodes, node_dtype),
        "flags": np.empty(n_nodes, np.uint8),
        "values": np.empty((n_nodes, leaf_size)),
    }


def make_compact(forest: Forest, schema: Schema, dtype: np.dtype) -> CompactForest:
    """Restates a forest for tables of this dtype."""
    if (vectors := as_vector_forest(forest)) is None:
        return _compact_splits(forest, schema, dtype, 1)
    compact = _compact_splits(vectors.structure, schema, dtype, vectors.values.shape[1])
    compact.values[:] = vectors.values
    return compact


def _compact_splits(
    forest: Forest, schema: Schema, dtype: np.dtype, leaf_size: int
) -> CompactForest:
    """The values of vector leaves are left to the caller."""
    full_nodes = forest.nodes
    if len(forest.sets):
        # NumPy copies records field by field, and bytes many times sooner.
        full_nodes = np.frombuffer(bytearray(full_nodes.tobytes()), NODE)
        full_nodes["set_start"] += np.repeat(forest.set_starts[:-1], np.diff(forest.starts))
    compact = CompactForest(
        **_node_arrays(len(forest.nodes), _node_dtype(dtype), leaf_size),
        full_nodes=full_nodes,
        sets=forest.sets,
        roots=forest.starts,
        outputs=forest.outputs,
        depths=np.empty(forest.n_trees, np.int64),
        used_features=np.empty(schema.n_features, np.int64),
        used_index=np.empty(schema.n_features, np.int32),
        leaf_size=leaf_size,
        has_vector_leaves=leaf_size > 1,
        has_sets=bool(schema.n_categories),
        is_float32=dtype.itemsize == 4,
    )
    _write_nodes(compact, forest.nodes)
    return compact


class LatestTree:
    """Holds one tree after another in the same `CompactForest`, so that no round makes one."""

    def __init__(self, schema: Schema, dtype: np.dtype, leaf_size: int) -> None:
        leaf = Tree(np.zeros(1, NODE), np.empty(0, np.int64))
        leaf.nodes["feature"] = LEAF
        self.forest = _compact_splits(Forest.from_rounds([[(0, leaf)]]), schema, dtype, leaf_size)
        self._write_nodes = _write_nodes.specialised(self.forest, leaf.nodes)

    def replace(self, trees: Sequence[tuple[int, Tree]]) -> None:
        """Takes `leaf_size` pairs of (output, tree), which share their splits."""
        forest = self.forest
        output, tree = trees[0]
        n_nodes = len(tree.nodes)
        if n_nodes > len(forest.nodes):
            forest.update(_node_arrays(2 * n_nodes, forest.nodes.dtype, forest.leaf_size))
        if len(tree.sets):
            forest.full_nodes = tree.nodes
            forest.sets = tree.sets
        forest.roots[1] = n_nodes
        forest.outputs[0] = output
        self._write_nodes(forest, tree.nodes)
        if forest.has_vector_leaves:
            for output, tree in trees:
                forest.values[:n_nodes, output] = tree.nodes["value"]
