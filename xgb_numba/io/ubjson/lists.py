"""Kernels for the lists that may be long: of trees, of integers and of strings.

A reader gives the list and where it ends, or None unless it is whole and of the usual form.
A file may hold anything, so every read is checked against its length.
"""

from typing import Any

import numpy as np

from xgb_numba.io.digits import MISFIT, count_digits, put_digits, read_digits
from xgb_numba.io.tree_arrays import ID, N_ARRAYS, N_FIELDS, SETTINGS, TreeArrays
from xgb_numba.io.tree_layout import (
    TreeLayout,
    are_regular,
    put_head,
    skip_head,
)
from xgb_numba.io.ubjson.markers import INT8, INT16, INT32, INT64, STRING, UINT8
from xgb_numba.jit.buffers import Bytes, Ints
from xgb_numba.jit.decorators import helper, inline, kernel
from xgb_numba.jit.intrinsics import copy

# Strings pass to and from a kernel as one, joined by this.
_SEPARATOR = "\0"
_INTEGER_BYTES = 9  # with its marker
_MAX_SETTING_DIGITS = 10


def read_scalars(
    contents: bytes | bytearray, start: int, count: int
) -> tuple[list[Any], int] | None:
    """A list that is all strings, or all small whole numbers."""
    data = np.frombuffer(contents, np.uint8)
    if contents[start] != STRING:
        integers = np.empty(count, np.int64)
        end = _read_integers(data, start, integers)
        return None if end == MISFIT else (integers.tolist(), end)
    text = np.empty(len(data) - start, np.uint8)
    size, end = _read_strings(data, start, count, text)
    strings = str(text[:size].data, "utf-8").split(_SEPARATOR)
    return (strings, end) if end != MISFIT and len(strings) == count else None


@kernel
def _read_integers(data: Bytes, at: int, integers: Ints) -> int:
    for index in range(len(integers)):
        integer, at = _read_integer(data, at)
        if at == MISFIT:
            break
        integers[index] = integer
    return at


@kernel
def _read_strings(data: Bytes, at: int, count: int, text: Bytes) -> tuple[int, int]:
    """Joins them with the separator. Returns the size of that, and where the list ends."""
    filled = 0
    for _ in range(count):
        if at >= len(data) or data[at] != STRING:
            return 0, MISFIT
        size, at = _read_integer(data, at + 1)
        if at == MISFIT or at + size > len(data):
            return 0, MISFIT
        copy(text[filled:], data[at:], size)
        text[filled + size] = 0
        at, filled = at + size, filled + size + 1
    return filled - 1, at


def write_strings(strings: list[str]) -> np.ndarray | None:
    """The items of the list, or None if there are none, or one has the separator in it."""
    text = _SEPARATOR.join(strings).encode()
    if text.count(0) != len(strings) - 1:
        return None
    data = np.empty(len(text) + 1 + len(strings) * _INTEGER_BYTES, np.uint8)
    _put_strings(data, np.frombuffer(text, np.uint8))
    return data


@kernel
def _put_strings(data: Bytes, text: Bytes) -> None:
    at = start = 0
    for stop in range(len(text) + 1):
        if stop == len(text) or text[stop] == 0:
            data[at] = STRING
            at = _put_integer(data, at + 1, stop - start)
            copy(data[at:], text[start:], stop - start)
            at, start = at + stop - start, stop + 1


@inline
def _read_integer(data: Bytes, at: int) -> tuple[int, int]:
    """One from 0 to the length of the data, and where it ends."""
    if at == MISFIT or at >= len(data):
        return 0, MISFIT
    marker = data[at]
    width = (marker == INT8) + (marker == UINT8) + 2 * (marker == INT16)
    width += 4 * (marker == INT32) + 8 * (marker == INT64)
    if width == 0 or at + width >= len(data) or (data[at + 1] >= 128 and marker != UINT8):
        return 0, MISFIT
    integer = 0
    for index in range(at + 1, at + 1 + width):
        integer = integer << 8 | data[index]
    return integer, at + 1 + width if integer <= len(data) else MISFIT


def read_trees(
    contents: bytes | bytearray, start: int, n_trees: int, layouts: tuple[TreeLayout, ...]
) -> tuple[TreeArrays, int] | None:
    data = np.frombuffer(contents, np.uint8)
    if not 0 < n_trees * len(layouts[0].heads) <= len(data) - start:
        return None
    counts, positions = np.empty((2, n_trees, N_FIELDS), np.int64)
    for layout in layouts:
        end = _locate_trees(data, start, layout, counts, positions)
        if end != MISFIT and are_regular(counts):
            trees = TreeArrays(counts)
            _gather_arrays(data, layout, counts, positions, trees.block, trees.firsts.copy())
            return trees, end
    return None


@kernel
def _locate_trees(data: Bytes, at: int, layout: TreeLayout, counts: Ints, positions: Ints) -> int:
    """Finds each field's count and where its items start. Returns where the last tree ends."""
    for row in range(0, len(counts), N_FIELDS):
        for step in range(N_FIELDS):
            field = layout.fields[step]
            count, at = _read_integer(data, skip_head(data, at, layout, step))
            if at == MISFIT:
                return MISFIT
            positions[row + field] = at
            if field < N_ARRAYS:
                at += count * layout.item_sizes[field]
            elif field != ID:  # a setting, as a string of that many digits
                end = at + count
                count, at = read_digits(data[:end], at)
                if at != end:
                    return MISFIT
            counts[row + field] = count
        at = skip_head(data, at, layout, N_FIELDS)
    return at


@kernel
def _gather_arrays(
    data: Bytes, layout: TreeLayout, counts: Ints, positions: Ints, block: Bytes, cursors: Ints
) -> None:
    for row in range(0, len(counts), N_FIELDS):
        for field in range(N_ARRAYS):
            target, source = block[cursors[field] :], data[positions[row + field] :]
            item_size = layout.item_sizes[field]
            cursors[field] += _copy_swapped(target, source, counts[row + field], item_size)


def write_trees(trees: TreeArrays, layout: TreeLayout) -> np.ndarray:
    """The items of the list."""
    room = len(layout.heads) + N_FIELDS * _INTEGER_BYTES + len(SETTINGS) * _MAX_SETTING_DIGITS
    data = np.empty(len(trees) * room + len(trees.block), np.uint8)
    return data[: _put_trees(data, layout, trees.counts, trees.block, trees.firsts.copy())]


@kernel
def _put_trees(data: Bytes, layout: TreeLayout, counts: Ints, block: Bytes, cursors: Ints) -> int:
    at = 0
    for row in range(0, len(counts), N_FIELDS):
        for step in range(N_FIELDS):
            field = layout.fields[step]
            count = counts[row + field]
            at = put_head(data, at, layout, step)
            at = _put_setting(data, at, count) if field > ID else _put_integer(data, at, count)
            if field < N_ARRAYS:
                source = block[cursors[field] :]
                n_bytes = _copy_swapped(data[at:], source, count, layout.item_sizes[field])
                cursors[field] += n_bytes
                at += n_bytes
        at = put_head(data, at, layout, N_FIELDS)
    return at


@inline
def _put_integer(data: Bytes, at: int, integer: int) -> int:
    data[at] = INT64
    for index in range(8):
        data[at + 1 + index] = integer >> (56 - 8 * index)
    return at + _INTEGER_BYTES


@inline
def _put_setting(data: Bytes, at: int, setting: int) -> int:
    """As a string: the number of digits, and then the digits."""
    n_digits = count_digits(setting)
    at = _put_integer(data, at, n_digits)
    put_digits(data[at:], n_digits, setting)
    return at + n_digits


@helper
def _copy_swapped(target: Bytes, source: Bytes, count: int, item_size: int) -> int:
    """Reverses each item's bytes, as UBJSON is big-endian. Returns how many bytes there were."""
    # A constant size lets each loop vectorise.
    if item_size == 4:
        _reverse_items(target, source, count, 4)
    elif item_size == 8:
        _reverse_items(target, source, count, 8)
    else:
        copy(target, source, count)
    return count * item_size


@inline
def _reverse_items(target: Bytes, source: Bytes, count: int, item_size: int) -> None:
    for item in range(count):
        for byte in range(item_size):
            target[item * item_size + byte] = source[(item + 1) * item_size - 1 - byte]
