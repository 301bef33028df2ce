"""Grows one tree after another from the gradients that the shards hold."""

import math
from collections.abc import Iterator, Sequence

from xgb_numba.boosting.leaf_rules import start_leaf_rule
from xgb_numba.boosting.local import LocalShards
from xgb_numba.boosting.plan import ShardPlan
from xgb_numba.boosting.shards import Shards
from xgb_numba.boosting.survey import Survey
from xgb_numba.jit.maths import round_to_20_bits
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.nodes import Tree
from xgb_numba.tree import (
    HESSIAN_SHARE,
    BufferSizes,
    CoarseBinChooser,
    Grower,
    Totals,
    Units,
    choose_buffer_sizes,
    choose_units,
)

# Few trees reach the size that their limits allow, so arrays start smaller and grow when needed.
_FIRST_NODE_LIMIT = 2**12
_MAX_RATE_STEPS = 8


class TreeBuilder:
    def __init__(self, shards: Shards, plan: ShardPlan, survey: Survey, pool: ThreadPool) -> None:
        self.shards, self.pool, self.rules = shards, pool, plan.rules
        self.layout = plan.coarse_layout or plan.layout
        self.n_weighted = survey.n_weighted
        self.leaves, self.constants = plan.trained_objective.leaves, plan.constants.tolist()
        hessians_vary = plan.trained_objective.has_hessians or plan.rules.by_gradient
        self.has_unit_hessians = survey.has_unit_weights and not hessians_vary
        self.coarse_bins = None
        if plan.coarse_layout is not None:
            self.coarse_bins = CoarseBinChooser(plan.layout, plan.coarse_layout, pool)
        self._grower: Grower | None = None
        self._node_limit = _FIRST_NODE_LIMIT
        self._cell_words = None if plan.cell_shape is None else plan.cell_shape.n_words

    def grow(
        self,
        output: int,
        totals: Totals,
        seed: int,
        round_rate: float,
        n_parallel: int,
        offset: float,
    ) -> Tree:
        """One of `n_parallel` trees, which share the round's learning rate and its offset."""
        sampling_rate = self.rules.subsample
        if self.rules.by_gradient:
            sampling_rate, totals = self._rate_by_gradient(output, totals)
        units = choose_units(
            totals, self.layout.n_rows, self.has_unit_hessians, self.rules.needs_counts
        )
        while True:
            grower = self._grower_for(units.n_words)
            self._start_tree(grower, units, output, seed, sampling_rate)
            grower.tree.learning_rate = round_rate / n_parallel
            grower.tree.offset = offset / n_parallel
            self._grow_with_leaves(grower, output, round_rate)
            if not grower.is_full:
                return grower.tree.copy_out()
            self._allow_more_nodes()

    def grow_series(self, seeds: Sequence[int], rate: float) -> Iterator[Tree]:
        """The trees of up to so many rounds, gradients and all. The first tree is never in one."""
        assert isinstance(self.shards, LocalShards)
        if self._grower is None:
            return iter(())
        self._grower.tree.learning_rate, self._grower.tree.offset = rate, 0.0
        self._leaf_rule.prepare(self.shards, 0, self.constants[0], rate)
        return self.shards.grow_series(seeds, self.has_unit_hessians)

    def _allow_more_nodes(self) -> None:
        self._node_limit, self._grower = 8 * self._node_limit, None

    def _grow_with_leaves(self, grower: Grower, output: int, round_rate: float) -> None:
        rule, shards, constant = self._leaf_rule, self.shards, self.constants[output]
        if not rule.needs_rows:
            rule.prepare(shards, output, constant, round_rate)
            shards.grow_whole_tree()
            return
        shards.grow_structure()
        if not grower.is_full:
            rule.prepare(shards, output, constant, round_rate)
            shards.add_leaves()

    def _grower_for(self, n_words: int) -> Grower:
        """A grower whose sums have this many words."""
        if self._grower is None or self._grower.buffer_sizes.n_words != n_words:
            self._grower = None  # This frees its arrays before the new ones are made.
            threads = self.shards.build_threads
            sizes = choose_buffer_sizes(
                self.layout, self.rules, n_words, self._node_limit, threads, self._cell_words
            )
            self._grower = self._new_grower(sizes)
            self._leaf_rule = start_leaf_rule(self.leaves, self._grower.tree, self.rules.reg_lambda)
            self.shards.attach(self._grower, self._leaf_rule.steps)
        return self._grower

    def _new_grower(self, sizes: BufferSizes) -> Grower:
        return Grower(self.layout, self.rules, sizes, self.pool.size)

    def _start_tree(
        self, grower: Grower, units: Units, output: int, seed: int, sampling_rate: float
    ) -> None:
        grower.start_tree(units, seed)
        for step in grower.draw_features:
            self.pool.run(step.function, step.state, step.n_tasks)
        self.shards.start_tree(units, output, seed, sampling_rate)
        if self.coarse_bins is not None:
            self.shards.recode(self.coarse_bins.choose(self.shards.weigh_bins()))
        if grower.draw_features or self.coarse_bins is not None:
            # Either way, the rows must be packed again.
            self.shards.use_features(grower.histogram_layout.is_used)

    def _rate_by_gradient(self, output: int, totals: Totals) -> tuple[float, Totals]:
        """The rate that keeps the wanted number of rows, and bounds on their rescaled sums."""
        self._grower_for(2)
        wanted = self.rules.subsample * self.n_weighted
        importance = totals.gradient + math.sqrt(HESSIAN_SHARE) * totals.hessian
        rate = round_to_20_bits(wanted / importance) if importance else 1.0
        for _ in range(_MAX_RATE_STEPS):  # This is Newton's method, from below.
            n_sure, others = self.shards.sum_chances(output, rate)
            if n_sure + others >= 0.999 * wanted or not others:
                break
            rate *= (wanted - n_sure) / others
        # A row that was not sure to be kept is rescaled to an importance of 1 / rate.
        more = self.layout.n_rows / rate
        hessian = totals.hessian + more / math.sqrt(HESSIAN_SHARE)
        return rate, totals._replace(gradient=totals.gradient + more, hessian=hessian)
