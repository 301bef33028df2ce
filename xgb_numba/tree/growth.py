"""The serial steps of growth: start a tree, and choose the nodes to split next.

Histograms live in a fixed pool of slots. A node that waits to be split keeps its slot if there is
room, so that only its smaller child need be built. If not, both are: the tree is the same.
"""

from typing import Any

from xgb_numba.binning.cuts import threshold_between
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.intrinsics import bits_of
from xgb_numba.jit.maths import scramble
from xgb_numba.tree.gain import leaf_weight, score
from xgb_numba.tree.messages import FIRST, SECOND, SQUARES, TALLY_WORDS, WEIGHT
from xgb_numba.tree.search import POSITION
from xgb_numba.tree.state import NONE, Growth, best_candidate
from xgb_numba.tree.sums import count_of, decode


@helper
def _set_sums(growth: Growth, node: Any, first: int, second: int) -> None:
    penalties, encoding = growth.penalties, growth.encoding
    G, H = decode(first, second, encoding.lanes, encoding)
    node.first, node.second, node.gradient, node.hessian = first, second, G, H
    node.weight = leaf_weight(G, H, node.lower, node.upper, penalties)
    node.score = score(G, H, node.weight, penalties)
    enough_rows = count_of(second, encoding) >= 2 * max(penalties.min_child_samples, 1)
    node.can_split = (
        (node.depth < growth.max_depth)
        & (2 * max(penalties.min_child_weight, encoding.hessian_unit) <= H)
        & (enough_rows | (encoding.count_mask == 0))
    )


@inline
def _size(growth: Growth, node: Any) -> float:
    """Its number of rows; where they are too many to count, a guess from its hessian."""
    if growth.encoding.count_mask == 0:
        return growth.n_rows * node.hessian / growth.nodes[0].hessian
    return float(count_of(node.second, growth.encoding))


@helper
def _order_build(growth: Growth, index: int, size: float) -> None:
    messages, node = growth.messages, growth.nodes[index]
    growth.n_free -= 1
    node.slot, node.build = growth.free_slots[growth.n_free], messages.n_builds
    build = messages.builds[node.build]
    build.node, build.slot, build.n_parts, build.spare = index, node.slot, 1, 0
    if node.build > 0:
        before = messages.builds[node.build - 1]
        build.spare = before.spare + before.n_parts - 1
    if (size >= growth.min_shared_rows) & (build.spare < growth.n_spare_slots):
        build.n_parts = messages.max_parts
    messages.tallies[node.build * TALLY_WORDS + SQUARES] = 0
    messages.tallies[node.build * TALLY_WORDS + WEIGHT] = 0
    messages.n_builds += 1


@inline
def _release(growth: Growth, node: Any) -> None:
    if node.slot != NONE:
        growth.free_slots[growth.n_free] = node.slot
        growth.n_free, node.slot = growth.n_free + 1, NONE


@task
def start_tree(growth: Growth, _: int, thread: int) -> None:
    growth.n_nodes, growth.n_queued, growth.is_full, growth.counters[0] = 1, 0, False, 0
    growth.n_free = len(growth.free_slots)
    for position in range(growth.n_free):
        growth.free_slots[position] = growth.n_spare_slots + growth.n_free - 1 - position
    root, limit = growth.nodes[0], growth.penalties.max_delta_step
    root.parent, root.left, root.depth, root.seed = NONE, NONE, 0, growth.seed
    root.lower, root.upper, root.is_routed = -limit, limit, False
    growth.messages.n_routes, growth.messages.n_builds, growth.messages.n_pairs = 0, 0, 1
    growth.pairs[0], growth.pairs[1] = 0, NONE
    _order_build(growth, 0, float(growth.n_rows))


@task
def read_tallies(growth: Growth, _: int, thread: int) -> None:
    tallies = growth.messages.tallies
    if growth.n_nodes == 1:
        _set_sums(growth, growth.nodes[0], tallies[FIRST], tallies[SECOND])
    for seat in range(2 * growth.messages.n_pairs - (growth.n_nodes == 1)):
        node = growth.nodes[growth.pairs[seat]]
        if node.build == NONE:
            parent, sibling = growth.nodes[node.parent], growth.nodes[growth.pairs[seat - 1]]
            node.squares, node.mass = parent.squares - sibling.squares, parent.mass - sibling.mass
        else:
            node.squares = tallies[node.build * TALLY_WORDS + SQUARES]
            node.mass = tallies[node.build * TALLY_WORDS + WEIGHT]


@helper
def _push(growth: Growth, node: int) -> None:
    """The queue yields the smallest key: the best split or the oldest node, then the lowest id."""
    queue, key, hole = growth.queue, node, growth.n_queued
    if growth.best_first:
        key -= bits_of(growth.splits[node].merit) & ~POSITION
    while hole > 0 and queue[(hole - 1) >> 1] > key:
        queue[hole] = queue[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    queue[hole] = key
    growth.n_queued += 1


@helper
def _pop(growth: Growth) -> int:
    growth.n_queued -= 1
    queue, count, hole = growth.queue, growth.n_queued, 0
    top, last = queue[0], queue[count]
    while 2 * hole + 1 < count:
        child = 2 * hole + 1
        child += queue[child + 1] < queue[child]
        if queue[child] >= last:
            break
        queue[hole], hole = queue[child], child
    queue[hole] = last
    return top & POSITION if growth.best_first else top


@helper
def _queue_searched(growth: Growth) -> None:
    n_seats = 2 * growth.messages.n_pairs - (growth.n_nodes == 1)
    for seat in range(n_seats):
        index = growth.pairs[seat]
        growth.splits[index] = best_candidate(growth, seat, growth.n_blocks)
        node, split = growth.nodes[index], growth.splits[index]
        # `exact` grows in full and prunes afterwards, so a weak split may lead to a strong one.
        worthy = (split.feature != NONE) & (
            (split.gain >= growth.penalties.gamma) | growth.is_exact
        )
        if worthy:
            _push(growth, index)
        if not worthy or node.depth + 1 == growth.max_depth:
            _release(growth, node)
    # Keep room for the next builds. Smaller siblings, in the even seats, are cheaper to rebuild.
    for turn in range(2 * n_seats):
        seat = turn % n_seats
        if growth.n_free < max(len(growth.free_slots) // 4, 2) and seat % 2 == turn // n_seats:
            _release(growth, growth.nodes[growth.pairs[seat]])


@helper
def _add_children(growth: Growth, index: int) -> None:
    node, split = growth.nodes[index], growth.splits[index]
    node.left = growth.n_nodes
    growth.n_nodes += 2
    for side in range(2):
        child = growth.nodes[node.left + side]
        child.parent, child.left, child.depth = index, NONE, node.depth + 1
        child.seed, child.slot, child.is_routed = scramble(node.seed, side), NONE, False
        child.lower, child.upper = node.lower, node.upper
    left, right = growth.nodes[node.left], growth.nodes[node.left + 1]
    _set_sums(growth, left, split.first, split.second)
    _set_sums(growth, right, node.first - split.first, node.second - split.second)
    if growth.monotone[split.feature] != 0:
        middle = (left.weight + right.weight) / 2
        if left.weight <= right.weight:
            left.upper, right.lower = middle, middle
        else:
            left.lower, right.upper = middle, middle


@inline
def values_beside(growth: Growth, split: Any) -> tuple[float, float]:
    """The training values on either side of a numeric cut."""
    first_bin = growth.features[split.feature].start + 1
    return growth.highs[first_bin + split.n_left - 1], growth.lows[first_bin + split.next_bin]


@helper
def _first_right(growth: Growth, split: Any) -> int:
    """Under `exact`, rows that were not sampled may lie between those values, on either side."""
    low, high = split.n_left, split.next_bin
    if (low > 0) & (low < high):
        lower, upper = values_beside(growth, split)
        threshold = threshold_between(lower, upper)
        values = growth.lows[growth.features[split.feature].start + 1 :]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if values[middle] < threshold else (low, middle)
    return low


@helper
def order_route(growth: Growth, index: int) -> None:
    split = growth.splits[index]
    route = growth.messages.routes[growth.messages.n_routes]
    growth.messages.n_routes += 1
    route.node, route.left = index, growth.nodes[index].left
    route.feature, route.first_right = split.feature, _first_right(growth, split)
    route.default_left = split.default_left
    route.set_start, route.set_words = split.set_start, split.set_words


@helper
def _order_search(growth: Growth, index: int) -> None:
    node = growth.nodes[index]
    sizes = _size(growth, growth.nodes[node.left]), _size(growth, growth.nodes[node.left + 1])
    smaller, larger = node.left + (sizes[1] < sizes[0]), node.left + (sizes[1] >= sizes[0])
    node.is_routed = True
    order_route(growth, index)
    _order_build(growth, smaller, min(sizes[0], sizes[1]))
    if node.slot == NONE:
        _order_build(growth, larger, max(sizes[0], sizes[1]))
    else:
        growth.nodes[larger].slot, growth.nodes[larger].build, node.slot = node.slot, NONE, NONE
    seat = 2 * growth.messages.n_pairs
    growth.pairs[seat], growth.pairs[seat + 1] = smaller, larger
    growth.messages.n_pairs += 1


@task
def choose_splits(growth: Growth, _: int, thread: int) -> None:
    """Queues the nodes just searched, then splits as many as the next search has room for."""
    messages = growth.messages
    _queue_searched(growth)
    messages.n_routes, messages.n_builds, messages.n_pairs = 0, 0, 0
    while (growth.n_queued > 0) & (growth.n_free >= 2) & (2 * messages.n_pairs < len(growth.pairs)):
        if growth.n_nodes == 2 * growth.max_leaves - 1:
            break
        growth.is_full |= growth.n_nodes + 2 > len(growth.nodes)
        if growth.is_full:
            messages.n_pairs = 0
            break
        index = _pop(growth)
        _add_children(growth, index)
        left = growth.nodes[index].left
        has_future = growth.nodes[left].can_split | growth.nodes[left + 1].can_split
        if has_future & (growth.n_nodes < 2 * growth.max_leaves - 1):
            _order_search(growth, index)
        else:
            _release(growth, growth.nodes[index])
