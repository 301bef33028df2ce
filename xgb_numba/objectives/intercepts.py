"""Statistics of the training labels, from which objectives find the constant that they start at."""

from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np

from xgb_numba.binning.sketch import Summary
from xgb_numba.objectives.targets import Targets

QUANTILE_CELLS = 4096


class TrainingLabels(Protocol):
    """The labels of every shard. Answers are exact, so no order of rows or shards shows in them."""

    n_targets: int

    def means(self, terms: Callable[[Targets], Iterable[np.ndarray]]) -> np.ndarray:
        """The weighted mean of each array that `terms` yields, which has a value for each row."""

    def summary(
        self, target: int, max_cells: int, too_coarse: Callable[[Summary], np.ndarray]
    ) -> Summary:
        """A sketch of one column of labels, refined until no cell is `too_coarse`."""


def label_means(labels: TrainingLabels) -> np.ndarray:
    return labels.means(lambda targets: targets.labels.T)


def label_quantiles(labels: TrainingLabels, target: int, levels: np.ndarray) -> np.ndarray:
    """For each level, the first label at which that share of the weight is reached."""

    def cells_at_levels(summary: Summary) -> np.ndarray:
        reached = np.cumsum(summary.weights)
        return np.searchsorted(reached, levels * reached[-1])

    def holds_a_level(summary: Summary) -> np.ndarray:
        return np.isin(np.arange(len(summary.lows)), cells_at_levels(summary))

    summary = labels.summary(target, max(QUANTILE_CELLS, 16 * len(levels)), holds_a_level)
    return summary.lows[cells_at_levels(summary)]


_SMALL_LABEL, _SMALL_SHARE = 0.01, 0.02


def small_label_boost(labels: TrainingLabels) -> np.ndarray:
    """For each target, the factor that would lift nearly all its positive labels to 0.01 or more.

    Some losses' hessians shrink with the labels. Beside `min_child_weight` and `reg_lambda`, tiny
    labels would then allow no model at all. The factor is 1 for counts, amounts and classes.
    """

    def flags(targets: Targets) -> Iterable[np.ndarray]:
        yield from targets.labels.T <= 0
        yield from targets.labels.T < _SMALL_LABEL

    zero_shares, small_shares = np.split(labels.means(flags), 2)
    levels = zero_shares + _SMALL_SHARE * (1 - zero_shares)
    boosts = np.ones(labels.n_targets)
    for target in np.flatnonzero(small_shares > levels).tolist():
        [small] = label_quantiles(labels, target, levels[target : target + 1])
        boosts[target] = _SMALL_LABEL / small if small > 0 else 1.0
    return boosts
