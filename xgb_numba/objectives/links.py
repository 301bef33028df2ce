"""Between margins, which trees add to, and predictions. The last axis is the outputs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

EPS = 1e-6  # XGBoost's, in its links and metrics


class Link(NamedTuple):
    to_prediction: Callable[[np.ndarray], np.ndarray]
    to_margin: Callable[[np.ndarray], np.ndarray]


def _same(values: np.ndarray) -> np.ndarray:
    return values


def _log(predictions: np.ndarray) -> np.ndarray:
    # Labels that are all 0 have a mean of 0, which still needs a finite margin.
    return np.log(np.maximum(predictions, np.finfo(np.float32).tiny))


def _sigmoid(margins: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.minimum(-margins, 700)))


def _logit(predictions: np.ndarray) -> np.ndarray:
    inside = np.clip(predictions, EPS, 1 - EPS)
    return np.log(inside / (1 - inside))


def _ascending(margins: np.ndarray) -> np.ndarray:
    """Each expectile after the first is the one before plus a positive step."""
    steps = EPS + np.logaddexp(0, margins)
    steps[..., 0] = margins[..., 0]
    return np.cumsum(steps, axis=-1)


def _from_ascending(predictions: np.ndarray) -> np.ndarray:
    steps = np.maximum(np.diff(predictions, axis=-1) - EPS, EPS)
    return np.concatenate([predictions[..., :1], steps + np.log(-np.expm1(-steps))], axis=-1)


IDENTITY = Link(_same, _same)
_LOG = Link(np.exp, _log)

LINKS = {
    "reg:squarederror": IDENTITY,
    "reg:squaredlogerror": IDENTITY,
    "reg:logistic": Link(_sigmoid, _logit),
    "reg:pseudohubererror": IDENTITY,
    "reg:absoluteerror": IDENTITY,
    "reg:quantileerror": Link(lambda margins: np.sort(margins, axis=-1), _same),
    "reg:expectileerror": Link(_ascending, _from_ascending),
    "count:poisson": _LOG,
    "reg:gamma": _LOG,
    "reg:tweedie": _LOG,
}


def link_of(objective: Any) -> Link:
    return IDENTITY if callable(objective) else LINKS[objective]
