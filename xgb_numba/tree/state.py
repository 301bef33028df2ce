"""A tree while it grows: the one state that all of the grower's steps work on."""

from typing import Any

import numpy as np

from xgb_numba.jit.buffers import Bytes, Floats, Ints, Records
from xgb_numba.jit.decorators import helper, inline
from xgb_numba.jit.structs import Struct
from xgb_numba.tree.arrangement import Arrangement
from xgb_numba.tree.gain import Penalties
from xgb_numba.tree.leaves.finished_tree import FinishedTree
from xgb_numba.tree.messages import Messages
from xgb_numba.tree.sums import Encoding

NONE = -1

GROWING = np.dtype(
    [
        ("first", np.int64),  # the encoded sums of its rows
        ("second", np.int64),
        ("squares", np.int64),  # Σ w g² and Σ w, where categorical splits need them
        ("mass", np.int64),
        ("gradient", np.float64),
        ("hessian", np.float64),
        ("weight", np.float64),
        ("score", np.float64),
        ("lower", np.float64),  # bounds on its weight and its descendants'
        ("upper", np.float64),
        ("seed", np.int64),  # from its path, so that the order of growth cannot show
        ("parent", np.int64),
        ("left", np.int64),
        ("depth", np.int64),
        ("slot", np.int64),  # where its histogram is, while it has one
        ("build", np.int64),  # NONE if its histogram is its parent's less its sibling's
        ("position", np.int64),  # in the finished tree
        ("can_split", np.bool_),
        ("is_routed", np.bool_),  # whether the shards have sent its rows to its children
    ],
    align=True,
)

SPLIT = np.dtype(
    [
        ("merit", np.float64),  # what splits compete on: the gain, less any charge for choice
        ("gain", np.float64),
        ("first", np.int64),  # the left child's sums
        ("second", np.int64),
        ("feature", np.int64),  # NONE for no split
        ("n_left", np.int64),  # how many bins go left, in the order that was scanned
        ("next_bin", np.int64),  # numeric: the bin whose smallest value is just right of the cut
        ("default_left", np.int64),
        ("order", np.int64),  # categorical: which order was scanned
        ("pivot", np.int64),  # categorical: the sort key of the last category that goes left
        ("set_start", np.int64),
        ("set_words", np.int64),
    ]
)


class Growth(Struct):
    features: Records
    lows: Floats
    highs: Floats
    monotone: Ints  # for each feature: -1, 0 or 1
    arrangement: Arrangement
    encoding: Encoding
    penalties: Penalties
    messages: Messages

    max_depth: int
    max_leaves: int
    best_first: bool  # or level by level
    is_exact: bool
    n_rows: int
    min_shared_rows: int  # a node with fewer is built by one thread

    nodes: Records  # GROWING
    splits: Records  # SPLIT: each node's best
    queue: Ints  # a heap of the nodes that wait to be split
    free_slots: Ints
    n_spare_slots: int  # the first slots, kept for the parts of shared builds

    # The nodes in hand, two siblings to a pair. A node's seat is its position here.
    pairs: Ints
    candidates: Records  # SPLIT (seats, blocks): the best of each block of features
    n_blocks: int
    allowed: Bytes  # (seats, features); empty if every node may use all of the tree's features

    tree: FinishedTree

    counters: Ints  # of the words of `orders.sets` in use, which threads claim at once
    seed: int = 0
    n_nodes: int = 0
    n_queued: int = 0
    n_free: int = 0
    is_full: bool = False  # the tree outgrew its arrays, and must be grown again in larger ones


@inline
def may_use(growth: Growth, seat: int, feature: int) -> bool:
    if not growth.nodes[growth.pairs[seat]].can_split:
        return False
    return len(growth.allowed) == 0 or growth.allowed[seat * len(growth.features) + feature] != 0


@helper
def best_candidate(growth: Growth, seat: int, n_blocks: int) -> Any:
    """The best of a node's first blocks. Ties go to the lowest feature."""
    candidates = growth.candidates[seat * growth.n_blocks :]
    best = 0
    for block in range(1, n_blocks):
        rival, holder = candidates[block], candidates[best]
        tied = (rival.merit == holder.merit) & (rival.feature < holder.feature)
        if (rival.merit > holder.merit) | tied:
            best = block
    return candidates[best]
