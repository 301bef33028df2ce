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
        return shards.leaf_quantiles(ranges, constant)


class HuberRule(QuantileRule):
    def __init__(self, finished: FinishedTree, reg_lambda: float) -> None:
        super().__init__(finished)
        self.reg_lambda = reg_lambda

    def leaf_weights(self, shards: Shards, ranges: np.ndarray, constant: float) -> np.ndarray:
        """The pseudo-Huber centre of each leaf's residuals, at the slope `constant`."""
        weights = shards.leaf_quantiles(ranges, 0.5)
        sums = shards.sum_pulls(ranges, weights, constant)
        tree.huber_weights(self.finished, ranges, sums, constant, self.reg_lambda, weights)
        return weights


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
