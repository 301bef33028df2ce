"""Lends the slots of `Messages.histograms` to nodes.

A node that waits to be split keeps its histogram if there is room. Then only its smaller child
need be built, and the larger is the difference. If not, both are built, and the tree is the same.
"""

from typing import Any

from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import inline
from xgb_numba.jit.structs import Struct
from xgb_numba.tree.growing_tree import NONE


class Slots(Struct):
    free: Ints  # a stack
    n_free: int = 0
    n_spare: int  # The first slots are never lent to nodes. They are for shares of builds.
    min_shared_rows: int  # A node with fewer rows is built in one share.


@inline
def free_all(slots: Slots) -> None:
    """Takes back every slot. The lowest will be lent first."""
    slots.n_free = len(slots.free)
    for position in range(slots.n_free):
        slots.free[position] = slots.n_spare + slots.n_free - 1 - position


@inline
def lend(slots: Slots, node: Any) -> None:
    """Gives a node a slot. One must be free."""
    slots.n_free -= 1
    node.slot = slots.free[slots.n_free]


@inline
def take_back(slots: Slots, node: Any) -> None:
    """Frees a node's slot, if it has one."""
    if node.slot != NONE:
        slots.free[slots.n_free] = node.slot
        slots.n_free += 1
        node.slot = NONE
