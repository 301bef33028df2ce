"""The node table: fitted trees as rows of one flat array."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from xgb_numba.jit.buffers import Ints, Records
from xgb_numba.jit.decorators import inline
from xgb_numba.jit.intrinsics import shift_right

LEAF = -1

# Files and pickles have their own layout, in `io/stored_nodes.py`, and copy these fields by name.
NODE = np.dtype(
    [
        ("feature", np.int32),  # LEAF for a leaf
        ("left", np.int32),  # counted from the tree's root, and after its parent; right is left + 1
        ("threshold", np.float64),  # values below it go left
        ("value", np.float64),  # a leaf's addition to the margin, learning rate included
        ("weight", np.float64),  # the node's Newton step, before the learning rate
        ("gain", np.float64),
        ("cover", np.float64),  # the sum of hessians
        # A categorical split has set_words > 0. Codes whose bit is set go right, all others left.
        ("set_start", np.int64),
        ("set_words", np.int32),
        # The threshold for readers that compare in float32. NaN where none separates the
        # training values on either side.
        ("threshold32", np.float32),
        ("default_left", np.uint8),  # where missing values go
    ],
    align=True,
)


@inline
def in_set(words: Ints, code: int) -> bool:
    word = code >> 6
    return word < len(words) and (shift_right(words[word], code & 63) & 1) == 1


@inline
def goes_right(node: Any, sets: Ints, value: float) -> bool:
    """The rule for a row at a split. A category's value is its code, or NaN."""
    if node.set_words > 0 and value == value:
        return in_set(sets[node.set_start : node.set_start + node.set_words], int(value))
    return (value >= node.threshold) | ((value != value) & (node.default_left == 0))


def children_by_answer(
    nodes: np.ndarray, left: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From each split's left child, its children for yes, for no and for a missing value.

    A split asks whether a value is below the threshold, or whether a category is in the set. Yes
    leads left for the first question, and right for the second.
    """
    has_set, right = nodes["set_words"] > 0, left + 1
    if_missing = np.where(nodes["default_left"], left, right)
    return np.where(has_set, right, left), np.where(has_set, left, right), if_missing


def pack_set(codes: Any) -> np.ndarray:
    """The words of a set of category codes: at least one."""
    members = np.zeros((int(np.max(codes, initial=0)) // 64 + 1) * 64, bool)
    members[np.asarray(codes, np.int64)] = True
    return np.packbits(members, bitorder="little").view("<i8")


def unpack_set(node: Any, sets: np.ndarray) -> np.ndarray:
    """The category codes that go right at a node, in ascending order."""
    words = sets[node["set_start"] : node["set_start"] + node["set_words"]]
    return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))


class Tree(NamedTuple):
    nodes: Records  # NODE; the root first, and every node reachable from it
    sets: Ints  # int64 words of category bits


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees end to end, round by round. Its arrays are never changed."""

    nodes: np.ndarray  # NODE
    sets: np.ndarray  # int64; each tree's words follow those of the tree before
    starts: np.ndarray  # int64 (trees + 1,): where each tree's nodes start
    set_starts: np.ndarray  # int64 (trees + 1,): where each tree's set_start counts from
    outputs: np.ndarray  # int64 (trees,): the output that each tree adds to
    round_starts: np.ndarray  # int64 (rounds + 1,): the first tree of each round

    @classmethod
    def from_rounds(cls, rounds: Sequence[Sequence[tuple[int, Tree]]]) -> Self:
        """From each round's pairs of (output, tree)."""
        trees = [tree for members in rounds for _, tree in members]
        sets = [tree.sets for tree in trees if len(tree.sets)]
        return cls(
            nodes=_joined_nodes([tree.nodes for tree in trees]),
            sets=np.concatenate([np.empty(0, np.int64), *sets]),
            starts=offsets([len(tree.nodes) for tree in trees]),
            set_starts=offsets([len(tree.sets) for tree in trees]),
            outputs=np.array([output for members in rounds for output, _ in members], np.int64),
            round_starts=offsets([len(members) for members in rounds]),
        )

    def followed_by(self, later: Forest) -> Self:
        def chained(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return np.concatenate([first, first[-1] + second[1:]])

        return type(self)(
            nodes=_joined_nodes([self.nodes, later.nodes]),
            sets=np.concatenate([self.sets, later.sets]),
            starts=chained(self.starts, later.starts),
            set_starts=chained(self.set_starts, later.set_starts),
            outputs=np.concatenate([self.outputs, later.outputs]),
            round_starts=chained(self.round_starts, later.round_starts),
        )

    @property
    def n_trees(self) -> int:
        return len(self.outputs)

    @property
    def n_rounds(self) -> int:
        return len(self.round_starts) - 1

    def tree(self, index: int) -> Tree:
        return Tree(
            self.nodes[self.starts[index] : self.starts[index + 1]],
            self.sets[self.set_starts[index] : self.set_starts[index + 1]],
        )

    def round(self, index: int) -> list[tuple[int, Tree]]:
        trees = range(self.round_starts[index], self.round_starts[index + 1])
        return [(int(self.outputs[tree]), self.tree(tree)) for tree in trees]

    def splits(self) -> np.ndarray:
        """The positions in `nodes` of all that are not leaves."""
        return np.flatnonzero(self.nodes["feature"] != LEAF)

    def used_features(self) -> np.ndarray:
        """The features that some split reads, in ascending order."""
        return np.flatnonzero(np.bincount(self.nodes["feature"][self.splits()]))

    def tree_of(self, positions: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, positions, side="right") - 1

    def left_children(self, splits: np.ndarray) -> np.ndarray:
        """The position in `nodes` of each split's left child."""
        return self.starts[self.tree_of(splits)] + self.nodes["left"][splits]

    def splits_by_depth(self) -> list[np.ndarray]:
        levels, level = [], self.starts[:-1]
        while len(splits := level[self.nodes["feature"][level] != LEAF]):
            levels.append(splits)
            left = self.left_children(splits)
            level = np.concatenate([left, left + 1])
        return levels

    def first_words(self, splits: np.ndarray) -> np.ndarray:
        """Where in `sets` each of these categorical splits has its set."""
        return self.set_starts[self.tree_of(splits)] + self.nodes["set_start"][splits]

    def list_sets(self, splits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The codes that go right at these splits, end to end, and where each split's start."""
        n_words = self.nodes["set_words"][splits]
        words = self.sets[spans(self.first_words(splits), n_words)]
        # Most words are empty if the codes are large, and those need no unpacking.
        used = np.flatnonzero(words)
        bits = np.unpackbits(words[used].view(np.uint8), bitorder="little").view(bool)
        word, bit = np.divmod(np.flatnonzero(bits), 64)
        set_bits = 64 * used[word] + bit
        first_bits = 64 * offsets(n_words)
        code_starts = np.searchsorted(set_bits, first_bits)
        return set_bits - first_bits[:-1].repeat(np.diff(code_starts)), code_starts

    def select(self, rounds: range) -> Self:
        if rounds == range(self.n_rounds):
            return self
        return self.from_rounds([self.round(index) for index in rounds])


def _joined_nodes(parts: Sequence[Any]) -> np.ndarray:
    # Joining bytes is many times quicker than NumPy's concatenation of records.
    return np.frombuffer(b"".join([nodes.tobytes() for nodes in parts]), NODE)


def offsets(sizes: Any) -> np.ndarray:
    """Where each of these runs starts when they are laid end to end, and where the last ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    starts[1:] = sizes
    return np.add.accumulate(starts, out=starts)


def spans(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The positions `start, ..., start + size - 1` of every pair, end to end."""
    firsts = offsets(sizes)
    return np.repeat(starts - firsts[:-1], sizes) + np.arange(firsts[-1])
