"""Prediction by walking from node to node.

One walk is a chain of loads, each waiting for the last. So eight walks take a step in turn: those
of eight rows down one tree, or of one row down eight trees. Values are first turned into integer
keys that sort as they do, which makes a step several times shorter than with floats.
"""

from typing import Any

import numpy as np

from xgb_numba.data.schema import Schema
from xgb_numba.runtime.buffers import Floats, Ints, Records
from xgb_numba.runtime.compile import helper, inline, kernel, task
from xgb_numba.runtime.intrinsics import float_from_bits, select
from xgb_numba.runtime.maths import ALL_BUT_SIGN, ordered_bits
from xgb_numba.runtime.structs import Const, Struct
from xgb_numba.tree.nodes import LEAF, NODE, Forest, goes_right

WALKERS = 8

# The largest key. A split whose default is left adds 1 to keys, which wraps it to the smallest.
MISSING_KEY = ALL_BUT_SIGN

# What a walk needs of a node. Positions count from the forest's start. A leaf sends every row
# left, to itself.
STEP = np.dtype(
    [
        ("threshold", np.int64),  # its key, plus default_left
        ("left", np.int32),
        ("test", np.uint32),  # feature << 8 | is a set << 1 | default_left
    ]
)


class Trees(Struct):
    steps: Records
    values: Floats  # for each node
    set_tests: Records  # where there are sets: the node table, with set_start from the forest's
    sets: Ints
    starts: Ints
    outputs: Ints
    depths: Ints  # for each tree
    max_depth: int
    n_features: int
    has_sets: Const[bool]


@kernel
def _make_steps(
    nodes: Records, starts: Ints, steps: Records, values: Floats, depths: Ints, levels: Ints
) -> int:
    deepest = 0
    for tree in range(len(depths)):
        levels[starts[tree]], depths[tree] = 0, 0
        for index in range(starts[tree], starts[tree + 1]):
            node, step = nodes[index], steps[index]
            values[index], depths[tree] = node.value, max(depths[tree], levels[index])
            step.threshold, step.left, step.test = MISSING_KEY, index, 1
            if node.feature != LEAF:
                step.threshold = ordered_bits(node.threshold) + node.default_left
                step.left = starts[tree] + node.left
                step.test = node.feature << 8 | (node.set_words > 0) << 1 | node.default_left
                levels[step.left], levels[step.left + 1] = levels[index] + 1, levels[index] + 1
        deepest = max(deepest, depths[tree])
    return deepest


def prepare(forest: Forest) -> dict[str, Any]:
    """The fields of `Trees` that come from the forest."""
    count, depths = len(forest.nodes), np.empty(forest.n_trees, np.int64)
    steps, values, levels = np.empty(count, STEP), np.empty(count), np.empty(count, np.int32)
    set_tests = forest.nodes
    if len(forest.sets) and forest.n_trees > 1:
        set_tests = np.frombuffer(bytearray(set_tests.tobytes()), NODE)
        set_tests["set_start"] += np.repeat(forest.set_starts[:-1], np.diff(forest.starts))
    return {
        "max_depth": _make_steps(forest.nodes, forest.starts, steps, values, depths, levels),
        "steps": steps,
        "values": values,
        "set_tests": set_tests,
        "sets": forest.sets,
        "starts": forest.starts,
        "outputs": forest.outputs,
        "depths": depths,
    }


def make_trees(forest: Forest, schema: Schema) -> Trees:
    has_sets = bool(schema.n_categories) or len(forest.sets) > 0
    return Trees(**prepare(forest), n_features=schema.n_features, has_sets=has_sets)


class Batch(Struct):
    """Some rows of a table, where their results go, and room to walk them."""

    values: Floats  # dense: the cell of a row and a feature is at a multiple of each step
    row_step: int
    feature_step: int
    row_starts: Ints  # sparse: where each row's values start, and their features
    features: Ints
    fill: float
    n_rows: int
    block_rows: int  # to a task
    margins: Floats  # (outputs, output_step), from this batch's first row
    output_step: int
    leaves: Ints  # (rows, trees); empty unless wanted
    keys: Ints  # (threads, keys_per_thread)
    keys_per_thread: int
    lanes: Ints  # (threads, lanes_per_thread): the node that each walk is at
    lanes_per_thread: int


class Walk(Struct):
    trees: Trees
    batch: Batch


@inline
def _key(value: float) -> int:
    return select(value == value, ordered_bits(value), MISSING_KEY)


@helper
def block_keys(batch: Batch, n_features: int, first: int, count: int, thread: int) -> Ints:
    """The keys of some dense rows, row after row."""
    keys, values = (
        batch.keys[thread * batch.keys_per_thread :],
        batch.values[first * batch.row_step :],
    )
    if batch.feature_step == 1:
        for cell in range(count * n_features):
            keys[cell] = _key(values[cell])
    else:
        for feature in range(n_features):
            column = values[feature * batch.feature_step :]
            for row in range(count):
                keys[row * n_features + feature] = _key(column[row])
    return keys


@inline
def _step(trees: Trees, node: int, keys: Ints) -> int:
    """`goes_right`, for keys. Those of a category's code and of NaN have the bits of the float."""
    step = trees.steps[node]
    key = keys[step.test >> 8]
    if trees.has_sets and step.test & 2:
        return step.left + goes_right(trees.set_tests[node], trees.sets, float_from_bits(key))
    return step.left + (np.int64(np.uint64(key) + np.uint64(step.test & 1)) >= step.threshold)


@helper
def descend(trees: Trees, keys: Ints, row_step: int, depth: int, at: Ints, count: int) -> None:
    """Takes `count` lanes from their nodes to leaves. Each reads the next `row_step` keys.

    `at` and `keys` have room up to a multiple of eight lanes.
    """
    for lane in range(count, (count + WALKERS - 1) & -WALKERS):
        at[lane] = len(trees.steps) - 1  # a leaf
    for lane in range(0, count, WALKERS):
        own, row = at[lane:], keys[lane * row_step :]
        a, b, c, d, e, f, g, h = own[0], own[1], own[2], own[3], own[4], own[5], own[6], own[7]
        for level in range(depth):
            before = a + b + c + d + e + f + g + h if level >= 8 else -1
            a, b = _step(trees, a, row), _step(trees, b, row[row_step:])
            c, d = _step(trees, c, row[2 * row_step :]), _step(trees, d, row[3 * row_step :])
            e, f = _step(trees, e, row[4 * row_step :]), _step(trees, f, row[5 * row_step :])
            g, h = _step(trees, g, row[6 * row_step :]), _step(trees, h, row[7 * row_step :])
            # Most rows leave a deep tree early. Children come after parents, so none has moved.
            if level >= 8 and a + b + c + d + e + f + g + h == before:
                break
        own[0], own[1], own[2], own[3], own[4], own[5], own[6], own[7] = a, b, c, d, e, f, g, h


@helper
def _walk_row(trees: Trees, keys: Ints, at: Ints, margins: Floats, output_step: int) -> None:
    for tree in range(len(trees.outputs)):
        at[tree] = trees.starts[tree]
    descend(trees, keys, 0, trees.max_depth, at, len(trees.outputs))
    for tree in range(len(trees.outputs)):
        margins[trees.outputs[tree] * output_step] += trees.values[at[tree]]


@kernel
def walk_one_row(trees: Trees, values: Floats, scratch: Ints, margins: Floats) -> None:
    for feature in range(len(values)):
        scratch[feature] = _key(values[feature])
    _walk_row(trees, scratch, scratch[len(values) :], margins, 1)


@task
def walk_dense(job: Walk, index: int, thread: int) -> None:
    trees, batch, first = job.trees, job.batch, index * job.batch.block_rows
    count, n_trees = min(batch.block_rows, batch.n_rows - first), len(trees.outputs)
    keys = block_keys(batch, trees.n_features, first, count, thread)
    at, leaf_values = batch.lanes[thread * batch.lanes_per_thread :], trees.values
    for tree in range(n_trees):
        root = trees.starts[tree]
        for row in range(count):
            at[row] = root
        descend(trees, keys, trees.n_features, trees.depths[tree], at, count)
        margins = batch.margins[trees.outputs[tree] * batch.output_step + first :]
        for row in range(count):
            margins[row] += leaf_values[at[row]]
        for row in range(count if len(batch.leaves) else 0):
            batch.leaves[(first + row) * n_trees + tree] = at[row] - root


@task
def walk_sparse(job: Walk, index: int, thread: int) -> None:
    """Between rows, `keys` holds the fill's key for every feature."""
    trees, batch, n_trees = job.trees, job.batch, len(job.trees.outputs)
    at, keys = (
        batch.lanes[thread * batch.lanes_per_thread :],
        batch.keys[thread * batch.keys_per_thread :],
    )
    features, values, fill = batch.features, batch.values, _key(batch.fill)
    for row in range(index * batch.block_rows, min((index + 1) * batch.block_rows, batch.n_rows)):
        entries = range(batch.row_starts[row], batch.row_starts[row + 1])
        for entry in entries:
            keys[features[entry]] = _key(values[entry])
        _walk_row(trees, keys, at, batch.margins[row:], batch.output_step)
        for entry in entries:
            keys[features[entry]] = fill
        for tree in range(n_trees if len(batch.leaves) else 0):
            batch.leaves[row * n_trees + tree] = at[tree] - trees.starts[tree]
