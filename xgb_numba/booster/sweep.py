"""Prediction for many rows: the top splits of each tree are tested on 32 rows at once, in bytes.

A block's values are first turned into columns of bytes, so that every split, numeric or
categorical, with missing values or without, becomes `byte & mask > limit`:

- a numeric column holds the rank of the value among up to 254 of the feature's thresholds, with
  missing as the lowest rank or the highest, according to the splits that read it;
- a categorical column holds the answers of seven splits as bits, looked up by category.

Three levels of a tree make a *fork*, whose seven tests choose one of eight exits without a
branch. A tree's top is one fork, or one with eight more below it. Rows walk whatever lies deeper.
"""

import math
from typing import Any

import numpy as np

from xgb_numba.booster.walk import Batch, Trees, add_leaves, descend, fill_tiles
from xgb_numba.data.locate import SCRATCH_WORDS, lay_grid, locate_all
from xgb_numba.runtime.buffers import Bytes, Floats, Ints, Records
from xgb_numba.runtime.compile import helper, inline, kernel, task
from xgb_numba.runtime.intrinsics import select
from xgb_numba.runtime.lanes import BYTE_LANES, load, repeat, store, where
from xgb_numba.runtime.structs import Const, Struct
from xgb_numba.tree.nodes import goes_right

RANKS_PER_COLUMN = 254
SPLITS_PER_COLUMN = 7  # the eighth bit is the sign
LOWEST, HIGHEST = -128, 127  # bytes are signed, as AVX2 compares them
FORK_LEVELS = 3
EXITS = 64  # of two layers of forks
TREES_AT_ONCE = 4  # whose leaves are added to a margin between its load and its store

# In place of a split, a leaf has a limit of HIGHEST, which sends every row left.
TEST = np.dtype([("column", np.int32), ("mask", np.int8), ("limit", np.int8)], align=True)

# A feature that some test reads. `start` and `size` are of its thresholds, or of its categories.
SOURCE = np.dtype(
    [(name, np.int64) for name in ("feature", "start", "size", "first_column", "is_category")]
)


class Plan(Struct):
    trees: Trees
    n_levels: int  # that are swept: 3 or 6
    block_rows: int
    tests: Records  # (trees, EXITS): node 1 is the root, and node k has children 2k and 2k + 1
    exits: Ints  # (trees, EXITS): the node that each exit leads to
    exit_values: Floats
    sources: Records  # SOURCE, and one more that ends the columns
    grids: Records
    grid_words: Ints
    columns: Ints  # numeric: 2 * chunk + default_left. Categorical: where its answers start.
    answers: Bytes  # by category; then for any other category; then for missing
    has_masks: Const[bool]


class Sweep(Struct):
    plan: Plan
    batch: Batch
    block: Bytes  # (threads, columns, block_rows)
    scratch: Ints  # (threads, SCRATCH_WORDS)
    reached: Bytes  # (threads, TREES_AT_ONCE, block_rows)


@kernel
def lay_grids(plan: Plan, edges: Floats) -> None:
    for index in range(len(plan.grids)):
        source = plan.sources[index]
        if not source.is_category:
            lay_grid(
                edges[source.start : source.start + source.size], plan.grids[index], plan.grid_words
            )


@kernel
def write_answers(plan: Plan, nodes: Ints, tests: Ints, sizes: Ints) -> None:
    for index in range(len(nodes)):
        test = plan.tests[tests[index]]
        answers = plan.answers[plan.columns[test.column] :]
        for code in range(sizes[index] + 2):
            value = float(code) if code <= sizes[index] else math.nan
            answers[code] |= test.mask * goes_right(
                plan.trees.set_tests[nodes[index]], plan.trees.sets, value
            )


@helper
def _fill_columns(
    plan: Plan, index: int, values: Floats, stride: int, ranks: Ints, block: Bytes, scratch: Ints
) -> None:
    source = plan.sources[index]
    size, is_category = source.size, plan.has_masks & source.is_category
    if is_category:
        for row in range(len(ranks)):
            value = values[row * stride]
            ranks[row] = select(value == value, min(int(value), size), size + 1)
    else:
        locate_all(values, stride, plan.grids[index], plan.grid_words, -1, ranks, scratch)
    for column in range(source.first_column, plan.sources[index + 1].first_column):
        target, form = block[column * plan.block_rows :], plan.columns[column]
        if is_category:
            answers = plan.answers[form:]
            for row in range(len(ranks)):
                target[row] = answers[ranks[row]]
            continue
        skipped, missing = form // 2 * RANKS_PER_COLUMN, np.int8(LOWEST if form % 2 else HIGHEST)
        for row in range(len(ranks)):
            rank = min(max(np.int32(ranks[row] - skipped), np.int32(0)), np.int32(RANKS_PER_COLUMN))
            target[row] = select(ranks[row] < 0, missing, np.int8(rank + LOWEST))


@inline
def _open(plan: Plan, tests: Records, node: int, block: Bytes) -> tuple[Bytes, Any, Any]:
    test = tests[node]
    return block[test.column * plan.block_rows :], repeat(test.mask), repeat(test.limit)


@inline
def _choose(plan: Plan, test: tuple[Bytes, Any, Any], row: int, left: Any, right: Any) -> Any:
    column, mask, limit = test
    codes = load(column, row) & mask if plan.has_masks else load(column, row)
    return where(codes > limit, right, left)


@inline
def _fork(
    plan: Plan, tests: Records, node: int, block: Bytes, first: int, step: int, reached: Bytes
) -> None:
    """Rows that are at exit `first` move on by as many steps as the number of their exit here."""
    root = _open(plan, tests, node, block)
    left, right = _open(plan, tests, 2 * node, block), _open(plan, tests, 2 * node + 1, block)
    a, b = _open(plan, tests, 4 * node, block), _open(plan, tests, 4 * node + 1, block)
    c, d = _open(plan, tests, 4 * node + 2, block), _open(plan, tests, 4 * node + 3, block)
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
    for fork in range(8):
        if tests[8 + fork].limit != HIGHEST:
            _fork(plan, tests, 8 + fork, block, 8 * fork, 1, reached)


@helper
def _fill_block(job: Sweep, index: int, thread: int) -> tuple[Bytes, Bytes, int]:
    """Returns the block's columns, room for the exits of some trees, and its number of rows."""
    plan, batch, size = job.plan, job.batch, job.batch.block_rows
    count, block = (
        min(size, batch.n_rows - index * size),
        job.block[thread * len(plan.columns) * size :],
    )
    ranks, scratch = (
        batch.lanes[thread * batch.lanes_per_thread :][:count],
        job.scratch[thread * SCRATCH_WORDS :],
    )
    for source in range(len(plan.sources) - 1):
        first = index * size * batch.row_step + plan.sources[source].feature * batch.feature_step
        _fill_columns(plan, source, batch.values[first:], batch.row_step, ranks, block, scratch)
    return block, job.reached[thread * TREES_AT_ONCE * size :], count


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
    block, reached, count = _fill_block(job, index, thread)
    for first in range(0, len(outputs), TREES_AT_ONCE):
        trees, n_alike = range(first, min(first + TREES_AT_ONCE, len(outputs))), 0
        for tree in trees:
            _sweep_tree(plan, tree, block, reached[(tree - first) * size :], count)
            n_alike += outputs[tree] == outputs[first]
        for tree in trees:
            margins = batch.margins[outputs[tree] * batch.output_step + index * size :][:count]
            values, own = plan.exit_values[tree * EXITS :], reached[(tree - first) * size :]
            if n_alike == TREES_AT_ONCE:
                _add_exits(values, own, size, TREES_AT_ONCE, margins)
                break
            _add_exits(values, own, size, 1, margins)


@task
def sweep_and_walk(job: Sweep, index: int, thread: int) -> None:
    plan, batch, trees, first = job.plan, job.batch, job.plan.trees, index * job.batch.block_rows
    block, reached, count = _fill_block(job, index, thread)
    at, tiles = (
        batch.lanes[thread * batch.lanes_per_thread :],
        batch.keys[thread * batch.keys_per_thread :],
    )
    has_missing = fill_tiles(batch, trees.n_features, first, count, tiles)
    for tree in range(len(trees.outputs)):
        _sweep_tree(plan, tree, block, reached, count)
        exits = plan.exits[tree * EXITS :]
        for row in range(count):
            at[row] = exits[reached[row]]
        descend(trees, tiles, has_missing, trees.depths[tree] - plan.n_levels, at, count)
        add_leaves(trees, tree, at[:count], batch, first)
