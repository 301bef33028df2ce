"""Some of a fit's rows, and all that the boosting loop can ask of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from xgb_numba.binning.bins import Bins, bin_table
from xgb_numba.binning.layout import Layout
from xgb_numba.boosting.source import Part
from xgb_numba.boosting.survey import Weighting
from xgb_numba.jit.decorators import task
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.nodes import Forest, Tree
from xgb_numba.objectives.gradients import (
    BLOCK_ROWS,
    TOTALS,
    Derivatives,
    differentiate_expectiles,
    measure,
)
from xgb_numba.objectives.links import link_of
from xgb_numba.objectives.losses import loss_of
from xgb_numba.objectives.metrics import Metric, Score, Targets
from xgb_numba.predict.predictor import Predictor, batches, run_walk
from xgb_numba.predict.steps import LatestTree
from xgb_numba.predict.walk import Walk
from xgb_numba.tree.messages import Messages
from xgb_numba.tree.regroup import Recoder, coarse_bins
from xgb_numba.tree.rows import Rows, RowValues
from xgb_numba.tree.rules import BufferSizes, TreeRules
from xgb_numba.tree.sums import Units

# Takes the truth and the margins as (rows, outputs). Returns weighted gradients and hessians.
Gradients = Callable[[Targets, np.ndarray], tuple[Any, Any]]


@dataclass(frozen=True, eq=False)
class ShardPlan:
    """What every shard of a fit is built from."""

    layout: Layout
    coarse: Layout | None  # under `approx`: what the layout's fine bins are regrouped into
    rules: TreeRules
    weighting: Weighting
    objective: Any
    own_gradients: Gradients | None  # the user's, in place of the objective's
    parameters: np.ndarray  # the loss's, for each output
    intercept: np.ndarray
    forest: Forest  # the trees so far
    metrics: Sequence[Metric]


def starting_margins(part: Part, plan: ShardPlan, pool: ThreadPool) -> np.ndarray:
    margins = np.empty((len(plan.intercept), part.table.n_rows))
    margins[:] = plan.intercept[:, None] if part.base_margin is None else part.base_margin.T
    if plan.forest.n_trees:
        table = part.table
        Predictor(plan.forest, table.schema, table.dtype).add(table, margins, pool)
    return margins


class BinnedPart(NamedTuple):
    """All that training keeps of a part. The table itself can go."""

    bins: Bins
    targets: Targets
    margins: np.ndarray
    pieces: list[tuple[int, int]]

    @classmethod
    def of(cls, part: Part, plan: ShardPlan, pool: ThreadPool) -> Self:
        if (bins := part.cache.get(plan.layout)) is None:
            bins = part.cache[plan.layout] = bin_table(part.table, plan.layout, pool)
        targets = Targets(part.labels, plan.weighting.of(part), part.origin)
        pieces = [(part.first_row, part.table.n_rows)]
        return cls(bins, targets, starting_margins(part, plan, pool), pieces)


class EvaluationRows:
    """An evaluation set, or a part of one. Given the training `margins`, it shares them."""

    def __init__(
        self, part: Part, plan: ShardPlan, pool: ThreadPool, margins: np.ndarray | None = None
    ) -> None:
        self.targets = Targets(part.labels, part.weights, part.origin)
        self.margins = starting_margins(part, plan, pool) if margins is None else margins
        self.walks: list[Walk] = []
        if margins is None:
            table = part.table
            self.latest = LatestTree(table.schema, table.dtype)
            own = batches(table, 1, table.schema.n_features, self.margins, pool)
            self.walks = [Walk(trees=self.latest.trees, batch=batch) for batch in own]

    def add(self, output: int, tree: Tree, pool: ThreadPool) -> None:
        if self.walks:
            self.latest.replace(output, tree)
        for job in self.walks:
            run_walk(job, pool)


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
        self.loss, self.link = loss_of(plan.objective), link_of(plan.objective)
        has_hessians = self.loss.has_hessians or plan.own_gradients is not None
        (n_outputs, n_rows), weights = part.margins.shape, part.targets.weights
        self.values = RowValues(
            margins=part.margins,
            gradients=np.empty((n_outputs, n_rows)),
            hessians=np.zeros((n_outputs, n_rows * has_hessians)),
            weights=np.empty(0) if weights is None else weights,
        )
        self.job = Derivatives(
            labels=np.ascontiguousarray(part.targets.labels.T),
            parameters=plan.parameters,
            scales=np.ones(n_outputs),
            totals=np.zeros((-(-n_rows // BLOCK_ROWS), n_outputs, TOTALS)),
            n_rows=n_rows,
            has_weights=weights is not None,
            has_hessians=has_hessians,
            **self.values._asdict(),
        )
        bins = part.bins if plan.coarse is None else coarse_bins(part.bins, plan.coarse)
        self.rows = Rows(bins, self.values, part.pieces, plan.rules, pool)

    def _total(self, function: task) -> np.ndarray:
        totals = self.job.totals
        self.pool.run(function, self.job, len(totals))
        return totals[0].copy() if len(totals) == 1 else np.add.reduce(totals)

    def sum_scale_terms(self) -> np.ndarray:
        assert self.loss.scale is not None
        return self._total(self.loss.scale.terms)

    def differentiate(self, scales: np.ndarray | None) -> np.ndarray:
        """Computes the round's gradients. Returns their `Totals`, a row for each output."""
        if self.plan.own_gradients is not None:
            self._take_own_gradients(self.plan.own_gradients)
            return self._total(measure)
        if scales is not None:
            self.job.scales[:] = scales
        if self.loss.parameter == "expectile_alpha" and len(self.job.scales) > 1:
            return self._total(differentiate_expectiles)
        return self._total(self.loss.differentiate)

    def _take_own_gradients(self, function: Gradients) -> None:
        values = self.values
        given = function(self.part.targets, values.margins.T)
        for name, source, target in zip(("gradients", "hessians"), given, values[1:3], strict=True):
            source = np.asarray(source, np.float64)
            if source.size != target.size or (source.ndim > 1 and source.shape != target.T.shape):
                raise ValueError(
                    f"The objective returned {name} of shape {source.shape}, not {target.T.shape}."
                )
            target[:] = source.reshape(target.T.shape).T
            if values.weights.size:  # which the function has applied, and the trees will again
                np.divide(target, values.weights, out=target, where=values.weights > 0)

    def attach(self, buffer_sizes: BufferSizes, messages: Messages) -> None:
        self.rows.attach(buffer_sizes, messages)
        if self.plan.coarse is not None:
            self.recoder = Recoder(self.part.bins, self.rows)

    def start_tree(self, units: Units, output: int, seed: int, rate: float) -> None:
        self.rows.start_tree(units, output, seed, rate)

    def sum_chances(self, output: int, rate: float) -> np.ndarray:
        return self.rows.sum_chances(output, rate)

    def weigh_bins(self) -> np.ndarray:
        return self.recoder.weigh_bins()

    def recode(self, cell_map: np.ndarray) -> None:
        self.recoder.recode(cell_map)

    def rearrange(self, used: np.ndarray) -> None:
        self.rows.rearrange(used)

    def add_to_evaluations(self, trees: Sequence[tuple[int, Tree]]) -> None:
        for parts in self.evaluations:
            for evaluation in parts:
                for output, tree in trees:
                    evaluation.add(output, tree, self.pool)

    def evaluate(self) -> list[list[Score]]:
        """For each evaluation set, the scores of each of its parts."""
        return [self._scores(parts) for parts in self.evaluations]

    def _scores(self, parts: Sequence[EvaluationRows]) -> list[Score]:
        scores: list[Score] = []
        for part in parts:
            if part.targets.total_weight:
                margins = part.margins.T
                predictions = self.link.to_prediction(margins)
                for metric in self.plan.metrics:
                    scores += metric(part.targets, predictions, margins)
        return scores
