"""Prediction by walking from node to node.

One walk is a chain of loads, each waiting for the last. So many walks take a step in turn: those
of many rows down one tree, or of one row down many trees.
"""

import numpy as np

from xgb_numba.jit.buffers import Bytes, Floats, Ints, Records
from xgb_numba.jit.decorators import helper, inline, kernel, task
from xgb_numba.jit.keys import NAN_KEY, key_of
from xgb_numba.jit.structs import Struct
from xgb_numba.model.nodes import goes_right
from xgb_numba.predict.steps import DEFAULT_LEFT, IS_SET, Trees, code_of
from xgb_numba.predict.tiles import TILE_ROWS, Batch, fill_tiles

_TOGETHER = 64
_SURE_LEVELS = 8  # below these, most rows have left a tree, so it pays to ask whether all have

# What the walks are of, and whether they are plain: with nothing missing, and no sets.
_ROWS, _ONE_ROW, _PLAIN = 0, 1, 2


class Walk(Struct):
    trees: Trees
    batch: Batch


@inline
def _step(trees: Trees, steps: Records, flags: Bytes, node: int, key: int, mode: int) -> int:
    """`goes_right`, for keys."""
    step, flag = steps[node], 0 if mode & _PLAIN else flags[node]
    if trees.has_sets and flag & IS_SET:
        return step.left + goes_right(trees.set_tests[node], trees.sets, code_of(trees, key))
    # The key of a missing value is the largest. One more wraps it round to the smallest.
    wrap = np.uint64(flag & DEFAULT_LEFT)
    return step.left + (np.uint64(np.int64(step.highest_left)) + wrap < np.uint64(key) + wrap)


@inline
def _step_all(trees: Trees, keys: Ints, at: Ints, mode: int) -> None:
    steps, flags, n_slots = trees.steps, trees.flags, trees.n_slots
    for start in range(0, len(at), TILE_ROWS):
        own, tile = at[start:], keys[start * n_slots :]
        for lane in range(TILE_ROWS):
            column = steps[own[lane]].column
            key = keys[column // TILE_ROWS] if mode & _ONE_ROW else tile[column + lane]
            own[lane] = _step(trees, steps, flags, own[lane], key, mode)


@inline
def _descend(trees: Trees, keys: Ints, depth: int, at: Ints, count: int, mode: int) -> None:
    """Takes `count` walks from their nodes to leaves. `at` has room up to a multiple of eight."""
    whole = (count + TILE_ROWS - 1) & -TILE_ROWS
    for lane in range(count, whole):
        at[lane] = at[0]
    for first in range(0, count, _TOGETHER):
        own, total = at[first : min(first + _TOGETHER, whole)], -1
        for level in range(depth):
            _step_all(trees, keys if mode & _ONE_ROW else keys[first * trees.n_slots :], own, mode)
            if level >= _SURE_LEVELS:
                # Children come after their parents, so if the sum is as it was, none has moved.
                before, total = total, 0
                for lane in range(len(own)):
                    total += own[lane]
                if total == before:
                    break


@helper
def descend(trees: Trees, tiles: Ints, has_missing: bool, depth: int, at: Ints, count: int) -> None:
    """Walks the rows of some tiles, each from its node in `at`."""
    if has_missing | trees.has_sets:
        _descend(trees, tiles, depth, at, count, _ROWS)
    else:
        _descend(trees, tiles, depth, at, count, _ROWS | _PLAIN)


@inline
def add_leaves(trees: Trees, tree: int, at: Ints, batch: Batch, first_row: int) -> None:
    margins = batch.margins[trees.outputs[tree] * batch.output_step + first_row :]
    values = trees.values
    for row in range(len(at)):
        margins[row] += values[at[row]]


@helper
def _walk_row(
    trees: Trees, keys: Ints, has_missing: bool, at: Ints, margins: Floats, output_step: int
) -> None:
    starts, outputs, values = trees.starts, trees.outputs, trees.values
    for tree in range(len(outputs)):
        at[tree] = starts[tree]
    if has_missing | trees.has_sets:
        _descend(trees, keys, trees.max_depth, at, len(outputs), _ONE_ROW)
    else:
        _descend(trees, keys, trees.max_depth, at, len(outputs), _ONE_ROW | _PLAIN)
    # A margin stays in a register for as long as the trees add to the same one.
    output, margin = 0, margins[0]
    for tree in range(len(outputs)):
        if outputs[tree] != output:
            margins[output * output_step], output = margin, outputs[tree]
            margin = margins[output * output_step]
        margin += values[at[tree]]
    margins[output * output_step] = margin


@kernel
def walk_one_row(trees: Trees, values: Floats, scratch: Ints, margins: Floats) -> None:
    has_missing = False
    for slot in range(trees.n_slots):
        scratch[slot] = key_of(values[trees.features[slot]])
        has_missing |= scratch[slot] == NAN_KEY
    _walk_row(trees, scratch, has_missing, scratch[trees.n_slots :], margins, 1)


@task
def walk_dense(job: Walk, index: int, thread: int) -> None:
    trees, batch, first = job.trees, job.batch, index * job.batch.block_rows
    count, n_trees = min(batch.block_rows, batch.n_rows - first), len(trees.outputs)
    tiles = batch.keys[thread * batch.keys_per_thread :]
    at = batch.nodes[thread * batch.nodes_per_thread :]
    has_missing = fill_tiles(batch, trees.features[: trees.n_slots], first, count, tiles)
    for tree in range(n_trees):
        root = trees.starts[tree]
        for row in range(count):
            at[row] = root
        descend(trees, tiles, has_missing, trees.depths[tree], at, count)
        add_leaves(trees, tree, at[:count], batch, first)
        for row in range(count if len(batch.leaves) else 0):
            batch.leaves[(first + row) * n_trees + tree] = at[row] - root


@task
def walk_sparse(job: Walk, index: int, thread: int) -> None:
    """Between rows, every slot holds the key of the table's fill."""
    trees, batch, n_trees = job.trees, job.batch, len(job.trees.outputs)
    keys = batch.keys[thread * batch.keys_per_thread :]
    at = batch.nodes[thread * batch.nodes_per_thread :]
    features, values, slots, fill = batch.features, batch.values, trees.slots, batch.fill_key
    for row in range(index * batch.block_rows, min((index + 1) * batch.block_rows, batch.n_rows)):
        entries = range(batch.row_starts[row], batch.row_starts[row + 1])
        has_missing = fill == NAN_KEY
        for entry in entries:
            keys[slots[features[entry]]] = key_of(values[entry])
            has_missing |= values[entry] != values[entry]
        _walk_row(trees, keys, has_missing, at, batch.margins[row:], batch.output_step)
        for entry in entries:
            keys[slots[features[entry]]] = fill
        for tree in range(n_trees if len(batch.leaves) else 0):
            batch.leaves[row * n_trees + tree] = at[tree] - trees.starts[tree]
