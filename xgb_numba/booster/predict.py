"""Adds a forest's leaves to the margins of a table, by the quickest route for its size.

Every route adds the same float64 values in the order of the trees, so all give the same bits.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from xgb_numba.booster.sweep import SWEEP_ROWS, Plan, Sweep, sweep
from xgb_numba.booster.sweep_plan import plan_sweep
from xgb_numba.booster.walk import (
    WALK_ROWS,
    Batch,
    Trees,
    Walk,
    walk_dense,
    walk_one_row,
    walk_sparse,
)
from xgb_numba.data.table import Table
from xgb_numba.runtime.buffers import aligned_zeros
from xgb_numba.runtime.team import Team, thread_count
from xgb_numba.tree.nodes import Forest

_NO_LEAVES = np.empty(0, np.int32)
_CHUNK_CELLS = 2**20  # converted at a time, where a table cannot be read as it lies
_CHUNK_WALKS = 2**27  # between chances for Ctrl-C
_MIN_THREADED_WALKS = 2**18  # starting a thread costs about as much as a third of these
_MIN_SWEEP_ROWS = 32
_NODES_PER_WALK = 5  # planning a sweep for one node costs as much as this many walks


def _batch(values: np.ndarray, margins: np.ndarray, start: int, leaves: np.ndarray) -> Batch:
    n_rows, n_features = values.shape
    row_step, feature_step = (n_features, 1) if values.flags.c_contiguous else (1, n_rows)
    return Batch(
        values=values,
        row_step=row_step,
        feature_step=feature_step,
        n_rows=n_rows,
        margins=margins.reshape(-1)[start:],
        output_step=margins.shape[1],
        leaves=leaves[start:],
    )


def walks(
    trees: Trees, table: Table, margins: np.ndarray, team: Team, leaves: np.ndarray = _NO_LEAVES
) -> Iterator[Walk]:
    """Jobs for `run_walk` that cover the table. `margins` is (outputs, rows)."""
    n_lanes, n_features = max(WALK_ROWS, len(trees.outputs)), table.schema.n_features
    rows = table.sparse_rows() if table.is_sparse else None
    dense = np.full(team.size * n_features * table.is_sparse, table.fill, table.dtype)
    for start, stop in _chunks(table, n_features, len(trees.outputs), team):
        if rows is None:
            batch = _batch(table.block(start, stop), margins, start, leaves)
        else:
            batch = _batch(rows.data[:, None], margins, start, leaves)
            batch.n_rows = stop - start
        yield Walk(
            trees=trees,
            batch=batch,
            lanes=np.empty(team.size * 2 * n_lanes, np.int64),
            n_lanes=n_lanes,
            row_starts=_NO_LEAVES if rows is None else rows.indptr[start:],
            features=_NO_LEAVES if rows is None else rows.indices,
            dense=dense,
            n_features=n_features,
            fill=float(table.fill),
        )


def run_walk(job: Walk, team: Team) -> None:
    team.run(walk_sparse if len(job.dense) else walk_dense, job, -(-job.batch.n_rows // WALK_ROWS))


def _chunks(table: Table, n_features: int, n_trees: int, team: Team) -> Iterator[tuple[int, int]]:
    size = _CHUNK_WALKS // max(n_trees, 1)
    if not (table.is_view or table.is_sparse):
        size = min(size, _CHUNK_CELLS // n_features)
    size = max(size // (SWEEP_ROWS * team.size) * SWEEP_ROWS, min(size, SWEEP_ROWS), 1) * team.size
    for start in range(0, table.n_rows, size):
        yield start, min(start + size, table.n_rows)


class Predictor:
    def __init__(self, forest: Forest) -> None:
        self.forest = forest
        self.trees = Trees(**Trees.fields_of(forest))
        self._walks_so_far = 0

    @cached_property
    def _plan(self) -> Plan | None:
        return plan_sweep(self.forest, self.trees)

    def team_for(self, table: Table, n_jobs: int | None) -> Team:
        is_large = table.n_rows * self.forest.n_trees >= _MIN_THREADED_WALKS
        return Team(thread_count(n_jobs) if is_large else 1)

    def add_to_row(self, table: Table, margins: np.ndarray) -> None:
        """`add` for one dense row, without the cost of setting up a job."""
        lanes = np.empty(2 * len(self.forest.outputs), np.int64)
        walk_one_row(self.trees, table.block(0, 1), lanes, margins)

    def add(self, table: Table, margins: np.ndarray, team: Team) -> None:
        """`margins` is (outputs, rows)."""
        # A plan is made once walking has cost as much as making it would.
        self._walks_so_far += table.n_rows * self.forest.n_trees
        is_worthwhile = self._walks_so_far > _NODES_PER_WALK * len(self.forest.nodes)
        if is_worthwhile and table.n_rows >= _MIN_SWEEP_ROWS and not table.is_sparse and self._plan:
            self._sweep(self._plan, table, margins, team)
        else:
            for job in walks(self.trees, table, margins, team):
                run_walk(job, team)

    def leaves(self, table: Table, n_outputs: int, team: Team) -> np.ndarray:
        """The id of each row's leaf in each tree."""
        leaves = np.empty((table.n_rows, self.forest.n_trees), np.int32)
        for job in walks(self.trees, table, np.zeros((n_outputs, table.n_rows)), team, leaves):
            run_walk(job, team)
        return leaves

    def _sweep(self, plan: Plan, table: Table, margins: np.ndarray, team: Team) -> None:
        features = plan.sources["feature"][:-1].copy()
        wanted, positions = (
            (None, features) if table.is_view else np.unique(features, return_inverse=True)
        )
        block = aligned_zeros(team.size * len(plan.columns) * SWEEP_ROWS, np.int8)
        for start, stop in _chunks(table, len(features), self.forest.n_trees, team):
            job = Sweep(
                plan=plan,
                batch=_batch(table.block(start, stop, wanted), margins, start, _NO_LEAVES),
                positions=positions,
                block=block,
                ranks=aligned_zeros(team.size * SWEEP_ROWS, np.int32),
                reached=aligned_zeros(team.size * SWEEP_ROWS, np.uint8),
            )
            team.run(sweep, job, -(-(stop - start) // SWEEP_ROWS))
