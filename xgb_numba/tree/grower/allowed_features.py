"""Which features a tree, a level and a node may split on."""

import math
from typing import Any

import numpy as np

from xgb_numba.jit.buffers import Bytes, Floats, Ints
from xgb_numba.jit.decorators import helper, kernel, task
from xgb_numba.jit.intrinsics import copy
from xgb_numba.jit.keys import ordered_bits
from xgb_numba.jit.maths import scramble, sort, uniform
from xgb_numba.jit.structs import Struct
from xgb_numba.tree.growing_tree import NONE, Frontier, GrowingTree, frontier_node, pair_indices

_FEATURE_MASK = (1 << 24) - 1  # A sort key's low bits hold its feature.


class NodeFeatures(Struct):
    frontier: Frontier  # whose `allowed` is written
    used_by_tree: Bytes
    feature_weights: Floats
    level_rate: float
    node_rate: float
    groups: Bytes  # (groups, features): which may interact; empty if all may
    scratch: Ints  # (threads, 2, features)


@helper
def _keep_sample(allowed: Bytes, rate: float, seed: int, weights: Floats, scratch: Ints) -> None:
    """Keeps a weighted sample of the allowed features, without replacement.

    Each feature waits a random time, which is shorter the more it weighs. The first to come stay.
    """
    if rate >= 1:
        return
    n_allowed = 0
    for feature in range(len(allowed)):
        if allowed[feature]:
            wait = -math.log(1 - uniform(seed, feature)) / weights[feature]
            scratch[n_allowed] = (ordered_bits(wait) & ~_FEATURE_MASK) | feature
            n_allowed += 1
    sort(scratch[:n_allowed], scratch[n_allowed:])
    # XGBoost takes this product in float32, which decides the count at a rate such as 0.7.
    n_kept = max(int(np.float32(rate) * np.float32(n_allowed)), 1)
    for position in range(n_kept, n_allowed):
        allowed[scratch[position] & _FEATURE_MASK] = False


@kernel
def sample_features(is_used: Bytes, rate: float, seed: int, weights: Floats, scratch: Ints) -> None:
    """Keeps a sample of features for a tree. `scratch` has two elements for each feature."""
    _keep_sample(is_used, rate, seed, weights, scratch)


@helper
def _holds_path(group: Bytes, tree: GrowingTree, node: Any) -> bool:
    """Whether a group has every feature that is split on above a node."""
    ancestor = node.parent
    while ancestor != NONE and group[tree.splits[ancestor].feature]:
        ancestor = tree.nodes[ancestor].parent
    return ancestor == NONE


@helper
def _keep_interacting(
    allowed: Bytes, tree: GrowingTree, node: Any, groups: Bytes, may_interact: Ints
) -> None:
    """Keeps the features on the node's path, and those of each group that holds the whole path."""
    n_features = len(allowed)
    for feature in range(n_features):
        may_interact[feature] = False
    ancestor = node.parent
    while ancestor != NONE:
        may_interact[tree.splits[ancestor].feature] = True
        ancestor = tree.nodes[ancestor].parent
    for start in range(0, len(groups), n_features):
        if _holds_path(groups[start:], tree, node):
            for feature in range(n_features):
                may_interact[feature] |= groups[start + feature]
    for feature in range(n_features):
        allowed[feature] &= may_interact[feature]


@task
def allow_features(job: NodeFeatures, pair: int, thread: int) -> None:
    """Narrows the tree's features to the level's, and those to each node's."""
    frontier, weights = job.frontier, job.feature_weights
    n_features = frontier.n_features
    scratch = job.scratch[thread * 2 * n_features :]
    for index in pair_indices(frontier, pair):
        node = frontier_node(frontier, index)
        allowed = frontier.allowed[index * n_features : (index + 1) * n_features]
        copy(allowed, job.used_by_tree, n_features)
        # A node's children take the numbers 0 and 1 of its seed, so these draws take others.
        level_seed = scramble(frontier.tree.seed, -2 - node.depth)
        node_seed = scramble(node.seed, 2)
        _keep_sample(allowed, job.level_rate, level_seed, weights, scratch)
        _keep_sample(allowed, job.node_rate, node_seed, weights, scratch)
        if len(job.groups) > 0 and node.depth > 0:
            _keep_interacting(allowed, frontier.tree, node, job.groups, scratch)
