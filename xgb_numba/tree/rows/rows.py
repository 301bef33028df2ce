"""Puts together a shard's state, and the steps that do what the grower asks."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from xgb_numba.binning.bins import Bins
from xgb_numba.binning.layout import PACKED, PRESORTED
from xgb_numba.jit.buffers import aligned_zeros
from xgb_numba.jit.maths import ceil_div
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tree.buffer_sizes import BufferSizes
from xgb_numba.tree.fixed_point import Encoding, Units, set_units
from xgb_numba.tree.histogram_layout import HistogramLayout, lay_out_histogram
from xgb_numba.tree.messages import G_WORD, H_WORD, Messages
from xgb_numba.tree.rows.columns import BinnedColumns, presort, sparse_panels
from xgb_numba.tree.rows.histograms import HistogramBuilder, build_sparse, build_wide
from xgb_numba.tree.rows.packed_histograms import SCRATCH_WORDS, build_packed
from xgb_numba.tree.rows.packed_rows import WORDS_PER_PANEL, pack_rows, panel_stride, words_per_row
from xgb_numba.tree.rows.partition import cut_into_slices, make_partition
from xgb_numba.tree.rows.routing import Router, add_leaf_values, follow_routes, mark_sides
from xgb_numba.tree.rows.sampling import Chances, Sampler, start_root, sum_chances, tally_squares
from xgb_numba.tree.rules import TreeRules
from xgb_numba.tree.steps import PER_BUILD, Step


class RowValues(NamedTuple):
    """Arrays that the boosting loop shares with the trees. An empty one stands for all ones."""

    margins: np.ndarray  # (outputs, rows)
    gradients: np.ndarray
    hessians: np.ndarray
    weights: np.ndarray  # (rows,)


class Rows:
    """A shard's binned rows. `attach` must be called before any other method."""

    def __init__(
        self,
        bins: Bins,
        values: RowValues,
        pieces: Sequence[tuple[int, int]],
        rules: TreeRules,
        pool: ThreadPool,
    ) -> None:
        """`pieces` gives each stretch of the rows as (its first row in the whole table, length)."""
        self.bins = bins
        self.values = values
        self.pieces = pieces
        self.rules = rules
        self.pool = pool
        self.columns = BinnedColumns.of(bins)

    @cached_property
    def presorted(self) -> np.ndarray:
        return presort(self.bins, self.pool)

    def attach(
        self, buffer_sizes: BufferSizes, messages: Messages, layout: HistogramLayout | None = None
    ) -> None:
        """Makes the arrays for trees of this size. `layout` is the grower's, if it is shared."""
        layout = layout or lay_out_histogram(self.bins.layout)
        # This frees the arrays of any earlier size before the new ones are made.
        for name in ("builder", "sampler", "router", "partition"):
            vars(self).pop(name, None)
        values, max_nodes, threads = self.values, buffer_sizes.max_nodes, self.pool.size
        self.messages = messages
        slice_starts, row_offsets = cut_into_slices(self.pieces, max_nodes, threads)
        self.n_slices = len(row_offsets)
        self.partition = make_partition(slice_starts, max_nodes, threads)
        self.router = Router(
            partition=self.partition,
            columns=self.columns,
            messages=messages,
            marks_every_split=len(self.bins.layout.stored_as(PRESORTED)) > 0,
            is_exception=np.zeros(0 if self.bins.entries is None else self.bins.n_rows, np.uint8),
            margins=values.margins,
        )
        self.sampler = Sampler(
            gradients=values.gradients,
            hessians=values.hessians,
            weights=values.weights,
            row_offsets=row_offsets,
            encoding=Encoding(),
            seed=np.zeros(1, np.int64),
            row_sums=aligned_zeros(self.bins.n_rows * buffer_sizes.n_words, np.int64),
            partition=self.partition,
            messages=messages,
            n_words=buffer_sizes.n_words,
            has_hessians=values.hessians.size > 0,
            has_weights=values.weights.size > 0,
            by_gradient=self.rules.by_gradient,
            drops_rows=self.rules.subsample < 1 or not values.weights.all(),
        )
        self.builder = self.make_builder(self.bins, self.columns, layout, messages)

    def start_tree(self, units: Units, output: int, seed: int, rate: float) -> None:
        """Samples the rows at this rate, encodes their gradients, and puts them in the root."""
        sampler = self.sampler
        set_units(sampler.encoding, units)
        sampler.output = self.router.output = output
        sampler.seed[0] = seed
        sampler.rate = rate
        tallies = self.messages.tallies
        tallies[G_WORD] = tallies[H_WORD] = 0
        self.pool.run(start_root, sampler, self.n_slices)

    def sum_chances(self, output: int, rate: float) -> np.ndarray:
        """The number of rows that gradient-based sampling is sure to keep, and expects to add."""
        self.sampler.output = output
        self.sampler.rate = rate
        job = Chances(sampler=self.sampler, sums=np.empty((self.n_slices, 2)))
        self.pool.run(sum_chances, job, self.n_slices)
        return job.sums.sum(axis=0)

    def use_features(self, is_used: np.ndarray | bool) -> None:
        """Packs the rows again, for a tree that uses these features or has new codes."""
        self.builder.layout.use(is_used)
        self.pool.run(pack_rows, self.builder, self.n_slices)

    def draw_rows(self) -> list[Step]:
        """The step that `start_tree` ends with."""
        return [Step(start_root, self.sampler, self.n_slices)]

    def pack(self) -> list[Step]:
        """The step that `use_features` ends with."""
        return [Step(pack_rows, self.builder, self.n_slices)]

    def route(self) -> list[Step]:
        """The steps that apply splits."""
        layout = self.bins.layout
        follow = Step(follow_routes, self.router, self.n_slices)
        is_all_packed = len(layout.stored_as(PACKED)) == len(layout.varying)
        if is_all_packed and not layout.features["n_seen_categories"].any():
            return [follow]
        return [Step(mark_sides, self.router, self.n_slices), follow]

    def route_and_build(self) -> list[Step]:
        """The steps that apply splits, and then build histograms."""
        steps = self.route()
        if self.rules.charges_categories(self.bins.layout):
            steps.append(Step(tally_squares, self.sampler, self.n_slices))
        return steps + self._build_steps()

    def _build_steps(self) -> list[Step]:
        return build_steps(self.builder)

    def add_leaves(self) -> list[Step]:
        """The step that adds the leaves' values to the margins."""
        return [Step(add_leaf_values, self.router, self.n_slices)]

    def make_builder(
        self, bins: Bins, columns: BinnedColumns, layout: HistogramLayout, messages: Messages
    ) -> HistogramBuilder:
        """A builder of histograms of these rows, by these bins."""
        n_panels = ceil_div(words_per_row(layout), WORDS_PER_PANEL)
        padded_row_words = sum(panel_stride(layout, panel) for panel in range(n_panels))
        panels = sparse_panels(bins, self.pool)
        builder = HistogramBuilder(
            messages=messages,
            layout=layout,
            partition=self.partition,
            row_sums=self.sampler.row_sums,
            n_words=self.sampler.n_words,
            columns=columns,
            max_wide=layout.n_wide,
            packed_rows=bins.allocate(bins.n_rows * padded_row_words, np.int64),
            max_panels=n_panels,
            scratch=aligned_zeros(self.pool.size * SCRATCH_WORDS, np.int64),
            scratch_words=SCRATCH_WORDS,
            sparse_first_cells=panels.first_cells,
            sparse_row_starts=panels.row_starts,
            sparse_cells=panels.cells,
        )
        if n_panels:
            self.pool.run(pack_rows, builder, self.n_slices)
        return builder


def build_steps(builder: HistogramBuilder) -> list[Step]:
    """The steps that build histograms, one for each way in which features are stored."""
    max_shares = builder.messages.max_shares
    n_sparse_panels = len(builder.sparse_first_cells) - 1
    steps = [
        Step(build_packed, builder, max_shares * builder.max_panels, PER_BUILD),
        Step(build_wide, builder, max_shares * builder.max_wide, PER_BUILD),
        Step(build_sparse, builder, max_shares * n_sparse_panels, PER_BUILD),
    ]
    return [step for step in steps if step.n_tasks]
