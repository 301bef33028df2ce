"""Which features a tree, a level and a node may split on."""

import math

import numpy as np

from xgb_numba.jit.buffers import Bytes, Floats, Ints
from xgb_numba.jit.decorators import helper, kernel, task
from xgb_numba.jit.intrinsics import copy
from xgb_numba.jit.keys import ordered_bits
from xgb_numba.jit.maths import scramble, sort, uniform
from xgb_numba.jit.structs import Struct
from xgb_numba.tree.state import NONE, Growth

_FEATURE = (1 << 24) - 1  # a sort key's low bits


class NodeFeatures(Struct):
    growth: Growth
    weights: Floats
    level_rate: float
    node_rate: float
    groups: Bytes  # (groups, features): which may interact
    has_groups: bool
    scratch: Ints  # (threads, 2, features)


@helper
def _keep_share(allowed: Bytes, rate: float, seed: int, weights: Floats, scratch: Ints) -> None:
    """Samples without replacement: each feature waits a random time, less the more it weighs."""
    if rate >= 1:
        return
    count = 0
    for feature in range(len(allowed)):
        if allowed[feature]:
            wait = -math.log(1 - uniform(seed, feature)) / weights[feature]
            scratch[count] = ordered_bits(wait) & ~_FEATURE | feature
            count += 1
    sort(scratch[:count], scratch[count:])
    # In float32, as XGBoost counts them.
    for position in range(max(int(np.float32(rate) * np.float32(count)), 1), count):
        allowed[scratch[position] & _FEATURE] = False


@kernel
def sample_features(used: Bytes, rate: float, seed: int, weights: Floats, scratch: Ints) -> None:
    _keep_share(used, rate, seed, weights, scratch)


@helper
def _keep_interacting(job: NodeFeatures, node: int, allowed: Bytes, related: Ints) -> None:
    """Keeps the features on the node's path, and those of each group that holds the whole path."""
    growth, n_features = job.growth, len(allowed)
    for feature in range(n_features):
        related[feature] = False
    ancestor = growth.nodes[node].parent
    while ancestor != NONE:
        related[growth.splits[ancestor].feature] = True
        ancestor = growth.nodes[ancestor].parent
    for start in range(0, len(job.groups), n_features):
        group, ancestor = job.groups[start:], growth.nodes[node].parent
        while ancestor != NONE and group[growth.splits[ancestor].feature]:
            ancestor = growth.nodes[ancestor].parent
        if ancestor == NONE:
            for feature in range(n_features):
                related[feature] |= group[feature]
    for feature in range(n_features):
        allowed[feature] &= related[feature]


@task
def allow_features(job: NodeFeatures, pair: int, thread: int) -> None:
    growth, n_features = job.growth, len(job.weights)
    scratch = job.scratch[thread * 2 * n_features :]
    for seat in range(2 * pair, 2 * pair + 2):
        if growth.pairs[seat] == NONE:
            continue
        node = growth.nodes[growth.pairs[seat]]
        allowed = growth.allowed[seat * n_features : (seat + 1) * n_features]
        copy(allowed, growth.arrangement.used, n_features)
        level_seed = scramble(growth.seed, -2 - node.depth)
        _keep_share(allowed, job.level_rate, level_seed, job.weights, scratch)
        _keep_share(allowed, job.node_rate, scramble(node.seed, 2), job.weights, scratch)
        if job.has_groups and node.depth > 0:
            _keep_interacting(job, growth.pairs[seat], allowed, scratch)
