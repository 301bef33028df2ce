"""Evaluation metrics: which ones a fit has, and how their scores come from rows.

A `MeanMetric` is summed shard by shard. Any other needs all of an evaluation set's rows at once.
"""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.objectives import aft, cox, curves, objective_of, ranking_metrics, row_losses
from xgb_numba.objectives.ranking_metrics import Cutoff, read_cutoff
from xgb_numba.objectives.record import Settings
from xgb_numba.objectives.targets import Targets, copy_for_user
from xgb_numba.parameter_checks import Check, real_number


class _Definition(NamedTuple):
    """The function takes the targets, the predictions, any `default`, and the `parameters`."""

    function: Callable[..., Any]
    is_mean: bool = True  # Then the function gives each row's loss, and otherwise the score.
    is_rooted: bool = False  # whether the score is the square root of the mean
    default: Any = None
    parameters: tuple[str, ...] = ()
    suffix: Check | None = None  # reads what follows "@" in the name, as the first of those


def _of_queries(function: Callable[..., float], *parameters: str) -> _Definition:
    return _Definition(
        function, is_mean=False, default=Cutoff(), parameters=parameters, suffix=read_cutoff
    )


def _area(area: curves.Area) -> _Definition:
    return _Definition(curves.mean_area, is_mean=False, default=area)


_DEFINITIONS = {
    "rmse": _Definition(row_losses.squared, is_rooted=True),
    "rmsle": _Definition(row_losses.squared_log, is_rooted=True),
    "mae": _Definition(row_losses.absolute),
    "mape": _Definition(row_losses.relative),
    "mphe": _Definition(row_losses.pseudo_huber, parameters=("huber_slope",)),
    "quantile": _Definition(row_losses.pinball, parameters=("quantile_alpha",)),
    "expectile": _Definition(row_losses.expectile, parameters=("expectile_alpha",)),
    "poisson-nloglik": _Definition(row_losses.poisson),
    "gamma-nloglik": _Definition(row_losses.gamma),
    "gamma-deviance": _Definition(row_losses.gamma_deviance),
    "tweedie-nloglik": _Definition(
        row_losses.tweedie, parameters=("tweedie_variance_power",), suffix=real_number(1, 2, "[)")
    ),
    "logloss": _Definition(row_losses.log_loss),
    "error": _Definition(row_losses.error, default=0.5, suffix=real_number(-math.inf)),
    "mlogloss": _Definition(row_losses.class_log_loss),
    "merror": _Definition(row_losses.class_error),
    "auc": _area(curves.roc_area),
    "aucpr": _area(curves.precision_recall_area),
    "ndcg": _of_queries(ranking_metrics.ndcg, "ndcg_exp_gain"),
    "map": _of_queries(ranking_metrics.mean_average_precision),
    "pre": _of_queries(ranking_metrics.precision),
    "cox-nloglik": _Definition(cox.cox_nloglik, is_mean=False),
    "aft-nloglik": _Definition(aft.aft_nloglik, parameters=tuple(aft.AFT.parameters)),
    "interval-regression-accuracy": _Definition(aft.interval_accuracy),
}

# The metrics that can score a model with an output for each class.
_OF_CLASSES = ("mlogloss", "merror")
_FOR_ANY_CLASSIFIER = ("auc", "aucpr")
# Those that read two bounds in place of a label.
_OF_BOUNDS = ("aft-nloglik", "interval-regression-accuracy")

NamedScores = list[tuple[str, float]]


@dataclasses.dataclass(frozen=True)
class MeanMetric:
    name: str
    base_name: str  # without any "@"
    arguments: tuple[Any, ...]

    def sum_losses(self, targets: Targets, predicted: np.ndarray) -> float:
        """The weighted sum over rows, of the mean over outputs."""
        with np.errstate(all="ignore"):
            losses = _DEFINITIONS[self.base_name].function(targets, predicted, *self.arguments)
            if targets.weights is not None:
                weights = targets.weights[:, None]
                losses = np.where(weights > 0, losses * weights, 0)
        return float(np.add.reduce(losses, None)) / losses.shape[1]

    def score(self, mean_loss: float) -> float:
        return math.sqrt(mean_loss) if _DEFINITIONS[self.base_name].is_rooted else mean_loss


class WholeMetric(NamedTuple):
    score: Callable[[Targets, np.ndarray], NamedScores]  # from the targets and the margins
    is_users: bool


Metric = MeanMetric | WholeMetric


def _parse(name: str) -> tuple[str, Any]:
    """A built-in metric's base name, and the value of its suffix or else None."""
    base_name, at, suffix = name.partition("@")
    if base_name in ("ndcg-", "map-") and not at:
        base_name, at, suffix = base_name[:-1], "@", "-"
    definition = _DEFINITIONS.get(base_name)
    if definition is None or (at and definition.suffix is None):
        raise ValueError(f"eval_metric {name!r} is not one of {', '.join(_DEFINITIONS)}.")
    if not at or definition.suffix is None:
        return base_name, None
    return base_name, definition.suffix(f"What follows '@' in eval_metric {name!r}", suffix)


def metric_parameters(name: str) -> tuple[str, ...]:
    """The parameters that a built-in metric reads. Refuses a name that is not one."""
    base_name, suffix = _parse(name)
    definition = _DEFINITIONS[base_name]
    is_first_replaced = suffix is not None and definition.default is None
    return definition.parameters[1:] if is_first_replaced else definition.parameters


def chosen_metrics(
    settings: Settings, custom_metric: Any = None, wants_margins: bool = False
) -> list[Metric]:
    """Those of `eval_metric` in the user's order, and last the native interface's `custom_metric`.

    The objective's own metric comes first, unless a built-in one is named. Beside gradients of the
    user's, the user's functions want margins in place of predictions.
    """
    objective, listed = objective_of(settings["objective"]), list(settings["eval_metric"])
    if all(map(callable, listed)) and not settings["disable_default_eval_metric"]:
        default = objective.metric
        listed.insert(0, default(settings) if callable(default) else default)
    transform, uses = np.asarray if wants_margins else objective.link.to_prediction, Counter[str]()
    metrics: list[Metric] = []
    for entry in listed:
        if callable(entry):
            score = partial(_score_function, entry, _unique_name(entry, uses), transform)
            metrics.append(WholeMetric(score, is_users=True))
        else:
            metrics.append(_built_in_metric(entry, settings))
    if custom_metric is not None:
        metrics.append(WholeMetric(partial(_score_native, custom_metric, transform), is_users=True))
    return metrics


def _unique_name(function: Any, uses: Counter[str]) -> str:
    """Partials of one function, and lambdas, share a name. The later ones get a number."""
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    uses[name] += 1
    return name if uses[name] == 1 else f"{name}_{uses[name]}"


def _built_in_metric(name: str, settings: Settings) -> Metric:
    base_name, suffix = _parse(name)
    definition = _DEFINITIONS[base_name]
    _check_fits_objective(base_name, settings)
    for parameter in metric_parameters(name):
        if settings[parameter] is None:
            raise ValueError(f"eval_metric {name!r} needs {parameter}.")
    arguments = [] if definition.default is None else [definition.default]
    arguments += [settings[parameter] for parameter in definition.parameters]
    if suffix is not None:
        arguments[0] = suffix
    elif definition.suffix is not None and definition.default is None:
        name = f"{name}@{arguments[0]:g}"  # XGBoost shows the parameter's value in the name.
    if definition.is_mean:
        return MeanMetric(name, base_name, tuple(arguments))
    link = objective_of(settings["objective"]).link

    def score(targets: Targets, margins: np.ndarray) -> NamedScores:
        return [(name, definition.function(targets, link.for_metrics(margins), *arguments))]

    return WholeMetric(score, is_users=False)


def _check_fits_objective(base_name: str, settings: Settings) -> None:
    objective = objective_of(settings["objective"])
    if objective.has_label_bounds != (base_name in _OF_BOUNDS):
        raise ValueError(
            f"eval_metric {base_name!r} does not suit {objective.name}. The metrics of labels with "
            f"bounds, which survival:aft has, are {' and '.join(_OF_BOUNDS)}."
        )
    if callable(settings["objective"]) or base_name in _FOR_ANY_CLASSIFIER:
        return
    has_classes = objective.kind == "multiclass"
    if has_classes and base_name not in _OF_CLASSES:
        raise ValueError(
            f"eval_metric {base_name!r} cannot score several classes. Use one of "
            f"{', '.join(_OF_CLASSES + _FOR_ANY_CLASSIFIER)}."
        )
    if base_name in _OF_CLASSES and (settings["num_class"] or 1) == 1:
        raise ValueError(
            f"eval_metric {base_name!r} needs an output for each class, but "
            f"{settings['objective']} has none. Use 'logloss' or 'error'."
        )


def _score_function(
    function: Any, name: str, transform: Any, targets: Targets, margins: np.ndarray
) -> NamedScores:
    """For `function(y_true, y_pred)`, which gets `sample_weight=` if the rows have weights.

    Rows that have queries are scored one query at a time, as in XGBoost.
    """
    if targets.queries is not None:
        return [(name, _mean_over_queries(function, targets, transform(margins)))]
    weights = {} if targets.weights is None else {"sample_weight": targets.weights.copy()}
    labels, predicted = copy_for_user(targets.labels), copy_for_user(transform(margins))
    return [(name, float(function(labels, predicted, **weights)))]


def _mean_over_queries(function: Any, targets: Targets, predicted: np.ndarray) -> float:
    """A query of one row has no order, and is left out."""
    has_order = targets.by_query.sizes > 1
    queries = itertools.compress(targets.by_query.split(), has_order)
    scores = [function(targets.labels[rows, 0], predicted[rows, 0]) for rows in queries]
    weights = None if targets.query_weights is None else targets.query_weights[has_order]
    return float(np.average(scores, weights=weights)) if scores else math.nan


def _score_native(
    function: Any, transform: Any, targets: Targets, margins: np.ndarray
) -> NamedScores:
    """For `function(predictions, dmatrix)`, which gives a (name, score) pair or a list of them."""
    results = function(copy_for_user(transform(margins)), targets.as_dmatrix())
    pairs = results if isinstance(results, list) else [results]
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ValueError(f"custom_metric must return a (name, score) pair, not {results!r}.")
    return [(name, float(value)) for name, value in pairs]
