"""Between margins, which trees add to, and predictions. The last axis is the outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

EPS = 1e-6  # XGBoost's, in its links and metrics

Transform = Callable[[np.ndarray], np.ndarray]


def unchanged(values: np.ndarray) -> np.ndarray:
    return values


class ScoreRange(NamedTuple):
    text: str  # completes "must be"
    holds: Transform


@dataclass(frozen=True)
class Link:
    # What a margin is. A model can be trained further under any link with the same meaning.
    meaning: str
    to_prediction: Transform = unchanged
    # XGBoost states an intercept as a `base_score`, which is mostly on the scale of predictions.
    to_base_score: Transform = unchanged
    from_base_score: Transform = unchanged
    base_scores: ScoreRange | None = None  # None allows any
    # For a classifier whose predictions are classes or raw margins.
    to_probabilities: Transform | None = None

    def for_metrics(self, margins: np.ndarray) -> np.ndarray:
        return (self.to_probabilities or self.to_prediction)(margins)


def _log(predictions: np.ndarray) -> np.ndarray:
    # Labels that are all 0 have a mean of 0, which still needs a finite margin.
    return np.log(np.where(predictions > 0, predictions, np.finfo(np.float32).tiny))


def sigmoid(margins: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.minimum(-margins, 700)))


def logit(predictions: np.ndarray) -> np.ndarray:
    inside = np.clip(predictions, EPS, 1 - EPS)
    return np.log(inside / (1 - inside))


IDENTITY = Link("value")
LOG = Link("logarithm", np.exp, np.exp, _log, ScoreRange("above 0", lambda score: score > 0))
LOGIT = Link(
    "log odds",
    sigmoid,
    sigmoid,
    logit,
    ScoreRange("from 0 to 1", lambda score: (score >= 0) & (score <= 1)),
)
