"""Prediction by walking from node to node.

One walk is a chain of loads, each waiting for the last. So many walks take a step in turn, and
their waits overlap: those of many rows down one tree, or those of one row down many trees.
"""

import numpy as np

from xgb_numba.jit.buffers import Bytes, Floats, Ints, Records
from xgb_numba.jit.decorators import helper, inline, kernel, task
from xgb_numba.jit.keys import NAN_KEY, key_of
from xgb_numba.jit.maths import ceil_div
from xgb_numba.jit.structs import Struct
from xgb_numba.model.nodes import goes_right
from xgb_numba.predict.compact_forest import DEFAULT_LEFT, IS_SET, CompactForest, category_code
from xgb_numba.predict.tiles import TILE_ROWS, Batch, fill_tiles

_WALKS_AT_ONCE = 64
# Below this level most walks have ended, so it pays to ask whether all of them have.
_FIRST_CHECKED_LEVEL = 8

# The bits of a `mode`. Callers pass it as a constant, so each mode compiles to a loop of its own.
_MANY_ROWS = 0  # the walks are those of many rows down one tree, and the keys are tiles
_ONE_ROW = 1  # they are those of one row down many trees, with a key for each used feature
_NO_FLAGS = 2  # no value is missing and no split has a set, so flags need not be read


class Walk(Struct):
    forest: CompactForest
    batch: Batch


@inline
def _next_node(
    forest: CompactForest, nodes: Records, flags: Bytes, index: int, key: int, mode: int
) -> int:
    """The child that a key goes to. This is `goes_right`, restated for keys."""
    node = nodes[index]
    flag = 0 if mode & _NO_FLAGS else flags[index]
    if forest.has_sets and flag & IS_SET:
        code = category_code(forest, key)
        return node.left + goes_right(forest.full_nodes[index], forest.sets, code)
    # The key of a missing value is the largest, so it goes right. Where it should go left, adding
    # one to both sides wraps it round to the smallest and keeps the order of all other keys.
    wrap = np.uint64(flag & DEFAULT_LEFT)
    highest_left = np.uint64(np.int64(node.highest_left))
    return node.left + (highest_left + wrap < np.uint64(key) + wrap)


@inline
def _step_all(forest: CompactForest, keys: Ints, positions: Ints, mode: int) -> None:
    """Moves each walk down one level."""
    nodes, flags, n_used = forest.nodes, forest.flags, forest.n_used
    for start in range(0, len(positions), TILE_ROWS):
        eight = positions[start:]
        for walk in range(TILE_ROWS):
            offset = nodes[eight[walk]].tile_offset
            if mode & _ONE_ROW:
                key = keys[offset // TILE_ROWS]
            else:
                key = keys[start * n_used + offset + walk]
            eight[walk] = _next_node(forest, nodes, flags, eight[walk], key, mode)


@inline
def _descend(
    forest: CompactForest, keys: Ints, n_levels: int, positions: Ints, n_walks: int, mode: int
) -> None:
    """Takes walks from their `positions` to leaves. That array has room for a multiple of eight."""
    n_padded = ceil_div(n_walks, TILE_ROWS) * TILE_ROWS
    for walk in range(n_walks, n_padded):
        positions[walk] = positions[0]
    for first in range(0, n_walks, _WALKS_AT_ONCE):
        group = positions[first : min(first + _WALKS_AT_ONCE, n_padded)]
        group_keys = keys if mode & _ONE_ROW else keys[first * forest.n_used :]
        previous_total = -1
        for level in range(n_levels):
            _step_all(forest, group_keys, group, mode)
            if level >= _FIRST_CHECKED_LEVEL:
                # Children come after their parents, so if the total is as it was, no walk moved.
                total = 0
                for walk in range(len(group)):
                    total += group[walk]
                if total == previous_total:
                    break
                previous_total = total


@helper
def descend_rows(
    forest: CompactForest,
    tiles: Ints,
    has_missing: bool,
    n_levels: int,
    positions: Ints,
    n_rows: int,
) -> None:
    """Walks the rows of some tiles down one tree, each from its node in `positions`."""
    if has_missing | forest.has_sets:
        _descend(forest, tiles, n_levels, positions, n_rows, _MANY_ROWS)
    else:
        _descend(forest, tiles, n_levels, positions, n_rows, _MANY_ROWS | _NO_FLAGS)


@inline
def add_leaves(
    forest: CompactForest, tree: int, leaves: Ints, counted_from: int, batch: Batch, first_row: int
) -> None:
    """Adds the value of each row's leaf to its margin. Leaves are counted from the given node."""
    leaf_size = forest.leaf_size if forest.has_vector_leaves else 1
    for place in range(leaf_size):
        margins = batch.margins[(forest.outputs[tree] + place) * batch.output_stride + first_row :]
        values = forest.values[counted_from * leaf_size + place :]
        for row in range(len(leaves)):
            margins[row] += values[leaves[row] * leaf_size]


@inline
def _add_vector_leaves(
    forest: CompactForest, leaves: Ints, margins: Floats, output_stride: int
) -> None:
    """Adds one row's leaf of each tree to all its margins."""
    values, leaf_size = forest.values, forest.leaf_size
    for output in range(leaf_size):
        margin = margins[output * output_stride]
        for tree in range(len(leaves)):
            margin += values[leaves[tree] * leaf_size + output]
        margins[output * output_stride] = margin


@helper
def _walk_row(
    forest: CompactForest,
    keys: Ints,
    has_missing: bool,
    positions: Ints,
    margins: Floats,
    output_stride: int,
) -> None:
    """Walks one row down every tree, and adds its leaves to its margins."""
    roots, outputs, values = forest.roots, forest.outputs, forest.values
    n_trees = len(outputs)
    for tree in range(n_trees):
        positions[tree] = roots[tree]
    if has_missing | forest.has_sets:
        _descend(forest, keys, forest.max_depth, positions, n_trees, _ONE_ROW)
    else:
        _descend(forest, keys, forest.max_depth, positions, n_trees, _ONE_ROW | _NO_FLAGS)

    if forest.has_vector_leaves:
        _add_vector_leaves(forest, positions[:n_trees], margins, output_stride)
        return
    # A margin stays in a register for as long as the trees add to the same one.
    output = 0
    margin = margins[0]
    for tree in range(n_trees):
        if outputs[tree] != output:
            margins[output * output_stride] = margin
            output = outputs[tree]
            margin = margins[output * output_stride]
        margin += values[positions[tree]]
    margins[output * output_stride] = margin


@kernel
def walk_few_rows(forest: CompactForest, values: Floats, scratch: Ints, margins: Floats) -> None:
    """Predicts the rows of a C-ordered array one by one. `margins` is (outputs, rows).

    `scratch` has room for a row's keys and then its positions.
    """
    n_features = len(forest.used_index)
    n_rows = len(values) // n_features
    keys, positions = scratch, scratch[forest.n_used :]
    for row in range(n_rows):
        has_missing = False
        for used in range(forest.n_used):
            keys[used] = key_of(values[row * n_features + forest.used_features[used]])
            has_missing |= keys[used] == NAN_KEY
        _walk_row(forest, keys, has_missing, positions, margins[row:], n_rows)


@task
def walk_dense(job: Walk, block: int, thread: int) -> None:
    """Predicts a block of dense rows, a tree at a time."""
    forest, batch = job.forest, job.batch
    n_trees = len(forest.outputs)
    first_row = block * batch.block_rows
    n_rows = min(batch.block_rows, batch.n_rows - first_row)
    tiles = batch.keys[thread * batch.keys_per_thread :]
    positions = batch.positions[thread * batch.positions_per_thread :]
    has_missing = fill_tiles(batch, forest.used_features[: forest.n_used], first_row, n_rows, tiles)
    for tree in range(n_trees):
        root = forest.roots[tree]
        for row in range(n_rows):
            positions[row] = root
        descend_rows(forest, tiles, has_missing, forest.depths[tree], positions, n_rows)
        add_leaves(forest, tree, positions[:n_rows], 0, batch, first_row)
        if len(batch.leaves):
            for row in range(n_rows):
                batch.leaves[(first_row + row) * n_trees + tree] = positions[row] - root


@task
def walk_sparse(job: Walk, block: int, thread: int) -> None:
    """Predicts a block of sparse rows, a row at a time. Between rows, every key is the fill's."""
    forest, batch = job.forest, job.batch
    n_trees = len(forest.outputs)
    keys = batch.keys[thread * batch.keys_per_thread :]
    positions = batch.positions[thread * batch.positions_per_thread :]
    features, values, used_index = batch.entry_features, batch.values, forest.used_index
    fill_key = batch.fill_key
    first_row = block * batch.block_rows
    for row in range(first_row, min(first_row + batch.block_rows, batch.n_rows)):
        entries = range(batch.row_starts[row], batch.row_starts[row + 1])
        has_missing = fill_key == NAN_KEY
        for entry in entries:
            keys[used_index[features[entry]]] = key_of(values[entry])
            has_missing |= values[entry] != values[entry]
        _walk_row(forest, keys, has_missing, positions, batch.margins[row:], batch.output_stride)
        for entry in entries:
            keys[used_index[features[entry]]] = fill_key
        if len(batch.leaves):
            for tree in range(n_trees):
                batch.leaves[row * n_trees + tree] = positions[tree] - forest.roots[tree]
