"""Adds a forest's leaves to the margins of a table, by the quickest route for its size.

Every route adds the same float64 values in the order of the trees, so all give the same bits.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from xgb_numba.jit.buffers import aligned_zeros
from xgb_numba.jit.keys import NAN_KEY
from xgb_numba.jit.lanes import BYTE_LANES
from xgb_numba.jit.threads import ThreadPool, thread_count
from xgb_numba.model.nodes import Forest
from xgb_numba.predict.steps import key_dtype, make_trees
from xgb_numba.predict.sweep import SWEPT_LEVELS, TREES_AT_ONCE, Plan, Sweep, sweep, sweep_and_walk
from xgb_numba.predict.sweep_plan import plan_sweep
from xgb_numba.predict.tiles import TILE_ROWS, Batch
from xgb_numba.predict.walk import Walk, walk_dense, walk_one_row, walk_sparse
from xgb_numba.tables.schema import Schema
from xgb_numba.tables.table import Table

_NONE = np.empty(0, np.int32)
_BLOCK_BYTES = 2**18  # of keys, which then fit in the L2 cache
_MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS = 64, 512
_CHUNK_CELLS = 2**20  # converted at a time, where a table cannot be read as it lies
_CHUNK_WALKS = 2**27  # between chances for Ctrl-C
_MIN_THREADED_STEPS = 800_000  # in fewer, a thread would not make up for the time to wake it
_PLAN_ROWS = 3000  # planning a sweep takes about as long as walking so many


def _block_rows(n_slots: int, dtype: np.dtype) -> int:
    fitting = _BLOCK_BYTES // (n_slots * dtype.itemsize) // BYTE_LANES * BYTE_LANES
    return min(max(fitting, _MIN_BLOCK_ROWS), _MAX_BLOCK_ROWS)


def _whole_lanes(count: int) -> int:
    return -(-count // BYTE_LANES) * BYTE_LANES


def batches(
    table: Table,
    n_trees: int,
    n_slots: int,
    margins: np.ndarray,
    pool: ThreadPool,
    leaves: np.ndarray = _NONE,
) -> Iterator[Batch]:
    """Batches that cover the table, to be run one at a time. `margins` is (outputs, rows)."""
    n_features, size = table.schema.n_features, _CHUNK_WALKS // max(n_trees, 1)
    block_rows = _block_rows(n_slots, table.dtype)
    rows = table.sparse_rows() if table.is_sparse else None
    if rows is None and not table.is_view:
        size = min(size, _CHUNK_CELLS // n_features)
    size = max(size // block_rows, 1) * block_rows * pool.size
    # Each thread's room is a multiple of 32 long, so that no two share a cache line.
    tiled_rows = min(block_rows, _whole_lanes(table.n_rows))
    n_keys = _whole_lanes(n_slots + 1) if table.is_sparse else n_slots * tiled_rows
    keys, fill_key = aligned_zeros(pool.size * n_keys, key_dtype(table.dtype)), NAN_KEY
    if table.is_sparse:
        keys[:] = fill_key = np.iinfo(keys.dtype).min if table.fill == 0 else NAN_KEY
    n_nodes = _whole_lanes(max(block_rows, n_trees))
    nodes = aligned_zeros(pool.size * n_nodes, np.uint32)
    for start in range(0, table.n_rows, size):
        count = min(size, table.n_rows - start)
        values = table.block(start, start + count) if rows is None else rows.data
        yield Batch(
            values=values.ravel("K"),  # a view, in the order of memory
            row_step=n_features if values.flags.c_contiguous else 1,
            feature_step=1 if values.flags.c_contiguous else count,
            row_starts=_NONE if rows is None else rows.indptr[start:],
            features=_NONE if rows is None else rows.indices,
            fill_key=fill_key,
            n_rows=count,
            block_rows=block_rows,
            margins=margins.reshape(-1)[start:],
            output_step=margins.shape[1],
            leaves=leaves[start:],
            keys=keys,
            keys_per_thread=n_keys,
            nodes=nodes,
            nodes_per_thread=n_nodes,
        )


def _n_blocks(batch: Batch) -> int:
    return -(-batch.n_rows // batch.block_rows)


def run_walk(job: Walk, pool: ThreadPool) -> None:
    pool.run(walk_sparse if len(job.batch.row_starts) else walk_dense, job, _n_blocks(job.batch))


class Predictor:
    """For tables of one dtype."""

    def __init__(self, forest: Forest, schema: Schema, dtype: np.dtype) -> None:
        self.forest, self.dtype = forest, dtype
        self.trees = make_trees(forest, schema, dtype)
        self._row_scratch = self.trees.n_slots + forest.n_trees + TILE_ROWS
        self._rows_so_far = 0

    @cached_property
    def _plan(self) -> Plan | None:
        return plan_sweep(self.trees, _block_rows(self.trees.n_slots, self.dtype))

    def pool_for(self, table: Table, n_jobs: int | None) -> ThreadPool:
        is_large = table.n_rows * self.forest.n_trees * self.trees.max_depth >= _MIN_THREADED_STEPS
        return ThreadPool(thread_count(n_jobs) if is_large else 1)

    def add_to_row(self, table: Table, margins: np.ndarray) -> None:
        """`add` for one dense row, without the cost of setting up a job."""
        walk_one_row(self.trees, table.block(0, 1), np.empty(self._row_scratch, np.int64), margins)

    def add(self, table: Table, margins: np.ndarray, pool: ThreadPool) -> None:
        """`margins` is (outputs, rows)."""
        # A plan is made once walking would have cost as much as making it.
        self._rows_so_far += table.n_rows
        is_worthwhile = self._rows_so_far > _PLAN_ROWS and table.n_rows >= BYTE_LANES
        if is_worthwhile and not table.is_sparse and self._plan:
            self._sweep(self._plan, table, margins, pool)
        else:
            self._walk(table, margins, pool)

    def leaves(self, table: Table, n_outputs: int, pool: ThreadPool) -> np.ndarray:
        """The id of each row's leaf in each tree."""
        leaves = np.empty((table.n_rows, self.forest.n_trees), np.int32)
        self._walk(table, np.zeros((n_outputs, table.n_rows)), pool, leaves)
        return leaves

    def _walk(
        self, table: Table, margins: np.ndarray, pool: ThreadPool, leaves: np.ndarray = _NONE
    ) -> None:
        for batch in batches(table, self.forest.n_trees, self.trees.n_slots, margins, pool, leaves):
            run_walk(Walk(trees=self.trees, batch=batch), pool)

    def _sweep(self, plan: Plan, table: Table, margins: np.ndarray, pool: ThreadPool) -> None:
        n_rows = pool.size * plan.columns.block_rows
        block = aligned_zeros(len(plan.columns.forms) * n_rows, np.int8)
        scratch = aligned_zeros(n_rows, key_dtype(self.dtype))
        reached = aligned_zeros(TREES_AT_ONCE * n_rows, np.int8)
        function = sweep_and_walk if self.trees.max_depth > SWEPT_LEVELS else sweep
        for batch in batches(table, self.forest.n_trees, self.trees.n_slots, margins, pool):
            job = Sweep(plan=plan, batch=batch, block=block, scratch=scratch, reached=reached)
            pool.run(function, job, _n_blocks(batch))
