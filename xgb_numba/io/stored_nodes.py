"""The node table as files and pickles store it. This layout is frozen, whatever becomes of NODE.

A file holds most of each node already, in XGBoost's arrays. So it stores only a *patch*:

    a bit for each 32-bit word of the table, set where it differs from what the arrays give
    those words
    as int64, where each tree's category sets start, and then the sets (deflated from version 3)
"""

import zlib

import numpy as np

from xgb_numba.io.fields import MAX_ENTRIES, invalid, require
from xgb_numba.io.tree_arrays import TreeArrays
from xgb_numba.model.nodes import LEAF, NODE, Forest

# 72 bytes, of which the last 7 are zeros. `docs/model-files.md` describes the fields.
STORED_NODE = np.dtype(
    [
        ("feature", "<i4"),
        ("left", "<i4"),
        ("threshold", "<f8"),
        ("value", "<f8"),
        ("weight", "<f8"),
        ("gain", "<f8"),
        ("cover", "<f8"),
        ("set_start", "<i8"),
        ("set_words", "<i4"),
        ("threshold32", "<f4"),
        ("default_left", "u1"),
    ],
    align=True,
)
_WORD = np.dtype("<u4")


def to_stored(nodes: np.ndarray) -> np.ndarray:
    return _converted(nodes, STORED_NODE)


def from_stored(stored: np.ndarray) -> np.ndarray:
    return _converted(stored, NODE)


def _converted(nodes: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Copying by field leaves the padding zero, so that equal models are stored alike."""
    result = np.zeros(len(nodes), dtype)
    for name in STORED_NODE.names or ():
        result[name] = nodes[name]
    return result


def nodes_of_arrays(trees: TreeArrays) -> np.ndarray:
    """The stored nodes that XGBoost's arrays give when taken literally, with no category sets."""
    is_leaf, conditions = trees["left_children"] == -1, trees["split_conditions"]
    nodes = np.zeros(len(is_leaf), STORED_NODE)
    nodes["feature"] = np.where(is_leaf, LEAF, trees["split_indices"])
    nodes["left"] = trees["left_children"]
    nodes["threshold"] = nodes["threshold32"] = np.where(is_leaf, 0, conditions)
    nodes["value"] = np.where(is_leaf, conditions, 0)
    nodes["weight"] = trees["base_weights"]
    nodes["gain"] = trees["loss_changes"]
    nodes["cover"] = trees["sum_hessian"]
    nodes["default_left"] = trees["default_left"]
    return nodes


def write_patch(forest: Forest, trees: TreeArrays) -> bytes:
    require(len(forest.sets) <= MAX_ENTRIES, f"its category sets need over {MAX_ENTRIES} words")
    words = to_stored(forest.nodes).view(_WORD)
    differs = words != nodes_of_arrays(trees).view(_WORD)
    sets = np.concatenate([forest.set_starts, forest.sets], dtype="<i8")
    return np.packbits(differs).tobytes() + words[differs].tobytes() + zlib.compress(sets.data, 1)


def patched_forest(patch: bytes, trees: TreeArrays, version: int) -> Forest:
    nodes = nodes_of_arrays(trees)
    words = nodes.view(_WORD)
    bitmap_size = (len(words) + 7) // 8
    require(bitmap_size <= len(patch), "xgb_numba's trees are cut short")
    bits = np.unpackbits(np.frombuffer(patch, np.uint8, bitmap_size), count=len(words))
    changed = np.flatnonzero(bits.view(bool))
    sets_start = bitmap_size + len(changed) * _WORD.itemsize
    require(sets_start <= len(patch), "xgb_numba's trees are cut short")
    words[changed] = np.frombuffer(patch, _WORD, len(changed), bitmap_size)

    n_starts = trees.n_trees + 1
    rest = patch[sets_start:]
    if version >= 3:
        rest = _inflate(rest, limit=8 * (n_starts + MAX_ENTRIES))
    set_starts, sets = np.split(np.frombuffer(rest, "<i8", len(rest) // 8).astype("i8"), [n_starts])
    return Forest(
        from_stored(nodes), sets, trees.node_starts, set_starts, trees.outputs, trees.round_starts
    )


def _inflate(data: bytes, limit: int) -> bytes:
    stream = zlib.decompressobj()
    try:
        inflated = stream.decompress(data, limit)
    except zlib.error:
        raise invalid("xgb_numba's category sets are damaged") from None
    require(stream.eof, "xgb_numba's category sets are cut short, or too large")
    return inflated
