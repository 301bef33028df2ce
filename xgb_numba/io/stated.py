"""The node table as the standard arrays state it, with no category sets."""

import numpy as np

from xgb_numba.io.tree_arrays import NodeArrays, TreeArrays, node_arrays
from xgb_numba.jit.buffers import Bytes, Ints
from xgb_numba.jit.decorators import inline, kernel
from xgb_numba.jit.intrinsics import bits_of, reinterpret, select
from xgb_numba.model.nodes import LEAF, NODE

# A node's size in little-endian pairs of 32-bit words. The last has `default_left` and padding.
NODE_PAIRS = NODE.itemsize // 8


def stated_nodes(trees: TreeArrays) -> np.ndarray:
    pairs = np.empty(trees.node_starts[-1] * NODE_PAIRS, np.int64)
    _state_nodes(pairs, trees.block, trees.firsts)
    return pairs.view(NODE)


@kernel
def _state_nodes(pairs: Ints, block: Bytes, firsts: Ints) -> None:
    """Uses no value as an index, so only the arrays' lengths need to have been checked."""
    arrays = node_arrays(block, firsts)
    for index in range(len(pairs) // NODE_PAIRS):
        stated = stated_pairs(arrays, index)
        for pair in range(NODE_PAIRS):
            pairs[index * NODE_PAIRS + pair] = stated[pair]


@inline
def stated_pairs(arrays: NodeArrays, index: int) -> tuple[int, ...]:
    """A node's bits. As integers they can be chosen with no branch, and compared in registers."""
    left = arrays.left_children[index]
    is_leaf = left == -1
    feature = select(is_leaf, LEAF, arrays.split_indices[index])
    condition = bits_of(arrays.split_conditions[index])
    condition32 = reinterpret(arrays.split_conditions, np.int32)[index]
    return (
        feature & 0xFFFFFFFF | left << 32,
        select(is_leaf, 0, condition),  # threshold
        select(is_leaf, condition, 0),  # value
        bits_of(arrays.base_weights[index]),
        bits_of(arrays.loss_changes[index]),
        bits_of(arrays.sum_hessian[index]),
        0,  # set_start
        select(is_leaf, 0, condition32) << 32,  # set_words and threshold32
        arrays.default_left[index],
    )
