"""Prediction for many rows: each split is tested against a whole block at once, in bytes.

A block's values are first turned into columns of bytes, so that every split, numeric or
categorical, with missing values or without, becomes `byte & mask > limit`:

- a numeric column holds the rank of the value among up to 254 of the feature's thresholds, with
  missing as the lowest rank or the highest, according to the splits that read it;
- a categorical column holds the answers of seven splits as bits, looked up by category.

The top of a tree is then swept node by node, 32 rows to an instruction. Rows walk the rest.
"""

import math

import numpy as np

from xgb_numba.booster.walk import Batch, Trees
from xgb_numba.data.locate import CELLS_PER_EDGE, lay_grid, locate_all
from xgb_numba.runtime.buffers import Bytes, Floats, Ints, Records
from xgb_numba.runtime.compile import helper, kernel, task
from xgb_numba.runtime.intrinsics import select
from xgb_numba.runtime.structs import Struct
from xgb_numba.tree.nodes import goes_right

SWEEP_ROWS = 512
RANKS_PER_COLUMN = 254
SPLITS_PER_COLUMN = 7  # the eighth bit is the sign
LOWEST, HIGHEST = -128, 127  # bytes are signed, as AVX2 compares them

# A leaf never goes right, and is its own left child.
TEST = np.dtype([("column", np.uint16), ("mask", np.int8), ("limit", np.int8), ("left", np.int32)])

# A feature that some split reads. `start` and `size` are of its thresholds, or of its categories.
SOURCE = np.dtype(
    [(name, np.int64) for name in ("feature", "start", "size", "first_column", "is_category")]
)


class Plan(Struct):
    trees: Trees
    tests: Records  # TEST, for each node
    values: Floats  # for each node
    n_swept: Ints  # for each tree: how many of its first nodes the sweep can reach
    n_steps: Ints  # and how many levels lie below them
    sources: Records  # SOURCE, and one more that ends the columns
    grids: Records
    edges: Floats  # each feature's thresholds from 2 * start + its number, followed by NaNs
    guesses: Ints
    columns: Ints  # numeric: 2 * chunk + default_left. Categorical: where its answers start.
    answers: Bytes  # by category; then for any other category; then for missing


class Sweep(Struct):
    plan: Plan
    batch: Batch
    positions: Ints  # of each source among the batch's features
    block: Bytes  # (threads, columns, SWEEP_ROWS)
    ranks: Ints  # (threads, SWEEP_ROWS), int32
    reached: Bytes  # (threads, SWEEP_ROWS), uint8


@helper
def _search_arrays(plan: Plan, index: int) -> tuple[Floats, Ints]:
    start, size = plan.sources[index].start, plan.sources[index].size
    first = CELLS_PER_EDGE * start + 3 * index
    return plan.edges[2 * start + index :], plan.guesses[first : first + CELLS_PER_EDGE * size + 3]


@kernel
def complete_plan(plan: Plan, depths: Ints) -> None:
    """Lays the grids, and divides each tree between the sweep and the walk."""
    for index in range(len(plan.sources) - 1):
        if not plan.sources[index].is_category:
            edges, guesses = _search_arrays(plan, index)
            lay_grid(edges[: plan.sources[index].size], guesses, plan.grids[index])
    starts = plan.trees.starts
    for tree in range(len(plan.n_swept)):
        tests = plan.tests[starts[tree] : starts[tree + 1]]
        # A seventh level costs more to sweep than to walk, unless that ends the tree.
        plan.n_swept[tree] = len(tests) if len(tests) < 192 else 128
        depths[0], plan.n_steps[tree] = 0, 0
        for node in range(len(tests)):
            left = tests[node].left
            if left != node:
                depth = depths[node] + (left + 1 >= plan.n_swept[tree])
                depths[left], depths[left + 1] = depth, depth
                plan.n_steps[tree] = max(plan.n_steps[tree], depth)


@kernel
def write_answers(plan: Plan, splits: Ints, set_starts: Ints, sizes: Ints) -> None:
    for index in range(len(splits)):
        node, test = plan.trees.nodes[splits[index]], plan.tests[splits[index]]
        answers, sets = (
            plan.answers[plan.columns[test.column] :],
            plan.trees.sets[set_starts[index] :],
        )
        for code in range(sizes[index] + 2):
            value = float(code) if code <= sizes[index] else math.nan
            answers[code] |= test.mask * goes_right(node, sets, value)


@helper
def _fill_columns(
    plan: Plan, index: int, values: Floats, stride: int, ranks: Ints, block: Bytes
) -> None:
    source = plan.sources[index]
    size = source.size
    if source.is_category:
        for row in range(len(ranks)):
            value = values[row * stride]
            ranks[row] = select(value == value, min(int(value), size), size + 1)
    else:
        edges, guesses = _search_arrays(plan, index)
        locate_all(values, stride, edges, guesses, plan.grids[index], -1, ranks)
    for column in range(source.first_column, plan.sources[index + 1].first_column):
        target, form = block[column * SWEEP_ROWS :], plan.columns[column]
        if source.is_category:
            answers = plan.answers[form:]
            for row in range(len(ranks)):
                target[row] = answers[ranks[row]]
        else:
            skipped, missing = (
                np.int32(form // 2 * RANKS_PER_COLUMN),
                LOWEST if form % 2 else HIGHEST,
            )
            for row in range(len(ranks)):
                rank = min(
                    max(np.int32(ranks[row] - skipped), np.int32(0)), np.int32(RANKS_PER_COLUMN)
                )
                target[row] = select(ranks[row] < 0, missing, rank + LOWEST)


@helper
def _sweep_top(tests: Records, n_swept: int, block: Bytes, reached: Bytes) -> None:
    for row in range(len(reached)):
        reached[row] = 0
    for node in range(n_swept):
        test = tests[node]
        if test.left == node or test.left + 1 >= n_swept:
            continue
        column, mask, limit = block[test.column * SWEEP_ROWS :], test.mask, test.limit
        here, left = np.uint8(node), np.uint8(test.left)
        for row in range(len(reached)):
            child = np.uint8(left + (np.int8(column[row] & mask) > limit))
            reached[row] = select(np.uint8(reached[row]) == here, child, np.uint8(reached[row]))


@helper
def _walk_rest(tests: Records, n_steps: int, block: Bytes, reached: Bytes, at: Ints) -> None:
    for row in range(len(at)):
        at[row] = reached[row]
    for _ in range(n_steps):
        for row in range(len(at)):
            test = tests[at[row]]
            at[row] = test.left + (block[test.column * SWEEP_ROWS + row] & test.mask > test.limit)


@task
def sweep(job: Sweep, index: int, thread: int) -> None:
    plan, batch, first = job.plan, job.batch, index * SWEEP_ROWS
    count = min(SWEEP_ROWS, batch.n_rows - first)
    block = job.block[thread * len(plan.columns) * SWEEP_ROWS :]
    ranks = job.ranks[thread * SWEEP_ROWS :][:count]
    reached = job.reached[thread * SWEEP_ROWS :][: (count + 127) & -128]  # no scalar remainder
    for source in range(len(job.positions)):
        values = batch.values[first * batch.row_step + job.positions[source] * batch.feature_step :]
        _fill_columns(plan, source, values, batch.row_step, ranks, block)
    for tree in range(len(plan.n_swept)):
        tests, values = (
            plan.tests[plan.trees.starts[tree] :],
            plan.values[plan.trees.starts[tree] :],
        )
        margins = batch.margins[plan.trees.outputs[tree] * batch.output_step + first :]
        _sweep_top(tests, plan.n_swept[tree], block, reached)
        if plan.n_steps[tree] == 0:
            for row in range(count):
                margins[row] += values[reached[row]]
        else:
            _walk_rest(tests, plan.n_steps[tree], block, reached, ranks)
            for row in range(count):
                margins[row] += values[ranks[row]]
