"""The step that grows a symmetric tree by one level, in place of `choose_splits`."""

from xgb_numba.jit.decorators import task
from xgb_numba.tree.grower.growth import (
    Growth,
    add_children,
    add_to_frontier,
    clear_requests,
    search_children_next,
)
from xgb_numba.tree.grower.slots import take_back
from xgb_numba.tree.growing_tree import NONE


@task
def split_level(growth: Growth, _: int, thread: int) -> None:
    """Splits each node of the frontier that has taken its level's split.

    A node that has not, as when all its rows would go one way, stays in the frontier with its
    histogram. It may take the split of a later level.
    """
    tree, frontier = growth.tree, growth.frontier
    tree.n_levels += 1
    is_last_level = tree.n_levels == growth.limits.max_depth
    # The queue is idle in a symmetric tree, so it holds the level while the frontier is refilled.
    level = growth.queue.keys[: frontier.size]
    n_new_nodes = 0
    for index in range(len(level)):
        level[index] = frontier.node_ids[index]
        if tree.splits[level[index]].feature != NONE:
            n_new_nodes += 2
    clear_requests(growth.messages, frontier)
    tree.is_full |= tree.n_nodes + n_new_nodes > len(tree.nodes)
    if tree.is_full:
        return

    for index in range(len(level)):
        if tree.splits[level[index]].feature != NONE:
            add_children(tree, level[index], growth.features, growth.limits)
            if not is_last_level:
                search_children_next(growth, level[index])
    for index in range(len(level)):
        node = tree.nodes[level[index]]
        if node.left == NONE and node.can_split:
            add_to_frontier(frontier, level[index])
        else:
            take_back(growth.slots, node)
