"""The last step of growth: prunes, writes the node table, and lists the leaves."""

import math
from typing import Any

import numpy as np

from xgb_numba.binning.cuts import threshold_between
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.intrinsics import copy
from xgb_numba.model.nodes import LEAF
from xgb_numba.tree.growth import order_route, values_beside
from xgb_numba.tree.state import NONE, Growth


@helper
def _prune_and_number(growth: Growth) -> None:
    nodes = growth.nodes
    for index in range(growth.n_nodes - 1, -1, -1):
        left = nodes[index].left
        is_weak = left != NONE and growth.splits[index].gain < growth.penalties.gamma
        if is_weak and (nodes[left].left == NONE) & (nodes[left + 1].left == NONE):
            nodes[index].left = NONE
    nodes[0].position, growth.tree.n_nodes = 0, 1
    for index in range(1, growth.n_nodes):
        kept = nodes[nodes[index].parent].left != NONE
        nodes[index].position = growth.tree.n_nodes if kept else NONE
        growth.tree.n_nodes += kept


@helper
def _write_test(growth: Growth, split: Any, out: Any) -> None:
    if split.set_words > 0:
        out.set_start, out.set_words = growth.tree.n_set_words, split.set_words
        copy(
            growth.tree.sets[out.set_start :],
            growth.messages.sets[split.set_start :],
            split.set_words,
        )
        growth.tree.n_set_words += split.set_words
    elif split.n_left == 0:  # present against missing
        out.threshold, out.threshold32 = -math.inf, -math.inf
    else:
        lower, upper = values_beside(growth, split)
        out.threshold = threshold_between(lower, upper)
        out.threshold32 = out.threshold
        if out.threshold32 <= np.float32(lower):
            out.threshold32 = upper if np.float32(upper) > np.float32(lower) else math.nan


@inline
def _list_leaf(growth: Growth, index: int) -> None:
    leaf = growth.messages.n_leaves
    growth.messages.leaf_nodes[leaf] = index
    growth.tree.leaf_positions[leaf] = growth.nodes[index].position
    growth.messages.n_leaves += 1


@task
def finish_tree(growth: Growth, _: int, thread: int) -> None:
    growth.messages.n_routes, growth.messages.n_leaves = 0, 0
    growth.tree.n_nodes, growth.tree.n_set_words = 0, 0
    if growth.is_full:
        return
    _prune_and_number(growth)
    for index in range(growth.n_nodes):
        node, split = growth.nodes[index], growth.splits[index]
        if node.position == NONE:
            continue
        out = growth.tree.nodes[node.position]
        out.value, out.weight, out.cover = 0.0, node.weight, node.hessian
        out.feature, out.left, out.gain, out.default_left = LEAF, LEAF, 0.0, 0
        out.threshold, out.threshold32, out.set_start, out.set_words = 0.0, 0.0, 0, 0
        if node.left == NONE:
            _list_leaf(growth, index)
            continue
        out.feature, out.left = split.feature, growth.nodes[node.left].position
        out.gain, out.default_left = split.gain, split.default_left
        _write_test(growth, split, out)
        if not node.is_routed:
            order_route(growth, index)
