"""Grows a *series* of trees, one for each round, without returning to Python between them.

On a table of a few thousand rows, Python's part of a round would take as long as the tree. A series
runs the steps that Python would, and so grows the same trees. It ends before any tree that needs
a decision from Python, such as one that outgrows its arrays.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from xgb_numba.binning.layout import Layout
from xgb_numba.jit.buffers import Floats, Ints, Records
from xgb_numba.jit.decorators import helper, inline, kernel
from xgb_numba.jit.intrinsics import copy
from xgb_numba.jit.structs import Struct
from xgb_numba.model.nodes import NODE, Tree
from xgb_numba.tree.fixed_point import Encoding, Totals, can_search, choose_units, set_units
from xgb_numba.tree.grower.grower import Grower, tree_seeds
from xgb_numba.tree.growing_tree import GrowingTree
from xgb_numba.tree.leaves.finished_tree import FinishedTree
from xgb_numba.tree.messages import G_WORD, H_WORD
from xgb_numba.tree.rows.rows import Rows
from xgb_numba.tree.steps import Step, Steps, run_each, run_steps

_MAX_TREES = 64
# These are the room for a series' trees, beyond what one tree may need.
_SPARE_NODES = 2**12
_SPARE_SET_WORDS = 2**12
_MAX_PAST_MARGINS = 2**17  # so that they stay in the cache
_MAX_VALUES = 2**25  # to read for all its trees, since Ctrl-C is noticed only after a series


class Gradients(NamedTuple):
    """How each round's gradients are computed, and what their units depend on."""

    step: Step
    block_totals: np.ndarray  # Each row starts with the `Totals` of a block, after that step.
    unit_hessians: bool


class _Job(Struct):
    block_totals: Floats
    totals_stride: int
    n_rows: int
    unit_hessians: bool
    needs_counts: bool

    # What is set for each tree.
    rows_encoding: Encoding
    growers_encoding: Encoding
    rows_seed: Ints
    features_seed: Ints
    grown: GrowingTree

    finished: FinishedTree
    margins: Floats

    # What is kept of each tree. Its nodes and its sets follow those of the tree before.
    nodes: Records  # NODE
    sets: Ints
    node_starts: Ints
    set_starts: Ints
    past_margins: Floats  # (trees, rows), or empty if they are not wanted


@inline
def _sum_over_blocks(job: _Job, field: int) -> float:
    total = 0.0
    for position in range(field, len(job.block_totals), job.totals_stride):
        total += job.block_totals[position]
    return total


@helper
def _take_units(job: _Job) -> bool:
    """Sets the units for the latest gradients. Returns False if the next tree cannot use them."""
    totals = Totals(
        _sum_over_blocks(job, 0),
        _sum_over_blocks(job, 1),
        _sum_over_blocks(job, 2),
        _sum_over_blocks(job, 3),
        _sum_over_blocks(job, 4),
        _sum_over_blocks(job, 5),
    )
    if not can_search(totals):
        return False
    units = choose_units(totals, job.n_rows, job.unit_hessians != 0, job.needs_counts != 0)
    if units.n_words != job.rows_encoding.n_words:
        return False
    set_units(job.rows_encoding, units)
    set_units(job.growers_encoding, units)
    return True


@inline
def _has_room_for(job: _Job, tree: int) -> bool:
    has_nodes = job.node_starts[tree] + len(job.finished.nodes) <= len(job.nodes)
    return has_nodes & (job.set_starts[tree] + len(job.finished.sets) <= len(job.sets))


@inline
def _keep_tree(job: _Job, tree: int) -> None:
    finished, first_node, first_word = job.finished, job.node_starts[tree], job.set_starts[tree]
    for node in range(finished.n_nodes):
        job.nodes[first_node + node] = finished.nodes[node]
    copy(job.sets[first_word:], finished.sets, finished.n_set_words)
    job.node_starts[tree + 1] = first_node + finished.n_nodes
    job.set_starts[tree + 1] = first_word + finished.n_set_words
    if len(job.past_margins) > 0:
        copy(job.past_margins[tree * job.n_rows :], job.margins, job.n_rows)


@kernel
def _grow_series(
    board: Ints,
    job: _Job,
    gradients: Records,
    start: Records,
    level: Records,
    finish: Records,
    seeds: Ints,
) -> int:
    """`seeds` has the three `tree_seeds` of each tree. Returns the number of trees grown."""
    messages, n_wanted = job.finished.messages, len(seeds) // 3
    for tree in range(n_wanted):
        if not _has_room_for(job, tree):
            return tree
        run_each(board, gradients, messages)
        if not _take_units(job):
            return tree
        job.rows_seed[0] = seeds[3 * tree]
        job.grown.seed = seeds[3 * tree + 1]
        job.features_seed[0] = seeds[3 * tree + 2]
        messages.tallies[G_WORD] = 0
        messages.tallies[H_WORD] = 0
        run_steps(board, messages, start, level, finish)
        if job.grown.is_full:
            return tree
        _keep_tree(job, tree)
    return n_wanted


def longest_series(layout: Layout, keeps_margins: bool) -> int:
    """The most trees that a series may have, on a table of this size."""
    n_stored = layout.features["n_stored"].sum()
    longest = min(_MAX_TREES, _MAX_VALUES // int(layout.n_rows + n_stored))
    return min(longest, _MAX_PAST_MARGINS // layout.n_rows) if keeps_margins else longest


class TreeSeries:
    """For a grower and rows that share their messages, and have grown a tree already."""

    def __init__(
        self,
        grower: Grower,
        rows: Rows,
        gradients: Gradients,
        tree_steps: tuple[Steps, Steps, Steps],
        n_past_margins: int,
    ) -> None:
        """`tree_steps` are those before a tree's levels, for each level, and after them.

        `n_past_margins` is the longest series if each round's margins will be read, and else 0.
        """
        start, level, finish = tree_steps
        draws = rows.draw_rows()
        if grower.draw_features:
            draws += grower.draw_features + rows.pack()
        self._steps = Steps([gradients.step]), Steps(draws + start.steps), level, finish
        self._board = rows.pool.board
        self._job = _Job(
            block_totals=gradients.block_totals,
            totals_stride=gradients.block_totals[0].size,
            n_rows=rows.bins.n_rows,
            unit_hessians=gradients.unit_hessians,
            needs_counts=grower.rules.needs_counts,
            rows_encoding=rows.sampler.encoding,
            growers_encoding=grower.encoding,
            rows_seed=rows.sampler.seed,
            features_seed=grower.features_seed,
            grown=grower.growing_tree,
            finished=grower.tree,
            margins=rows.values.margins,
            nodes=np.empty(len(grower.tree.nodes) + _SPARE_NODES, NODE),
            sets=np.empty(len(grower.tree.sets) + _SPARE_SET_WORDS, np.int64),
            node_starts=np.zeros(_MAX_TREES + 1, np.int64),
            set_starts=np.zeros(_MAX_TREES + 1, np.int64),
            past_margins=np.empty((n_past_margins, rows.bins.n_rows)),
        )

    def grow(self, seeds: Sequence[int]) -> Iterator[Tree]:
        """Grows up to a tree for each seed at once, and then yields them in turn.

        If past margins are kept, the rows' margins are those after the tree that was last yielded.
        """
        job = self._job
        gradients, start, level, finish = (steps.table for steps in self._steps)
        all_seeds = np.array([tree_seeds(seed) for seed in seeds], np.int64)
        n_trees = _grow_series(self._board, job, gradients, start, level, finish, all_seeds)
        node_starts, set_starts = job.node_starts.tolist(), job.set_starts.tolist()
        # NumPy copies records field by field, and bytes many times sooner.
        nodes = np.frombuffer(job.nodes[: node_starts[n_trees]].tobytes(), NODE)
        sets = job.sets[: set_starts[n_trees]].copy()
        for tree in range(n_trees):
            if len(job.past_margins):
                job.margins[0] = job.past_margins[tree]
            own_nodes = nodes[node_starts[tree] : node_starts[tree + 1]]
            yield Tree(own_nodes, sets[set_starts[tree] : set_starts[tree + 1]])
