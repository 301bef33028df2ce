"""From an evaluation set's margins to its score under each metric."""

from collections.abc import Sequence

import numpy as np

from xgb_numba.objectives.links import Link
from xgb_numba.objectives.metrics import MeanMetric, Metric
from xgb_numba.objectives.targets import Targets


def sum_losses(
    metrics: Sequence[MeanMetric], link: Link, targets: Targets, margins: np.ndarray
) -> list[float]:
    """Each metric's sum over some rows, and last their weight. `margins` is (rows, outputs)."""
    predicted = link.for_metrics(margins) if metrics else margins
    return [*(metric.sum_losses(targets, predicted) for metric in metrics), targets.total_weight]


def collect_scores(
    metrics: Sequence[Metric], sums: Sequence[float], whole: tuple[Targets, np.ndarray] | None
) -> dict[str, float]:
    """`sums` is `sum_losses` over all rows. `whole` has those rows, if any metric needs them.

    A function of the user's that is named like a built-in metric, as `rmse` often is, replaces it.
    """
    *loss_sums, total_weight = sums
    if metrics and not total_weight:
        raise ValueError("An evaluation set has no rows, or only rows of weight zero.")
    remaining_sums = iter(loss_sums)
    scores: dict[str, float] = {}
    users_names: set[str] = set()
    for metric in metrics:
        if isinstance(metric, MeanMetric):
            scores.setdefault(metric.name, metric.score(next(remaining_sums) / total_weight))
            continue
        assert whole is not None
        for name, score in metric.score(*whole):
            if not metric.is_users:
                scores.setdefault(name, score)
                continue
            if name in users_names:
                raise ValueError(f"Each metric of yours needs its own name, but two are {name!r}.")
            users_names.add(name)
            scores.pop(name, None)  # so that it takes this place in the order
            scores[name] = score
    return scores


def mean_metrics(metrics: Sequence[Metric]) -> list[MeanMetric]:
    return [metric for metric in metrics if isinstance(metric, MeanMetric)]


def score_rows(
    metrics: Sequence[Metric], link: Link, targets: Targets, margins: np.ndarray
) -> dict[str, float]:
    """For rows that are all in one place."""
    sums = sum_losses(mean_metrics(metrics), link, targets, margins)
    return collect_scores(metrics, sums, (targets, margins))
