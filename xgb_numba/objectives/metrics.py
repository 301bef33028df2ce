"""Evaluation metrics. Each is a weighted mean over rows and outputs, so shards can share one."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.objectives.links import EPS
from xgb_numba.objectives.losses import loss_of


@dataclass(eq=False)
class Targets:
    """What predictions are scored against."""

    labels: np.ndarray  # (rows, targets)
    weights: np.ndarray | None
    origin: Any = None  # the DMatrix, for a metric that asks for it

    @cached_property
    def total_weight(self) -> float:
        return len(self.labels) if self.weights is None else float(self.weights.sum())

    @cached_property
    def log_factorials(self) -> np.ndarray:
        from scipy import special  # which is slow to import

        return special.gammaln(self.labels + 1)


class Score(NamedTuple):
    """One shard's share of a metric."""

    name: str
    mean: float
    weight: float
    is_rooted: bool = False


# Takes the truth, then the predictions and the margins as (rows, outputs).
Metric = Callable[[Targets, np.ndarray, np.ndarray], list[Score]]


def combine(shares: list[Score]) -> float:
    mean = shares[0].mean
    if len(shares) > 1:
        weight = sum(share.weight for share in shares)
        mean = sum(share.mean * (share.weight / weight) for share in shares)
    return math.sqrt(mean) if shares[0].is_rooted else mean


def _pinball(targets: Targets, p: np.ndarray, levels: np.ndarray) -> np.ndarray:
    shortfall = targets.labels - p
    return np.maximum(levels * shortfall, (levels - 1) * shortfall)


def _expectile(targets: Targets, p: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return _pinball(targets, p, levels) * np.abs(targets.labels - p)


def _pseudo_huber(targets: Targets, p: np.ndarray, slope: float) -> np.ndarray:
    squares = np.square(targets.labels - p)
    return squares / (np.sqrt(1 + squares / slope**2) + 1)  # which cancels no digits


def _log_loss(targets: Targets, p: np.ndarray, _: None) -> np.ndarray:
    y = targets.labels
    return -y * np.log(np.maximum(p, 1e-16)) - (1 - y) * np.log(np.maximum(1 - p, 1e-16))


def _poisson(targets: Targets, p: np.ndarray, _: None) -> np.ndarray:
    p = np.maximum(p, 1e-16)
    return targets.log_factorials + p - targets.labels * np.log(p)


def _gamma_deviance(targets: Targets, p: np.ndarray, _: None) -> np.ndarray:
    ratio = (targets.labels + EPS) / (p + EPS)
    return 2 * (ratio - np.log(ratio) - 1)


def _tweedie(targets: Targets, p: np.ndarray, power: float) -> np.ndarray:
    if power == 1:  # the limit, less a term that is infinite but does not depend on p
        return p - targets.labels * np.log(p)
    return p ** (1 - power) * (p / (2 - power) - targets.labels / (1 - power))


class _Formula(NamedTuple):
    per_row: Callable[[Targets, np.ndarray, Any], np.ndarray]
    parameter: str | None = None
    is_rooted: bool = False


_FORMULAS = {
    "rmse": _Formula(lambda t, p, _: np.square(t.labels - p), is_rooted=True),
    "rmsle": _Formula(
        lambda t, p, _: np.square(np.log(np.maximum(p + 1, EPS) / (t.labels + 1))), is_rooted=True
    ),
    "mae": _Formula(lambda t, p, _: np.abs(t.labels - p)),
    "mape": _Formula(lambda t, p, _: np.abs((t.labels - p) / t.labels)),
    "mphe": _Formula(_pseudo_huber, "huber_slope"),
    "quantile": _Formula(_pinball, "quantile_alpha"),
    "expectile": _Formula(_expectile, "expectile_alpha"),
    "logloss": _Formula(_log_loss),
    "poisson-nloglik": _Formula(_poisson),
    "gamma-nloglik": _Formula(lambda t, p, _: t.labels / p + np.log(p)),
    "gamma-deviance": _Formula(_gamma_deviance),
    "tweedie-nloglik": _Formula(_tweedie, "tweedie_variance_power"),
}


def metric_parameter(name: str) -> str | None:
    """The parameter that a built-in metric reads. Refuses a name that is not one."""
    base, at, power = name.partition("@")
    if base not in _FORMULAS or (at and base != "tweedie-nloglik"):
        raise ValueError(f"eval_metric {name!r} is not one of {', '.join(_FORMULAS)}.")
    if at and not re.fullmatch(r"1(\.\d*)?", power):
        raise ValueError(f"The power in eval_metric {name!r} must be a number in [1, 2).")
    return None if at else _FORMULAS[base].parameter


def chosen_metrics(settings: Mapping[str, Any], own: Sequence[Metric] = ()) -> list[Metric]:
    """Built-in metrics, then the user's functions: joined, so that each name has one meaning."""
    names = [metric for metric in settings["eval_metric"] if not callable(metric)]
    if not names and not settings["disable_default_eval_metric"]:
        names = [loss_of(settings["objective"]).metric]
    built_in = [_built_in_metric(name, settings) for name in dict.fromkeys(names)]
    own = [*(partial(_score_function, m) for m in settings["eval_metric"] if callable(m)), *own]
    return [partial(_score_all, built_in, own)] if own else built_in


def _score_all(built_in: list[Metric], own: list[Metric], *arguments: Any) -> list[Score]:
    """A function named like a built-in metric, as `rmse` often is, takes its place."""
    last = [score for metric in own for score in metric(*arguments)]
    names = [score.name for score in last]
    if len(set(names)) < len(names):
        raise ValueError(f"Each metric of yours needs its own name, but they are {names}.")
    return [s for metric in built_in for s in metric(*arguments) if s.name not in names] + last


def _built_in_metric(name: str, settings: Mapping[str, Any]) -> Metric:
    base, _, suffix = name.partition("@")
    parameter = metric_parameter(name)
    value = settings[parameter] if parameter else None
    if parameter and value is None:
        raise ValueError(f"eval_metric {name!r} needs {parameter}.")
    if base == "tweedie-nloglik":
        value = float(suffix) if suffix else value
        name = name if suffix else f"{base}@{value:g}"
    return partial(_score, name, base, value)


def _score(
    name: str, base: str, value: Any, targets: Targets, p: np.ndarray, _: np.ndarray
) -> list[Score]:
    formula = _FORMULAS[base]
    with np.errstate(all="ignore"):
        losses = formula.per_row(targets, p, value)
        if targets.weights is not None:
            weights = targets.weights[:, None]
            losses = np.where(weights > 0, losses * weights, 0)
    mean = float(np.add.reduce(losses, None)) / losses.shape[1] / targets.total_weight
    return [Score(name, mean, targets.total_weight, formula.is_rooted)]


def _score_function(function: Any, targets: Targets, p: np.ndarray, _: np.ndarray) -> list[Score]:
    """For `function(y_true, y_pred)`, which gets `sample_weight=` if the rows have weights."""
    weights = {} if targets.weights is None else {"sample_weight": targets.weights.copy()}
    value = float(function(copy_for_user(targets.labels), copy_for_user(p), **weights))
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    return [Score(name, value, targets.total_weight)]


def native_metrics(function: Any, wants_margins: bool) -> list[Metric]:
    """From `function(predictions, dmatrix)`, which gives a (name, score) pair or a list of them."""
    return [] if function is None else [partial(_score_native, function, wants_margins)]


def _score_native(
    function: Any, wants_margins: bool, targets: Targets, p: np.ndarray, margins: np.ndarray
) -> list[Score]:
    results = function(copy_for_user(margins if wants_margins else p), targets.origin)
    pairs = results if isinstance(results, list) else [results]
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ValueError(f"custom_metric must return a (name, score) pair, not {results!r}.")
    return [Score(name, float(value), targets.total_weight) for name, value in pairs]


def copy_for_user(values: np.ndarray) -> np.ndarray:
    """A (rows, outputs) array as the user's functions get it: a copy, and flat for one output."""
    return np.array(values[:, 0] if values.shape[1] == 1 else values, order="C")
