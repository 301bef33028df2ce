"""What lets a kernel read or write the whole "trees" list, in either encoding.

As XGBoost or this package writes it, a tree is a series of steps. Each is fixed bytes, its head,
and then the value of one field. A list in any other form is left to the general parsers.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from xgb_numba.io.digits import MISFIT
from xgb_numba.io.tree_arrays import (
    ARRAYS,
    FIELDS,
    ID,
    ITEM_SIZES,
    SETTINGS,
    are_even,
)
from xgb_numba.jit.buffers import Bytes, Ints
from xgb_numba.jit.decorators import inline
from xgb_numba.jit.intrinsics import copy, reinterpret
from xgb_numba.jit.structs import Struct
from xgb_numba.model.nodes import offsets


class TreeLayout(Struct):
    heads: Bytes  # end to end, and then the bytes that close a tree
    head_starts: Ints
    fields: Ints  # of each step
    item_sizes: Ints  # of each array


def tree_layouts(dumps: Callable[[Any], Any], blank: bytes) -> tuple[TreeLayout, TreeLayout]:
    """Ours and XGBoost's. `blank` is a pattern for how `dumps` writes 0, "" and no numbers."""
    ours = {"id": 0, "tree_param": dict.fromkeys(SETTINGS, "")}
    ours |= {name: np.empty(0, dtype) for name, dtype in ARRAYS.items()}

    def layout(tree: dict[str, Any]) -> TreeLayout:
        heads = re.split(blank, dumps(tree))
        names = [name for key in tree for name in (SETTINGS if key == "tree_param" else [key])]
        return TreeLayout(
            heads=np.frombuffer(b"".join(heads), np.uint8),
            head_starts=offsets(list(map(len, heads))),
            fields=np.array([FIELDS[name] for name in names], np.int64),
            item_sizes=ITEM_SIZES,
        )

    return layout(ours), layout(dict(sorted(ours.items())))


def are_regular(counts: np.ndarray) -> bool:
    """Whether the trees are in order, with one value in each leaf and arrays of even lengths."""
    return (
        counts[:, ID].tolist() == list(range(len(counts)))
        and not np.count_nonzero(counts[:, FIELDS["size_leaf_vector"]] > 1)
        and are_even(counts)
    )


@inline
def _head(layout: TreeLayout, step: int) -> Bytes:
    return layout.heads[layout.head_starts[step] : layout.head_starts[step + 1]]


@inline
def put_head(text: Bytes, at: int, layout: TreeLayout, step: int) -> int:
    head = _head(layout, step)
    copy(text[at:], head, len(head))
    return at + len(head)


@inline
def skip_head(data: Bytes, at: int, layout: TreeLayout, step: int) -> int:
    head = _head(layout, step)
    if at == MISFIT or at + len(head) > len(data):
        return MISFIT
    # Eight bytes at a time, which every CPU that Numba supports reads from any address.
    found, expected = reinterpret(data[at:], np.int64), reinterpret(head, np.int64)
    for index in range(len(expected)):
        if found[index] != expected[index]:
            return MISFIT
    for index in range(len(head) & -8, len(head)):
        if data[at + index] != head[index]:
            return MISFIT
    return at + len(head)
