"""Prediction for many rows: the top splits of each tree are tested on 32 rows at once, in bytes.

Three levels of a tree make a *fork*, whose seven tests choose one of eight exits without a
branch. A tree's top is one fork, or one with eight more below it. Rows walk whatever lies deeper.
"""

from typing import Any

import numpy as np

from xgb_numba.jit.buffers import Bytes, Floats, Ints, Records
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.lanes import BYTE_LANES, load, repeat, store, where
from xgb_numba.jit.structs import Struct
from xgb_numba.predict.byte_columns import HIGHEST, Columns, fill_columns
from xgb_numba.predict.steps import Trees
from xgb_numba.predict.tiles import Batch, fill_tiles
from xgb_numba.predict.walk import add_leaves, descend

FORK_LEVELS = 3
SWEPT_LEVELS = 2 * FORK_LEVELS
EXITS = 2**SWEPT_LEVELS
TREES_AT_ONCE = 4  # whose leaves are added to a margin between its load and its store

# In place of a split, a leaf has a limit of HIGHEST, which sends every row left.
TEST = np.dtype([("start", np.int32), ("mask", np.int8), ("limit", np.int8)], align=True)


class Plan(Struct):
    trees: Trees
    columns: Columns
    n_lower_forks: int  # 8, or 0 where no tree is deep enough
    tests: Records  # (trees, EXITS): node 1 is the root, and node k has children 2k and 2k + 1
    exits: Ints  # (trees, EXITS): the node that each exit leads to
    exit_values: Floats


class Sweep(Struct):
    plan: Plan
    batch: Batch
    block: Bytes  # (threads, columns, block_rows)
    scratch: Ints  # (threads, block_rows)
    reached: Bytes  # (threads, TREES_AT_ONCE, block_rows)


@inline
def _open(tests: Records, node: int, block: Bytes) -> tuple[Bytes, Any, Any]:
    test = tests[node]
    return block[test.start :], repeat(test.mask), repeat(test.limit)


@inline
def _choose(plan: Plan, test: tuple[Bytes, Any, Any], row: int, left: Any, right: Any) -> Any:
    column, mask, limit = test
    codes = load(column, row) & mask if plan.columns.has_masks else load(column, row)
    return where(codes > limit, right, left)


@inline
def _fork(
    plan: Plan, tests: Records, node: int, block: Bytes, first: int, step: int, reached: Bytes
) -> None:
    """Rows that are at exit `first` move on by as many steps as the number of their exit here."""
    root = _open(tests, node, block)
    left, right = _open(tests, 2 * node, block), _open(tests, 2 * node + 1, block)
    a, b = _open(tests, 4 * node, block), _open(tests, 4 * node + 1, block)
    c, d = _open(tests, 4 * node + 2, block), _open(tests, 4 * node + 3, block)
    start = repeat(np.int8(first))
    for row in range(0, len(reached), BYTE_LANES):
        via_a = _choose(plan, a, row, start, start + step)
        via_b = _choose(plan, b, row, start + 2 * step, start + 3 * step)
        via_c = _choose(plan, c, row, start + 4 * step, start + 5 * step)
        via_d = _choose(plan, d, row, start + 6 * step, start + 7 * step)
        halves = _choose(plan, left, row, via_a, via_b), _choose(plan, right, row, via_c, via_d)
        chosen = _choose(plan, root, row, halves[0], halves[1])
        store(
            reached,
            row,
            chosen if step > 1 else where(load(reached, row) == start, chosen, load(reached, row)),
        )


@helper
def _sweep_tree(plan: Plan, tree: int, block: Bytes, exits: Bytes, count: int) -> None:
    tests, reached = plan.tests[tree * EXITS :], exits[: (count + BYTE_LANES - 1) & -BYTE_LANES]
    _fork(plan, tests, 1, block, 0, 8, reached)
    for fork in range(plan.n_lower_forks):
        if tests[8 + fork].limit != HIGHEST:
            _fork(plan, tests, 8 + fork, block, 8 * fork, 1, reached)


@helper
def _fill_block(job: Sweep, first: int, count: int, thread: int) -> tuple[Bytes, bool]:
    """Returns the columns of some rows, and whether their tiles have a missing value."""
    trees, columns, batch = job.plan.trees, job.plan.columns, job.batch
    tiles = batch.keys[thread * batch.keys_per_thread :]
    block = job.block[thread * len(columns.forms) * batch.block_rows :]
    has_missing = fill_tiles(batch, trees.features[: trees.n_slots], first, count, tiles)
    fill_columns(trees, columns, tiles, count, block, job.scratch[thread * batch.block_rows :])
    return block, has_missing


@inline
def _add_exits(
    values: Floats, reached: Bytes, block_rows: int, n_trees: int, margins: Floats
) -> None:
    for row in range(len(margins)):
        margin = margins[row]
        for tree in range(n_trees):
            margin += values[tree * EXITS + reached[tree * block_rows + row]]
        margins[row] = margin


@task
def sweep(job: Sweep, index: int, thread: int) -> None:
    """For forests that end within the swept levels."""
    plan, batch, size, outputs = job.plan, job.batch, job.batch.block_rows, job.plan.trees.outputs
    first, reached = index * size, job.reached[thread * TREES_AT_ONCE * size :]
    count = min(size, batch.n_rows - first)
    block, _ = _fill_block(job, first, count, thread)
    for lead in range(0, len(outputs), TREES_AT_ONCE):
        trees, n_alike = range(lead, min(lead + TREES_AT_ONCE, len(outputs))), 0
        for tree in trees:
            _sweep_tree(plan, tree, block, reached[(tree - lead) * size :], count)
            n_alike += outputs[tree] == outputs[lead]
        for tree in trees:
            margins = batch.margins[outputs[tree] * batch.output_step + first :][:count]
            values, own = plan.exit_values[tree * EXITS :], reached[(tree - lead) * size :]
            if n_alike == TREES_AT_ONCE:
                _add_exits(values, own, size, TREES_AT_ONCE, margins)
                break
            _add_exits(values, own, size, 1, margins)


@task
def sweep_and_walk(job: Sweep, index: int, thread: int) -> None:
    plan, batch, size, trees = job.plan, job.batch, job.batch.block_rows, job.plan.trees
    first, reached = index * size, job.reached[thread * TREES_AT_ONCE * size :]
    count = min(size, batch.n_rows - first)
    block, has_missing = _fill_block(job, first, count, thread)
    tiles = batch.keys[thread * batch.keys_per_thread :]
    at = batch.nodes[thread * batch.nodes_per_thread :]
    for tree in range(len(trees.outputs)):
        _sweep_tree(plan, tree, block, reached, count)
        exits = plan.exits[tree * EXITS :]
        for row in range(count):
            at[row] = exits[reached[row]]
        descend(trees, tiles, has_missing, trees.depths[tree] - SWEPT_LEVELS, at, count)
        add_leaves(trees, tree, at[:count], batch, first)
