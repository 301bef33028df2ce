"""A shard's side of vector leaves: it pools the outputs, and gives each row a cell of them all."""

import math
from collections.abc import Sequence

import numpy as np

from xgb_numba.binning.bins import Bins
from xgb_numba.jit.buffers import Floats, Ints, aligned_zeros
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.maths import round_to_int
from xgb_numba.jit.structs import Struct
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tree.buffer_sizes import BufferSizes
from xgb_numba.tree.fixed_point import read_sums, whole_hessian
from xgb_numba.tree.histogram_layout import HistogramLayout
from xgb_numba.tree.messages import Messages
from xgb_numba.tree.rows.packed_rows import words_per_row
from xgb_numba.tree.rows.partition import sampled_rows
from xgb_numba.tree.rows.rows import Rows, RowValues
from xgb_numba.tree.rows.sampling import Sampler, arrays_from, read_row
from xgb_numba.tree.rules import TreeRules
from xgb_numba.tree.steps import PER_BUILD, Step
from xgb_numba.tree.vector.cells import (
    FIRST_OUTPUT,
    POOLED,
    POOLED_WORDS,
    CellFormat,
    CellShape,
    add_cells,
    cell_at,
)
from xgb_numba.tree.vector.histograms import (
    VectorBuilder,
    build_packed_vectors,
    build_sparse_vectors,
    build_wide_vectors,
)

_CHUNK_ROWS = 64  # are encoded at a time, so that their cells stay in the cache


class _Pooling(Struct):
    values: Floats  # (outputs, rows)
    pooled: Floats  # (rows,)
    is_gradient: bool
    block_rows: int = 2048


@task
def _pool_outputs(job: _Pooling, block: int, thread: int) -> None:
    """Takes the root mean square of some rows' gradients, or the mean of their hessians."""
    n_rows, start = len(job.pooled), block * job.block_rows
    n_outputs, is_gradient = len(job.values) // n_rows, job.is_gradient
    pooled = job.pooled[start : min(start + job.block_rows, n_rows)]
    for row in range(len(pooled)):
        pooled[row] = 0.0
    for output in range(n_outputs):
        values = job.values[output * n_rows + start :]
        for row in range(len(pooled)):
            pooled[row] += values[row] * values[row] if is_gradient else values[row]
    for row in range(len(pooled)):
        mean = pooled[row] / n_outputs
        pooled[row] = math.sqrt(mean) if is_gradient else mean


class _Encoder(Struct):
    sampler: Sampler  # which has sampled the rows, and encoded their pooled output
    form: CellFormat
    gradients: Floats  # (outputs, rows), before weights
    hessians: Floats
    row_cells: Ints  # (rows, n_words)
    slice_cells: Ints  # (slices, n_words): the sums of each slice's sampled rows
    weights: Floats  # (threads, _CHUNK_ROWS): scratch space


@inline
def _encode_word(
    job: _Encoder, rows: Ints, weights: Floats, values: Floats, word: int, is_hessian: bool
) -> None:
    """Writes one word of the cells of some rows."""
    n_words, words, per_unit = job.form.n_words, job.row_cells[word:], 1 / job.form.units[word]
    for position in range(len(rows)):
        row = rows[position]
        value = values[row] * weights[position] * per_unit
        words[row * n_words] = whole_hessian(value) if is_hessian else round_to_int(value)


@helper
def _encode_chunk(job: _Encoder, rows: Ints, weights: Floats) -> None:
    """Writes the cells of some rows."""
    sampler, form = job.sampler, job.form
    arrays = arrays_from(sampler, 0)
    for position in range(len(rows)):
        row = rows[position]
        weights[position] = read_row(sampler, arrays, sampler.rate, row).weight
        pooled = read_sums(sampler.row_sums, row, POOLED_WORDS)
        job.row_cells[row * form.n_words + POOLED] = pooled.h_word
    for output in range(form.n_outputs):
        start, word = output * sampler.partition.n_rows, FIRST_OUTPUT + output
        _encode_word(job, rows, weights, job.gradients[start:], word, False)
        if form.has_hessians:
            _encode_word(job, rows, weights, job.hessians[start:], form.gradient_words + word, True)


@task
def _encode_slice(job: _Encoder, slice_index: int, thread: int) -> None:
    """Writes the cells of a slice's sampled rows, and adds them to the slice's."""
    n_words = job.form.n_words
    total = cell_at(job.slice_cells, slice_index, n_words)
    rows = sampled_rows(job.sampler.partition, slice_index, 0)
    for start in range(0, len(rows), _CHUNK_ROWS):
        chunk = rows[start : min(start + _CHUNK_ROWS, len(rows))]
        _encode_chunk(job, chunk, job.weights[thread * _CHUNK_ROWS :])
        for position in range(len(chunk)):
            add_cells(total, job.row_cells[chunk[position] * n_words :])


class VectorRows(Rows):
    """The rows of the pooled output, whose histograms have a cell of all the outputs."""

    def __init__(
        self,
        bins: Bins,
        values: RowValues,
        pieces: Sequence[tuple[int, int]],
        rules: TreeRules,
        pool: ThreadPool,
        shape: CellShape,
    ) -> None:
        gradients, hessians = np.zeros_like(values.gradients[0]), np.zeros_like(values.hessians[0])
        pooled = values._replace(gradients=gradients, hessians=hessians)
        super().__init__(bins, pooled, pieces, rules, pool)
        self._shape, self._outputs = shape, values
        self._row_cells = aligned_zeros(bins.n_rows * shape.n_words, np.int64)
        self._poolings = []
        if shape.has_hessians:
            self._poolings += [_Pooling(values=values.hessians, pooled=hessians, is_gradient=False)]
        if rules.by_gradient or rules.charges_categories(bins.layout):  # Nothing else reads it.
            self._poolings += [
                _Pooling(values=values.gradients, pooled=gradients, is_gradient=True)
            ]

    def attach(
        self, buffer_sizes: BufferSizes, messages: Messages, layout: HistogramLayout | None = None
    ) -> None:
        vars(self).pop("_encoder", None)  # It would keep the arrays of an earlier size alive.
        super().attach(buffer_sizes, messages, layout)
        self._encoder = _Encoder(
            sampler=self.sampler,
            form=CellFormat.of(self._shape, self.sampler.encoding),
            gradients=self._outputs.gradients,
            hessians=self._outputs.hessians,
            row_cells=self._row_cells,
            slice_cells=np.zeros((self.n_slices, self._shape.n_words), np.int64),
            weights=np.empty(self.pool.size * _CHUNK_ROWS),
        )

    def pool_outputs(self) -> None:
        """Makes the pooled output from the latest gradients."""
        for job in self._poolings:
            self.pool.run(_pool_outputs, job, len(range(0, self.bins.n_rows, job.block_rows)))

    def encode_outputs(self, units: np.ndarray) -> np.ndarray:
        """Follows `start_tree`. Returns this shard's share of the root's cell."""
        job = self._encoder
        job.form.units[:] = units
        job.slice_cells[:] = 0
        self.pool.run(_encode_slice, job, self.n_slices)
        return job.slice_cells.sum(axis=0)

    def select_output(self, output: int) -> None:
        """Chooses the margins to which leaves are added."""
        self.router.output = output

    def _build_steps(self) -> list[Step]:
        builder, max_shares = self.builder, self.messages.max_shares
        job = VectorBuilder(
            builder=builder,
            row_cells=self._row_cells,
            n_words=self._shape.n_words,
            max_packed_words=words_per_row(builder.layout),
        )
        n_sparse_panels = len(builder.sparse_first_cells) - 1
        return [
            Step(build_packed_vectors, job, max_shares * job.max_packed_words, PER_BUILD),
            Step(build_wide_vectors, job, max_shares * builder.max_wide, PER_BUILD),
            Step(build_sparse_vectors, job, max_shares * n_sparse_panels, PER_BUILD),
        ]
