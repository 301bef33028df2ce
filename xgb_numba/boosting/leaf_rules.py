"""Carries out an objective's leaf rule.

A rule's `prepare` comes first, and then its `steps`, which give the tree's leaves their values. If
it `needs_rows`, they must have reached their leaves before `prepare`.
"""

import numpy as np

from xgb_numba import tree
from xgb_numba.boosting.shards import Shards
from xgb_numba.objectives.record import HuberLeaves, LeafRule, NewtonLeaves, QuantileLeaves
from xgb_numba.tree import FinishedTree, Step


class NewtonRule:
    """Needs nothing of the rows, so the whole tree is still one compiled call."""

    needs_rows = False

    def __init__(self, rule: NewtonLeaves, finished: FinishedTree) -> None:
        self.steps = [Step(tree.write_leaf_values, finished)]
        self._job = tree.Correction(tree=finished)
        if rule.correction is not None:
            self.steps.insert(0, Step(tree.correction_task(rule.correction), self._job))

    def prepare(self, shards: Shards, output: int, constant: float, round_rate: float) -> None:
        self._job.constant, self._job.round_rate = constant, round_rate


class QuantileRule:
    needs_rows = True

    def __init__(self, finished: FinishedTree) -> None:
        self.finished = finished
        self.steps = [Step(tree.write_leaf_values, finished)]
        self._subtrees = np.empty(len(finished.nodes), tree.SUBTREE)

    def prepare(self, shards: Shards, output: int, constant: float, round_rate: float) -> None:
        weights = self.leaf_weights(shards, shards.gather_residuals(output), constant)
        tree.replace_leaf_weights(self.finished, weights, self._subtrees)

    def leaf_weights(self, shards: Shards, ranges: np.ndarray, constant: float) -> np.ndarray:
        """The weighted quantile of each leaf's residuals, at the level `constant`."""
        wanted = np.full(len(ranges), np.nan)
        chosen, is_filled = np.zeros((2, len(ranges)), np.int64)
        while (ranges[:, tree.LOWEST] < -ranges[:, tree.MINUS_HIGHEST]).any():
            weights = shards.weigh_buckets(ranges)
            tree.choose_buckets(ranges, weights, constant, wanted, chosen, is_filled)
            ranges = shards.keep_buckets(chosen)
        found, above = ranges[:, tree.LOWEST], ranges[:, tree.LOWEST_DROPPED_ABOVE]
        found = np.where(found < np.inf, found, 0.0)  # A refreshed leaf may have no rows.
        # As with the median of an even count, the quantile may lie midway between two residuals.
        return np.where((is_filled > 0) & (above < np.inf), found / 2 + above / 2, found)


class HuberRule(QuantileRule):
    """The centre is where the residuals' pulls cancel. It is sought from 0 and from the median.

    The median is within reach however far the leaf has to go. Starting from 0 as well makes the
    step vanish exactly when the leaf is at its centre, so that the rounds converge there.
    """

    def __init__(self, finished: FinishedTree, reg_lambda: float) -> None:
        super().__init__(finished)
        self.reg_lambda = reg_lambda

    def leaf_weights(self, shards: Shards, ranges: np.ndarray, constant: float) -> np.ndarray:
        ends = np.where(ranges < np.inf, ranges, 0.0)
        lowest, highest = ends[:, tree.LOWEST], -ends[:, tree.MINUS_HIGHEST]
        medians = super().leaf_weights(shards, ranges, 0.5)
        largest = np.maximum(np.abs(lowest), np.abs(highest))
        units = np.clip(2 * largest, np.finfo(float).tiny, constant)
        sums = shards.sum_pulls(medians, units, constant)
        at_zero, at_median = sums[:, tree.PULL_AT_ZERO], sums[:, tree.PULL_AT_MEDIAN]
        is_between = np.sign(at_zero) != np.sign(at_median)
        interpolated = medians * at_zero / np.where(is_between, at_zero - at_median, 1)
        # Otherwise it lies beyond one of them. A weighted mean of residuals cannot pass it.
        from_median = medians + at_median * units / np.maximum(sums[:, tree.SHARE_AT_MEDIAN], 1)
        centres = np.clip(np.where(is_between, interpolated, from_median), lowest, highest)
        covers = self.finished.nodes["cover"][self.finished.leaf_positions[: len(ranges)]]
        return centres * covers / np.maximum(covers + self.reg_lambda, np.finfo(float).tiny)


def start_leaf_rule(
    rule: LeafRule, finished: FinishedTree, reg_lambda: float
) -> NewtonRule | QuantileRule:
    match rule:
        case NewtonLeaves():
            return NewtonRule(rule, finished)
        case QuantileLeaves():
            return QuantileRule(finished)
        case HuberLeaves():
            return HuberRule(finished, reg_lambda)
