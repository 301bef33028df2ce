"""Notices a forest whose trees have vector leaves.

The node table holds such a tree as a run of ordinary ones, one for each output in order, which
differ in their values alone.
"""

from typing import NamedTuple

import numpy as np

from xgb_numba.model.nodes import Forest, offsets, spans

_OF_A_SPLIT = ("feature", "threshold", "left", "default_left", "set_start", "set_words")


class VectorForest(NamedTuple):
    structure: Forest  # the first tree of each run
    values: np.ndarray  # (the structure's nodes, outputs)


def as_vector_forest(forest: Forest) -> VectorForest | None:
    """None unless there are several outputs, and they share the splits of every tree."""
    n_outputs = int(forest.outputs.max(initial=0)) + 1
    if n_outputs == 1 or forest.n_trees % n_outputs or (forest.round_starts % n_outputs).any():
        return None
    if (forest.outputs.reshape(-1, n_outputs) != np.arange(n_outputs)).any():
        return None
    # The roots tell most other forests at a glance.
    if not _have_same_splits(forest, forest.starts[:-1].reshape(-1, n_outputs)):
        return None
    nodes = _side_by_side(forest.starts, n_outputs)
    words = _side_by_side(forest.set_starts, n_outputs)
    if nodes is None or words is None:
        return None
    if not (_have_same_splits(forest, nodes) and _are_rows_even(forest.sets[words])):
        return None
    structure = Forest(
        nodes=forest.nodes.take(nodes[:, 0]),
        sets=forest.sets[words[:, 0]],
        starts=offsets(np.diff(forest.starts)[::n_outputs]),
        set_starts=offsets(np.diff(forest.set_starts)[::n_outputs]),
        outputs=forest.outputs[::n_outputs].copy(),
        round_starts=forest.round_starts // n_outputs,
    )
    return VectorForest(structure, forest.nodes["value"][nodes])


def _are_rows_even(table: np.ndarray) -> bool:
    """Whether each row repeats one value."""
    return bool((table == table[:, :1]).all())


def _have_same_splits(forest: Forest, positions: np.ndarray) -> bool:
    return all(_are_rows_even(forest.nodes[name][positions]) for name in _OF_A_SPLIT)


def _side_by_side(starts: np.ndarray, n_outputs: int) -> np.ndarray | None:
    """The positions of each run's elements, with a column for each tree. None if sizes differ."""
    sizes = np.diff(starts).reshape(-1, n_outputs)
    if not _are_rows_even(sizes):
        return None
    size = sizes[:, 0]
    firsts = spans(starts[:-1:n_outputs], size)
    return firsts[:, None] + size.repeat(size)[:, None] * np.arange(n_outputs)
