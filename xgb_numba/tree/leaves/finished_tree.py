"""A tree whose structure is final, and the step that gives its leaves their values."""

import numpy as np

from xgb_numba.jit.buffers import Ints, Records
from xgb_numba.jit.decorators import inline, task
from xgb_numba.jit.structs import Struct
from xgb_numba.model.nodes import NODE, Tree
from xgb_numba.tree.messages import Messages


class FinishedTree(Struct):
    nodes: Records  # NODE
    sets: Ints  # the words of its categorical splits
    leaf_positions: Ints  # for each leaf of `messages`, its place in `nodes`
    messages: Messages
    monotone: Ints  # for each feature: -1, 0 or 1
    weight_limit: float  # no leaf rule may give a weight of greater size
    learning_rate: float = 0.0
    offset: float = 0.0  # a constant that every leaf's value includes
    n_nodes: int = 0
    n_set_words: int = 0

    def copy_out(self) -> Tree:
        # NumPy copies records field by field, and bytes many times sooner.
        nodes = np.frombuffer(self.nodes[: self.n_nodes].tobytes(), NODE)
        return Tree(nodes, self.sets[: self.n_set_words].copy() if len(self.sets) else self.sets)


@inline
def _with_offset(value: float, offset: float) -> float:
    """Adding an offset of 0 would change the sign of a negative zero."""
    return value if offset == 0 else value + offset


@task
def write_leaf_values(tree: FinishedTree, _: int, thread: int) -> None:
    """Shrinks each leaf's weight by the learning rate, for the node table and for the shards."""
    for leaf in range(tree.messages.n_leaves):
        node = tree.nodes[tree.leaf_positions[leaf]]
        node.value = _with_offset(node.weight * tree.learning_rate, tree.offset)
        tree.messages.leaf_values[leaf] = node.value
