"""A shard's side of growth: its binned rows, and the steps that carry out the grower's orders."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from xgb_numba.binning.bins import Bins
from xgb_numba.binning.layout import EXTRA_CELLS, NARROW, PRESORTED, SPARSE
from xgb_numba.jit.buffers import aligned_zeros
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tree.arrangement import arrange
from xgb_numba.tree.histograms import Builder, build_sparse, build_wide
from xgb_numba.tree.messages import FIRST, PER_BUILD, SECOND, Messages, Step
from xgb_numba.tree.narrow import (
    GATHERED_WORDS,
    LOOK_AHEAD,
    WORDS_PER_PANEL,
    build_narrow,
    pack_rows,
    panel_stride,
    word_count,
)
from xgb_numba.tree.partition import (
    RUNS_PER_SLICE,
    SPAN,
    Columns,
    Partition,
    Router,
    add_leaf_values,
    follow_routes,
    mark_sides,
)
from xgb_numba.tree.presorted import presort
from xgb_numba.tree.rules import BufferSizes, TreeRules
from xgb_numba.tree.sampling import Importances, Sampler, start_root, sum_chances, tally_moments
from xgb_numba.tree.sums import Encoding, Units

_SLICE_ROWS = 2**15
_MIN_SLICE_ROWS = 2**11
_MAX_SPANS = 2**20


class RowValues(NamedTuple):
    """Arrays that the boosting loop shares with the trees. An empty one stands for all ones."""

    margins: np.ndarray  # (outputs, rows)
    gradients: np.ndarray
    hessians: np.ndarray
    weights: np.ndarray  # (rows,)


class Rows:
    """`pieces` gives each stretch of the rows as (its first row in the whole table, its length)."""

    def __init__(
        self,
        bins: Bins,
        values: RowValues,
        pieces: Sequence[tuple[int, int]],
        rules: TreeRules,
        pool: ThreadPool,
    ) -> None:
        self.bins, self.values, self.pieces = bins, values, pieces
        self.rules, self.pool = rules, pool
        self.columns = Columns.of(bins)
        self.has_idle_rows = rules.subsample < 1 or not values.weights.all()

    @cached_property
    def presorted(self) -> np.ndarray:
        return presort(self.bins, self.pool)

    def attach(self, buffer_sizes: BufferSizes, messages: Messages) -> None:
        """Makes room for trees of this size, which `orders` will describe."""
        values, n_rows = self.values, self.bins.n_rows
        for name in ("builder", "sampler", "router", "partition"):
            vars(self).pop(name, None)  # frees the arrays of the last size before making the next
        self.messages = messages
        self._units: Units | None = None
        starts, shifts = self._cut_into_slices(buffer_sizes.max_nodes)
        self.n_slices, slice_rows = len(shifts), int(np.diff(starts).max(initial=0))
        order = np.zeros(n_rows + LOOK_AHEAD, np.uint32)
        self.partition = Partition(
            order=order[:n_rows],
            padded_order=order,
            spans=np.zeros(self.n_slices * RUNS_PER_SLICE * buffer_sizes.max_nodes, SPAN),
            max_nodes=buffer_sizes.max_nodes,
            slice_starts=starts,
            spill=np.empty(self.pool.size * slice_rows, np.uint32),
            slice_rows=slice_rows,
            sides=np.empty(n_rows, np.uint8),
        )
        self.router = Router(
            partition=self.partition,
            columns=self.columns,
            messages=messages,
            margins=values.margins,
            marks_all=len(self.bins.layout.stored_as(PRESORTED)) > 0,
        )
        self.sampler = Sampler(
            gradients=values.gradients,
            hessians=values.hessians,
            weights=values.weights,
            row_shifts=shifts,
            words=aligned_zeros(n_rows * buffer_sizes.lanes, np.int64),
            partition=self.partition,
            messages=messages,
            encoding=Encoding(),
            lanes=buffer_sizes.lanes,
            has_hessians=values.hessians.size > 0,
            has_weights=values.weights.size > 0,
            by_gradient=self.rules.by_gradient,
            samples=self.has_idle_rows,
        )
        self.builder = self.make_builder(self.bins, self.columns, True, messages)

    def start_tree(self, units: Units, output: int, seed: int, rate: float) -> None:
        sampler = self.sampler
        if units != self._units:  # they change only now and then
            self._units = units
            sampler.encoding.update(units._asdict())
        sampler.output = self.router.output = output
        sampler.seed, sampler.rate = seed, rate
        tallies = self.messages.tallies
        tallies[FIRST] = tallies[SECOND] = 0
        self.pool.run(start_root, sampler, self.n_slices)

    def sum_chances(self, output: int, rate: float) -> np.ndarray:
        """The number of rows that gradient-based sampling is sure to keep, and expects to add."""
        self.sampler.output, self.sampler.rate = output, rate
        job = Importances(sampler=self.sampler, sums=np.empty((self.n_slices, 2)))
        self.pool.run(sum_chances, job, self.n_slices)
        return job.sums.sum(axis=0)

    def rearrange(self, used: np.ndarray | bool) -> None:
        self.builder.arrangement.use(used)
        self.pool.run(pack_rows, self.builder, self.n_slices)

    def route_and_build(self) -> list[Step]:
        n_tallies = self.n_slices * self.rules.charges_categories(self.bins.layout)
        return [
            *self.route(),
            Step(tally_moments, self.sampler, n_tallies),
            *building(self.builder),
        ]

    def route(self) -> list[Step]:
        """The steps that apply splits."""
        return [self._marking(), Step(follow_routes, self.router, self.n_slices)]

    def add_leaves(self) -> list[Step]:
        return [Step(add_leaf_values, self.router, self.n_slices)]

    def _marking(self) -> Step:
        features = self.bins.layout.features
        is_plain = (features["storage"] == NARROW).all() and not features["n_levels"].any()
        return Step(mark_sides, self.router, 0 if is_plain else self.n_slices)

    def make_builder(
        self, bins: Bins, columns: Columns, used: np.ndarray | bool, messages: Messages
    ) -> Builder:
        arrangement = arrange(bins.layout, used)
        n_words = word_count(arrangement.n_channels)
        n_panels = -(-n_words // WORDS_PER_PANEL)
        row_words = sum(panel_stride(n_words, panel) for panel in range(n_panels))
        bounds, starts, cells = _sparse_panels(bins, self.pool)
        builder = Builder(
            columns=columns,
            arrangement=arrangement,
            partition=self.partition,
            messages=messages,
            words=self.sampler.words,
            packed=aligned_zeros(bins.n_rows * row_words, np.int64),
            n_panels=n_panels,
            n_wide=arrangement.n_wide,
            gathered=aligned_zeros(self.pool.size * GATHERED_WORDS, np.int64),
            sparse_bounds=bounds,
            sparse_starts=starts,
            sparse_cells=cells,
            lanes=self.sampler.lanes,
        )
        if n_words:
            self.pool.run(pack_rows, builder, self.n_slices)
        return builder

    def _cut_into_slices(self, max_nodes: int) -> tuple[np.ndarray, np.ndarray]:
        """Where slices start, and how far each one's rows are from their place in the table."""
        n_rows, threads = self.bins.n_rows, self.pool.size
        wanted = min(-(-n_rows // _SLICE_ROWS), max(_MAX_SPANS // max_nodes, 1))
        wanted = min(-(-wanted // threads) * threads, max(n_rows // _MIN_SLICE_ROWS, 1))
        starts, shifts = [0], []
        for first_row, length in self.pieces:
            origin, count = starts[-1], -(-length * wanted // max(n_rows, 1))
            starts += [origin + length * (cut + 1) // count for cut in range(count)]
            shifts += [first_row - origin] * count
        return np.array(starts, np.int64), np.array(shifts, np.int64)


def building(builder: Builder) -> list[Step]:
    parts = builder.messages.max_parts
    return [
        Step(build_narrow, builder, parts * builder.n_panels, PER_BUILD),
        Step(build_wide, builder, parts * builder.n_wide, PER_BUILD),
        Step(build_sparse, builder, parts * (len(builder.sparse_bounds) - 1), PER_BUILD),
    ]


def _sparse_panels(bins: Bins, pool: ThreadPool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sparse entries by row, in panels of features that threads can build side by side."""
    if (entries := bins.entries) is None:
        return np.zeros(1, np.int64), np.empty(0, np.int64), np.empty(0, np.uint32)
    chosen, features = bins.layout.stored_as(SPARSE), bins.layout.features
    n_panels = max(min(pool.size, entries.nnz // max(8 * bins.n_rows, 1), len(chosen)), 1)
    groups = np.array_split(chosen, n_panels)
    panels = pool.map(lambda group: entries[:, group[0] : group[-1] + 1].tocsr(), groups)
    last = features[chosen[-1]]
    bounds = [
        *(features["start"][g[0]] for g in groups),
        last["start"] + last["n_bins"] + EXTRA_CELLS,
    ]
    offsets = np.cumsum([0, *(panel.nnz for panel in panels[:-1])])
    starts = np.array([panel.indptr for panel in panels], np.int64) + offsets[:, None]
    return np.array(bounds), starts, np.concatenate([panel.data for panel in panels])
