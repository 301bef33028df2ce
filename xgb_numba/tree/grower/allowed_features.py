"""Which features a tree, a level and a node may split on."""

import math
from typing import Any

import numpy as np

from xgb_numba.jit.buffers import Bytes, Floats, Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.keys import ordered_bits
from xgb_numba.jit.maths import scramble, sort, uniform
from xgb_numba.jit.structs import Struct
from xgb_numba.tree.growing_tree import (
    FEATURES_DRAW,
    NONE,
    Frontier,
    GrowingTree,
    frontier_node,
    level_seed,
    pair_indices,
)
from xgb_numba.tree.histogram_layout import HistogramLayout, place_features

_FEATURE_MASK = (1 << 24) - 1  # A sort key's low bits hold its feature.

# The bits of a feature's flag, while interaction constraints are being applied.
_IS_SAMPLED = 1
_MAY_INTERACT = 2


class FeaturePool(Struct):
    """What samples are drawn from. Flags have an element for every feature of the table."""

    features: Ints  # those that are not constant; the flags of others are never read or written
    weights: Floats
    scratch: Ints  # (threads, 2, len(features))


class TreeFeatures(Struct):
    layout: HistogramLayout  # whose `is_used` is written
    pool: FeaturePool
    rate: float
    seed: Ints  # One number. It is an array so that a series of trees can set it.


class NodeFeatures(Struct):
    frontier: Frontier  # whose `allowed` is written
    pool: FeaturePool
    used_by_tree: Bytes
    level_rate: float
    node_rate: float
    groups: Bytes  # (groups, features): which may interact; empty if all may


@inline
def _scratch(pool: FeaturePool, thread: int) -> Ints:
    """A thread's scratch space."""
    return pool.scratch[thread * 2 * len(pool.features) :]


@helper
def _keep_sample(allowed: Bytes, pool: FeaturePool, rate: float, seed: int, thread: int) -> None:
    """Keeps a weighted sample of the allowed features, without replacement.

    Each feature waits a random time, which is shorter the more it weighs. The first to come stay.
    """
    if rate >= 1:
        return
    keys = _scratch(pool, thread)
    n_allowed = 0
    for position in range(len(pool.features)):
        feature = pool.features[position]
        if allowed[feature]:
            wait = -math.log(1 - uniform(seed, feature)) / pool.weights[feature]
            keys[n_allowed] = (ordered_bits(wait) & ~_FEATURE_MASK) | feature
            n_allowed += 1
    sort(keys[:n_allowed], keys[n_allowed:])
    # XGBoost takes this product in float32, which decides the count at a rate such as 0.7.
    n_kept = max(int(np.float32(rate) * np.float32(n_allowed)), 1)
    for position in range(n_kept, n_allowed):
        allowed[keys[position] & _FEATURE_MASK] = False


@task
def draw_tree_features(job: TreeFeatures, _: int, thread: int) -> None:
    """Draws the features of a tree, and lays out its histograms for them."""
    pool, is_used = job.pool, job.layout.is_used
    for position in range(len(pool.features)):
        is_used[pool.features[position]] = True
    _keep_sample(is_used, pool, job.rate, job.seed[0], thread)
    place_features(job.layout)


@helper
def _holds_path(group: Bytes, tree: GrowingTree, node: Any) -> bool:
    """Whether a group has every feature that is split on above a node."""
    ancestor = node.parent
    while ancestor != NONE and group[tree.splits[ancestor].feature]:
        ancestor = tree.nodes[ancestor].parent
    return ancestor == NONE


@helper
def _keep_interacting(allowed: Bytes, job: NodeFeatures, node: Any) -> None:
    """Keeps the features on the node's path, and those of each group that holds the whole path."""
    tree, features = job.frontier.tree, job.pool.features
    ancestor = node.parent
    while ancestor != NONE:
        allowed[tree.splits[ancestor].feature] |= _MAY_INTERACT
        ancestor = tree.nodes[ancestor].parent
    for start in range(0, len(job.groups), len(allowed)):
        group = job.groups[start:]
        if _holds_path(group, tree, node):
            for position in range(len(features)):
                allowed[features[position]] |= group[features[position]] * _MAY_INTERACT
    for position in range(len(features)):
        feature = features[position]
        allowed[feature] = allowed[feature] == (_IS_SAMPLED | _MAY_INTERACT)


@helper
def _allow_for_node(job: NodeFeatures, node: Any, level: int, seed: int, thread: int) -> None:
    """Narrows the tree's features to the level's, and those to the node's."""
    frontier, pool = job.frontier, job.pool
    allowed = frontier.allowed[node.frontier_index * frontier.n_features :][: frontier.n_features]
    for position in range(len(pool.features)):
        feature = pool.features[position]
        allowed[feature] = job.used_by_tree[feature]
    _keep_sample(allowed, pool, job.level_rate, level_seed(frontier.tree, level), thread)
    _keep_sample(allowed, pool, job.node_rate, scramble(seed, FEATURES_DRAW), thread)
    if len(job.groups) > 0 and node.depth > 0:
        _keep_interacting(allowed, job, node)


@task
def allow_features(job: NodeFeatures, pair: int, thread: int) -> None:
    """Chooses the features of each node of a pair."""
    for index in pair_indices(job.frontier, pair):
        node = frontier_node(job.frontier, index)
        _allow_for_node(job, node, node.depth, node.seed, thread)


@task
def allow_level_features(job: NodeFeatures, _: int, thread: int) -> None:
    """The same for a symmetric tree. A level has one split, so its nodes share every sample."""
    tree = job.frontier.tree
    for index in range(job.frontier.size):
        node = frontier_node(job.frontier, index)
        _allow_for_node(job, node, tree.n_levels, level_seed(tree, tree.n_levels), thread)
