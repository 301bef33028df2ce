"""Some of a fit's rows, and what each operation of `Shards` does to them."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from xgb_numba.binning.bins import Bins, bin_table
from xgb_numba.boosting.evaluation import EvaluationRows
from xgb_numba.boosting.plan import ShardPlan
from xgb_numba.boosting.source import Part
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.nodes import Tree
from xgb_numba.objectives.gradients import BLOCK_ROWS, TOTALS, Derivatives, row_by_row
from xgb_numba.objectives.record import NewtonLeaves
from xgb_numba.objectives.scoring import sum_losses
from xgb_numba.objectives.targets import Targets
from xgb_numba.tree import (
    LeafResiduals,
    Ranges,
    Recoder,
    Rows,
    RowValues,
    Units,
    VectorRows,
    coarse_bins,
)


class BinnedPart(NamedTuple):
    """All that training keeps of a part. The table itself can go."""

    bins: Bins
    targets: Targets
    margins: np.ndarray  # (outputs, rows)
    pieces: list[tuple[int, int]]  # each stretch's first row in the whole table, and its length

    @classmethod
    def of(cls, part: Part, plan: ShardPlan, pool: ThreadPool) -> Self:
        if (bins := part.cache.get(plan.layout)) is None:
            bins = part.cache[plan.layout] = bin_table(part.table, plan.layout, pool)
        pieces = [(part.first_row, part.table.n_rows)]
        return cls(bins, part.targets, plan.starting_margins(part, pool), pieces)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(
            Bins.concatenate([part.bins for part in parts]),
            Targets.concatenate([part.targets for part in parts]),
            np.concatenate([part.margins for part in parts], axis=1),
            [piece for part in parts for piece in part.pieces],
        )


class Shard:
    def __init__(
        self,
        part: BinnedPart,
        evaluations: Sequence[Sequence[EvaluationRows]],
        plan: ShardPlan,
        pool: ThreadPool,
    ) -> None:
        """`evaluations` holds this shard's parts of each evaluation set."""
        self.part, self.evaluations, self.plan, self.pool = part, evaluations, plan, pool
        objective, (n_outputs, n_rows) = plan.trained_objective, part.margins.shape
        self.targets = part.targets
        if plan.own_gradients is not None and part.targets.weights is not None:
            # These are divided out in every round, so no callback may reach them.
            self.targets = dataclasses.replace(part.targets, weights=part.targets.weights.copy())
        weights = plan.weighting.training_weights(part.targets)
        self.values = RowValues(
            margins=part.margins,
            gradients=np.empty((n_outputs, n_rows)),
            hessians=np.zeros((n_outputs, n_rows if objective.has_hessians else 0)),
            weights=np.empty(0) if weights is None else weights,
        )
        self.job = Derivatives(
            labels=np.ascontiguousarray(part.targets.labels.T),
            constants=plan.constants,
            scales=plan.start.scales.copy(),
            offsets=np.zeros(n_outputs),
            totals=np.zeros((len(range(0, n_rows, BLOCK_ROWS)), n_outputs, TOTALS)),
            n_rows=n_rows,
            has_weights=weights is not None,
            has_hessians=objective.has_hessians,
            **self.values._asdict(),
        )
        arguments = self.job, part.targets, plan.parameters, pool
        self._differentiate = objective.gradients(*arguments)
        if objective.round_scale is not None:
            self._compute_scale_terms = row_by_row(objective.round_scale.term)(*arguments)
        # Leaf rules that look at rows need the residuals from before the round's first tree.
        self._residuals: np.ndarray | None = None
        if not isinstance(objective.leaves, NewtonLeaves):
            self._residuals = np.empty((n_outputs, n_rows))
            self._whole_weights = plan.weighting.whole_weights(part.targets)
        bins = (
            part.bins if plan.coarse_layout is None else coarse_bins(part.bins, plan.coarse_layout)
        )
        of_rows = bins, self.values, part.pieces, plan.rules, pool
        if plan.cell_shape is None:
            self.rows = Rows(*of_rows)
        else:
            self.rows = self._vector_rows = VectorRows(*of_rows, plan.cell_shape)

    def rows_attached(self) -> None:
        """Makes what depends on the size of the trees, once `rows` have been given theirs."""
        if self.plan.coarse_layout is not None:
            self._recoder = Recoder(self.part.bins, self.rows)
        if self._residuals is not None:
            self._leaves = LeafResiduals(self.rows, self._residuals, self._whole_weights)

    # Gradients

    def _totals(self) -> np.ndarray:
        totals = self.job.totals
        return totals[0].copy() if len(totals) == 1 else np.add.reduce(totals)

    def sum_scale_terms(self) -> np.ndarray:
        self._compute_scale_terms()
        return self._totals()

    def set_offsets(self, offsets: np.ndarray) -> None:
        self.job.offsets[:] = offsets

    def differentiate(
        self, round_number: int, output: int, scales: np.ndarray | None
    ) -> np.ndarray:
        self.job.round, self.job.output = round_number, output
        if scales is not None:
            self.job.scales[:] = scales
        self._differentiate()
        if self._residuals is not None:
            np.subtract(self.job.labels, self.values.margins, out=self._residuals)
        return self._totals()

    def take_own_gradients(self) -> np.ndarray:
        assert self.plan.own_gradients is not None
        values, weights = self.values, self.targets.weights
        gradients, hessians = self.plan.own_gradients(self.targets, values.margins.T)
        _copy_derivatives("gradients", gradients, values.gradients, weights)
        _copy_derivatives("hessians", hessians, values.hessians, weights)
        return np.array([values.gradients.any(), not values.hessians.max() <= 0], np.int64)

    # The structure of a tree

    def start_tree(self, units: Units, output: int, seed: int, rate: float) -> None:
        self.rows.start_tree(units, output, seed, rate)

    def sum_chances(self, output: int, rate: float) -> np.ndarray:
        return self.rows.sum_chances(output, rate)

    def weigh_bins(self) -> np.ndarray:
        return self._recoder.weigh_bins()

    def recode(self, cell_map: np.ndarray) -> None:
        self._recoder.recode(cell_map)

    def use_features(self, used: np.ndarray) -> None:
        self.rows.use_features(used)

    # Vector leaves

    def pool_outputs(self) -> None:
        self._vector_rows.pool_outputs()

    def encode_outputs(self, units: np.ndarray) -> np.ndarray:
        return self._vector_rows.encode_outputs(units)

    def select_output(self, output: int) -> None:
        self._vector_rows.select_output(output)

    # A tree's leaves

    def gather_residuals(self, output: int) -> Ranges:
        return self._leaves.gather(output)

    def weigh_buckets(self, ranges: np.ndarray) -> np.ndarray:
        return self._leaves.weigh_buckets(ranges)

    def keep_buckets(self, chosen: np.ndarray) -> Ranges:
        return self._leaves.keep_buckets(chosen)

    def search_alone(self, level: float) -> np.ndarray:
        return self._leaves.search_alone(level)

    def sum_pulls(self, ranges: np.ndarray, medians: np.ndarray, slope: float) -> np.ndarray:
        return self._leaves.sum_pulls(ranges, medians, slope, 1 / self.plan.weighting.whole_unit)

    # Evaluation sets

    def add_to_evaluations(self, trees: Sequence[tuple[int, Tree]]) -> None:
        adders = [rows.adder for parts in self.evaluations for rows in parts if rows.adder]
        for adder in adders:
            adder.add(trees)

    def sum_losses(self) -> np.ndarray:
        metrics, link = self.plan.metrics, self.plan.objective.link
        sums = np.zeros((len(self.evaluations), len(metrics) + 1))
        for own_sums, parts in zip(sums, self.evaluations, strict=True):
            for rows in parts:
                own_sums += sum_losses(metrics, link, rows.targets, rows.margins.T)
        return sums

    def evaluation_targets(self) -> list[dict[int, Targets]]:
        return [{rows.first_row: rows.targets for rows in parts} for parts in self.evaluations]

    def evaluation_margins(self) -> list[dict[int, np.ndarray]]:
        return [{rows.first_row: rows.margins.T for rows in parts} for parts in self.evaluations]


def _copy_derivatives(
    name: str, given: object, target: np.ndarray, weights: np.ndarray | None
) -> None:
    """From the user's (rows, outputs) to the trees' (outputs, rows)."""
    source, shape = np.asarray(given, np.float64), target.T.shape
    if source.size != target.size or (source.ndim > 1 and source.shape != shape):
        raise ValueError(f"The objective returned {name} of shape {source.shape}, not {shape}.")
    target[:] = source.reshape(shape).T
    if weights is not None:  # The function has applied them, and the trees will again.
        np.divide(target, weights, out=target, where=weights > 0)
