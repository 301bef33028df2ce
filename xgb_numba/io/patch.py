"""What the standard arrays lose of a forest, as a patch to the node table that they state.

The format sees a node as 32-bit words, in NODE's layout. A patch has a bit for each word that says
if it differs, then the words that do, then the starts of the category sets and the sets.
"""

import numpy as np

from xgb_numba.io.columns import Columns
from xgb_numba.io.fields import require
from xgb_numba.io.stated import NODE_PAIRS, stated_nodes, stated_pairs
from xgb_numba.io.tree_arrays import TreeArrays, node_arrays
from xgb_numba.jit.buffers import Bytes, Ints
from xgb_numba.jit.decorators import inline, kernel
from xgb_numba.jit.intrinsics import bit_length
from xgb_numba.model.nodes import Forest

_NODE_WORDS = 2 * NODE_PAIRS
# The pairs from the cover on are seldom changed, so a branch skips them at little cost.
_FIRST_STEADY_PAIR = 5
# The bits are read this many bytes at a time, which an int64 holds without its sign.
_STRETCH = 7


def write_patch(forest: Forest, trees: TreeArrays) -> bytes:
    pairs = forest.nodes.view("<i8")
    bitmap = np.empty(_bitmap_size(forest.nodes), np.uint8)
    changed = np.empty(2 * len(pairs), "<u4")
    n_changed = _find_changes(pairs, trees.block, trees.firsts, bitmap, changed)
    sets = forest.set_starts.astype("<i8"), forest.sets.astype("<i8")
    return b"".join([bitmap.data, changed[:n_changed].data, sets[0].data, sets[1].data])


def _bitmap_size(nodes: np.ndarray) -> int:
    return (len(nodes) * _NODE_WORDS + 7) // 8


@kernel
def _find_changes(pairs: Ints, block: Bytes, firsts: Ints, bitmap: Bytes, changed: Ints) -> int:
    """Returns how many words differ."""
    arrays = node_arrays(block, firsts)
    count = bits = n_bits = n_bytes = 0
    for index in range(len(pairs) // NODE_PAIRS):
        stated = stated_pairs(arrays, index)
        for pair in range(NODE_PAIRS - 1):  # `default_left` is never lost
            exact = pairs[index * NODE_PAIRS + pair]
            flips, bits = exact ^ stated[pair], bits << 2
            if pair < _FIRST_STEADY_PAIR or flips != 0:
                # The low word is always written, and kept only if it differs: that needs no branch.
                changed[count], differs = exact, np.int32(flips) != 0
                count, bits = count + differs, bits | differs << 1
                if flips >> 32 != 0:  # rounding a float64 seldom alters its top word
                    changed[count] = exact >> 32
                    count, bits = count + 1, bits | 1
        bits, n_bits = bits << 2, n_bits + _NODE_WORDS
        while n_bits >= 8:
            n_bits -= 8
            bitmap[n_bytes] = bits >> n_bits
            n_bytes += 1
    if n_bits > 0:
        bitmap[n_bytes] = bits << (8 - n_bits)
    return count


def patched_forest(patch: bytes, columns: Columns) -> Forest:
    starts, nodes = columns.trees.node_starts, stated_nodes(columns.trees)
    n_bytes = _bitmap_size(nodes)
    require(n_bytes <= len(patch), "xgb_numba's trees are cut short")
    bitmap = np.frombuffer(patch, np.uint8, n_bytes)
    # A copy is aligned, as a kernel needs.
    changed = np.frombuffer(patch, "<u4", (len(patch) - n_bytes) // 4, n_bytes).copy()
    rest = changed[_apply_changes(bitmap, changed, nodes.view("<u4")) :]
    require(len(rest) // 2 >= len(starts), "xgb_numba's trees are cut short")
    tail = np.frombuffer(rest, "<i8", len(rest) // 2).astype(np.int64)
    set_starts, sets = tail[: len(starts)], tail[len(starts) :]
    return Forest(nodes, sets, starts, set_starts, columns.outputs, columns.round_starts)


@kernel
def _apply_changes(bitmap: Bytes, changed: Ints, words: Ints) -> int:
    """Returns how many of `changed` it used. It stops if they run out, as in a damaged file."""
    count = 0
    for first in range(0, len(bitmap), _STRETCH):
        bits = _read_stretch(bitmap, first)
        while bits != 0:
            word = first * 8 + bit_length(bits & -bits) - 1
            if count == len(changed) or word >= len(words):
                return count
            words[word] = changed[count]
            count += 1
            bits &= bits - 1
    return count


@inline
def _read_stretch(bitmap: Bytes, first: int) -> int:
    """With the first bit lowest, where it is quickest to clear. In a byte it is the highest."""
    bits = 0
    for index in range(_STRETCH):
        bits |= (bitmap[first + index] if first + index < len(bitmap) else 0) << 8 * index
    for shift, mask in ((1, 0x55555555555555), (2, 0x33333333333333), (4, 0x0F0F0F0F0F0F0F)):
        bits = bits >> shift & mask | (bits & mask) << shift
    return bits
