"""Prediction by walking from node to node.

One walk is a chain of loads, each waiting for the last. So eight walks take a step in turn: those
of eight rows down one tree, or of one row down eight trees. Values are first turned into integer
keys that sort as they do, which makes a step several times shorter than with floats.
"""

from typing import Any

import numpy as np

from xgb_numba.data.schema import Schema
from xgb_numba.runtime.buffers import Bytes, Floats, Ints, Records
from xgb_numba.runtime.compile import helper, inline, kernel, task
from xgb_numba.runtime.intrinsics import float_from_bits, prefetch, reinterpret, select
from xgb_numba.runtime.lanes import transpose
from xgb_numba.runtime.maths import ordered_bits
from xgb_numba.runtime.structs import Const, Struct
from xgb_numba.tree.nodes import LEAF, NODE, Forest, goes_right

WALKERS = 8
_VALUES_PER_LINE = 16

# Keys are unsigned. Missing is the largest, and a split whose default is left adds 1 to keys,
# which wraps it to the smallest.
MISSING_KEY = -1
ZERO_KEY = -1 << 63

# What a walk needs of a node. Positions count from the forest's start. A leaf sends every row
# left, to itself.
STEP = np.dtype(
    [
        ("highest_left", np.int64),  # a key
        ("left", np.int32),
        ("column", np.uint32),  # the feature, times WALKERS
    ]
)
_DEFAULT_LEFT, _IS_SET = 1, 2

# What the eight lanes are. Rows are plain where nothing is missing and there are no sets.
_ROWS, _PLAIN_ROWS, _ONE_ROW = range(3)


class Trees(Struct):
    steps: Records
    flags: Bytes  # for each node
    values: Floats
    set_tests: Records  # where there are sets: the node table, with set_start from the forest's
    sets: Ints
    starts: Ints
    outputs: Ints
    depths: Ints  # for each tree
    max_depth: int
    n_features: int
    has_sets: Const[bool]


@inline
def _key(value: float) -> int:
    return select(value == value, ordered_bits(value) ^ ZERO_KEY, MISSING_KEY)


@kernel
def _make_steps(
    nodes: Records,
    starts: Ints,
    steps: Records,
    flags: Bytes,
    values: Floats,
    depths: Ints,
    levels: Ints,
) -> int:
    deepest = 0
    for tree in range(len(depths)):
        levels[starts[tree]], depths[tree] = 0, 0
        for index in range(starts[tree], starts[tree + 1]):
            node, step = nodes[index], steps[index]
            values[index], depths[tree] = node.value, max(depths[tree], levels[index])
            step.highest_left, step.left, step.column, flags[index] = MISSING_KEY, index, 0, 0
            if node.feature != LEAF:
                step.highest_left = np.uint64(_key(node.threshold)) - np.uint64(1)
                step.left, step.column = starts[tree] + node.left, node.feature * WALKERS
                flags[index] = node.default_left * _DEFAULT_LEFT | (node.set_words > 0) * _IS_SET
                levels[step.left], levels[step.left + 1] = levels[index] + 1, levels[index] + 1
        deepest = max(deepest, depths[tree])
    return deepest


def prepare(forest: Forest) -> dict[str, Any]:
    """The fields of `Trees` that come from the forest."""
    count, depths = len(forest.nodes), np.empty(forest.n_trees, np.int64)
    steps, values, levels = np.empty(count, STEP), np.empty(count), np.empty(count, np.int32)
    flags, set_tests = np.empty(count, np.uint8), forest.nodes
    if len(forest.sets) and forest.n_trees > 1:
        set_tests = np.frombuffer(bytearray(set_tests.tobytes()), NODE)
        set_tests["set_start"] += np.repeat(forest.set_starts[:-1], np.diff(forest.starts))
    return {
        "max_depth": _make_steps(forest.nodes, forest.starts, steps, flags, values, depths, levels),
        "steps": steps,
        "flags": flags,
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


@helper
def fill_tiles(batch: Batch, n_features: int, first: int, count: int, tiles: Ints) -> bool:
    """Writes the keys of dense rows as (rows / 8, features, 8). Returns whether any is missing."""
    has_missing, feature_step = False, batch.feature_step
    for start in range(0, count, WALKERS):
        # A last tile that is short of rows repeats the last.
        rows, tile = batch.values[(first + start) * batch.row_step :], tiles[start * n_features :]
        last, floats = (count - 1 - start) * batch.row_step, reinterpret(tile, np.float64)
        n_square = n_features & -WALKERS if (feature_step == 1) & (start + WALKERS <= count) else 0
        for feature in range(0, n_square, WALKERS):
            transpose(rows[feature:], batch.row_step, floats[feature * WALKERS :])
        for feature in range(n_square, n_features):
            for row in range(WALKERS):
                floats[feature * WALKERS + row] = rows[
                    feature * feature_step + min(row * batch.row_step, last)
                ]
        for cell in range(n_features * WALKERS):
            has_missing |= floats[cell] != floats[cell]
            tile[cell] = _key(floats[cell])
    return has_missing


@inline
def _step(trees: Trees, node: int, keys: Ints, lane: int, mode: int) -> int:
    """`goes_right`, for keys."""
    step = trees.steps[node]
    key = keys[step.column // WALKERS] if mode == _ONE_ROW else keys[step.column + lane]
    flags = 0 if mode == _PLAIN_ROWS else trees.flags[node]
    if trees.has_sets and flags & _IS_SET:  # the key of a code or of NaN has its float's bits
        value = float_from_bits(key ^ ZERO_KEY)
        return step.left + goes_right(trees.set_tests[node], trees.sets, value)
    wrap = np.uint64(flags & _DEFAULT_LEFT)
    return step.left + (np.uint64(step.highest_left) + wrap < np.uint64(key) + wrap)


@inline
def _descend(trees: Trees, keys: Ints, depth: int, at: Ints, count: int, mode: int) -> None:
    """Takes `count` lanes from their nodes to leaves. `at` has room up to a multiple of eight."""
    for lane in range(count, (count + WALKERS - 1) & -WALKERS):
        at[lane] = len(trees.steps) - 1  # a leaf
    for lane in range(0, count, WALKERS):
        own, tile = at[lane:], keys if mode == _ONE_ROW else keys[lane * trees.n_features :]
        a, b, c, d, e, f, g, h = own[0], own[1], own[2], own[3], own[4], own[5], own[6], own[7]
        total = -1
        for level in range(depth):
            a, b = _step(trees, a, tile, 0, mode), _step(trees, b, tile, 1, mode)
            c, d = _step(trees, c, tile, 2, mode), _step(trees, d, tile, 3, mode)
            e, f = _step(trees, e, tile, 4, mode), _step(trees, f, tile, 5, mode)
            g, h = _step(trees, g, tile, 6, mode), _step(trees, h, tile, 7, mode)
            if level >= 8:
                # Most rows leave a deep tree early. Children come after their parents, so if the
                # sum is as it was, no lane has moved.
                before, total = total, a + b + c + d + e + f + g + h
                if total == before:
                    break
        own[0], own[1], own[2], own[3], own[4], own[5], own[6], own[7] = a, b, c, d, e, f, g, h


@helper
def descend(trees: Trees, tiles: Ints, has_missing: bool, depth: int, at: Ints, count: int) -> None:
    """Walks the rows of some tiles, each from its node in `at`."""
    if has_missing | trees.has_sets:
        _descend(trees, tiles, depth, at, count, _ROWS)
    else:
        _descend(trees, tiles, depth, at, count, _PLAIN_ROWS)


@inline
def add_leaves(trees: Trees, tree: int, at: Ints, batch: Batch, first_row: int) -> None:
    margins, values = (
        batch.margins[trees.outputs[tree] * batch.output_step + first_row :],
        trees.values,
    )
    for row in range(len(at)):
        margins[row] += values[at[row]]


@helper
def _walk_row(trees: Trees, keys: Ints, at: Ints, margins: Floats, output_step: int) -> None:
    for tree in range(len(trees.outputs)):
        at[tree] = trees.starts[tree]
    _descend(trees, keys, trees.max_depth, at, len(trees.outputs), _ONE_ROW)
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
    tiles = batch.keys[thread * batch.keys_per_thread :]
    has_missing = fill_tiles(batch, trees.n_features, first, count, tiles)
    at = batch.lanes[thread * batch.lanes_per_thread :]
    # A wide block is slow to arrive from memory, so a share of the next is sent for at each tree.
    following = batch.values[(first + count) * batch.row_step :]
    share = count * batch.row_step // n_trees + 1 if n_trees > WALKERS else 0
    for tree in range(n_trees):
        for value in range(tree * share, (tree + 1) * share, _VALUES_PER_LINE):
            prefetch(following, value)
        root = trees.starts[tree]
        for row in range(count):
            at[row] = root
        descend(trees, tiles, has_missing, trees.depths[tree], at, count)
        add_leaves(trees, tree, at[:count], batch, first)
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
