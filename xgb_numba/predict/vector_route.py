"""Prediction for many rows: the top splits of each tree are tested on 32 rows at once, in bytes.

Three levels of a tree make a *subtree*, whose seven tests choose one of eight ways out without a
branch. The top six levels are one upper subtree and eight lower ones, with 64 *exits* in all:

                      1
                2           3               the upper subtree chooses exit 0, 8, 16, ... or 56
             4     5     6     7
            8 9  10 11 12 13 14 15          the subtree below each of these adds 0 to 7

Rows walk whatever lies deeper than an exit.
"""

from typing import Any

import numpy as np

from xgb_numba.jit.buffers import Bytes, Floats, Ints, Records
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.lanes import BYTE_LANES, load, repeat, store, where
from xgb_numba.jit.maths import ceil_div
from xgb_numba.jit.structs import Struct
from xgb_numba.predict.byte_columns import HIGHEST_BYTE, ByteColumns, fill_columns
from xgb_numba.predict.compact_forest import CompactForest
from xgb_numba.predict.tiles import Batch, fill_tiles
from xgb_numba.predict.walk import add_leaves, descend_rows

SUBTREE_LEVELS = 3
SUBTREE_WAYS = 2**SUBTREE_LEVELS
TOP_LEVELS = 2 * SUBTREE_LEVELS
N_EXITS = 2**TOP_LEVELS
# The leaves of this many trees are added to a margin between its load and its store.
TREES_AT_ONCE = 4

# `start` is where the test's column starts in a block. A leaf has the limit HIGHEST_BYTE, which
# sends every row left.
TEST = np.dtype([("start", np.int32), ("mask", np.int8), ("limit", np.int8)], align=True)


class VectorPlan(Struct):
    forest: CompactForest
    columns: ByteColumns
    n_lower_subtrees: int  # 8, or 0 where no tree is deep enough to have any
    tests: Records  # TEST (trees, N_EXITS), numbered as in the drawing
    exit_nodes: Ints  # (trees, N_EXITS): the node that each exit leads to
    exit_values: Floats  # (leaf_size, trees, N_EXITS): and that node's values


class VectorJob(Struct):
    plan: VectorPlan
    batch: Batch
    column_bytes: Bytes  # (threads, columns, block_rows)
    scratch: Ints  # (threads, block_rows)
    exits: Bytes  # (threads, TREES_AT_ONCE, block_rows): the exit that each row takes


@inline
def _load_test(tests: Records, node: int, column_bytes: Bytes) -> tuple[Bytes, Any, Any]:
    """A test's column, with its mask and its limit in every lane."""
    test = tests[node]
    return column_bytes[test.start :], repeat(test.mask), repeat(test.limit)


@inline
def _choose(plan: VectorPlan, test: tuple[Bytes, Any, Any], row: int, left: Any, right: Any) -> Any:
    """For each of 32 rows, takes `left` or `right` as the test says."""
    column, mask, limit = test
    codes = load(column, row) & mask if plan.columns.has_masks else load(column, row)
    return where(codes > limit, right, left)


@inline
def _follow_subtree(
    plan: VectorPlan, tests: Records, node: int, column_bytes: Bytes, is_upper: bool, exits: Bytes
) -> None:
    """Moves the rows that have reached `node` down three levels, by updating their `exits`."""
    top = _load_test(tests, node, column_bytes)
    left = _load_test(tests, 2 * node, column_bytes)
    right = _load_test(tests, 2 * node + 1, column_bytes)
    left_left = _load_test(tests, 4 * node, column_bytes)
    left_right = _load_test(tests, 4 * node + 1, column_bytes)
    right_left = _load_test(tests, 4 * node + 2, column_bytes)
    right_right = _load_test(tests, 4 * node + 3, column_bytes)

    # The subtree's eight ways out lead to the exits `first`, `first + gap`, `first + 2 * gap`, ...
    gap = SUBTREE_WAYS if is_upper else 1
    first = repeat(np.int8(0 if is_upper else (node - SUBTREE_WAYS) * SUBTREE_WAYS))
    for row in range(0, len(exits), BYTE_LANES):
        via_left_left = _choose(plan, left_left, row, first, first + gap)
        via_left_right = _choose(plan, left_right, row, first + 2 * gap, first + 3 * gap)
        via_right_left = _choose(plan, right_left, row, first + 4 * gap, first + 5 * gap)
        via_right_right = _choose(plan, right_right, row, first + 6 * gap, first + 7 * gap)
        via_left = _choose(plan, left, row, via_left_left, via_left_right)
        via_right = _choose(plan, right, row, via_right_left, via_right_right)
        chosen = _choose(plan, top, row, via_left, via_right)
        if not is_upper:
            so_far = load(exits, row)
            chosen = where(so_far == first, chosen, so_far)
        store(exits, row, chosen)


@helper
def _find_exits(plan: VectorPlan, tree: int, column_bytes: Bytes, n_rows: int, out: Bytes) -> None:
    """Writes the exit that each row takes from the top of a tree."""
    tests = plan.tests[tree * N_EXITS :]
    exits = out[: ceil_div(n_rows, BYTE_LANES) * BYTE_LANES]
    _follow_subtree(plan, tests, 1, column_bytes, True, exits)
    for node in range(SUBTREE_WAYS, SUBTREE_WAYS + plan.n_lower_subtrees):
        if tests[node].limit != HIGHEST_BYTE:
            _follow_subtree(plan, tests, node, column_bytes, False, exits)


@helper
def _read_block(job: VectorJob, first_row: int, n_rows: int, thread: int) -> tuple[Bytes, bool]:
    """Fills a thread's tiles and columns. Returns the columns, and whether a value is missing."""
    forest, columns, batch = job.plan.forest, job.plan.columns, job.batch
    tiles = batch.keys[thread * batch.keys_per_thread :]
    column_bytes = job.column_bytes[thread * len(columns.answer_starts) * batch.block_rows :]
    scratch = job.scratch[thread * batch.block_rows :]
    has_missing = fill_tiles(batch, forest.used_features[: forest.n_used], first_row, n_rows, tiles)
    fill_columns(forest, columns, tiles, n_rows, column_bytes, scratch)
    return column_bytes, has_missing


@inline
def _add_exit_values(
    values: Floats, exits: Bytes, block_rows: int, n_trees: int, margins: Floats
) -> None:
    """Adds the leaves of some neighbouring trees to the margins of one output."""
    for row in range(len(margins)):
        margin = margins[row]
        for tree in range(n_trees):
            margin += values[tree * N_EXITS + exits[tree * block_rows + row]]
        margins[row] = margin


@task
def predict_shallow(job: VectorJob, block: int, thread: int) -> None:
    """Predicts a block of rows with a forest in which every exit is a leaf."""
    plan, batch = job.plan, job.batch
    block_rows, outputs = batch.block_rows, plan.forest.outputs
    first_row = block * block_rows
    n_rows = min(block_rows, batch.n_rows - first_row)
    exits = job.exits[thread * TREES_AT_ONCE * block_rows :]
    column_bytes, _ = _read_block(job, first_row, n_rows, thread)
    for first_tree in range(0, len(outputs), TREES_AT_ONCE):
        trees = range(first_tree, min(first_tree + TREES_AT_ONCE, len(outputs)))
        n_same_output = 0
        for tree in trees:
            _find_exits(plan, tree, column_bytes, n_rows, exits[(tree - first_tree) * block_rows :])
            n_same_output += outputs[tree] == outputs[first_tree]
        for tree in trees:
            margins = batch.margins[outputs[tree] * batch.output_stride + first_row :][:n_rows]
            values = plan.exit_values[tree * N_EXITS :]
            if n_same_output == TREES_AT_ONCE:
                _add_exit_values(values, exits, block_rows, TREES_AT_ONCE, margins)
                break
            own_exits = exits[(tree - first_tree) * block_rows :]
            _add_exit_values(values, own_exits, block_rows, 1, margins)


@task
def predict_shallow_vectors(job: VectorJob, block: int, thread: int) -> None:
    """The same for vector leaves, where the exits of each tree serve every output."""
    plan, batch = job.plan, job.batch
    block_rows, n_trees = batch.block_rows, len(plan.forest.outputs)
    first_row = block * block_rows
    n_rows = min(block_rows, batch.n_rows - first_row)
    exits = job.exits[thread * TREES_AT_ONCE * block_rows :]
    column_bytes, _ = _read_block(job, first_row, n_rows, thread)
    for first_tree in range(0, n_trees, TREES_AT_ONCE):
        count = min(TREES_AT_ONCE, n_trees - first_tree)
        for place in range(count):
            _find_exits(plan, first_tree + place, column_bytes, n_rows, exits[place * block_rows :])
        for output in range(plan.forest.leaf_size):
            margins = batch.margins[output * batch.output_stride + first_row :][:n_rows]
            values = plan.exit_values[(output * n_trees + first_tree) * N_EXITS :]
            if count == TREES_AT_ONCE:  # As a constant, it lets the compiler unroll the loop.
                _add_exit_values(values, exits, block_rows, TREES_AT_ONCE, margins)
            else:
                _add_exit_values(values, exits, block_rows, count, margins)


@task
def predict_deep(job: VectorJob, block: int, thread: int) -> None:
    """Predicts a block of rows, which walk on from the exits that they take."""
    plan, batch, forest = job.plan, job.batch, job.plan.forest
    first_row = block * batch.block_rows
    n_rows = min(batch.block_rows, batch.n_rows - first_row)
    exits = job.exits[thread * TREES_AT_ONCE * batch.block_rows :]
    tiles = batch.keys[thread * batch.keys_per_thread :]
    positions = batch.positions[thread * batch.positions_per_thread :]
    column_bytes, has_missing = _read_block(job, first_row, n_rows, thread)
    for tree in range(len(forest.outputs)):
        _find_exits(plan, tree, column_bytes, n_rows, exits)
        exit_nodes = plan.exit_nodes[tree * N_EXITS :]
        for row in range(n_rows):
            positions[row] = exit_nodes[exits[row]]
        n_levels = forest.depths[tree] - TOP_LEVELS
        descend_rows(forest, tiles, has_missing, n_levels, positions, n_rows)
        add_leaves(forest, tree, positions[:n_rows], batch, first_row)
