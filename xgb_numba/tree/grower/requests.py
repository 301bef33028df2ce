"""Writes the grower's messages to the shards: splits to apply, and histograms to build."""

import math
from typing import Any

from xgb_numba.binning.thresholds import threshold_between
from xgb_numba.jit.decorators import helper, inline
from xgb_numba.tree.grower.slots import Slots, lend
from xgb_numba.tree.growing_tree import Features, GrowingTree
from xgb_numba.tree.messages import N_TALLIES, ROW_WEIGHTS, SQUARED_GRADIENTS, Messages


@inline
def values_beside(features: Features, split: Any) -> tuple[float, float]:
    """The nearest training values on the left and on the right of a numeric split."""
    feature = features.records[split.feature]
    first_bin = feature.first_cell + 1
    lower = features.highs[first_bin + split.n_left - 1]
    if split.next_bin == feature.n_bins:  # Only missing values go right.
        return lower, math.inf
    return lower, features.lows[first_bin + split.next_bin]


@helper
def _first_right_bin(features: Features, split: Any) -> int:
    """The lowest bin that goes right.

    Under `exact`, the threshold may lie across bins that hold none of the node's sampled rows.
    Its other rows may be in those bins, and must go the way that prediction would send them.
    """
    low, high = split.n_left, split.next_bin
    if (low > 0) & (low < high):
        lower, upper = values_beside(features, split)
        threshold = threshold_between(lower, upper)
        values = features.lows[features.records[split.feature].first_cell + 1 :]
        while low < high:
            middle = (low + high) // 2
            if values[middle] < threshold:
                low = middle + 1
            else:
                high = middle
    return low


@helper
def request_route(messages: Messages, tree: GrowingTree, features: Features, node_id: int) -> None:
    """Asks the shards to send a node's rows to its children."""
    node, split = tree.nodes[node_id], tree.splits[node_id]
    route = messages.routes[messages.n_routes]
    route.node = node_id
    route.left = node.left
    route.feature = split.feature
    route.first_right = _first_right_bin(features, split)
    route.default_left = split.default_left
    route.set_start = split.set_start
    route.set_words = split.set_words
    messages.n_routes += 1
    node.is_routed = True


@helper
def request_build(
    messages: Messages, tree: GrowingTree, slots: Slots, node_id: int, n_rows: float
) -> None:
    """Asks the shards for the histogram of a node that has about `n_rows`."""
    node = tree.nodes[node_id]
    lend(slots, node)
    node.build = messages.n_builds
    messages.n_builds += 1

    build = messages.builds[node.build]
    build.node = node_id
    build.slot = node.slot
    build.first_spare_slot = 0
    if node.build > 0:
        previous = messages.builds[node.build - 1]
        build.first_spare_slot = previous.first_spare_slot + previous.n_shares - 1
    is_shared = (n_rows >= slots.min_shared_rows) & (build.first_spare_slot < slots.n_spare)
    build.n_shares = messages.max_shares if is_shared else 1

    tallies = messages.tallies[node.build * N_TALLIES :]
    tallies[SQUARED_GRADIENTS] = 0
    tallies[ROW_WEIGHTS] = 0
