"""Prediction for many rows: the top splits of each tree are tested on 64 rows at once, in bytes.

Three levels of a tree make a *subtree*, whose seven tests choose one of eight ways out without a
branch. The top six levels are one upper subtree and eight lower ones, with 64 *exits* in all:

                      1
                2           3               the upper subtree chooses exit 0, 8, 16, ... or 56
             4     5     6     7
            8 9  10 11 12 13 14 15          the subtree below each of these adds 0 to 7

A symmetric tree asks only six distinct tests, so their answers serve as the six bits of its exit.

Rows walk whatever lies deeper than an exit: by bytes if the plan has a test for every node, and
otherwise by keys.
"""

from typing import Any, NamedTuple

import numpy as np

from xgb_numba.jit.buffers import Bytes, Floats, Ints, Records
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.lanes import BYTE_LANES, LANES, load, repeat, store, where
from xgb_numba.jit.maths import ceil_div
from xgb_numba.jit.structs import Const, Struct
from xgb_numba.predict.byte_columns import HIGHEST_BYTE, ByteColumns, fill_columns
from xgb_numba.predict.byte_walk import ByteSteps, ByteWalk, walk_by_bytes
from xgb_numba.predict.compact_forest import CompactForest
from xgb_numba.predict.tiles import Batch, fill_tiles
from xgb_numba.predict.walk import add_leaves, descend_rows

SUBTREE_LEVELS = 3
SUBTREE_WAYS = 2**SUBTREE_LEVELS
TOP_LEVELS = 2 * SUBTREE_LEVELS
N_EXITS = 2**TOP_LEVELS
# The leaves of this many trees are added to a margin between its load and its store.
TREES_AT_ONCE = 4

# A leaf has the limit HIGHEST_BYTE, which sends every row left, to itself.
TEST = np.dtype(
    [
        ("start", np.int32),  # where its column starts in a block
        ("mask", np.int8),
        ("limit", np.int8),
        ("padding", np.int16),  # so that a test can be compared as one word
    ]
)


class VectorPlan(Struct):
    forest: CompactForest
    columns: ByteColumns
    steps: ByteSteps  # They are empty if only the top has tests.
    top_tests: Records  # TEST (trees, N_EXITS), numbered as in the drawing
    # For each tree: whether its top has at most six distinct tests. If so, only those are listed.
    has_few_tests: Bytes
    exit_nodes: Ints  # (trees, N_EXITS): the node that each exit leads to
    exit_values: Floats  # (trees, N_EXITS, exit_width): and that node's values
    exit_width: int  # 1, or the size of a vector leaf in whole lanes
    # It is 0 in a shallow forest, and otherwise 8. As a constant it would have the loop over them
    # unrolled, which is slower.
    n_lower_subtrees: int
    is_deep: Const[bool]  # whether any tree goes on below its exits


class VectorJob(Struct):
    plan: VectorPlan
    batch: Batch
    column_bytes: Bytes  # (threads, columns, block_rows)
    scratch: Ints  # (threads, block_rows)
    exits: Bytes  # (threads, TREES_AT_ONCE, block_rows): the exit that each row takes
    sums: Floats  # (threads, block_rows, exit_width): scratch space for vector leaves


@inline
def _load_test(tests: Records, node: int, column_bytes: Bytes) -> tuple[Bytes, Any, Any]:
    """A test's column, with its mask and its limit in every lane."""
    test = tests[node]
    return column_bytes[test.start :], repeat(test.mask), repeat(test.limit)


@inline
def _choose(plan: VectorPlan, test: tuple[Bytes, Any, Any], row: int, left: Any, right: Any) -> Any:
    """For each of 64 rows, takes `left` or `right` as the test says."""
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


@inline
def _answer_few_tests(plan: VectorPlan, tests: Records, column_bytes: Bytes, exits: Bytes) -> None:
    """Each of six tests gives one bit of the exit."""
    for row in range(0, len(exits), BYTE_LANES):
        chosen = repeat(np.int8(0))
        for bit in range(TOP_LEVELS):
            test = _load_test(tests, bit, column_bytes)
            chosen = _choose(plan, test, row, chosen, chosen + (1 << bit))
        store(exits, row, chosen)


@helper
def _find_exits(plan: VectorPlan, tree: int, column_bytes: Bytes, n_rows: int, out: Bytes) -> None:
    """Writes the exit that each row takes from the top of a tree."""
    tests = plan.top_tests[tree * N_EXITS :]
    exits = out[: ceil_div(n_rows, BYTE_LANES) * BYTE_LANES]
    if plan.has_few_tests[tree]:
        _answer_few_tests(plan, tests, column_bytes, exits)
        return
    _follow_subtree(plan, tests, 1, column_bytes, True, exits)
    for node in range(SUBTREE_WAYS, SUBTREE_WAYS + plan.n_lower_subtrees):
        if tests[node].limit != HIGHEST_BYTE:
            _follow_subtree(plan, tests, node, column_bytes, False, exits)


class _Block(NamedTuple):
    """The rows of one task, as its thread has read them."""

    first_row: int
    n_rows: int
    tiles: Ints
    has_missing: bool
    column_bytes: Bytes


@inline
def _read_block(job: VectorJob, block: int, thread: int) -> _Block:
    forest, columns, batch = job.plan.forest, job.plan.columns, job.batch
    first_row = block * batch.block_rows
    n_rows = min(batch.block_rows, batch.n_rows - first_row)
    tiles = batch.keys[thread * batch.keys_per_thread :]
    column_bytes = job.column_bytes[thread * len(columns.answer_starts) * batch.block_rows :]
    scratch = job.scratch[thread * batch.block_rows :]
    has_missing = fill_tiles(batch, forest.used_features[: forest.n_used], first_row, n_rows, tiles)
    fill_columns(forest, columns, tiles, n_rows, column_bytes, scratch)
    return _Block(first_row, n_rows, tiles, has_missing, column_bytes)


@inline
def _add_exit_values(
    job: VectorJob, rows: _Block, first_tree: int, count: int, exits: Bytes
) -> None:
    """Adds the leaves of some neighbouring trees, which end at their exits and share an output."""
    batch, block_rows = job.batch, job.batch.block_rows
    output = job.plan.forest.outputs[first_tree]
    margins = batch.margins[output * batch.output_stride + rows.first_row :]
    values = job.plan.exit_values[first_tree * N_EXITS :]
    for row in range(rows.n_rows):
        margin = margins[row]
        for tree in range(count):
            margin += values[tree * N_EXITS + exits[tree * block_rows + row]]
        margins[row] = margin


@inline
def _add_deep_leaves(job: VectorJob, rows: _Block, tree: int, exits: Bytes, thread: int) -> None:
    """Walks the rows on from their exits, and adds the leaves that they reach."""
    plan, batch, forest = job.plan, job.batch, job.plan.forest
    positions = batch.positions[thread * batch.positions_per_thread :]
    exit_nodes = plan.exit_nodes[tree * N_EXITS :]
    n_levels = forest.depths[tree] - TOP_LEVELS
    counted_from = 0  # the node of the forest that position 0 stands for
    if len(plan.steps.steps) > 0:
        counted_from = forest.roots[tree]
        tree_walk = ByteWalk(plan.steps, counted_from, exit_nodes, n_levels)
        padded_exits = exits[: ceil_div(rows.n_rows, LANES) * LANES]
        walk_by_bytes(forest, tree, tree_walk, rows.column_bytes, padded_exits, positions)
    else:
        for row in range(rows.n_rows):
            positions[row] = exit_nodes[exits[row]]
        descend_rows(forest, rows.tiles, rows.has_missing, n_levels, positions, rows.n_rows)
    add_leaves(forest, tree, positions[: rows.n_rows], counted_from, batch, rows.first_row)


@inline
def _has_plain_exits(plan: VectorPlan, tree: int) -> bool:
    """Whether each of a tree's exits is a leaf of one value, which `_add_exit_values` can add."""
    return not plan.forest.has_vector_leaves and plan.forest.depths[tree] <= TOP_LEVELS


@task
def predict_by_vectors(job: VectorJob, block: int, thread: int) -> None:
    """Predicts a block of rows."""
    plan, block_rows, outputs = job.plan, job.batch.block_rows, job.plan.forest.outputs
    exits = job.exits[thread * TREES_AT_ONCE * block_rows :]
    rows = _read_block(job, block, thread)
    for first in range(0, len(outputs), TREES_AT_ONCE):
        trees = range(first, min(first + TREES_AT_ONCE, len(outputs)))
        n_alike = 0
        for tree in trees:
            own_exits = exits[(tree - first) * block_rows :]
            _find_exits(plan, tree, rows.column_bytes, rows.n_rows, own_exits)
            n_alike += (outputs[tree] == outputs[first]) & _has_plain_exits(plan, tree)
        if n_alike == TREES_AT_ONCE:
            _add_exit_values(job, rows, first, TREES_AT_ONCE, exits)
            continue
        for tree in trees:
            own_exits = exits[(tree - first) * block_rows :]
            if plan.is_deep and not _has_plain_exits(plan, tree):
                _add_deep_leaves(job, rows, tree, own_exits, thread)
            else:
                _add_exit_values(job, rows, tree, 1, own_exits)


@inline
def _add_exit_vectors(
    job: VectorJob, first_tree: int, count: int, exits: Bytes, sums: Floats
) -> None:
    """Adds the vector leaves of some neighbouring trees to `sums`, which is (rows, exit_width)."""
    width, block_rows = job.plan.exit_width, job.batch.block_rows
    values = job.plan.exit_values[first_tree * N_EXITS * width :]
    for row in range(len(sums) // width):
        for output in range(0, width, LANES):
            total = load(sums, row * width + output)
            for tree in range(count):
                leaf = tree * N_EXITS + exits[tree * block_rows + row]
                total = total + load(values, leaf * width + output)
            store(sums, row * width + output, total)


@task
def predict_shallow_vector_leaves(job: VectorJob, block: int, thread: int) -> None:
    """The same where each exit is a vector leaf. A row's margins are added to side by side."""
    plan, batch, width = job.plan, job.batch, job.plan.exit_width
    block_rows, n_trees = batch.block_rows, len(plan.forest.outputs)
    exits = job.exits[thread * TREES_AT_ONCE * block_rows :]
    rows = _read_block(job, block, thread)
    sums = job.sums[thread * block_rows * width :][: rows.n_rows * width]
    margins, output_stride = batch.margins[rows.first_row :], batch.output_stride
    for output in range(plan.forest.leaf_size):
        for row in range(rows.n_rows):
            sums[row * width + output] = margins[output * output_stride + row]
    for first in range(0, n_trees, TREES_AT_ONCE):
        count = min(TREES_AT_ONCE, n_trees - first)
        for place in range(count):
            own_exits = exits[place * block_rows :]
            _find_exits(plan, first + place, rows.column_bytes, rows.n_rows, own_exits)
        if count == TREES_AT_ONCE:  # As a constant, it lets the compiler unroll the loop.
            _add_exit_vectors(job, first, TREES_AT_ONCE, exits, sums)
        else:
            _add_exit_vectors(job, first, count, exits, sums)
    for output in range(plan.forest.leaf_size):
        for row in range(rows.n_rows):
            margins[output * output_stride + row] = sums[row * width + output]
