"""The nodes that wait to be split, as a binary heap. The growth policy is the heap's order."""

from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import helper
from xgb_numba.jit.intrinsics import bits_of
from xgb_numba.jit.structs import Struct
from xgb_numba.tree.splits.cuts import INDEX_MASK


class NodeQueue(Struct):
    """Yields the smallest key, which is that of the oldest node or of the best split."""

    keys: Ints
    best_first: bool
    size: int = 0


@helper
def push(queue: NodeQueue, node_id: int, penalised_gain: float) -> None:
    """Adds a node that has a split with this gain."""
    key = node_id
    if queue.best_first:
        # A positive float's bits sort as it does. The id takes the low bits, and breaks ties.
        key -= bits_of(penalised_gain) & ~INDEX_MASK
    keys = queue.keys
    hole = queue.size
    while hole > 0:
        parent = (hole - 1) >> 1
        if keys[parent] <= key:
            break
        keys[hole] = keys[parent]
        hole = parent
    keys[hole] = key
    queue.size += 1


@helper
def pop(queue: NodeQueue) -> int:
    """Removes the node to split next, and returns its id."""
    queue.size -= 1
    keys, size = queue.keys, queue.size
    smallest, last = keys[0], keys[size]
    hole = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if keys[child + 1] < keys[child]:
            child += 1
        if keys[child] >= last:
            break
        keys[hole] = keys[child]
        hole = child
    keys[hole] = last
    return smallest & INDEX_MASK if queue.best_first else smallest
