"""The steps that decide which nodes split. Each is one task, and so runs on one thread."""

from typing import Any

from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.maths import scramble
from xgb_numba.jit.structs import Struct
from xgb_numba.tree.fixed_point import Encoding, Sums, count_of, decode, minus, sums_of
from xgb_numba.tree.gain import Penalties, leaf_weight, score
from xgb_numba.tree.grower.node_queue import NodeQueue, pop, push
from xgb_numba.tree.grower.requests import request_build, request_route
from xgb_numba.tree.grower.slots import Slots, free_all, take_back
from xgb_numba.tree.growing_tree import (
    NONE,
    Features,
    Frontier,
    GrowingTree,
    best_candidate,
    frontier_node,
)
from xgb_numba.tree.messages import (
    G_WORD,
    H_WORD,
    N_TALLIES,
    ROW_WEIGHTS,
    SQUARED_GRADIENTS,
    Messages,
)


class Limits(Struct):
    """What decides whether a node may split. Growth only reads it."""

    encoding: Encoding
    penalties: Penalties
    max_depth: int
    max_nodes: int  # which gives the most leaves allowed
    n_rows: int
    # `exact` grows in full and prunes afterwards, since a weak split may lead to a strong one.
    keeps_weak_splits: bool


class Growth(Struct):
    """A task takes one struct, so this gathers the pieces. A helper takes those that it needs."""

    limits: Limits
    features: Features
    tree: GrowingTree
    frontier: Frontier
    queue: NodeQueue
    slots: Slots
    messages: Messages


@helper
def _set_sums(node: Any, sums: Sums, limits: Limits) -> None:
    """Gives a node its sums, and all that follows from them."""
    penalties, encoding = limits.penalties, limits.encoding
    G, H = decode(sums, encoding.n_words, encoding)
    node.g_word = sums.g_word
    node.h_word = sums.h_word
    node.gradient = G
    node.hessian = H
    node.leaf_weight = leaf_weight(G, H, node.lower_bound, node.upper_bound, penalties)
    node.score = score(G, H, node.leaf_weight, penalties)

    has_hessian_for_two = 2 * max(penalties.min_child_weight, encoding.hessian_unit) <= H
    has_rows_for_two = count_of(sums, encoding) >= 2 * max(penalties.min_child_samples, 1)
    has_rows_for_two |= encoding.count_mask == 0
    node.can_split = (node.depth < limits.max_depth) & has_hessian_for_two & has_rows_for_two


@inline
def _row_count(tree: GrowingTree, node_id: int, limits: Limits) -> float:
    """A node's number of rows. Where they are too many to count, it is guessed from the hessian."""
    node = tree.nodes[node_id]
    if limits.encoding.count_mask == 0:
        return limits.n_rows * node.hessian / tree.nodes[0].hessian
    return float(count_of(sums_of(node), limits.encoding))


@inline
def add_to_frontier(frontier: Frontier, node_id: int) -> None:
    """Lists a node for the next search."""
    frontier.node_ids[frontier.size] = node_id
    frontier.tree.nodes[node_id].frontier_index = frontier.size
    frontier.size += 1


@inline
def clear_requests(messages: Messages, frontier: Frontier) -> None:
    """Forgets the routes and the builds that have been done, and the nodes just searched."""
    messages.n_routes = 0
    messages.n_builds = 0
    messages.n_pairs = 0
    frontier.size = 0


@helper
def _new_node(tree: GrowingTree, parent_id: int, depth: int, seed: int) -> Any:
    """Appends a leaf that has no sums and no bounds yet."""
    node = tree.nodes[tree.n_nodes]
    tree.n_nodes += 1
    node.parent = parent_id
    node.left = NONE
    node.depth = depth
    node.seed = seed
    node.slot = NONE
    node.is_routed = False
    return node


@task
def start_tree(growth: Growth, _: int, thread: int) -> None:
    """Makes the root, and asks for its histogram."""
    tree, messages, limits = growth.tree, growth.messages, growth.limits
    tree.n_nodes = 0
    tree.n_levels = 0
    tree.n_set_words[0] = 0
    tree.is_full = False
    growth.queue.size = 0
    free_all(growth.slots)
    clear_requests(messages, growth.frontier)

    root = _new_node(tree, NONE, 0, tree.seed)
    root.lower_bound = -limits.penalties.max_delta_step
    root.upper_bound = limits.penalties.max_delta_step
    request_build(messages, tree, growth.slots, 0, float(limits.n_rows))
    add_to_frontier(growth.frontier, 0)
    messages.n_pairs = 1


@task
def read_tallies(growth: Growth, _: int, thread: int) -> None:
    """Gives the frontier's new nodes the sums that the shards have tallied."""
    tree, frontier, tallies = growth.tree, growth.frontier, growth.messages.tallies
    if tree.n_nodes == 1:
        _set_sums(tree.nodes[0], Sums(tallies[G_WORD], tallies[H_WORD]), growth.limits)
    for index in range(min(2 * growth.messages.n_pairs, frontier.size)):
        node = frontier_node(frontier, index)
        if node.build == NONE:
            parent, sibling = tree.nodes[node.parent], frontier_node(frontier, index - 1)
            node.squared_gradients = parent.squared_gradients - sibling.squared_gradients
            node.row_weights = parent.row_weights - sibling.row_weights
        else:
            node.squared_gradients = tallies[node.build * N_TALLIES + SQUARED_GRADIENTS]
            node.row_weights = tallies[node.build * N_TALLIES + ROW_WEIGHTS]


@helper
def _queue_frontier(frontier: Frontier, queue: NodeQueue, slots: Slots, limits: Limits) -> None:
    """Gives each node just searched its best split, and queues those that are worth making."""
    tree = frontier.tree
    for index in range(frontier.size):
        node_id = frontier.node_ids[index]
        node = tree.nodes[node_id]
        tree.splits[node_id] = best_candidate(frontier, node, frontier.n_blocks)
        split = tree.splits[node_id]
        is_strong = (split.gain >= limits.penalties.gamma) | limits.keeps_weak_splits
        will_split = (split.feature != NONE) & is_strong
        if will_split:
            push(queue, node_id, split.penalised_gain)
        # A histogram is of further use only if the node's children will be searched.
        if not will_split or node.depth + 1 == limits.max_depth:
            take_back(slots, node)


@helper
def _make_room_for_builds(frontier: Frontier, slots: Slots) -> None:
    """Drops histograms until a quarter of the slots are free, so that growth can go on."""
    wanted = max(len(slots.free) // 4, 2)
    # The smaller sibling of each pair goes first, because it is the cheaper to do without.
    for place_in_pair in range(2):
        for index in range(place_in_pair, frontier.size, 2):
            if slots.n_free < wanted:
                take_back(slots, frontier_node(frontier, index))


@helper
def add_children(tree: GrowingTree, node_id: int, features: Features, limits: Limits) -> None:
    """Splits a node by its best split."""
    node, split = tree.nodes[node_id], tree.splits[node_id]
    node.left = tree.n_nodes
    for side in range(2):
        child = _new_node(tree, node_id, node.depth + 1, scramble(node.seed, side))
        child.lower_bound = node.lower_bound
        child.upper_bound = node.upper_bound
    left, right = tree.nodes[node.left], tree.nodes[node.left + 1]
    _set_sums(left, sums_of(split), limits)
    _set_sums(right, minus(sums_of(node), sums_of(split)), limits)

    # Under a monotone constraint, no leaf below one child may cross to the other child's side.
    if features.monotone[split.feature] != 0:
        middle = (left.leaf_weight + right.leaf_weight) / 2
        if left.leaf_weight <= right.leaf_weight:
            left.upper_bound = middle
            right.lower_bound = middle
        else:
            left.lower_bound = middle
            right.upper_bound = middle


@helper
def search_children_next(growth: Growth, node_id: int) -> None:
    """Puts a node's children in the frontier, and asks the shards for what their search needs."""
    tree, messages, slots = growth.tree, growth.messages, growth.slots
    node = tree.nodes[node_id]
    n_left = _row_count(tree, node.left, growth.limits)
    n_right = _row_count(tree, node.left + 1, growth.limits)
    smaller = node.left + 1 if n_right < n_left else node.left
    larger = node.left if n_right < n_left else node.left + 1

    request_route(messages, tree, growth.features, node_id)
    request_build(messages, tree, slots, smaller, min(n_left, n_right))
    if node.slot == NONE:
        request_build(messages, tree, slots, larger, max(n_left, n_right))
    else:
        # The larger child takes over the parent's histogram, and will subtract its sibling's.
        tree.nodes[larger].slot = node.slot
        tree.nodes[larger].build = NONE
        node.slot = NONE
    add_to_frontier(growth.frontier, smaller)
    add_to_frontier(growth.frontier, larger)
    messages.n_pairs += 1


@task
def choose_splits(growth: Growth, _: int, thread: int) -> None:
    """Queues the nodes just searched, then splits as many as the next search has room for."""
    tree, frontier, queue, slots = growth.tree, growth.frontier, growth.queue, growth.slots
    limits = growth.limits
    _queue_frontier(frontier, queue, slots, limits)
    _make_room_for_builds(frontier, slots)
    clear_requests(growth.messages, frontier)

    while (queue.size > 0) & (tree.n_nodes < limits.max_nodes):
        if (slots.n_free < 2) | (frontier.size == len(frontier.node_ids)):
            break
        tree.is_full |= tree.n_nodes + 2 > len(tree.nodes)
        if tree.is_full:
            growth.messages.n_pairs = 0
            break
        node_id = pop(queue)
        add_children(tree, node_id, growth.features, limits)
        node = tree.nodes[node_id]
        can_go_on = tree.nodes[node.left].can_split | tree.nodes[node.left + 1].can_split
        if can_go_on & (tree.n_nodes < limits.max_nodes):
            search_children_next(growth, node_id)
        else:
            take_back(slots, node)
