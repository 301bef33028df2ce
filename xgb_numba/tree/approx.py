"""`approx`: before each tree, merges fine bins into coarse ones that hold equal shares of hessian.

    each shard   `Recoder.weigh_bins`         sums the hessian in each fine bin
    the grower   `CoarseBinChooser.choose`    maps each fine bin to a coarse one
    each shard   `Recoder.recode`             translates its rows' codes

The fine bins are made once. Their hessians are one more integer histogram, so the coarse bins,
like the fine ones, depend on neither the order of the rows nor the shards.
"""

import copy
import dataclasses

import numpy as np

from xgb_numba.binning.bins import Bins
from xgb_numba.binning.cuts import group_buckets
from xgb_numba.binning.layout import (
    EXTRA_CELLS,
    MAX_BIN,
    PACKED,
    SPARSE,
    WIDE,
    Layout,
    lay_out,
    value_bins,
)
from xgb_numba.jit.buffers import Bytes, Floats, Ints, Records
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.intrinsics import reinterpret
from xgb_numba.jit.structs import Struct
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tables.schema import Schema
from xgb_numba.tree.buffer_sizes import BufferSizes
from xgb_numba.tree.histogram_layout import lay_out_histogram
from xgb_numba.tree.messages import H_WORD
from xgb_numba.tree.rows.columns import BinnedColumns, codes_of
from xgb_numba.tree.rows.rows import Rows, build_steps


def fine_bin_count(max_bin: int) -> int:
    return min(max(8 * max_bin, 1024), MAX_BIN)


def coarse_layout(fine: Layout, schema: Schema, max_bin: int) -> Layout:
    """A layout with the right number of bins for each feature. Each tree gives them new values."""
    limits = value_bins(max_bin, fine.has_missing)
    limits[list(schema.n_categories)] = fine.n_rows
    return lay_out(fine.first_bins(limits), schema, fine.n_rows, fine.fill)


def _is_merged(fine: Layout, coarse: Layout) -> np.ndarray:
    """For each feature, whether it has more fine bins than coarse ones."""
    return fine.features["n_bins"] > coarse.features["n_bins"]


def _move_common_bins(fine: Layout, coarse: Layout, cell_map: np.ndarray) -> None:
    common_cells = cell_map[fine.features["first_cell"] + 1 + fine.features["common_bin"]]
    coarse.features["common_bin"] = common_cells - (coarse.features["first_cell"] + 1)


# ---- The grower's side


class Merging(Struct):
    merged_features: Ints
    fine: Records  # FEATURE
    fine_lows: Floats
    fine_highs: Floats
    hessians: Ints  # a histogram of the fine bins, and last their total
    hessian_starts: Ints  # each feature's first cell in it

    coarse: Records
    coarse_lows: Floats
    coarse_highs: Floats
    cell_map: Ints  # the coarse cell of each fine one

    max_bins: int
    bin_weights: Floats  # this and the next two are scratch space of (threads, max_bins)
    is_cut: Bytes
    bin_starts: Ints


@inline
def _weigh_fine_bins(job: Merging, feature: int, weights: Floats) -> None:
    """Gives each fine bin its hessian as its weight, unless that is negative."""
    fine = job.fine[feature]
    hessians = job.hessians[job.hessian_starts[feature] + 1 :]
    left_out = job.hessians[len(job.hessians) - 1]
    for code in range(fine.n_bins + 1):
        weights[code] = max(hessians[code], 0)
        left_out -= hessians[code]
    if fine.storage == SPARSE:
        weights[fine.common_bin] = max(hessians[fine.common_bin] + left_out, 0)


@task
def _merge_bins(job: Merging, index: int, thread: int) -> None:
    """Chooses one feature's coarse bins."""
    feature = job.merged_features[index]
    fine, coarse = job.fine[feature], job.coarse[feature]
    weights = job.bin_weights[thread * job.max_bins :]
    is_cut = job.is_cut[thread * job.max_bins :]
    starts = job.bin_starts[thread * job.max_bins :][: coarse.n_bins + 1]
    lows, highs = job.fine_lows[fine.first_cell + 1 :], job.fine_highs[fine.first_cell + 1 :]
    _weigh_fine_bins(job, feature, weights)
    group_buckets(lows[: fine.n_bins], highs, weights[: fine.n_bins], is_cut, starts)

    coarse_lows = job.coarse_lows[coarse.first_cell + 1 :]
    coarse_highs = job.coarse_highs[coarse.first_cell + 1 :]
    for code in range(coarse.n_bins):
        coarse_lows[code] = lows[starts[code]]
        coarse_highs[code] = highs[starts[code + 1] - 1]
    cell_map = job.cell_map[fine.first_cell + 1 :]
    coarse_cell = coarse.first_cell + 1
    for code in range(fine.n_bins):
        coarse_cell += is_cut[code]
        cell_map[code] = coarse_cell


def _first_cell_map(fine: Layout, coarse: Layout) -> np.ndarray:
    """Maps each bin to itself as far as there are coarse ones, and missing to missing."""
    in_cell_order = fine.features["first_cell"].argsort()
    n_cells = fine.features["n_bins"][in_cell_order] + EXTRA_CELLS
    feature = np.repeat(in_cell_order, n_cells)
    cell_in_feature = np.arange(len(feature)) - fine.features["first_cell"][feature]
    cell_in_feature = np.minimum(cell_in_feature, coarse.features["n_bins"][feature] + 1)
    return (coarse.features["first_cell"][feature] + cell_in_feature).astype(np.uint32)


class CoarseBinChooser:
    """Rewrites the values of the `coarse` layout in place, for each tree."""

    def __init__(self, fine: Layout, coarse: Layout, pool: ThreadPool) -> None:
        self.fine, self.coarse, self.pool = fine, coarse, pool
        self.has_sparse = len(fine.stored_as(SPARSE)) > 0
        is_merged = _is_merged(fine, coarse)
        # The padding keeps the scratch space of two threads a cache line apart.
        max_bins = int(fine.features["n_bins"][is_merged].max(initial=0)) + 64
        self.job = Merging(
            merged_features=np.flatnonzero(is_merged),
            fine=fine.features,
            fine_lows=fine.lows,
            fine_highs=fine.highs,
            hessians=np.empty(0, np.int64),
            hessian_starts=lay_out_histogram(fine, is_merged).first_cells,
            coarse=coarse.features,
            coarse_lows=coarse.lows,
            coarse_highs=coarse.highs,
            cell_map=_first_cell_map(fine, coarse),
            max_bins=max_bins,
            bin_weights=np.empty(pool.size * max_bins),
            is_cut=np.empty(pool.size * max_bins, np.uint8),
            bin_starts=np.empty(pool.size * max_bins, np.int64),
        )

    def choose(self, hessians: np.ndarray) -> np.ndarray:
        """From the sum of the shards' `weigh_bins`, the map that their `recode` takes."""
        self.job.hessians = hessians
        self.pool.run(_merge_bins, self.job, len(self.job.merged_features))
        if self.has_sparse:
            _move_common_bins(self.fine, self.coarse, self.job.cell_map)
        return self.job.cell_map


# ---- A shard's side


class Recoding(Struct):
    merged_features: Ints  # only the dense ones
    fine: BinnedColumns
    coarse: BinnedColumns
    cell_map: Ints
    n_rows: int


@helper
def _translate(source: Ints, cell_map: Ints, first_bin_cell: int, target: Ints) -> None:
    """Writes the coarse code of each fine one."""
    for row in range(len(source)):
        target[row] = cell_map[source[row]] - first_bin_cell


@task
def _recode_column(job: Recoding, index: int, thread: int) -> None:
    """Translates one dense column."""
    feature = job.merged_features[index]
    fine, coarse = job.fine.features[feature], job.coarse.features[feature]
    source = codes_of(job.fine, feature)[: job.n_rows * fine.code_bytes]
    target = codes_of(job.coarse, feature)
    cell_map, first_bin_cell = job.cell_map[fine.first_cell + 1 :], coarse.first_cell + 1
    if fine.code_bytes == 1:
        _translate(source, cell_map, first_bin_cell, target)
    elif coarse.code_bytes == 1:
        _translate(reinterpret(source, np.uint16), cell_map, first_bin_cell, target)
    else:
        wide_target = reinterpret(target, np.uint16)
        _translate(reinterpret(source, np.uint16), cell_map, first_bin_cell, wide_target)


def coarse_bins(fine: Bins, coarse: Layout) -> Bins:
    """Room for the coarse codes, with those of the features that never change filled in."""
    own_layout = dataclasses.replace(coarse, features=coarse.features.copy())
    bins = Bins.empty(own_layout, fine.n_rows, copy.deepcopy(fine.entries), fine.allocate)
    dense = coarse.stored_as(PACKED, WIDE)
    for feature in dense[~_is_merged(fine.layout, coarse)[dense]].tolist():
        bins.column(feature)[:] = fine.column(feature)
    return bins


class Recoder:
    """`rows` hold the coarse bins, and have been attached with sums of two words."""

    def __init__(self, fine: Bins, rows: Rows) -> None:
        self.fine, self.rows = fine, rows
        is_merged = _is_merged(fine.layout, rows.bins.layout)
        fine_columns = BinnedColumns.of(fine)

        # These messages always ask for one histogram, the root's, with one more cell for its total.
        layout = lay_out_histogram(fine.layout, is_merged)
        n_cells = layout.n_cells + 1
        self.messages = BufferSizes(
            n_words=2,
            cell_words=2,
            max_nodes=1,
            set_words=0,
            max_pairs=1,
            slot_words=2 * n_cells,
            n_slots=1,
            n_spare_slots=0,
            max_shares=1,
        ).make_messages()
        self.messages.builds["n_shares"] = 1
        self.messages.n_builds = 1
        self.builder = rows.make_builder(fine, fine_columns, layout, self.messages)
        self.steps = build_steps(self.builder)
        self.job = Recoding(
            merged_features=np.flatnonzero(is_merged & (fine.layout.features["storage"] != SPARSE)),
            fine=fine_columns,
            coarse=rows.columns,
            cell_map=np.empty(0, np.uint32),
            n_rows=fine.n_rows,
        )

    def weigh_bins(self) -> np.ndarray:
        """The encoded hessian of the sampled rows in each fine bin, and then in all."""
        for step in self.steps:
            self.rows.pool.run(step.function, step.state, step.n_tasks)
        h_words = self.messages.histograms[1::2]
        h_words[-1] = self.rows.messages.tallies[H_WORD]
        return h_words >> self.rows.sampler.encoding.count_bits

    def recode(self, cell_map: np.ndarray) -> None:
        rows = self.rows
        self.job.cell_map = cell_map
        rows.pool.run(_recode_column, self.job, len(self.job.merged_features))
        if self.fine.entries is not None:
            cell_map.take(self.fine.entries.data, out=rows.columns.entry_cells)
            cell_map.take(self.builder.sparse_cells, out=rows.builder.sparse_cells)
            _move_common_bins(self.fine.layout, rows.bins.layout, cell_map)
