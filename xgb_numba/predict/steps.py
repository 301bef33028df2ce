"""A forest as prediction reads it: small records, with thresholds as keys of the table's width."""

from functools import cache
from typing import Any

import numpy as np

from xgb_numba.jit.buffers import Bytes, Floats, Ints, Records
from xgb_numba.jit.decorators import helper, inline, kernel
from xgb_numba.jit.keys import NAN_KEY, key_of, magnitude_of
from xgb_numba.jit.structs import Const, Struct
from xgb_numba.model.nodes import LEAF, NODE, Forest, Tree
from xgb_numba.predict.tiles import TILE_ROWS
from xgb_numba.tables.schema import Schema

DEFAULT_LEFT, IS_SET = 1, 2


def key_dtype(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.int32 if dtype.itemsize == 4 else np.int64)


@cache
def _step_dtype(dtype: np.dtype) -> np.dtype:
    """Positions count from the forest's start. A leaf sends every row left, to itself."""
    return np.dtype(
        [
            ("highest_left", key_dtype(dtype)),
            ("left", np.uint32),
            ("column", np.uint32),  # where the feature's keys start in a tile
        ]
    )


class Trees(Struct):
    steps: Records
    flags: Bytes  # for each node
    values: Floats
    set_tests: Records  # where there are sets: the node table, with set_start from the forest's
    sets: Ints
    starts: Ints
    outputs: Ints
    depths: Ints  # for each tree
    features: Ints  # in each slot
    slots: Ints  # of each feature; `n_slots` for one that no split reads
    n_slots: int = 0
    max_depth: int = 0
    has_sets: Const[bool]
    is_float32: Const[bool]


@inline
def code_of(trees: Trees, key: int) -> float:
    """A category's code, or NaN."""
    return magnitude_of(np.int32(key)) if trees.is_float32 else magnitude_of(np.int64(key))


@inline
def _highest_left(trees: Trees, threshold: float) -> np.uint64:
    if trees.is_float32:
        nearest = np.float32(threshold)
        return np.uint64(key_of(nearest)) - np.uint64(nearest >= threshold)
    return np.uint64(key_of(threshold)) - np.uint64(1)


@helper
def _assign_slots(trees: Trees, nodes: Records) -> None:
    """In the features' own order, so that a row is read from left to right."""
    features, slots, n_slots = trees.features, trees.slots, 0
    for feature in range(len(slots)):
        slots[feature] = 0
    for node in range(len(nodes)):
        if nodes[node].feature != LEAF:
            slots[nodes[node].feature] = 1
    for feature in range(len(slots)):
        features[n_slots] = feature
        n_slots += slots[feature]
    # A leaf reads the first slot, so there must be one.
    trees.n_slots = max(n_slots, 1)
    for feature in range(len(slots)):
        slots[feature] = trees.n_slots
    for slot in range(trees.n_slots):
        slots[features[slot]] = slot


@kernel
def _write_steps(trees: Trees, nodes: Records) -> None:
    _assign_slots(trees, nodes)
    steps, flags, values, slots = trees.steps, trees.flags, trees.values, trees.slots
    trees.max_depth = 0
    for tree in range(len(trees.depths)):
        root, depth = trees.starts[tree], 0
        steps[root].column = 0  # until a step is written, this holds its level
        for index in range(root, trees.starts[tree + 1]):
            node, step, level = nodes[index], steps[index], steps[index].column
            values[index], depth = node.value, max(depth, level)
            step.highest_left, step.left, step.column, flags[index] = NAN_KEY, index, 0, 0
            if node.feature != LEAF:
                step.highest_left = _highest_left(trees, node.threshold)
                step.left, step.column = root + node.left, slots[node.feature] * TILE_ROWS
                flags[index] = node.default_left * DEFAULT_LEFT | (node.set_words > 0) * IS_SET
                steps[step.left].column = steps[step.left + 1].column = level + 1
        trees.depths[tree], trees.max_depth = depth, max(trees.max_depth, depth)


def _node_room(count: int, step: np.dtype) -> dict[str, Any]:
    return {
        "steps": np.empty(count, step),
        "flags": np.empty(count, np.uint8),
        "values": np.empty(count),
    }


def make_trees(forest: Forest, schema: Schema, dtype: np.dtype) -> Trees:
    """For tables of this dtype."""
    set_tests = forest.nodes
    if len(forest.sets):
        set_tests = np.frombuffer(bytearray(set_tests.tobytes()), NODE)
        set_tests["set_start"] += np.repeat(forest.set_starts[:-1], np.diff(forest.starts))
    trees = Trees(
        **_node_room(len(forest.nodes), _step_dtype(dtype)),
        set_tests=set_tests,
        sets=forest.sets,
        starts=forest.starts,
        outputs=forest.outputs,
        depths=np.empty(forest.n_trees, np.int64),
        features=np.empty(schema.n_features, np.int64),
        slots=np.empty(schema.n_features, np.int32),
        has_sets=bool(schema.n_categories),
        is_float32=dtype.itemsize == 4,
    )
    _write_steps(trees, forest.nodes)
    return trees


class LatestTree:
    """One tree after another in the same `Trees`, which spares each round a new one."""

    def __init__(self, schema: Schema, dtype: np.dtype) -> None:
        leaf = Tree(np.zeros(1, NODE), np.empty(0, np.int64))
        leaf.nodes["feature"] = LEAF
        self.trees = make_trees(Forest.from_rounds([[(0, leaf)]]), schema, dtype)
        self._write = _write_steps.specialised(self.trees, leaf.nodes)

    def replace(self, output: int, tree: Tree) -> None:
        trees, count = self.trees, len(tree.nodes)
        if count > len(trees.steps):
            trees.update(_node_room(2 * count, trees.steps.dtype))
        if len(tree.sets):
            trees.set_tests, trees.sets = tree
        trees.starts[1], trees.outputs[0] = count, output
        self._write(trees, tree.nodes)
