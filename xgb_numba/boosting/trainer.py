"""One round of boosting: gradients, then a tree for each output, then the metrics."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from xgb_numba.binning.layout import Layout
from xgb_numba.boosting.constraints import make_rules
from xgb_numba.boosting.dropout import Dropout
from xgb_numba.boosting.local import LocalShards, LocalSource
from xgb_numba.boosting.plan import OwnGradients, ShardPlan
from xgb_numba.boosting.refresh import TreeUpdater
from xgb_numba.boosting.shards import ShardSource
from xgb_numba.boosting.source import Source, count_outputs
from xgb_numba.boosting.start import find_start
from xgb_numba.boosting.survey import Weighting, find_layout, objective_parameters, survey_rows
from xgb_numba.boosting.tree_builder import TreeBuilder
from xgb_numba.boosting.vector_builder import VectorTreeBuilder, cell_shape
from xgb_numba.jit.maths import round_to_20_bits
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.model import Model
from xgb_numba.model.nodes import Forest, Tree
from xgb_numba.objectives import objective_of
from xgb_numba.objectives.metrics import Metric
from xgb_numba.objectives.record import Objective, Settings
from xgb_numba.objectives.scoring import collect_scores, mean_metrics
from xgb_numba.objectives.targets import Targets
from xgb_numba.tables.batched import BatchedTable
from xgb_numba.tree import Totals, can_search, coarse_layout, fine_bin_count

_OF_UPDATING = ("process_type", "updater", "refresh_leaf")


class Trainer:
    """Bins a source's rows, and then adds a round of trees with each call of `boost`."""

    def __init__(
        self,
        source: ShardSource,
        settings: Settings,
        pool: ThreadPool,
        metrics: Sequence[Metric] = (),
        own_gradients: OwnGradients | None = None,
        earlier: Model | None = None,
    ) -> None:
        """`own_gradients` replace the objective's. `earlier` is the model to continue."""
        is_update = settings["process_type"] == "update"
        if is_update:
            settings = _for_updating(settings, earlier)
        self.source, self.settings, self.metrics, self.earlier = source, settings, metrics, earlier
        self.objective = objective_of(own_gradients or settings["objective"])
        _refuse_what_needs_one_table(source, settings, self.objective)
        rules = make_rules(settings, source.schema, source.n_rows)
        self.survey = survey = survey_rows(source, settings)
        self.n_outputs = count_outputs(settings, survey.n_targets)
        self._check_outputs(has_own_gradients=own_gradients is not None)
        shape = cell_shape(settings, self.objective, self.n_outputs, source.n_rows)
        start = find_start(
            source, survey, settings, self.n_outputs, earlier, own_gradients is not None
        )
        hessians_vary = self.objective.has_hessians or rules.by_gradient
        layout, coarse = _layouts(source, survey.weighting, settings, hessians_vary)
        self.plan = ShardPlan(
            layout=layout,
            coarse_layout=coarse,
            rules=rules,
            cell_shape=shape,
            weighting=survey.weighting,
            objective_name=settings["objective"],
            parameters=objective_parameters(settings),
            own_gradients=own_gradients,
            n_targets=survey.n_targets,
            start=start,
            forest=Forest.from_rounds([]) if earlier is None or is_update else earlier.forest,
            metrics=mean_metrics(metrics),
        )
        self.shards = source.open(self.plan)
        self.n_trees, self.n_rounds = self.plan.forest.n_trees, self.plan.forest.n_rounds
        self._builder = self._start_builder(pool)
        self._updater = self._start_updater() if is_update else None
        # Under dart, each round changes earlier trees too, so the model's forest comes from here.
        self.dropout = self._start_dropout(pool) if _has_dropout(settings) else None
        self._series: Iterator[Tree] = iter(())  # the trees that have been grown ahead
        self._offsets = start.offsets.tolist()
        if any(self._offsets):
            self.shards.set_offsets(start.offsets)

    def _check_outputs(self, has_own_gradients: bool) -> None:
        n_targets, num_target = self.survey.n_targets, self.settings["num_target"]
        is_per_class = self.n_outputs > n_targets and self.objective.outputs is None
        if is_per_class and not has_own_gradients:
            raise ValueError(
                f"num_class is {self.n_outputs}, but {self.objective.name} has one output. Use "
                "multi:softprob for several classes."
            )
        if num_target not in (None, self.n_outputs, n_targets):
            raise ValueError(f"num_target is {num_target}, for {self.n_outputs} outputs.")

    def _start_builder(self, pool: ThreadPool) -> TreeBuilder:
        builder_class = TreeBuilder if self.plan.cell_shape is None else VectorTreeBuilder
        return builder_class(self.shards, self.plan, self.survey, pool)

    def _start_updater(self) -> TreeUpdater:
        assert isinstance(self.source, LocalSource)
        assert isinstance(self.shards, LocalShards)
        assert self.earlier is not None
        table, forest = self.source.part.table, self.earlier.forest
        return TreeUpdater(self.shards, self.plan, table, forest, self.settings)

    def _start_dropout(self, pool: ThreadPool) -> Dropout:
        assert isinstance(self.source, LocalSource)
        assert isinstance(self.shards, LocalShards)
        shard = self.shards.shard
        tables = [(self.source.part.table, shard.part.margins)]
        for part, [rows] in zip(self.source.evaluations, shard.evaluations, strict=True):
            if rows.adder is not None:  # Otherwise it shares the training margins.
                tables.append((part.table, rows.margins))
        return Dropout(self.settings, self.plan.forest, tables, pool, self.plan.leaf_size)

    def starting_model(self, params: dict[str, Any], missing: float) -> Model:
        """The model to which the rounds are to be added. `params` are as the user set them."""
        source, earlier = self.source, self.earlier
        has_missing = bool(self.plan.layout.has_missing.any())
        if self._updater is not None:  # Training this model further should not update it again.
            params = {name: params[name] for name in params if name not in _OF_UPDATING}
        return Model(
            forest=self.plan.forest,
            schema=source.schema,
            intercept=self.plan.start.intercept,
            params={**params, "objective": self.settings["objective"]},
            missing=missing,
            absent_is_missing=earlier is not None and earlier.absent_is_missing,
            attributes={} if earlier is None else earlier.attributes,
            classes=None if earlier is None else earlier.classes,
            fitted_on_sparse=source.is_sparse and source.fill == 0,
            fitted_with_missing=has_missing
            or (earlier is not None and earlier.fitted_with_missing),
        )

    def change_trees(self, changes: Settings) -> None:
        """Later rounds follow these values of parameters that are `OF_EACH_TREE`."""
        source = self.source
        if not isinstance(source, LocalSource) or self._updater is not None:
            raise ValueError(
                f"{min(changes)} cannot be changed during training on a cluster, or under "
                "process_type='update'. Only learning_rate can."
            )
        assert isinstance(self.shards, LocalShards)
        self.settings = settings = {**self.settings, **changes}
        self.plan = dataclasses.replace(
            self.plan,
            rules=make_rules(settings, source.schema, source.n_rows),
            cell_shape=cell_shape(settings, self.objective, self.n_outputs, source.n_rows),
        )
        self.shards = source.reopen(self.shards, self.plan)
        self.shards.set_offsets(np.array(self._offsets))
        self._builder = self._start_builder(source.pool)

    def boost(self, learning_rate: float, n_sure: int = 1) -> list[tuple[int, Tree]]:
        """The next round's trees, each with its output.

        `n_sure` promises that so many rounds, counting this one, will be asked for with nothing
        changed between them. Their trees may then be grown ahead.
        """
        if self.dropout is not None:
            trees = self._grow_round(learning_rate * self.dropout.start_round(learning_rate))
        elif (tree := self._tree_from_series(learning_rate, n_sure)) is not None:
            trees = [(0, tree)]
            self.n_trees += 1
        else:
            trees = self._grow_round(learning_rate)
        self.shards.add_to_evaluations(trees)
        self.n_rounds += 1
        if self.dropout is not None:
            self.dropout.end_round(trees)
        return trees

    def _tree_from_series(self, learning_rate: float, n_sure: int) -> Tree | None:
        """None if this round must be grown on its own."""
        if (tree := next(self._series, None)) is not None:
            return tree
        length = min(n_sure, self.shards.longest_series)
        if length < 2 or self.settings["num_parallel_tree"] > 1:
            return None
        self._series = self._builder.grow_series(self._next_seeds(length), learning_rate)
        return next(self._series, None)

    def _grow_round(self, learning_rate: float) -> list[tuple[int, Tree]]:
        scales = self._round_scales()
        if self.plan.own_gradients is not None:
            self._take_own_gradients()
        if isinstance(self._builder, VectorTreeBuilder):
            trees = self._outputs_together(self._builder, scales, learning_rate)
        else:
            trees = self._outputs_apart(scales, learning_rate)
        if any(self._offsets):  # The trees now hold them.
            self._offsets = [0.0] * self.n_outputs
            self.shards.set_offsets(np.zeros(self.n_outputs))
        return trees

    def _outputs_apart(self, scales: np.ndarray | None, rate: float) -> list[tuple[int, Tree]]:
        trees = []
        for output, offset in enumerate(self._offsets):
            if output == 0 or self.objective.outputs_take_turns:
                totals = self.shards.differentiate(self.n_rounds, output, scales)
            self._check_totals(totals[output])
            own = self._parallel_trees(output, totals[output], rate, offset)
            trees += [(output, tree) for tree in own]
            self.n_trees += len(own)
        return trees

    def _outputs_together(
        self, builder: VectorTreeBuilder, scales: np.ndarray | None, rate: float
    ) -> list[tuple[int, Tree]]:
        totals = self.shards.differentiate(self.n_rounds, 0, scales)
        for own in totals:
            self._check_totals(own)
        seeds = self._next_seeds(self.settings["num_parallel_tree"])
        trees = builder.grow_round(totals, seeds, rate, self._offsets)
        self.n_trees += len(trees)
        return trees

    def _next_seeds(self, count: int) -> list[int]:
        """One for each of the trees that come next."""
        state = self.settings["random_state"] % 2**61
        # Python's hash of a tuple of integers is the same in every process.
        return [hash((state, self.n_trees + index)) for index in range(count)]

    def _parallel_trees(
        self, output: int, totals: Totals, rate: float, offset: float
    ) -> list[Tree]:
        if self._updater is not None:
            old = self._updater.old_trees(self.n_rounds, output)
            return [
                self._updater.update(tree, output, totals, rate, len(old), offset) for tree in old
            ]
        seeds = self._next_seeds(self.settings["num_parallel_tree"])
        return [
            self._builder.grow(output, totals, seed, rate, len(seeds), offset) for seed in seeds
        ]

    def evaluate(self) -> list[dict[str, float]]:
        """Each evaluation set's scores, by metric."""
        all_sums = self.shards.sum_losses()
        wholes: Any = [None] * len(all_sums)
        if len(self.plan.metrics) < len(self.metrics):
            wholes = zip(self._evaluation_targets, self.shards.evaluation_margins(), strict=True)
        pairs = zip(all_sums, wholes, strict=True)
        return [collect_scores(self.metrics, sums, whole) for sums, whole in pairs]

    @cached_property
    def _evaluation_targets(self) -> list[Targets]:
        return self.shards.evaluation_targets()

    def _round_scales(self) -> np.ndarray | None:
        if (scale := self.objective.round_scale) is None:
            return None
        if self.objective.outputs_take_turns and self.n_outputs == 1:
            return None  # Only the outputs after the first need one.
        means = self.shards.mean_scale_terms()
        return np.array([round_to_20_bits(mean) ** scale.power for mean in means])

    def _take_own_gradients(self) -> None:
        has_slope, has_curvature = self.shards.take_own_gradients()
        if has_slope and not has_curvature:
            raise ValueError(
                f"The objective's hessians are nowhere positive in round {self.n_rounds}, so no "
                "leaf can take a step. For a loss with no curvature, return hessians of 1."
            )

    def _check_totals(self, totals: Totals) -> None:
        if not math.isfinite(totals.gradient + totals.hessian):
            raise ValueError(
                f"The gradients or hessians are not finite after {self.n_trees} trees."
            )
        if not can_search(totals):
            raise ValueError(
                "The labels and weights are too large to learn from: the weighted gradients add up "
                f"to {totals.gradient:g}. Divide y or the weights by a constant."
            )


def _for_updating(settings: Settings, earlier: Model | None) -> Settings:
    if earlier is None:
        raise ValueError("process_type='update' needs a model to update: pass xgb_model.")
    if _has_dropout(settings):
        raise ValueError(
            "process_type='update' cannot drop trees: set rate_drop and one_drop to 0."
        )
    # No split is searched for, and every row counts.
    return {**settings, "tree_method": "hist", "subsample": 1.0}


def _has_dropout(settings: Settings) -> bool:
    return settings["rate_drop"] > 0 or settings["one_drop"]


def _refuse_what_needs_one_table(source: Source, settings: Settings, objective: Objective) -> None:
    needs = {
        objective.name: objective.needs_all_rows,
        "Dropout (rate_drop or one_drop)": _has_dropout(settings),
        "process_type='update'": settings["process_type"] == "update",
    }
    for name, is_needed in needs.items():
        if is_needed and not isinstance(source, LocalSource):
            raise ValueError(f"{name} needs the whole table in memory, on one machine.")
    is_batched = isinstance(source, LocalSource) and isinstance(source.part.table, BatchedTable)
    if is_batched and settings["tree_method"] == "exact":
        raise ValueError("tree_method='exact' cannot train on batches. Use 'hist' or 'approx'.")


def _layouts(
    source: Source, weighting: Weighting, settings: Settings, hessians_vary: bool
) -> tuple[Layout, Layout | None]:
    """The bins of the rows and, under `approx`, the coarser ones that each tree makes of them."""
    method, max_bin = settings["tree_method"], settings["max_bin"]
    if method == "approx" and hessians_vary:
        fine = find_layout(source, weighting, fine_bin_count(max_bin))
        return fine, coarse_layout(fine, source.schema, max_bin)
    return find_layout(source, weighting, None if method == "exact" else max_bin), None
