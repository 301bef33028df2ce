"""Kernels for the "trees" list in JSON."""

from functools import partial

import numpy as np
import orjson

from xgb_numba.io.digits import MISFIT
from xgb_numba.io.json_numbers import (
    COMMA,
    POWERS_OF_TEN,
    listed,
    read_float32,
    read_whole,
)
from xgb_numba.io.tree_arrays import ARRAYS, N_ARRAYS, N_FIELDS, TreeArrays
from xgb_numba.io.tree_layout import (
    TreeLayout,
    are_regular,
    put_head,
    skip_head,
    tree_layouts,
)
from xgb_numba.jit.buffers import Bytes, Floats, Ints
from xgb_numba.jit.decorators import inline, kernel
from xgb_numba.jit.intrinsics import reinterpret
from xgb_numba.model.nodes import offsets

_OPEN, _CLOSE, _SPACE = b"[] "
_LAYOUTS = tree_layouts(
    partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY), blank=rb'0|(?<=\[)|(?<=:")'
)
_IS_FLOAT = np.array([dtype.kind == "f" for dtype in ARRAYS.values()])


def write_trees(trees: TreeArrays) -> memoryview:
    """The items of the list. Each field is printed whole, and then dealt out to the trees."""
    columns = [*(trees[name] for name in ARRAYS), *trees.counts.T[N_ARRAYS:].copy()]
    lists = list(map(listed, columns))
    numbers, cursors = np.frombuffer(b"".join(lists), np.uint8), offsets(list(map(len, lists))) + 1
    text = np.empty(len(numbers) + len(trees) * (len(_LAYOUTS[0].heads) + 1), np.uint8)
    return text[: _put_trees(text, _LAYOUTS[0], trees.counts, numbers, cursors)].data


@kernel
def _put_trees(text: Bytes, layout: TreeLayout, counts: Ints, numbers: Bytes, cursors: Ints) -> int:
    at = 0
    for row in range(0, len(counts), N_FIELDS):
        if row > 0:
            text[at] = COMMA
            at += 1
        for step in range(N_FIELDS):
            field = layout.fields[step]
            at = put_head(text, at, layout, step)
            count = counts[row + field] if field < N_ARRAYS else 1
            if count > 0:
                n_bytes = _copy_numbers(text[at:], numbers[cursors[field] :], count)
                cursors[field] += n_bytes + 1
                at += n_bytes
        at = put_head(text, at, layout, N_FIELDS)
    return at


@inline
def _copy_numbers(target: Bytes, source: Bytes, count: int) -> int:
    """Copies so many items of a list, and the byte after. Returns their length without it."""
    at = 0
    while count > 0:
        byte = target[at] = source[at]
        count -= (byte == COMMA) | (byte == _CLOSE)
        at += 1
    return at - 1


def read_trees(contents: bytes | bytearray, start: int) -> tuple[TreeArrays, int] | None:
    """The list and where it ends, or None unless it is whole and of the usual form."""
    text = np.frombuffer(contents, np.uint8)
    most_trees = (len(text) - start) // len(_LAYOUTS[0].heads)
    counts, positions = np.empty((2, most_trees, N_FIELDS), np.int64)
    for layout in _LAYOUTS:
        n_trees, end = _locate_trees(text, start, layout, counts, positions)
        if end != MISFIT and are_regular(counts[:n_trees]):
            trees = TreeArrays(counts[:n_trees])
            target = trees.counts, trees.block, trees.firsts.copy()
            if _parse_arrays(text, positions, layout, _IS_FLOAT, POWERS_OF_TEN, *target):
                return trees, end
    return None


@kernel
def _locate_trees(
    text: Bytes, at: int, layout: TreeLayout, counts: Ints, positions: Ints
) -> tuple[int, int]:
    """Finds each field's count and where its items start. Returns how many trees end where."""
    if at >= len(text) or text[at] != _OPEN:
        return 0, MISFIT
    for row in range(0, len(counts), N_FIELDS):
        at += 1
        for step in range(N_FIELDS):
            field = layout.fields[step]
            at = positions[row + field] = skip_head(text, at, layout, step)
            if at == MISFIT or at + 1 >= len(text):
                return 0, MISFIT
            count, at = _count_items(text, at) if field < N_ARRAYS else read_whole(text, at)
            if count < 0:
                return 0, MISFIT
            counts[row + field] = count
        at = skip_head(text, at, layout, N_FIELDS)
        if at == MISFIT or at == len(text):
            break
        if text[at] != COMMA:
            return row // N_FIELDS + 1, at + 1 if text[at] == _CLOSE else MISFIT
    return 0, MISFIT


@inline
def _count_items(text: Bytes, start: int) -> tuple[int, int]:
    """Of a list of numbers, and where its closing bracket is."""
    n_commas, at = 0, start
    while at < len(text) and text[at] != _CLOSE:
        n_commas += text[at] == COMMA
        at += 1
    return n_commas + (at > start), at


@kernel
def _parse_arrays(
    text: Bytes,
    positions: Ints,
    layout: TreeLayout,
    is_float: Ints,
    powers_of_ten: Floats,
    counts: Ints,
    block: Bytes,
    cursors: Ints,
) -> bool:
    """Returns whether every item was a number of its array's type."""
    for row in range(0, len(counts), N_FIELDS):
        for field in range(N_ARRAYS):
            at, item_size = positions[row + field], layout.item_sizes[field]
            target = block[cursors[field] :]
            for index in range(counts[row + field]):
                at += text[at] == _SPACE
                if is_float[field]:
                    value, at = read_float32(text, at, powers_of_ten)
                    reinterpret(target, np.float32)[index] = value
                else:
                    at = _parse_integer(text, at, target, index, item_size)
                if at == MISFIT or (text[at] != COMMA and text[at] != _CLOSE):
                    return False
                at += 1
            cursors[field] += counts[row + field] * item_size
    return True


@inline
def _parse_integer(text: Bytes, at: int, target: Bytes, index: int, item_size: int) -> int:
    """Into an item of uint8, int32 or int64, which must hold it. Returns where it ends."""
    integer, end = read_whole(text, at)
    if item_size == 4:
        reinterpret(target, np.int32)[index] = integer
        return end if np.int32(integer) == integer else MISFIT
    if item_size == 1:
        target[index] = integer
        return end if 0 <= integer <= 255 else MISFIT
    reinterpret(target, np.int64)[index] = integer
    return end
