"""Walks rows down the deep levels of a tree, by the columns of bytes that its top has read.

A step is one addition and one shift. A split whose left child is at position `left`, and which
sends the bytes above `limit` right, has the *pivot* `256 * left + 255 - limit`. Only such a byte
carries the pivot over to the next multiple of 256, so the child is `(pivot + byte) // 256`.

Each step waits for the loads of the last, so eight rows take their steps in turn. Their positions
are held in two tuples of four, which stay in registers.
"""

from typing import NamedTuple

import numpy as np

from xgb_numba.jit.buffers import Bytes, Ints, Records
from xgb_numba.jit.decorators import helper, inline
from xgb_numba.jit.intrinsics import prefetch
from xgb_numba.jit.structs import Const, Struct
from xgb_numba.predict.compact_forest import CompactForest

STEP = np.dtype(
    [
        ("start", np.uint32),  # where its column starts in a block
        ("pivot", np.int32),  # Positions are counted from the tree's root.
    ]
)

_NODES_PER_LINE = 8  # of the cache, which holds so many steps or so many values
_PREFETCHED_LINES = 3  # for each eight rows, which covers a tree of depth 10 in one block

Four = tuple[int, int, int, int]


class ByteSteps(Struct):
    """A step and a mask for each node of the forest. A leaf's step leads to itself."""

    steps: Records
    masks: Bytes
    has_masks: Const[bool]


class ByteWalk(NamedTuple):
    """The part of one tree that is walked."""

    of_forest: ByteSteps
    root: int
    exit_nodes: Ints  # the node of the forest at which the rows of each exit start
    n_levels: int


def list_steps(forest: CompactForest, node_tests: np.ndarray, has_masks: bool) -> ByteSteps:
    """`node_tests` has a TEST for each node of the forest, or none at all."""
    steps = np.empty(len(node_tests), STEP)
    if len(steps):
        left = forest.nodes["left"] - forest.roots[:-1].repeat(np.diff(forest.roots))
        steps["start"] = node_tests["start"]
        steps["pivot"] = 256 * left + 255 - node_tests["limit"]
    return ByteSteps(steps=steps, masks=node_tests["mask"].copy(), has_masks=has_masks)


@inline
def _step(walk: ByteWalk, position: int, column_bytes: Bytes, row: int) -> int:
    step = walk.of_forest.steps[walk.root :][position]
    byte = column_bytes[step.start + row]
    if walk.of_forest.has_masks:
        byte &= walk.of_forest.masks[walk.root :][position]
    return (step.pivot + byte) >> 8


@inline
def _start_four(walk: ByteWalk, exits: Bytes) -> Four:
    nodes, root = walk.exit_nodes, walk.root
    return (
        nodes[exits[0]] - root,
        nodes[exits[1]] - root,
        nodes[exits[2]] - root,
        nodes[exits[3]] - root,
    )


@inline
def _step_four(walk: ByteWalk, positions: Four, column_bytes: Bytes, first_row: int) -> Four:
    return (
        _step(walk, positions[0], column_bytes, first_row),
        _step(walk, positions[1], column_bytes, first_row + 1),
        _step(walk, positions[2], column_bytes, first_row + 2),
        _step(walk, positions[3], column_bytes, first_row + 3),
    )


@helper
def walk_by_bytes(
    forest: CompactForest,
    tree: int,
    walk: ByteWalk,
    column_bytes: Bytes,
    exits: Bytes,
    leaves: Ints,
) -> None:
    """Finds the leaf below each row's exit. The rows must be a multiple of eight."""
    # A deep forest outgrows the L2 cache, so what is needed next is fetched during the walk.
    next_steps, values = walk.of_forest.steps[forest.roots[tree + 1] :], forest.values[walk.root :]
    for row in range(0, len(exits), 8):
        for line in range(_PREFETCHED_LINES):
            node = row * _PREFETCHED_LINES + line * _NODES_PER_LINE
            prefetch(next_steps, node)
            prefetch(values, node)
        own_bytes, own_exits, own_leaves = column_bytes[row:], exits[row:], leaves[row:]
        first, second = _start_four(walk, own_exits), _start_four(walk, own_exits[4:])
        for _ in range(walk.n_levels):
            first = _step_four(walk, first, own_bytes, 0)
            second = _step_four(walk, second, own_bytes, 4)
        own_leaves[0], own_leaves[1], own_leaves[2], own_leaves[3] = first
        own_leaves[4], own_leaves[5], own_leaves[6], own_leaves[7] = second
