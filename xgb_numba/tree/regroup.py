"""`approx`: before each tree, regroups fine bins so that each bin holds an equal share of hessian.

The fine bins are made once. Their hessians are one more integer histogram, so the new cuts, like
the first, depend on neither the order of the rows nor the shards.
"""

import copy
import dataclasses

import numpy as np

from xgb_numba.binning.bins import Bins
from xgb_numba.binning.cuts import group_cells
from xgb_numba.binning.layout import (
    EXTRA_CELLS,
    MAX_BIN,
    SPARSE,
    Column,
    Layout,
    lay_out,
    value_bins,
)
from xgb_numba.jit.buffers import Bytes, Floats, Ints, Records
from xgb_numba.jit.decorators import helper, task
from xgb_numba.jit.intrinsics import reinterpret
from xgb_numba.jit.structs import Struct
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tables.schema import Schema
from xgb_numba.tree.arrangement import arrange
from xgb_numba.tree.messages import SECOND
from xgb_numba.tree.partition import Columns
from xgb_numba.tree.rows import Rows, building
from xgb_numba.tree.rules import BufferSizes


def fine_bin_count(max_bin: int) -> int:
    return min(max(8 * max_bin, 1024), MAX_BIN)


def coarse_layout(fine: Layout, schema: Schema, max_bin: int) -> Layout:
    """Has the right number of bins for each feature. `Regrouper` gives them their values."""
    columns = []
    for feature, column in enumerate(fine.columns):
        kept = None if feature in schema.n_categories else value_bins(max_bin, column.has_missing)
        columns.append(Column(column.lows[:kept], column.highs[:kept], *column[2:]))
    return lay_out(columns, schema, fine.n_rows, fine.fill)


def _changing(fine: Layout, coarse: Layout) -> np.ndarray:
    return fine.features["n_bins"] > coarse.features["n_bins"]


def _move_common_bins(fine: Layout, coarse: Layout, cell_map: np.ndarray) -> None:
    common = cell_map[fine.features["start"] + 1 + fine.features["common_bin"]]
    coarse.features["common_bin"] = common - coarse.features["start"] - 1


class Regrouping(Struct):
    members: Ints
    fine: Records
    fine_lows: Floats
    fine_highs: Floats
    fine_cells: Ints  # where each feature is in `hessians`
    hessians: Ints  # by fine bin; the last word is their total
    coarse: Records
    lows: Floats
    highs: Floats
    cell_map: Ints  # the coarse cell of each fine one
    most_bins: int
    weights: Floats  # this and the next two are (threads, most_bins)
    cut_before: Bytes
    starts: Ints


@task
def _regroup(job: Regrouping, member: int, thread: int) -> None:
    fine, coarse = job.fine[job.members[member]], job.coarse[job.members[member]]
    hessians = job.hessians[job.fine_cells[job.members[member]] + 1 :]
    scratch = thread * job.most_bins
    weights = job.weights[scratch : scratch + fine.n_bins + 1]
    unlisted = job.hessians[len(job.hessians) - 1]
    for code in range(fine.n_bins + 1):
        weights[code] = max(hessians[code], 0)
        unlisted -= hessians[code]
    if fine.storage == SPARSE:
        weights[fine.common_bin] = max(hessians[fine.common_bin] + unlisted, 0)
    lows, highs = job.fine_lows[fine.start + 1 :], job.fine_highs[fine.start + 1 :]
    starts = job.starts[scratch : scratch + coarse.n_bins + 1]
    cut_before = job.cut_before[scratch:]
    group_cells(lows[: fine.n_bins], highs, weights[: fine.n_bins], cut_before, starts)
    new_lows, new_highs = job.lows[coarse.start + 1 :], job.highs[coarse.start + 1 :]
    for code in range(coarse.n_bins):
        new_lows[code], new_highs[code] = lows[starts[code]], highs[starts[code + 1] - 1]
    cell_map, cell = job.cell_map[fine.start + 1 :], coarse.start + 1
    for code in range(fine.n_bins):
        cell += cut_before[code]
        cell_map[code] = cell


class Regrouper:
    """The grower's side. It rewrites the values of the `coarse` layout in place."""

    def __init__(self, fine: Layout, coarse: Layout, pool: ThreadPool) -> None:
        self.fine, self.coarse, self.pool = fine, coarse, pool
        self.has_sparse = len(fine.stored_as(SPARSE)) > 0
        # Until they are regrouped, bins map to themselves. Missing always maps to missing.
        cell_map = np.empty(len(fine.lows), np.uint32)
        for source, target in zip(fine.features, coarse.features, strict=True):
            cells = np.minimum(np.arange(source["n_bins"] + EXTRA_CELLS), target["n_bins"] + 1)
            cell_map[source["start"] : source["start"] + len(cells)] = target["start"] + cells
        changing = _changing(fine, coarse)
        most_bins = int(fine.features["n_bins"][changing].max(initial=0)) + 64
        self.job = Regrouping(
            members=np.flatnonzero(changing),
            fine=fine.features,
            fine_lows=fine.lows,
            fine_highs=fine.highs,
            fine_cells=arrange(fine, changing).cells,
            hessians=np.empty(0, np.int64),
            coarse=coarse.features,
            lows=coarse.lows,
            highs=coarse.highs,
            cell_map=cell_map,
            most_bins=most_bins,
            weights=np.empty(pool.size * most_bins),
            cut_before=np.empty(pool.size * most_bins, np.uint8),
            starts=np.empty(pool.size * most_bins, np.int64),
        )

    def regroup(self, hessians: np.ndarray) -> np.ndarray:
        """From the sum of the shards' `weigh_bins`, the map that their `recode` takes."""
        self.job.hessians = hessians
        self.pool.run(_regroup, self.job, len(self.job.members))
        if self.has_sparse:
            _move_common_bins(self.fine, self.coarse, self.job.cell_map)
        return self.job.cell_map


class Recoding(Struct):
    members: Ints
    fine: Columns
    coarse: Columns
    cell_map: Ints
    n_rows: int


@helper
def _translate(source: Ints, cell_map: Ints, first_cell: int, target: Ints) -> None:
    for row in range(len(source)):
        target[row] = cell_map[source[row]] - first_cell


@task
def _recode(job: Recoding, member: int, thread: int) -> None:
    feature = job.members[member]
    fine, coarse = job.fine.features[feature], job.coarse.features[feature]
    source = job.fine.codes[job.fine.starts[feature] :][: job.n_rows * fine.width]
    target = job.coarse.codes[job.coarse.starts[feature] :]
    cell_map = job.cell_map[fine.start + 1 :]
    if fine.width == 1:
        _translate(source, cell_map, coarse.start + 1, target)
    elif coarse.width == 1:
        _translate(reinterpret(source, np.uint16), cell_map, coarse.start + 1, target)
    else:
        wide = reinterpret(target, np.uint16)
        _translate(reinterpret(source, np.uint16), cell_map, coarse.start + 1, wide)


def coarse_bins(fine: Bins, coarse: Layout) -> Bins:
    """Room for the coarse codes, with those of the features that never change filled in."""
    coarse = dataclasses.replace(coarse, features=coarse.features.copy())
    bins = Bins.empty(coarse, fine.n_rows, copy.deepcopy(fine.entries))
    fixed = ~_changing(fine.layout, coarse) & (coarse.features["storage"] != SPARSE)
    for feature in np.flatnonzero(fixed).tolist():
        bins.column(feature)[:] = fine.column(feature)
    return bins


class Recoder:
    """A shard's side. `rows` hold the coarse bins, and have been attached with two lanes."""

    def __init__(self, fine: Bins, rows: Rows) -> None:
        self.fine, self.rows = fine, rows
        changing, columns = _changing(fine.layout, rows.bins.layout), Columns.of(fine)
        slot_words = 2 * (arrange(fine.layout, changing).n_cells + 1)  # the last is for the total
        self.messages = BufferSizes(2, 1, 0, 1, slot_words, 1, 0, 1).make_messages()
        self.messages.builds["n_parts"], self.messages.n_builds = 1, 1
        self.builder = rows.make_builder(fine, columns, changing, self.messages)
        self.steps = [step for step in building(self.builder) if step.n_tasks]
        self.job = Recoding(
            members=np.flatnonzero(changing & (fine.layout.features["storage"] != SPARSE)),
            fine=columns,
            coarse=rows.columns,
            cell_map=np.empty(0, np.uint32),
            n_rows=fine.n_rows,
        )

    def weigh_bins(self) -> np.ndarray:
        """The encoded hessian of the sampled rows in each fine bin, and then in all."""
        for step in self.steps:
            self.rows.pool.run(step.function, step.state, step.n_tasks)
        hessians = self.messages.histograms[1::2]
        hessians[-1] = self.rows.messages.tallies[SECOND]
        return hessians >> self.rows.sampler.encoding.count_bits

    def recode(self, cell_map: np.ndarray) -> None:
        rows, self.job.cell_map = self.rows, cell_map
        rows.pool.run(_recode, self.job, len(self.job.members))
        if self.fine.entries is not None:
            cell_map.take(self.fine.entries.data, out=rows.columns.entry_cells)
            cell_map.take(self.builder.sparse_cells, out=rows.builder.sparse_cells)
            _move_common_bins(self.fine.layout, rows.bins.layout, cell_map)
