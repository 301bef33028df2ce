"""What each node of a growing tree holds for each output."""

from typing import NamedTuple

import numpy as np

from xgb_numba.jit.buffers import Ints, Records
from xgb_numba.jit.decorators import inline, task
from xgb_numba.jit.intrinsics import copy
from xgb_numba.jit.structs import Struct
from xgb_numba.tree.gain import Penalties, leaf_weight, score
from xgb_numba.tree.growing_tree import GrowingTree
from xgb_numba.tree.vector.cells import (
    CellFormat,
    cell_at,
    gradient_of,
    hessian_of,
    subtract_cells,
)

# The fields of a GROWING_NODE that each output has for itself.
OUTPUT = np.dtype([(name, np.float64) for name in ("leaf_weight", "lower_bound", "upper_bound")])


class Children(NamedTuple):
    left_weight: float
    right_weight: float
    left_score: float
    right_score: float


class VectorNodes(Struct):
    tree: GrowingTree
    form: CellFormat
    penalties: Penalties
    monotone: Ints  # for each feature: -1, 0 or 1
    cells: Ints  # (nodes, n_words): the sums of each node's rows
    left_cells: Ints  # likewise, of those that its best split sends left
    outputs: Records  # OUTPUT (nodes, outputs)
    n_described: int = 0  # The nodes from this one on are new, and have none of these yet.


@inline
def outputs_of(nodes: VectorNodes, node_id: int) -> Records:
    """A node's OUTPUT records."""
    return nodes.outputs[node_id * nodes.form.n_outputs : (node_id + 1) * nodes.form.n_outputs]


@inline
def weigh_children(
    nodes: VectorNodes, parent: int, left: Ints, output: int, direction: int
) -> Children:
    """One output's weights and scores, if the rows of the cell `left` go left at a node.

    Few splits suit a monotone constraint in every output. So, as in XGBoost, an output that would
    go the wrong way takes the one weight that is best for both children.
    """
    form, penalties, bounds = nodes.form, nodes.penalties, outputs_of(nodes, parent)[output]
    lower, upper = bounds.lower_bound, bounds.upper_bound
    whole = cell_at(nodes.cells, parent, form.n_words)
    G, H = gradient_of(form, whole, output), hessian_of(form, whole, output)
    G_left, H_left = gradient_of(form, left, output), hessian_of(form, left, output)
    left_weight = leaf_weight(G_left, H_left, lower, upper, penalties)
    right_weight = leaf_weight(G - G_left, H - H_left, lower, upper, penalties)
    if direction * (right_weight - left_weight) < 0:
        left_weight = right_weight = leaf_weight(G / 2, H / 2, lower, upper, penalties)
    left_score = score(G_left, H_left, left_weight, penalties)
    right_score = score(G - G_left, H - H_left, right_weight, penalties)
    return Children(left_weight, right_weight, left_score, right_score)


@inline
def _describe_root(nodes: VectorNodes) -> None:
    """The root's cell has come from the shards."""
    form, penalties, limit = nodes.form, nodes.penalties, nodes.penalties.max_delta_step
    root = nodes.tree.nodes[0]
    root.score = 0.0
    for output in range(form.n_outputs):
        G, H = gradient_of(form, nodes.cells, output), hessian_of(form, nodes.cells, output)
        own = nodes.outputs[output]
        own.lower_bound, own.upper_bound = -limit, limit
        own.leaf_weight = leaf_weight(G, H, -limit, limit, penalties)
        root.score += score(G, H, own.leaf_weight, penalties)


@inline
def _describe_children(nodes: VectorNodes, parent: int) -> None:
    """Divides a node's sums between its children, and under a monotone constraint its bounds."""
    tree, n_words = nodes.tree, nodes.form.n_words
    left_id, direction = tree.nodes[parent].left, nodes.monotone[tree.splits[parent].feature]
    left_cell = cell_at(nodes.cells, left_id, n_words)
    right_cell = cell_at(nodes.cells, left_id + 1, n_words)
    copy(left_cell, cell_at(nodes.left_cells, parent, n_words), n_words)
    copy(right_cell, cell_at(nodes.cells, parent, n_words), n_words)
    subtract_cells(right_cell, left_cell)

    left_score, right_score = 0.0, 0.0
    for output in range(nodes.form.n_outputs):
        children = weigh_children(nodes, parent, left_cell, output, direction)
        left_score += children.left_score
        right_score += children.right_score
        above = outputs_of(nodes, parent)[output]
        left, right = outputs_of(nodes, left_id)[output], outputs_of(nodes, left_id + 1)[output]
        left.leaf_weight, right.leaf_weight = children.left_weight, children.right_weight
        middle = (children.left_weight + children.right_weight) / 2
        left.lower_bound = middle if direction < 0 else above.lower_bound
        left.upper_bound = middle if direction > 0 else above.upper_bound
        right.lower_bound = middle if direction > 0 else above.lower_bound
        right.upper_bound = middle if direction < 0 else above.upper_bound
    tree.nodes[left_id].score = left_score
    tree.nodes[left_id + 1].score = right_score


@task
def describe_new_nodes(nodes: VectorNodes, _: int, thread: int) -> None:
    """Catches up with the nodes that the grower has made: the root, and then pairs of siblings."""
    if nodes.n_described == 0:
        _describe_root(nodes)
        nodes.n_described = 1
    while nodes.n_described < nodes.tree.n_nodes:
        _describe_children(nodes, nodes.tree.nodes[nodes.n_described].parent)
        nodes.n_described += 2
