"""What TreeSHAP needs to know of a forest before it sees a row."""

import functools
import weakref
from typing import Any

import numpy as np

from xgb_numba.jit.buffers import Floats, Ints, Records
from xgb_numba.jit.decorators import helper, inline, kernel
from xgb_numba.jit.structs import Struct
from xgb_numba.model.nodes import LEAF, Forest

# A depth-first walk holds two nodes a level, so a node's working memory is its *slot*:
# 2 * depth for the root or a left child, and one more for a right child.
#
#     depth 0        0
#     depth 1      2   3
#     depth 2     4 5 4 5     The children of node 3 reuse the slots of those of node 2.
SPLIT = np.dtype(
    [
        # Copied from the node and its children, so that the walk reads memory in order.
        ("threshold", np.float64),
        ("left_value", np.float64),
        ("right_value", np.float64),
        ("set_start", np.int64),
        ("set_words", np.int32),
        ("default_left", np.uint8),
        ("left_is_leaf", np.uint8),
        ("right_is_leaf", np.uint8),
        ("column", np.int32),  # its feature's place among those that the forest uses
        ("slot", np.int32),
        # The slot that the path entered after its last split on this feature; 0 if it has none.
        ("earlier", np.int32),
        ("n_features", np.int32),  # distinct ones on the path, this split included
        ("left_share", np.float64),  # of the cover
        ("earlier_share", np.float64),  # of the cover, past all earlier splits on this feature
    ],
    align=True,
)


class PreparedForest(Struct):
    sets: Ints
    set_starts: Ints
    outputs: Ints
    features: Ints  # those in use, ascending
    splits: Records  # SPLIT; tree by tree, in depth-first order
    split_starts: Ints  # (trees + 1,)
    means: Floats  # (trees,): the value with no feature known
    n_points: Ints  # (trees,): the size of the quadrature rule that is exact for the tree
    rule_starts: Ints  # (trees,): where that rule is in `rules`
    rules: Floats  # for each rule, its points and then its weights
    depth: int = 0  # of the deepest leaf
    max_points: int = 0
    work: int = 0  # splits times points, to which a row's time is proportional


@inline
def left_share(left_cover: float, right_cover: float) -> float:
    """A node that no training weight reached is shared evenly."""
    total = left_cover + right_cover
    return left_cover / total if total > 0 else 0.5


@inline
def share_past(split: Any, child_slot: int) -> float:
    """The share of the cover that follows a path through all its splits on one feature."""
    return split.earlier_share * (1 - split.left_share if child_slot % 2 == 1 else split.left_share)


@inline
def _copy_node(split: Any, node: Any, left: Any, right: Any) -> None:
    split.threshold, split.default_left = node.threshold, node.default_left
    split.set_start, split.set_words = node.set_start, node.set_words
    split.left_is_leaf, split.left_value = left.feature == LEAF, left.value
    split.right_is_leaf, split.right_value = right.feature == LEAF, right.value
    split.left_share = left_share(left.cover, right.cover)


@helper
def _link_to_path(splits: Records, path: Ints, depth: int) -> None:
    """Fills in what the split at `path[depth]` inherits from those above it."""
    split = splits[path[depth]]
    split.earlier, split.earlier_share = 0, 1.0
    split.n_features = splits[path[depth - 1]].n_features if depth else 0
    for level in range(depth - 1, -1, -1):
        above = splits[path[level]]
        if above.column == split.column:
            split.earlier = splits[path[level + 1]].slot
            split.earlier_share = share_past(above, split.earlier)
            return
    split.n_features += 1


@kernel
def _list_splits(
    prepared: PreparedForest,
    nodes: Records,
    starts: Ints,
    columns: Ints,
    stack: Records,
    path: Ints,
) -> None:
    splits, count = prepared.splits, 0
    for tree in range(len(prepared.outputs)):
        stack[0].node, stack[0].slot, stack[0].share = starts[tree], 0, 1.0
        top = 0
        while top >= 0:
            index, slot, share = stack[top].node, stack[top].slot, stack[top].share
            node, depth = nodes[index], slot // 2
            top -= 1
            if node.feature == LEAF:
                prepared.means[tree] += share * node.value
                prepared.depth = max(prepared.depth, depth)
                continue
            split, left = splits[count], starts[tree] + node.left
            _copy_node(split, node, nodes[left], nodes[left + 1])
            split.slot, split.column = slot, columns[node.feature]
            path[depth] = count
            count += 1
            _link_to_path(splits, path, depth)
            # n points integrate a polynomial of degree 2n - 1, and ours has n_features - 1.
            prepared.n_points[tree] = max(prepared.n_points[tree], (split.n_features + 1) // 2)
            for side in range(1, -1, -1):
                top += 1
                stack[top].node, stack[top].slot = left + side, 2 * (depth + 1) + side
                stack[top].share = share * (1 - split.left_share if side else split.left_share)
        prepared.split_starts[tree + 1] = count


_PENDING = np.dtype([("node", np.int64), ("slot", np.int64), ("share", np.float64)])


@functools.cache
def _rule(n_points: int) -> np.ndarray:
    """Gauss-Legendre points and weights on [0, 1]."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return np.concatenate([(points + 1) / 2, weights / 2])


def _prepare_anew(forest: Forest) -> PreparedForest:
    split_features = np.ascontiguousarray(forest.nodes["feature"])
    split_features = split_features[split_features != LEAF]
    in_use = np.bincount(split_features) > 0
    prepared = PreparedForest(
        sets=forest.sets,
        set_starts=forest.set_starts,
        outputs=forest.outputs,
        features=np.flatnonzero(in_use),
        splits=np.empty(len(split_features), SPLIT),
        split_starts=np.zeros(forest.n_trees + 1, np.int64),
        means=np.zeros(forest.n_trees),
        n_points=np.ones(forest.n_trees, np.int64),
        rule_starts=np.zeros(forest.n_trees, np.int64),
        rules=np.empty(0),
    )
    largest = int(np.diff(forest.starts).max(initial=0))
    stack, path = np.empty(largest, _PENDING), np.empty(largest, np.int64)
    _list_splits(prepared, forest.nodes, forest.starts, np.cumsum(in_use) - 1, stack, path)

    # A rule of n points takes 2n numbers, and each rule in use is stored once.
    sizes = np.unique(prepared.n_points)
    prepared.rules = np.concatenate([prepared.rules, *map(_rule, sizes.tolist())])
    prepared.rule_starts = 2 * (np.cumsum(sizes) - sizes)[np.searchsorted(sizes, prepared.n_points)]
    prepared.max_points = int(sizes.max(initial=0))
    prepared.work = int(np.diff(prepared.split_starts) @ prepared.n_points)
    return prepared


_prepared: weakref.WeakKeyDictionary[Forest, PreparedForest] = weakref.WeakKeyDictionary()


def prepare(forest: Forest) -> PreparedForest:
    if forest not in _prepared:
        _prepared[forest] = _prepare_anew(forest)
    return _prepared[forest]
