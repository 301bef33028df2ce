"""A tree while it grows, and its frontier: what the grower and the split searches share."""

from typing import Any

import numpy as np

from xgb_numba.jit.buffers import Bytes, Floats, Ints, Records
from xgb_numba.jit.decorators import helper, inline
from xgb_numba.jit.maths import scramble
from xgb_numba.jit.structs import Struct

NONE = -1

# Seeds are made from a node's or a level's by these numbers. A node's children take 0 and 1.
FEATURES_DRAW = 2
CUTS_DRAW = 3

GROWING_NODE = np.dtype(
    [
        # What its rows add up to.
        ("g_word", np.int64),
        ("h_word", np.int64),
        ("gradient", np.float64),
        ("hessian", np.float64),
        ("squared_gradients", np.int64),  # Σ w g² and Σ w, where categorical splits need them
        ("row_weights", np.int64),
        # What it would be as a leaf.
        ("leaf_weight", np.float64),
        ("score", np.float64),
        ("lower_bound", np.float64),  # on its leaf weight and those of its descendants
        ("upper_bound", np.float64),
        # Where it is in the tree.
        ("parent", np.int64),
        ("left", np.int64),  # NONE for a leaf; the right child is the next node
        ("depth", np.int64),
        ("seed", np.int64),  # comes from its path, so that the order of growth cannot show
        ("final_index", np.int64),  # in the finished tree
        # Where it is in the work.
        ("frontier_index", np.int64),
        ("slot", np.int64),  # holds its histogram; NONE while it has none
        ("build", np.int64),  # NONE if its histogram is its parent's less its sibling's
        ("can_split", np.bool_),
        ("is_routed", np.bool_),  # whether the shards have sent its rows to its children
    ],
    align=True,
)

SPLIT = np.dtype(
    [
        # Splits compete on their gain, less any charge for sorting categories.
        ("penalised_gain", np.float64),
        ("gain", np.float64),
        ("g_word", np.int64),  # the sums of the left child
        ("h_word", np.int64),
        ("feature", np.int64),  # NONE for no split
        ("default_left", np.int64),
        # How many bins or sorted categories go left. With none, only missing values do.
        ("n_left", np.int64),
        # For a numeric split: the bin whose smallest value is just right of the threshold.
        ("next_bin", np.int64),
        # For a categorical split: how its categories were sorted, the sort key of the last one
        # that goes left, and where its set is in `Messages.sets`.
        ("ordering", np.int64),
        ("last_left_key", np.int64),
        ("set_start", np.int64),
        ("set_words", np.int64),
    ]
)


class Features(Struct):
    """What the grower knows of the features."""

    records: Records  # FEATURE
    lows: Floats  # the smallest training value of each bin, as in `Layout`
    highs: Floats
    monotone: Ints  # for each feature: -1, 0 or 1


class GrowingTree(Struct):
    nodes: Records  # GROWING_NODE
    splits: Records  # SPLIT: the best of each node that has been searched
    # One number: the words of `Messages.sets` in use. It is an array so that threads can add to it.
    n_set_words: Ints
    seed: int = 0
    n_nodes: int = 0
    n_levels: int = 0  # in a symmetric tree, the number that have been split
    is_full: bool = False  # The tree outgrew its arrays, and must be grown again in larger ones.


class Frontier(Struct):
    """The nodes that are being searched: the root alone, or else pairs of siblings.

        node_ids    | smaller, larger | smaller, larger | ...
                          pair 0            pair 1

    A task searches one pair over one *block* of features, and leaves a candidate for each node.
    In a symmetric tree, the pairs are followed by any older leaves that may still split.
    """

    tree: GrowingTree
    node_ids: Ints
    size: int = 0
    candidates: Records  # SPLIT (nodes, blocks)
    n_blocks: int
    allowed: Bytes  # (nodes, features); empty if every node may use all of the tree's features
    n_features: int


@inline
def level_seed(tree: GrowingTree, level: int) -> int:
    """The seed of draws that a whole level shares. Its numbers are below those of the root's."""
    return scramble(tree.seed, -2 - level)


@inline
def frontier_node(frontier: Frontier, frontier_index: int) -> Any:
    """The record of a node of the frontier."""
    return frontier.tree.nodes[frontier.node_ids[frontier_index]]


@inline
def pair_indices(frontier: Frontier, pair: int) -> range:
    """Where the nodes of a pair are in the frontier."""
    return range(2 * pair, min(2 * pair + 2, frontier.size))


@inline
def may_split_on(frontier: Frontier, node: Any, feature: int) -> bool:
    """Whether the limits on growth, and the node's own sample of features, allow a split."""
    if not node.can_split:
        return False
    if len(frontier.allowed) == 0:
        return True
    return frontier.allowed[node.frontier_index * frontier.n_features + feature] != 0


@helper
def best_candidate(frontier: Frontier, node: Any, n_blocks: int) -> Any:
    """The best split of a node in the first `n_blocks`. Ties go to the lowest feature."""
    candidates = frontier.candidates[node.frontier_index * frontier.n_blocks :]
    best = 0
    for block in range(1, n_blocks):
        rival = candidates[block]
        if beats(rival.penalised_gain, rival.feature, candidates[best]):
            best = block
    return candidates[best]


@inline
def beats(penalised_gain: float, feature: int, best: Any) -> bool:
    """Whether a split is better than `best`, or as good and on a lower feature."""
    is_tied = penalised_gain == best.penalised_gain
    return (penalised_gain > best.penalised_gain) | (is_tied & (feature < best.feature))
