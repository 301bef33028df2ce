"""Adds a forest's leaves to the margins of a table, by the quickest route for its size.

Every route adds the same float64 values in the order of the trees, so all give the same bits.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from xgb_numba.jit.buffers import aligned_zeros
from xgb_numba.jit.keys import NAN_KEY
from xgb_numba.jit.lanes import BYTE_LANES
from xgb_numba.jit.maths import ceil_div
from xgb_numba.jit.threads import ThreadPool, thread_count
from xgb_numba.model.nodes import Forest, Tree
from xgb_numba.predict.compact_forest import LatestTree, key_dtype, make_compact
from xgb_numba.predict.tiles import TILE_ROWS, Batch
from xgb_numba.predict.vector_plan import gains_by_testing_every_node, plan_vector_route
from xgb_numba.predict.vector_route import (
    TREES_AT_ONCE,
    VectorJob,
    VectorPlan,
    predict_by_vectors,
    predict_shallow_vector_leaves,
)
from xgb_numba.predict.walk import Walk, walk_dense, walk_few_rows, walk_sparse
from xgb_numba.tables.batched import BatchedTable
from xgb_numba.tables.schema import Schema
from xgb_numba.tables.table import Table

_EMPTY = np.empty(0, np.int32)

_BLOCK_BYTES = 2**18  # so that a block's keys fit in the L2 cache
_MIN_BLOCK_ROWS = 128
_MAX_BLOCK_ROWS = 448  # Columns that lay a power of two apart would compete for the cache's sets.
_MAX_BATCH_VALUES = 2**20  # for each thread, where a table must be converted to be read
_MAX_BATCH_WALKS = 2**27  # for each thread, since Ctrl-C is noticed only between batches
_MIN_VECTOR_ROWS = BYTE_LANES // 2
_MIN_THREADED_STEPS = 800_000  # in fewer, a thread would not make up for the time to wake it
_MAX_DIRECT_STEPS = 40_000  # in more, setting up a job for a quicker route pays for itself
_ROWS_WORTH_A_PLAN = 3000  # planning the vector route takes as long as walking this many
_ROWS_WORTH_A_WHOLE_PLAN = 150  # for each node of the average tree


def _block_rows(n_used: int, dtype: np.dtype) -> int:
    fitting = _BLOCK_BYTES // (n_used * dtype.itemsize) // BYTE_LANES * BYTE_LANES
    return min(max(fitting, _MIN_BLOCK_ROWS), _MAX_BLOCK_ROWS)


def _padded(count: int) -> int:
    """Rounds up to a multiple of 64, which also keeps two threads from sharing a cache line."""
    return ceil_div(count, BYTE_LANES) * BYTE_LANES


def _batches(
    table: Table,
    n_trees: int,
    n_used: int,
    margins: np.ndarray,
    pool: ThreadPool,
    leaves: np.ndarray = _EMPTY,
) -> Iterator[Batch]:
    """Batches that cover the table, to be run one at a time. `margins` is (outputs, rows)."""
    n_features = table.schema.n_features
    block_rows = _block_rows(n_used, table.dtype)
    thread_rows = _MAX_BATCH_WALKS // max(n_trees, 1)
    if not (table.is_sparse or table.is_view):
        thread_rows = min(thread_rows, _MAX_BATCH_VALUES // n_features)
    batch_rows = max(thread_rows // block_rows, 1) * block_rows * pool.size

    if table.is_sparse:
        n_keys = _padded(n_used + 1)  # the entries of unused features all go to one extra key
    else:
        n_keys = n_used * min(block_rows, _padded(table.n_rows))
    keys = aligned_zeros(pool.size * n_keys, key_dtype(table.dtype))
    fill_key = NAN_KEY
    if table.is_sparse:
        key_of_zero = np.iinfo(keys.dtype).min
        fill_key = key_of_zero if table.fill == 0 else NAN_KEY
        keys[:] = fill_key
    n_positions = _padded(max(block_rows, n_trees))
    positions = aligned_zeros(pool.size * n_positions, np.uint32)

    csr = table.sparse_rows() if table.is_sparse else None
    for start in range(0, table.n_rows, batch_rows):
        n_rows = min(batch_rows, table.n_rows - start)
        values = table.block(start, start + n_rows) if csr is None else csr.data
        is_row_major = values.flags.c_contiguous
        yield Batch(
            n_rows=n_rows,
            block_rows=block_rows,
            values=values.ravel("K"),  # a view, in the order of memory
            row_stride=n_features if is_row_major else 1,
            feature_stride=1 if is_row_major else n_rows,
            row_starts=_EMPTY if csr is None else csr.indptr[start:],
            entry_features=_EMPTY if csr is None else csr.indices,
            fill_key=fill_key,
            margins=margins.reshape(-1)[start:],
            output_stride=margins.shape[1],
            leaves=leaves[start:],
            keys=keys,
            keys_per_thread=n_keys,
            positions=positions,
            positions_per_thread=n_positions,
        )


def _n_blocks(batch: Batch) -> int:
    return ceil_div(batch.n_rows, batch.block_rows)


def _run_walk(job: Walk, pool: ThreadPool) -> None:
    is_sparse = len(job.batch.row_starts) > 0
    pool.run(walk_sparse if is_sparse else walk_dense, job, _n_blocks(job.batch))


class Predictor:
    """A forest made ready for tables of one dtype."""

    def __init__(self, forest: Forest, schema: Schema, dtype: np.dtype) -> None:
        self.forest = forest
        self.dtype = dtype
        self._compact = make_compact(forest, schema, dtype)
        self._row_scratch_size = self._compact.n_used + forest.n_trees + TILE_ROWS
        # A tree with vector leaves is walked once, and then takes a step for each further output.
        self._n_walks = len(self._compact.depths)
        n_further = forest.n_trees - self._n_walks
        self._steps_per_row = self._n_walks * self._compact.max_depth + n_further
        # Reading a value costs about as much as a step.
        self._max_direct_rows = _MAX_DIRECT_STEPS // (self._steps_per_row + schema.n_features)
        self._block_rows = _block_rows(self._compact.n_used, dtype)
        self._rows_so_far = 0

    @cached_property
    def _top_plan(self) -> VectorPlan | None:
        return plan_vector_route(self._compact, self._block_rows, tests_every_node=False)

    @cached_property
    def _whole_plan(self) -> VectorPlan | None:
        if not gains_by_testing_every_node(self._compact):
            return None
        return plan_vector_route(self._compact, self._block_rows, tests_every_node=True)

    def _worthwhile_plan(self) -> VectorPlan | None:
        """A plan is made once doing without it has cost as much as making it would."""
        if self._rows_so_far <= _ROWS_WORTH_A_PLAN:
            return None
        nodes_per_tree = len(self._compact.nodes) / max(self._n_walks, 1)
        if self._rows_so_far <= _ROWS_WORTH_A_WHOLE_PLAN * nodes_per_tree:
            return self._top_plan
        return self._whole_plan or self._top_plan

    def pool_for(self, table: Table, n_jobs: int | None) -> ThreadPool:
        n_steps = table.n_rows * self._steps_per_row
        return ThreadPool(thread_count(n_jobs) if n_steps >= _MIN_THREADED_STEPS else 1)

    @cached_property
    def _walk_few_rows(self) -> Callable[..., None]:
        """Checking the types of each call's arguments would take longer than walking a row."""
        values, scratch, margins = np.empty(0, self.dtype), np.empty(0, np.int64), np.empty(0)
        return walk_few_rows.specialised(self._compact, values, scratch, margins)

    def add_directly(self, values: np.ndarray, margins: np.ndarray) -> None:
        """Does what `add` does, for a few rows of this dtype in C order. It checks no types."""
        scratch = np.empty(self._row_scratch_size, np.int64)
        self._walk_few_rows(self._compact, values, scratch, margins)

    def add(self, table: Table, margins: np.ndarray, pool: ThreadPool) -> None:
        """Adds each row's leaves to `margins`, which is (outputs, rows)."""
        if isinstance(table, BatchedTable):
            table.map_batches(lambda rows, batch: self._add_to_rows(batch, margins[:, rows], pool))
            return
        if table.n_rows <= self._max_direct_rows:
            values = np.ascontiguousarray(table.block(0, table.n_rows), self.dtype)
            self.add_directly(values, margins)
            return
        self._rows_so_far += table.n_rows
        suits_vectors = table.n_rows >= _MIN_VECTOR_ROWS and not table.is_sparse
        if suits_vectors and (plan := self._worthwhile_plan()):
            self._add_by_vectors(plan, table, margins, pool)
        else:
            self._add_by_walking(table, margins, pool)

    def leaves(self, table: Table, n_outputs: int, pool: ThreadPool) -> np.ndarray:
        """The id of each row's leaf in each tree."""
        if isinstance(table, BatchedTable):
            return np.vstack(table.map_batches(lambda _, part: self.leaves(part, n_outputs, pool)))
        leaves = np.empty((table.n_rows, self._n_walks), np.int32)
        self._add_by_walking(table, np.zeros((n_outputs, table.n_rows)), pool, leaves)
        compact = self._compact
        return leaves.repeat(compact.leaf_size, axis=1) if compact.has_vector_leaves else leaves

    def _add_to_rows(self, table: Table, margins: np.ndarray, pool: ThreadPool) -> None:
        """Does what `add` does, for margins that are a slice of a longer table's."""
        contiguous = margins.copy()
        self.add(table, contiguous, pool)
        margins[:] = contiguous

    def _add_by_walking(
        self, table: Table, margins: np.ndarray, pool: ThreadPool, leaves: np.ndarray = _EMPTY
    ) -> None:
        compact = self._compact
        for batch in _batches(table, self.forest.n_trees, compact.n_used, margins, pool, leaves):
            _run_walk(Walk(forest=compact, batch=batch), pool)

    def _add_by_vectors(
        self, plan: VectorPlan, table: Table, margins: np.ndarray, pool: ThreadPool
    ) -> None:
        rows_at_once = pool.size * plan.columns.block_rows
        column_bytes = aligned_zeros(len(plan.columns.answer_starts) * rows_at_once, np.int8)
        scratch = aligned_zeros(rows_at_once, key_dtype(self.dtype))
        exits = aligned_zeros(TREES_AT_ONCE * rows_at_once, np.int8)
        sums = aligned_zeros(plan.exit_width * rows_at_once, np.float64)
        adds_vectors = plan.forest.has_vector_leaves and not plan.is_deep
        function = predict_shallow_vector_leaves if adds_vectors else predict_by_vectors
        for batch in _batches(table, self.forest.n_trees, self._compact.n_used, margins, pool):
            job = VectorJob(
                plan=plan,
                batch=batch,
                column_bytes=column_bytes,
                scratch=scratch,
                exits=exits,
                sums=sums,
            )
            pool.run(function, job, _n_blocks(batch))


class RunningMargins:
    """Keeps the margins of one table up to date while a fit adds one tree after another."""

    def __init__(
        self, table: Table, margins: np.ndarray, pool: ThreadPool, leaf_size: int = 1
    ) -> None:
        """`margins` is (outputs, rows), and is changed in place.

        `leaf_size` is the number of outputs if the trees will have vector leaves.
        """
        self._pool = pool
        self._latest = LatestTree(table.schema, table.dtype, leaf_size)
        own_batches = _batches(table, 1, table.schema.n_features, margins, pool)
        self._jobs = [Walk(forest=self._latest.forest, batch=batch) for batch in own_batches]

    def add(self, trees: Sequence[tuple[int, Tree]]) -> None:
        """Takes pairs of (output, tree)."""
        leaf_size = self._latest.forest.leaf_size
        for first in range(0, len(trees), leaf_size):
            self._latest.replace(trees[first : first + leaf_size])
            for job in self._jobs:
                _run_walk(job, self._pool)
