"""The operations that a fit performs on all its rows, wherever they lie.

Each operation calls the method of the same name on every `Shard`, and merges the answers. A
subclass says how a call reaches the shards, and how a tree is grown across them.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from xgb_numba.boosting.plan import ShardPlan
from xgb_numba.boosting.shard import Shard
from xgb_numba.boosting.source import Source
from xgb_numba.model.nodes import Tree
from xgb_numba.objectives.targets import Targets
from xgb_numba.tree import N_TOTALS, Grower, Step, Totals, Units, search_together


class Shards(ABC):
    build_threads: int  # how many threads fill the grower's own histograms
    longest_series = 0  # how many rounds' trees can be grown in one call

    @abstractmethod
    def _ask[T](self, method: Callable[..., T], *args: Any) -> list[T]:
        """Calls a method on each shard, and returns the answers. Arrays may come already summed."""

    @abstractmethod
    def _tell(self, method: Callable[..., None], *args: Any) -> None:
        """Like `_ask`, but the call may wait for the next one that needs an answer."""

    @abstractmethod
    def attach(self, grower: Grower, leaf_steps: list[Step]) -> None:
        """Prepares to grow trees with this grower. `leaf_steps` give a tree's leaves values."""

    @abstractmethod
    def grow_structure(self) -> None:
        """Grows a tree from its root, and sends every row to its leaf."""

    @abstractmethod
    def add_leaves(self) -> None:
        """Runs the leaf steps, and adds each leaf's value to the margins of its rows."""

    def grow_whole_tree(self) -> None:
        """For a leaf rule that needs nothing between the two."""
        self.grow_structure()
        self.add_leaves()

    def _sum(self, method: Callable[..., np.ndarray], *args: Any) -> np.ndarray:
        return functools.reduce(np.add, self._ask(method, *args))

    def _totals(self, method: Callable[..., np.ndarray], *args: Any) -> list[Totals]:
        return [Totals._make(row[:N_TOTALS]) for row in self._sum(method, *args).tolist()]

    def _widest(self, method: Callable[..., Any], *args: Any) -> np.ndarray:
        return functools.reduce(np.minimum, [ranges.table for ranges in self._ask(method, *args)])

    # Gradients

    def mean_scale_terms(self) -> list[float]:
        """For each output, the weighted mean of the terms of the objective's `RoundScale`."""
        return [totals.gradient / totals.weight for totals in self._totals(Shard.sum_scale_terms)]

    def set_offsets(self, offsets: np.ndarray) -> None:
        """Has gradients computed as if these had been added to the margins."""
        self._tell(Shard.set_offsets, offsets)

    def take_own_gradients(self) -> tuple[bool, bool]:
        """Calls the user's function. Returns whether it gave any slope, and any curvature."""
        has_slope, has_curvature = self._sum(Shard.take_own_gradients).tolist()
        return has_slope > 0, has_curvature > 0

    def differentiate(self, round_number: int, output: int, scales: Any) -> list[Totals]:
        """Computes gradients and hessians, and returns their totals for each output."""
        return self._totals(Shard.differentiate, round_number, output, scales)

    # The structure of a tree

    def start_tree(self, units: Units, output: int, seed: int, rate: float) -> None:
        """Samples the rows at this rate, and turns their gradients into integers."""
        self._tell(Shard.start_tree, units, output, seed, rate)

    def sum_chances(self, output: int, rate: float) -> list[float]:
        """How many rows gradient-based sampling is sure to keep, and how many more it expects."""
        return self._sum(Shard.sum_chances, output, rate).tolist()

    def weigh_bins(self) -> np.ndarray:
        """The hessian in each of `approx`'s fine bins."""
        return self._sum(Shard.weigh_bins)

    def recode(self, cell_map: np.ndarray) -> None:
        """Moves the rows from the fine bins into this tree's coarse ones."""
        self._tell(Shard.recode, cell_map)

    def use_features(self, used: np.ndarray) -> None:
        """Packs the bins of the features that this tree may split on."""
        self._tell(Shard.use_features, used)

    # Vector leaves. The tree's `vector/` describes the pooled output and the cells.

    def pool_outputs(self) -> None:
        """Makes the pooled output from the latest gradients."""
        self._tell(Shard.pool_outputs)

    def encode_outputs(self, units: np.ndarray) -> np.ndarray:
        """Turns the gradients of all outputs into integers, and returns the root's cell."""
        return self._sum(Shard.encode_outputs, units)

    def select_output(self, output: int) -> None:
        """Chooses the margins that `add_leaves` adds to."""
        self._tell(Shard.select_output, output)

    # A tree's leaves. The tree's `leaves/quantiles.py` describes the search that these make up.

    def gather_residuals(self, output: int) -> np.ndarray:
        return self._widest(Shard.gather_residuals, output)

    def leaf_quantiles(self, ranges: np.ndarray, level: float) -> np.ndarray:
        """`ranges` are those of the residuals just gathered."""
        weigh = functools.partial(self._sum, Shard.weigh_buckets)
        keep = functools.partial(self._widest, Shard.keep_buckets)
        return search_together(ranges, level, weigh, keep)

    def sum_pulls(self, ranges: np.ndarray, medians: np.ndarray, slope: float) -> np.ndarray:
        return self._sum(Shard.sum_pulls, ranges, medians, slope)

    # Evaluation sets

    def add_to_evaluations(self, trees: Sequence[tuple[int, Tree]]) -> None:
        """Ends a round."""
        self._tell(Shard.add_to_evaluations, trees)

    def sum_losses(self) -> list[list[float]]:
        """For each evaluation set, the sum of each mean metric and then the weight."""
        return self._sum(Shard.sum_losses).tolist()

    def evaluation_targets(self) -> list[Targets]:
        return [Targets.concatenate(parts) for parts in self._in_order(Shard.evaluation_targets)]

    def evaluation_margins(self) -> list[np.ndarray]:
        """For each evaluation set, as (rows, outputs)."""
        return [np.concatenate(parts) for parts in self._in_order(Shard.evaluation_margins)]

    def _in_order[T](self, method: Callable[..., list[dict[int, T]]]) -> list[list[T]]:
        """For each evaluation set, what its parts answer, in the order of their rows."""
        ordered = []
        for answers in zip(*self._ask(method), strict=True):
            by_first_row = {row: part for answer in answers for row, part in answer.items()}
            ordered.append([by_first_row[row] for row in sorted(by_first_row)])
        return ordered


class ShardSource(Source, Protocol):
    def open(self, plan: ShardPlan) -> Shards:
        """Bins the rows."""
