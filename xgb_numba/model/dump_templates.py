"""Kernels that write a forest's nodes, depth first, by filling in a template for each."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.io.digits import count_digits, put_digits
from xgb_numba.io.json_numbers import COMMA, listed
from xgb_numba.io.thresholds import flip_point
from xgb_numba.jit.buffers import Bytes, Floats, Ints, Records
from xgb_numba.jit.decorators import helper, inline, kernel
from xgb_numba.model.nodes import LEAF, Forest, in_set, offsets

# A template is ASCII, and these other characters are its holes.
_HOLES = bytes(range(128, 139))
ID, LEFT, RIGHT, DEPTH, TABS, SPACES, NAME, NUMBER, CODES, SPACED_CODES, CLOSINGS = map(chr, _HOLES)
_ID, _LEFT, _RIGHT, _DEPTH, _TABS, _SPACES, _NAME, _NUMBER, _CODES, _SPACED_CODES, _ = _HOLES
_TAB, _SPACE, _NEWLINE, _BRACKET, _BRACE = b"\t \n]}"
_USUAL_NODE_BYTES = 128


class Words(NamedTuple):
    """Pieces of text, end to end."""

    text: Bytes
    starts: Ints


def node_templates(leaf: str, split: Callable[[bool, bool], str]) -> Words:
    """`split` takes whether the node has a set, and whether missing values go left.

    NUMBER stands in turn for a leaf's value or a threshold, a split's gain, and the cover.
    """
    splits = [split(has_set, left) for has_set in (False, True) for left in (False, True)]
    texts = [*splits, leaf]
    joined = "".join(texts).encode("latin-1")
    return Words(np.frombuffer(joined, np.uint8), offsets(list(map(len, texts))))


@inline
def _template_of(node: Any) -> int:
    return 4 if node.feature == LEAF else 2 * (node.set_words > 0) + node.default_left


@inline
def shown_number(node: Any) -> float:
    """A leaf's value or a split's threshold. One that XGBoost chose is shown as its float32."""
    if node.feature == LEAF:
        return node.value
    chosen = np.float64(node.threshold32)
    return chosen if flip_point(chosen) == node.threshold else node.threshold


def fill_templates(
    forest: Forest, templates: Words, names: Words, with_stats: bool, spell: Callable[[float], str]
) -> list[str]:
    """The text of each tree. `spell` writes numbers that are not finite."""
    nodes = forest.nodes
    order, depths, pending = np.empty((3, len(nodes)), np.int64)
    numbers = np.empty(len(nodes) * (3 if with_stats else 1))
    n_numbers = _visit(nodes, forest.starts, with_stats, order, depths, pending, numbers)
    digits = (listed(numbers[:n_numbers], spell)[1:-1] + b",").replace(b".0,", b",")
    trees = nodes, forest.starts, forest.sets, forest.set_starts, order, depths
    pieces = *templates, *names, np.frombuffer(digits, np.uint8)
    ends = np.zeros(forest.n_trees + 1, np.int64)
    text = np.empty(len(nodes) * _USUAL_NODE_BYTES + len(digits), np.uint8)
    while _write(text, ends, *trees, *pieces) > len(text):
        text = np.empty(ends[-1], np.uint8)
    return [str(text.data[start:stop], "utf-8") for start, stop in pairwise(ends.tolist())]


@kernel
def _visit(
    nodes: Records,
    starts: Ints,
    with_stats: int,
    order: Ints,
    depths: Ints,
    pending: Ints,
    numbers: Floats,
) -> int:
    """Finds the nodes' order and depths, and lists their numbers. Returns how many those are."""
    n_numbers = 0
    for tree in range(len(starts) - 1):
        root = starts[tree]
        pending[0], depths[root], top = root, 0, 0  # a stack, since a tree may be very deep
        for position in range(root, starts[tree + 1]):
            index = order[position] = pending[top]
            node = nodes[index]
            is_leaf = node.feature == LEAF
            if not is_leaf:
                left = root + node.left
                depths[left] = depths[left + 1] = depths[index] + 1
                pending[top], pending[top + 1] = left + 1, left
            top += -1 if is_leaf else 1
            numbers[n_numbers] = shown_number(node)
            n_numbers += is_leaf or node.set_words == 0
            if with_stats:
                numbers[n_numbers] = node.gain
                n_numbers += not is_leaf
                numbers[n_numbers] = node.cover
                n_numbers += 1
    return n_numbers


@kernel
def _write(
    text: Bytes,
    ends: Ints,
    nodes: Records,
    starts: Ints,
    sets: Ints,
    set_starts: Ints,
    order: Ints,
    depths: Ints,
    templates: Bytes,
    template_starts: Ints,
    names: Bytes,
    name_starts: Ints,
    digits: Bytes,
) -> int:
    """Returns the size of the whole text, even if only its start had room."""
    at = next_digit = 0
    for tree in range(len(starts) - 1):
        root, stop = starts[tree], starts[tree + 1]
        for position in range(root, stop):
            index = order[position]
            node, depth = nodes[index], depths[index]
            template = _template_of(node)
            for place in range(template_starts[template], template_starts[template + 1]):
                byte = templates[place]
                if byte < _ID:
                    at = _put(text, at, byte)
                elif byte == _NUMBER:
                    while digits[next_digit] != COMMA:
                        at = _put(text, at, digits[next_digit])
                        next_digit += 1
                    next_digit += 1
                elif byte == _NAME:
                    for letter in range(name_starts[node.feature], name_starts[node.feature + 1]):
                        at = _put(text, at, names[letter])
                elif byte <= _SPACES:
                    at = _put_place(text, at, byte, index - root, node.left, depth)
                elif byte <= _SPACED_CODES:
                    members = sets[set_starts[tree] + node.set_start :][: node.set_words]
                    at = _put_codes(text, at, members, byte == _SPACED_CODES)
                else:
                    next_depth = depths[order[position + 1]] if position + 1 < stop else 0
                    at = _put_closings(text, at, depth, next_depth)
        ends[tree + 1] = at
    return at


@inline
def _put(text: Bytes, at: int, byte: int) -> int:
    if at < len(text):
        text[at] = byte
    return at + 1


@inline
def _put_place(text: Bytes, at: int, hole: int, id_: int, left: int, depth: int) -> int:
    """Fills one of the holes that say where a node is in its tree."""
    if hole == _TABS:
        return _put_repeated(text, at, _TAB, depth)
    if hole == _SPACES:
        return _put_repeated(text, at, _SPACE, 2 * depth)
    child = left if hole == _LEFT else left + 1
    return _put_integer(text, at, id_ if hole == _ID else depth if hole == _DEPTH else child)


@helper
def _put_repeated(text: Bytes, at: int, byte: int, count: int) -> int:
    for index in range(at, at + count):
        _put(text, index, byte)
    return at + count


@helper
def _put_integer(text: Bytes, at: int, integer: int) -> int:
    n_digits = count_digits(integer)
    if at + n_digits <= len(text):
        put_digits(text[at:], n_digits, integer)
    return at + n_digits


@helper
def _put_codes(text: Bytes, start: int, members: Ints, is_spaced: bool) -> int:
    at = start
    for code in range(64 * len(members)):
        if in_set(members, code):
            if at > start:
                at = _put_repeated(text, _put(text, at, COMMA), _SPACE, int(is_spaced))
            at = _put_integer(text, at, code)
    return at


@helper
def _put_closings(text: Bytes, at: int, depth: int, next_depth: int) -> int:
    """In JSON, closes the lists of children that a leaf ends. After the last, the depth is 0."""
    for level in range(depth, next_depth, -1):
        at = _put_repeated(text, _put(text, at, _NEWLINE), _SPACE, 2 * level)
        at = _put(text, _put(text, at, _BRACKET), _BRACE)
    return _put(text, _put(text, at, COMMA), _NEWLINE) if next_depth else at
