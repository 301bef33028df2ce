"""Areas under the ROC and precision-recall curves. They need all rows at once."""

from collections.abc import Callable

import numpy as np

from xgb_numba.objectives.targets import Targets

# Takes the weight of the true and of the false positives at each threshold, from 0 to the totals.
Area = Callable[[np.ndarray, np.ndarray], float]


def roc_area(true: np.ndarray, false: np.ndarray) -> float:
    return float(np.sum(np.diff(false) * (true[1:] + true[:-1])) / 2 / true[-1] / false[-1])


def precision_recall_area(true: np.ndarray, false: np.ndarray) -> float:
    """Between two thresholds both counts grow evenly, and the precision is integrated exactly."""
    gains = np.flatnonzero(np.diff(true) > 0)
    true_gain, false_gain = np.diff(true)[gains], np.diff(false)[gains]
    # Within a step, the weight of all flagged rows is `slope * true + start`.
    slope = 1 + false_gain / true_gain
    flagged = true[gains] + false[gains]
    start = flagged - slope * true[gains]
    growth = np.log1p((true_gain + false_gain) / np.where(flagged > 0, flagged, 1))
    return float(np.sum((true_gain - start / slope * growth) / slope) / true[-1])


def binary_area(area: Area, labels: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
    """NaN if either class has no weight."""
    order = np.argsort(-scores)
    last_of_tie = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    true, false = (
        np.append(0.0, np.cumsum((shares * weights)[order])[last_of_tie])
        for shares in (labels, 1 - labels)
    )
    return area(true, false) if true[-1] > 0 and false[-1] > 0 else np.nan


def mean_area(targets: Targets, scores: np.ndarray, area: Area) -> float:
    """Several labels count equally. Classes count one against the rest.

    As in XGBoost, each class counts by its weight in the ROC area, and equally in the other.
    """
    labels = targets.labels
    weights = np.ones(len(labels)) if targets.weights is None else targets.weights
    if targets.queries is not None:
        return _mean_over_queries(targets, scores, area)
    if scores.shape[1] == labels.shape[1]:
        if labels.min() < 0 or labels.max() > 1:
            raise ValueError("auc and aucpr need labels from 0 to 1, or a multi:softprob model.")
        pairs = zip(labels.T, scores.T, strict=True)
        return float(np.mean([binary_area(area, *pair, weights) for pair in pairs]))
    classes = labels[:, 0].astype(np.intp)
    class_weights = np.bincount(classes, weights)
    present = np.flatnonzero(class_weights)
    areas = [binary_area(area, 1.0 * (classes == c), scores[:, c], weights) for c in present]
    return float(np.average(areas, weights=class_weights[present] if area is roc_area else None))


def _mean_over_queries(targets: Targets, scores: np.ndarray, area: Area) -> float:
    """A query whose labels are all alike has no area, and is left out."""
    each = targets.by_query.split()
    areas = np.array(
        [mean_area(Targets(targets.labels[rows]), scores[rows], area) for rows in each]
    )
    weights = np.isfinite(areas) * (1 if targets.weights is None else targets.query_weights)
    return float(np.nansum(areas * weights) / weights.sum()) if weights.any() else np.nan
