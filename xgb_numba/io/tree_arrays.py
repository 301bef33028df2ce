"""The arrays that XGBoost has for each tree, each joined end to end over the forest."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from xgb_numba.jit.buffers import Bytes, Floats, Ints
from xgb_numba.jit.decorators import inline
from xgb_numba.jit.intrinsics import reinterpret
from xgb_numba.model.nodes import offsets

# The digest reads these three groups in this order.
PER_NODE = {
    "left_children": np.int32,
    "right_children": np.int32,
    "split_indices": np.int32,
    "split_conditions": np.float32,
    "split_type": np.uint8,
    "default_left": np.uint8,
    "base_weights": np.float32,
    "loss_changes": np.float32,
    "sum_hessian": np.float32,
}
PER_SET = {
    "categories_nodes": np.int32,
    "categories_segments": np.int64,
    "categories_sizes": np.int64,
}
PER_CATEGORY = {"categories": np.int32}
DEFINING = PER_NODE | PER_SET | PER_CATEGORY
# XGBoost wants the parents too, though they follow from the children.
ARRAYS = {name: np.dtype(kind) for name, kind in ({"parents": np.int32} | DEFINING).items()}
SETTINGS = ("num_deleted", "num_feature", "num_nodes", "size_leaf_vector")

# A tree has a count for each field: the length of an array, its id, or the value of a setting.
FIELDS = {name: index for index, name in enumerate([*ARRAYS, "id", *SETTINGS])}
N_ARRAYS, N_FIELDS, ID = len(ARRAYS), len(FIELDS), FIELDS["id"]
ITEM_SIZES = np.array([dtype.itemsize for dtype in ARRAYS.values()], np.int64)

# For each field, the one whose count it must have.
_LEADERS = dict.fromkeys(PER_NODE, "num_nodes") | dict.fromkeys(PER_SET, "categories_nodes")
_LEADER_FIELDS = np.array([FIELDS[_LEADERS.get(name, name)] for name in FIELDS])


class TreeArrays:
    """The arrays share one block of memory, so that one kernel can fill or write them all."""

    def __init__(self, counts: np.ndarray) -> None:
        """From int64 (trees, FIELDS). The arrays are left for the caller to fill."""
        self.counts = counts
        self.sizes = (np.add.reduce(counts)[:N_ARRAYS] * ITEM_SIZES).tolist()  # in bytes
        # The byte at which each array starts, aligned for any type.
        self.firsts = offsets([(size + 7) & -8 for size in self.sizes])
        self.block = np.empty(self.firsts[-1], np.uint8)

    def __getitem__(self, name: str) -> np.ndarray:
        field, dtype = FIELDS[name], ARRAYS[name]
        length = self.sizes[field] // dtype.itemsize
        return np.ndarray(length, dtype, self.block, self.firsts.item(field))

    def __len__(self) -> int:
        return len(self.counts)

    def defining_bytes(self) -> list[memoryview]:
        """Of each array but the parents."""
        block, places = self.block.data, zip(self.firsts.tolist(), self.sizes, strict=False)
        return [block[first : first + size] for first, size in places][1:]

    def starts(self, name: str) -> np.ndarray:
        """Where each tree starts in an array, and where the last ends."""
        return offsets(self.counts[:, FIELDS[name]])

    @cached_property
    def node_starts(self) -> np.ndarray:
        return self.starts("num_nodes")


class NodeArrays(NamedTuple):
    """The first of ARRAYS, as a kernel sees them."""

    parents: Ints
    left_children: Ints
    right_children: Ints
    split_indices: Ints
    split_conditions: Floats
    split_type: Bytes
    default_left: Bytes
    base_weights: Floats
    loss_changes: Floats
    sum_hessian: Floats


@inline
def node_arrays(block: Bytes, firsts: Ints) -> NodeArrays:
    return NodeArrays(
        reinterpret(block[firsts[0] :], np.int32),
        reinterpret(block[firsts[1] :], np.int32),
        reinterpret(block[firsts[2] :], np.int32),
        reinterpret(block[firsts[3] :], np.int32),
        reinterpret(block[firsts[4] :], np.float32),
        block[firsts[5] :],
        block[firsts[6] :],
        reinterpret(block[firsts[7] :], np.float32),
        reinterpret(block[firsts[8] :], np.float32),
        reinterpret(block[firsts[9] :], np.float32),
    )


def are_even(counts: np.ndarray) -> bool:
    """Whether each tree's arrays have an entry for each of its nodes, or each of its sets."""
    return not np.count_nonzero(counts != counts.take(_LEADER_FIELDS, axis=1))
