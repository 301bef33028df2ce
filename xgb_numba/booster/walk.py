"""Prediction by walking the node table, for few rows, sparse rows, single trees and leaf ids.

One walk is a chain of loads, each waiting for the last. So many walks take a step in turn: those
of many rows down one tree, or of one row down many trees.
"""

import numpy as np

from xgb_numba.runtime.buffers import Floats, Ints, Records
from xgb_numba.runtime.compile import helper, inline, kernel, task
from xgb_numba.runtime.structs import Struct
from xgb_numba.tree.nodes import LEAF, Forest, goes_right

WALK_ROWS = 128  # to a task


class Trees(Struct):
    nodes: Records
    sets: Ints
    starts: Ints
    set_starts: Ints
    outputs: Ints

    @staticmethod
    def fields_of(forest: Forest) -> dict[str, np.ndarray]:
        return {name: getattr(forest, name) for name in Trees.__annotations__}


class Batch(Struct):
    """Some rows of a table, and where their results go."""

    values: Floats  # dense: the cell of a row and a feature is at a multiple of each step
    row_step: int
    feature_step: int
    n_rows: int
    margins: Floats  # (outputs, output_step), from this batch's first row
    output_step: int
    leaves: Ints  # (rows, trees); empty unless wanted


class Walk(Struct):
    trees: Trees
    batch: Batch
    lanes: Ints  # (threads, 2 * n_lanes)
    n_lanes: int
    # Of sparse rows, whose entries are the batch's values:
    row_starts: Ints
    features: Ints
    dense: Floats  # (threads, n_features), holding `fill` between rows
    n_features: int
    fill: float


@inline
def _descend(
    trees: Trees,
    first_tree: int,
    tree_step: int,
    values: Floats,
    steps: tuple[int, int],
    at: Ints,
    walking: Ints,
) -> None:
    """Takes each lane of `at` to a leaf. From lane to lane, the tree and the row move by a step."""
    nodes, sets, starts, set_starts = (
        trees.nodes,
        trees.sets,
        trees.starts[first_tree:],
        trees.set_starts[first_tree:],
    )
    root, first_set, count = starts[0], set_starts[0], 0
    for lane in range(len(at)):
        at[lane] = starts[lane * tree_step]
        walking[count] = lane
        count += nodes[at[lane]].feature != LEAF
    while count > 0:
        remaining = 0
        for position in range(count):
            lane = walking[position]
            if tree_step:
                root, first_set = starts[lane], set_starts[lane]
            node = nodes[at[lane]]
            value = values[lane * steps[0] + node.feature * steps[1]]
            child = root + node.left + goes_right(node, sets[first_set:], value)
            at[lane], walking[remaining] = child, lane
            remaining += nodes[child].feature != LEAF
        count = remaining


@helper
def _walk_row(trees: Trees, values: Floats, lanes: Ints, margins: Floats, output_step: int) -> None:
    at = lanes[: len(trees.outputs)]
    _descend(trees, 0, 1, values, (0, 1), at, lanes[len(at) :])
    for tree in range(len(at)):
        margins[trees.outputs[tree] * output_step] += trees.nodes[at[tree]].value


@kernel
def walk_one_row(trees: Trees, values: Floats, lanes: Ints, margins: Floats) -> None:
    _walk_row(trees, values, lanes, margins, 1)


@task
def walk_dense(job: Walk, index: int, thread: int) -> None:
    trees, batch, first = job.trees, job.batch, index * WALK_ROWS
    lanes, n_trees = job.lanes[thread * 2 * job.n_lanes :], len(trees.outputs)
    at, values = (
        lanes[: min(WALK_ROWS, batch.n_rows - first)],
        batch.values[first * batch.row_step :],
    )
    nodes, steps = trees.nodes, (batch.row_step, batch.feature_step)
    for tree in range(n_trees):
        _descend(trees, tree, 0, values, steps, at, lanes[WALK_ROWS:])
        margins = batch.margins[trees.outputs[tree] * batch.output_step + first :]
        for row in range(len(at)):
            margins[row] += nodes[at[row]].value
        for row in range(len(at) if len(batch.leaves) else 0):
            batch.leaves[(first + row) * n_trees + tree] = at[row] - trees.starts[tree]


@task
def walk_sparse(job: Walk, index: int, thread: int) -> None:
    trees, batch, n_trees = job.trees, job.batch, len(job.trees.outputs)
    lanes, dense = job.lanes[thread * 2 * job.n_lanes :], job.dense[thread * job.n_features :]
    features, values, fill = job.features, batch.values, job.fill
    for row in range(index * WALK_ROWS, min((index + 1) * WALK_ROWS, batch.n_rows)):
        entries = range(job.row_starts[row], job.row_starts[row + 1])
        for entry in entries:
            dense[features[entry]] = values[entry]
        _walk_row(trees, dense, lanes, batch.margins[row:], batch.output_step)
        for entry in entries:
            dense[features[entry]] = fill
        for tree in range(n_trees if len(batch.leaves) else 0):
            batch.leaves[row * n_trees + tree] = lanes[tree] - trees.starts[tree]
