"""One round of boosting: gradients, then a tree for each output, then the metrics."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from xgb_numba.binning.layout import Layout
from xgb_numba.boosting.constraints import make_rules
from xgb_numba.boosting.intercept import find_intercept
from xgb_numba.boosting.shard import Gradients, Shard, ShardPlan
from xgb_numba.boosting.source import Source
from xgb_numba.boosting.survey import Weighting, find_layout, summarise_weights
from xgb_numba.jit.maths import round_to_20_bits
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.model import Model
from xgb_numba.model.nodes import Forest, Tree
from xgb_numba.objectives.links import link_of
from xgb_numba.objectives.losses import loss_of
from xgb_numba.objectives.metrics import Metric, Score, combine
from xgb_numba.tree.features import sample_features
from xgb_numba.tree.grower import Grower
from xgb_numba.tree.regroup import Regrouper, coarse_layout, fine_bin_count
from xgb_numba.tree.rules import choose_buffer_sizes
from xgb_numba.tree.sampling import HESSIAN_SHARE
from xgb_numba.tree.sums import N_TOTALS, Totals, Units, choose_units

_FIRST_NODE_LIMIT = 2**12
_MAX_RATE_STEPS = 8


def count_outputs(settings: Mapping[str, Any], n_targets: int) -> int:
    parameter = loss_of(settings["objective"]).parameter
    if parameter not in ("quantile_alpha", "expectile_alpha"):
        return n_targets
    if n_targets > 1:
        raise ValueError(f"{settings['objective']} needs a y of one column.")
    return len(settings[parameter])


def _loss_parameters(settings: Mapping[str, Any], n_outputs: int) -> np.ndarray:
    name = loss_of(settings["objective"]).parameter
    value = 0.0 if name is None else settings[name]
    return np.full(n_outputs, math.exp(min(value, 100)) if name == "max_delta_step" else value)


def _check_continuation(earlier: Model, objective: Any, n_outputs: int) -> None:
    if earlier.n_outputs != n_outputs:
        raise ValueError(
            f"xgb_model has {earlier.n_outputs} outputs, but this fit has {n_outputs}."
        )
    if link_of(earlier.params["objective"]) != link_of(objective):
        raise ValueError(
            f"xgb_model was trained for {earlier.params['objective']}, whose margins mean "
            f"something else under {objective}."
        )


def _layouts(
    source: Source, weighting: Weighting, settings: Mapping[str, Any], hessians_vary: bool
) -> tuple[Layout, Layout | None]:
    """The bins of the rows and, under `approx`, the coarser ones that each tree makes of them."""
    method, max_bin = settings["tree_method"], settings["max_bin"]
    if method == "approx" and hessians_vary:
        fine = find_layout(source, weighting, fine_bin_count(max_bin))
        return fine, coarse_layout(fine, source.schema, max_bin)
    return find_layout(source, weighting, None if method == "exact" else max_bin), None


class Trainer:
    def __init__(
        self,
        source: Source,
        settings: Mapping[str, Any],
        pool: ThreadPool,
        metrics: Sequence[Metric] = (),
        own_gradients: Gradients | None = None,
        earlier: Model | None = None,
    ) -> None:
        self.settings, self.pool, self.n_rows = settings, pool, source.n_rows
        objective = settings["objective"]
        self.rules = rules = make_rules(settings, source.schema, source.n_rows)
        self.weight_summary, weighting = summarise_weights(source, settings)
        self.n_outputs = count_outputs(settings, self.weight_summary.n_targets)
        if earlier is None:
            intercept = find_intercept(
                source, self.weight_summary, weighting, settings, self.n_outputs
            )
        else:
            _check_continuation(earlier, objective, self.n_outputs)
            intercept = earlier.intercept

        self.loss = loss_of(objective)
        self.has_own_gradients = own_gradients is not None
        hessians_vary = self.loss.has_hessians or self.has_own_gradients or rules.by_gradient
        self.unit_hessians = (
            not hessians_vary and self.weight_summary.counts_rows and weighting.positives == 1
        )
        layout, coarse = _layouts(source, weighting, settings, hessians_vary)
        self.regrouper = None if coarse is None else Regrouper(layout, coarse, pool)
        self.layout = coarse or layout
        self.plan = ShardPlan(
            layout=layout,
            coarse=coarse,
            rules=rules,
            weighting=weighting,
            objective=objective,
            own_gradients=own_gradients,
            parameters=_loss_parameters(settings, self.n_outputs),
            intercept=intercept,
            forest=Forest.from_rounds([]) if earlier is None else earlier.forest,
            metrics=metrics,
        )
        self.shards = source.open(self.plan)
        self.n_trees = self.plan.forest.n_trees
        self._grower: Grower | None = None
        self._node_limit = _FIRST_NODE_LIMIT
        self._used = np.ones(source.schema.n_features, np.uint8)
        self._keys = np.empty(2 * len(self._used), np.int64)

    def boost(self, learning_rate: float) -> list[tuple[int, Tree]]:
        """The next round's trees, each with its output."""
        n_parallel = self.settings["num_parallel_tree"]
        sums = self._sum(Shard.differentiate, self._scales()).tolist()
        trees = []
        for output, row in enumerate(sums):
            totals = Totals._make(row[:N_TOTALS])
            if not math.isfinite(totals.squares + totals.hessian):
                raise ValueError(
                    f"The gradients or hessians are not finite after {self.n_trees} trees."
                )
            for _ in range(n_parallel):
                trees.append((output, self._grow(output, totals, learning_rate / n_parallel)))
                self.n_trees += 1
        self.shards.end_round(trees)
        return trees

    def evaluate(self) -> list[dict[str, float]]:
        """Each evaluation set's metrics."""
        results = []
        for shares in zip(*self.shards.ask(Shard.evaluate), strict=True):
            by_name: dict[str, list[Score]] = {}
            for score in itertools.chain(*shares):
                by_name.setdefault(score.name, []).append(score)
            if self.plan.metrics and not by_name:
                raise ValueError("An evaluation set has no rows, or only rows of weight zero.")
            results.append({name: combine(scores) for name, scores in by_name.items()})
        return results

    def _sum(self, method: Any, *args: Any) -> np.ndarray:
        return functools.reduce(np.add, self.shards.ask(method, *args))

    def _scales(self) -> np.ndarray | None:
        if self.loss.scale is None or self.has_own_gradients:
            return None
        sums = [Totals._make(row[:N_TOTALS]) for row in self._sum(Shard.sum_scale_terms).tolist()]
        return np.array(
            [round_to_20_bits(s.gradient / s.weight) ** self.loss.scale.power for s in sums]
        )

    def _grower_for(self, lanes: int) -> Grower:
        if self._grower is None or self._grower.buffer_sizes.lanes != lanes:
            self._grower = None  # frees its arrays before the new ones are made
            buffer_sizes = choose_buffer_sizes(
                self.layout, self.rules, lanes, self._node_limit, self.shards.build_threads
            )
            self._grower = Grower(self.layout, self.rules, buffer_sizes, self.pool.size)
            self.shards.attach(self._grower)
        return self._grower

    def _grow(self, output: int, totals: Totals, learning_rate: float) -> Tree:
        # Python's hash of a tuple of integers is the same in every process.
        seed = hash((self.settings["random_state"] % 2**61, self.n_trees))
        rate = self.rules.subsample
        if self.rules.by_gradient:
            rate, totals = self._rate_by_gradient(output, totals)
        units = choose_units(
            totals, self.n_rows, self.unit_hessians, self.rules.min_child_samples > 1
        )
        while True:
            grower = self._grower_for(units.lanes)
            self._start_tree(grower, units, output, seed, rate)
            grower.growth.learning_rate = learning_rate
            self.shards.grow()
            if not grower.growth.is_full:
                return grower.take_tree()
            self._node_limit, self._grower = 8 * self._node_limit, None

    def _start_tree(
        self, grower: Grower, units: Units, output: int, seed: int, rate: float
    ) -> None:
        grower.set_units(units)
        grower.growth.seed = hash((seed, 1))
        self.shards.tell(Shard.start_tree, units, output, seed, rate)
        if self.regrouper is not None:
            self.shards.tell(Shard.recode, self.regrouper.regroup(self._sum(Shard.weigh_bins)))
        rate = self.rules.colsample_bytree
        if rate < 1:
            self._used.fill(1)
            sample_features(
                self._used, rate, hash((seed, 2)), self.rules.feature_weights, self._keys
            )
            grower.growth.arrangement.use(self._used)
        if rate < 1 or self.regrouper is not None:  # either way the rows must be packed again
            self.shards.tell(Shard.rearrange, self._used)

    def _rate_by_gradient(self, output: int, totals: Totals) -> tuple[float, Totals]:
        """The rate that keeps the wanted number of rows, and bounds on their rescaled sums."""
        self._grower_for(2)
        wanted = self.rules.subsample * self.weight_summary.n_weighted
        importance = totals.gradient + math.sqrt(HESSIAN_SHARE) * totals.hessian
        rate = round_to_20_bits(wanted / importance) if importance else 1.0
        for _ in range(_MAX_RATE_STEPS):  # Newton's method, from below
            n_sure, others = self._sum(Shard.sum_chances, output, rate).tolist()
            if n_sure + others >= 0.999 * wanted or not others:
                break
            rate *= (wanted - n_sure) / others
        # A row that was not sure to be kept is rescaled to an importance of 1 / rate.
        more = self.n_rows / rate
        hessian = totals.hessian + more / math.sqrt(HESSIAN_SHARE)
        return rate, totals._replace(gradient=totals.gradient + more, hessian=hessian)
