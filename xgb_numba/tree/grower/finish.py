"""The last step of growth: it prunes, writes the node table, and lists the leaves."""

from typing import Any

from xgb_numba.binning.thresholds import thresholds_below, thresholds_between
from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.intrinsics import copy
from xgb_numba.jit.structs import Struct
from xgb_numba.model.nodes import LEAF
from xgb_numba.tree.grower.requests import request_route, values_beside
from xgb_numba.tree.growing_tree import NONE, Features, GrowingTree
from xgb_numba.tree.leaves.finished_tree import FinishedTree
from xgb_numba.tree.messages import Messages


class Finishing(Struct):
    grown: GrowingTree
    features: Features
    gamma: float
    finished: FinishedTree
    messages: Messages


@inline
def _prune(tree: GrowingTree, gamma: float) -> None:
    """Undoes each split that gains less than `gamma` and has only leaves below it."""
    nodes = tree.nodes
    for node_id in range(tree.n_nodes - 1, -1, -1):
        left = nodes[node_id].left
        is_weak = left != NONE and tree.splits[node_id].gain < gamma
        if is_weak and (nodes[left].left == NONE) & (nodes[left + 1].left == NONE):
            nodes[node_id].left = NONE


@inline
def _number_kept_nodes(tree: GrowingTree) -> int:
    """Gives a `final_index` to each node that pruning has kept. Returns their number."""
    nodes = tree.nodes
    nodes[0].final_index = 0
    n_kept = 1
    for node_id in range(1, tree.n_nodes):
        node = nodes[node_id]
        node.final_index = NONE
        if nodes[node.parent].left != NONE:
            node.final_index = n_kept
            n_kept += 1
    return n_kept


@inline
def _write_leaf(out: Any, node: Any) -> None:
    """Fills a row of the node table as a leaf. Its value is left to the leaf step."""
    out.feature = LEAF
    out.left = LEAF
    out.weight = node.leaf_weight
    out.cover = node.hessian
    out.value = 0.0
    out.gain = 0.0
    out.threshold = 0.0
    out.threshold32 = 0.0
    out.default_left = 0
    out.set_start = 0
    out.set_words = 0


@inline
def _write_set(out: Any, split: Any, sets: Ints, finished: FinishedTree) -> None:
    """Copies a categorical split's set to the finished tree."""
    out.set_start = finished.n_set_words
    out.set_words = split.set_words
    copy(finished.sets[out.set_start :], sets[split.set_start :], split.set_words)
    finished.n_set_words += split.set_words


@helper
def _write_threshold(out: Any, split: Any, features: Features) -> None:
    """Turns a numeric split's bins into thresholds."""
    if split.n_left == 0:
        lowest = features.lows[features.records[split.feature].first_cell + 1]
        out.threshold, out.threshold32 = thresholds_below(lowest)
    else:
        lower, upper = values_beside(features, split)
        out.threshold, out.threshold32 = thresholds_between(lower, upper)


@task
def finish_tree(job: Finishing, _: int, thread: int) -> None:
    """Writes the finished tree, and asks the shards to apply the splits that they have not."""
    grown, finished, messages = job.grown, job.finished, job.messages
    messages.n_routes = 0
    messages.n_leaves = 0
    finished.n_nodes = 0
    finished.n_set_words = 0
    if grown.is_full:
        return
    _prune(grown, job.gamma)
    finished.n_nodes = _number_kept_nodes(grown)

    for node_id in range(grown.n_nodes):
        node, split = grown.nodes[node_id], grown.splits[node_id]
        if node.final_index == NONE:
            continue
        out = finished.nodes[node.final_index]
        _write_leaf(out, node)
        if node.left == NONE:
            messages.leaf_nodes[messages.n_leaves] = node_id
            finished.leaf_positions[messages.n_leaves] = node.final_index
            messages.n_leaves += 1
            continue
        out.feature = split.feature
        out.left = grown.nodes[node.left].final_index
        out.gain = split.gain
        out.default_left = split.default_left
        if split.set_words > 0:
            _write_set(out, split, messages.sets, finished)
        else:
            _write_threshold(out, split, job.features)
        if not node.is_routed:
            request_route(messages, grown, job.features, node_id)
