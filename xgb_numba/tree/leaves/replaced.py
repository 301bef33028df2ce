"""Puts leaf weights that were found from the rows into a tree, within its constraints.

The split search kept its own Newton steps monotone, but that says nothing of other weights. So
each constrained split again draws a line that the leaves on its two sides may not cross.
"""

from typing import Any

import numpy as np

from xgb_numba.jit.buffers import Floats, Records
from xgb_numba.jit.decorators import helper, kernel
from xgb_numba.jit.maths import clamp
from xgb_numba.model.nodes import LEAF
from xgb_numba.tree.leaves.finished_tree import FinishedTree

SUBTREE = np.dtype(
    [
        ("lowest", np.float64),  # of the weights that its leaves ask for
        ("highest", np.float64),
        ("lower_bound", np.float64),  # on the weights that its leaves may have
        ("upper_bound", np.float64),
    ]
)


@helper
def _summarise_subtrees(tree: FinishedTree, subtrees: Records) -> None:
    """Gives each inner node the mean weight of its leaves, and finds their range."""
    for position in range(tree.n_nodes - 1, -1, -1):
        node, subtree = tree.nodes[position], subtrees[position]
        if node.left == LEAF:
            subtree.lowest, subtree.highest = node.weight, node.weight
        else:
            left, right = tree.nodes[node.left], tree.nodes[node.left + 1]
            left_share = left.cover / node.cover if node.cover > 0 else 0.5
            node.weight = left.weight * left_share + right.weight * (1 - left_share)
            subtree.lowest = min(subtrees[node.left].lowest, subtrees[node.left + 1].lowest)
            subtree.highest = max(subtrees[node.left].highest, subtrees[node.left + 1].highest)


@helper
def _divide_bounds(tree: FinishedTree, node: Any, direction: int, subtrees: Records) -> None:
    """Draws the line between the child that must be lower and the one that must be higher."""
    low_child = node.left if direction > 0 else node.left + 1
    high_child = node.left + 1 if direction > 0 else node.left
    low, high = subtrees[low_child], subtrees[high_child]
    line = (tree.nodes[low_child].weight + tree.nodes[high_child].weight) / 2
    if tree.nodes[low_child].weight > tree.nodes[high_child].weight:
        line = node.weight  # the two sides are in the wrong order, so they meet at their mean
    elif low.highest <= high.lowest:
        line = clamp(line, low.highest, high.lowest)  # the two sides are apart, so no leaf is moved
    line = clamp(line, low.lower_bound, low.upper_bound)
    low.upper_bound, high.lower_bound = line, line


@kernel
def replace_leaf_weights(tree: FinishedTree, weights: Floats, subtrees: Records) -> None:
    """`weights` has an entry for each leaf. `subtrees` is scratch space for each node."""
    for leaf in range(tree.messages.n_leaves):
        tree.nodes[tree.leaf_positions[leaf]].weight = weights[leaf]
    _summarise_subtrees(tree, subtrees)
    subtrees[0].lower_bound, subtrees[0].upper_bound = -tree.weight_limit, tree.weight_limit
    for position in range(tree.n_nodes):
        node, own = tree.nodes[position], subtrees[position]
        node.weight = clamp(node.weight, own.lower_bound, own.upper_bound)
        if node.left == LEAF:
            continue
        for child in range(node.left, node.left + 2):
            subtrees[child].lower_bound = own.lower_bound
            subtrees[child].upper_bound = own.upper_bound
        if tree.monotone[node.feature] != 0:
            _divide_bounds(tree, node, tree.monotone[node.feature], subtrees)
