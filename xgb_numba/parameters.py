"""Every parameter's names, default and range. `docs/parameters.md` says what each does."""

import difflib
import math
import numbers
import warnings
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.binning.layout import MAX_BIN
from xgb_numba.objectives.losses import LOSSES, loss_of
from xgb_numba.objectives.metrics import metric_parameter

MAX_LEAVES = 2**23
IMPORTANCE_TYPES = ("weight", "gain", "cover", "total_gain", "total_cover")
_INT_MAX = 2**31 - 1

Check = Callable[[str, Any], Any]


def _refuse(name: str, value: Any, wanted: str) -> ValueError:
    return ValueError(f"{name} must be {wanted}, not {value!r}.")


def _real(low: float, high: float = math.inf, ends: str = "[]") -> Check:
    def check(name: str, value: Any) -> float:
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = math.nan
        above = number >= low if ends[0] == "[" else number > low
        below = number <= high if ends[1] == "]" else number < high
        if not (above and below and math.isfinite(number)):
            closing = ends[1] if high < math.inf else ")"
            raise _refuse(name, value, f"a number in {ends[0]}{low:g}, {high:g}{closing}")
        return number

    return check


def _whole(low: int, high: int = _INT_MAX) -> Check:
    def check(name: str, value: Any) -> int:
        try:
            number = int(value)
            if low <= number <= high and (isinstance(value, str) or number == value):
                return number
        except (TypeError, ValueError, OverflowError):
            pass
        raise _refuse(name, value, f"a whole number from {low} to {high}")

    return check


def _one_of(*choices: Any, unsupported: tuple[str, ...] = ()) -> Check:
    def check(name: str, value: Any) -> Any:
        if isinstance(value, str) and value in unsupported:
            raise ValueError(
                f"{name}={value!r} is not supported; xgb_numba has only {choices[0]!r}."
            )
        if not (isinstance(value, str | numbers.Real | np.bool_) and value in choices):
            raise _refuse(name, value, " or ".join(map(repr, choices)))
        return value

    return check


def _flag(name: str, value: Any) -> bool:
    spelt = {"true": True, "1": True, "false": False, "0": False}.get(str(value).lower())
    if spelt is None:
        raise _refuse(name, value, "True or False")
    return spelt


def _numbers(name: str, value: Any) -> np.ndarray:
    try:
        array = np.array(
            value.strip("[](), ").split(",") if isinstance(value, str) else value, float
        )
        if array.ndim <= 1 and array.size and np.isfinite(array).all():
            return array.reshape(-1)
    except (TypeError, ValueError):
        pass
    raise _refuse(name, value, "a finite number or a list of them")


def _levels(name: str, value: Any) -> np.ndarray:
    levels = _numbers(name, value)
    if levels[0] < 0 or levels[-1] > 1 or (np.diff(levels) < 0).any():
        raise _refuse(name, value, "a number from 0 to 1, or an ascending list of them")
    return levels


def _objective(name: str, value: Any) -> Any:
    if callable(value):
        return value
    value = "reg:squarederror" if value == "reg:linear" else value
    if not isinstance(value, str) or value not in LOSSES:
        raise ValueError(
            f"objective={value!r} is not supported. xgb_numba does regression only, with a "
            f"function of yours or one of {', '.join(LOSSES)}."
        )
    return value


def _metrics(name: str, value: Any) -> list[Any]:
    metrics = list(value) if isinstance(value, list | tuple | set) else [value]
    for metric in metrics:
        if not callable(metric):
            metric_parameter(str(metric))
    return metrics


def _seed(name: str, value: Any) -> int:
    if isinstance(value, np.random.RandomState):
        return int(value.randint(_INT_MAX))
    if isinstance(value, np.random.Generator):
        return int(value.integers(_INT_MAX))
    return _whole(-(2**63), 2**63 - 1)(name, value)


def _device(name: str, value: Any) -> str:
    if _one_of("cpu", "cuda", "gpu")(name, str(value).partition(":")[0]) != "cpu":
        warnings.warn(f"device={value!r}: xgb_numba runs on the CPU.", stacklevel=2)
    return "cpu"


def _no_dropout(name: str, value: Any) -> int:
    if _real(0)(name, value):
        raise ValueError(f"{name}={value!r} asks for dart, which is not supported.")
    return 0


def _marker(name: str, value: Any) -> Any:
    if not isinstance(value, numbers.Real):
        raise _refuse(name, value, "a number")
    return value


def _as_given(name: str, value: Any) -> Any:
    return value


class Parameter(NamedTuple):
    default: Any
    check: Check


_SHARE = _real(0, 1, "(]")

PARAMETERS = {
    "objective": Parameter("reg:squarederror", _objective),
    "learning_rate": Parameter(0.3, _real(0)),
    "max_depth": Parameter(6, _whole(0)),
    "max_leaves": Parameter(0, _whole(0, MAX_LEAVES)),
    "grow_policy": Parameter("depthwise", _one_of("depthwise", "lossguide")),
    "tree_method": Parameter("hist", _one_of("hist", "approx", "exact", "auto")),
    "max_bin": Parameter(256, _whole(2, MAX_BIN)),
    "gamma": Parameter(0.0, _real(0)),
    "min_child_weight": Parameter(1.0, _real(0)),
    "min_child_samples": Parameter(1, _whole(1)),
    "max_delta_step": Parameter(0.0, _real(0)),
    "reg_lambda": Parameter(1.0, _real(0)),
    "reg_alpha": Parameter(0.0, _real(0)),
    "subsample": Parameter(1.0, _SHARE),
    "sampling_method": Parameter("uniform", _one_of("uniform", "gradient_based")),
    "colsample_bytree": Parameter(1.0, _SHARE),
    "colsample_bylevel": Parameter(1.0, _SHARE),
    "colsample_bynode": Parameter(1.0, _SHARE),
    "feature_weights": Parameter(None, _numbers),
    "monotone_constraints": Parameter(None, _as_given),  # these two are checked against the table
    "interaction_constraints": Parameter(None, _as_given),
    "max_cat_to_onehot": Parameter(4, _whole(1)),
    "max_cat_threshold": Parameter(_INT_MAX, _whole(1)),
    "num_parallel_tree": Parameter(1, _whole(1)),
    "num_target": Parameter(None, _whole(1)),  # checked against the labels
    "base_score": Parameter(None, _numbers),
    "scale_pos_weight": Parameter(1.0, _real(0, ends="(]")),
    "huber_slope": Parameter(1.0, _real(0, ends="(]")),
    "tweedie_variance_power": Parameter(1.5, _real(1, 2, "[)")),
    "quantile_alpha": Parameter(None, _levels),
    "expectile_alpha": Parameter(None, _levels),
    "eval_metric": Parameter((), _metrics),
    "disable_default_eval_metric": Parameter(False, _flag),
    "random_state": Parameter(0, _seed),
    "n_jobs": Parameter(None, _whole(-_INT_MAX)),
    "verbosity": Parameter(1, _whole(0, 3)),
    "device": Parameter("cpu", _device),
    # Those that xgb_numba has at one value only.
    "booster": Parameter("gbtree", _one_of("gbtree", unsupported=("gblinear", "dart"))),
    "multi_strategy": Parameter(
        "one_output_per_tree", _one_of("one_output_per_tree", unsupported=("multi_output_tree",))
    ),
    "process_type": Parameter("default", _one_of("default", unsupported=("update",))),
    "rate_drop": Parameter(0, _no_dropout),
    "skip_drop": Parameter(0, _no_dropout),
    "one_drop": Parameter(0, _no_dropout),
}

# What the estimator takes as parameters, and the native interface as arguments.
ESTIMATOR_PARAMETERS = {
    "n_estimators": Parameter(100, _whole(0)),
    "early_stopping_rounds": Parameter(0, _whole(0)),
    "validation_fraction": Parameter(None, _real(0, 1, "()")),
    "callbacks": Parameter((), _as_given),
    "importance_type": Parameter("gain", _one_of(*IMPORTANCE_TYPES)),
    "missing": Parameter(np.nan, _marker),
    "enable_categorical": Parameter(True, _flag),
    "feature_types": Parameter(None, _as_given),
}
_ALL = PARAMETERS | ESTIMATOR_PARAMETERS

ALIASES = {
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "min_split_loss": "gamma",
    "seed": "random_state",
    "nthread": "n_jobs",
}
_WINNING_ALIASES = ("min_split_loss", "seed")  # over the usual name, as in XGBoost

# Names that cannot change a model trained on a CPU.
INERT = (
    "gpu_id",
    "max_cached_hist_node",
    "n_gpus",
    "predictor",
    "use_label_encoder",
    "validate_parameters",
    "verbose",
)

# The defaults that `set_config` has replaced.
CONFIGURED: ContextVar[dict[str, Any]] = ContextVar("CONFIGURED")

_POISSON_STEP = 0.7
_OF_SOME_LOSSES = ("huber_slope", "tweedie_variance_power", "quantile_alpha", "expectile_alpha")


def canonical(params: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that are set, under their usual names. Refuses a name that is unknown."""
    given = {name: value for name, value in params.items() if value is not None}
    if "silent" in given and _flag("silent", given.pop("silent")):
        given.setdefault("verbosity", 0)
    for alias, name in ALIASES.items():
        if alias in given:
            winner = alias if alias in _WINNING_ALIASES or name not in given else name
            if given.get(name, given[alias]) != given[alias]:
                warnings.warn(
                    f"{alias} and {name} are one parameter; {winner} is used.", stacklevel=3
                )
            given[name] = given[winner]
            del given[alias]
    # These two come first, since a refused objective or booster brings unknown names with it.
    if "objective" in given:
        given["objective"] = _objective("objective", given["objective"])
    checked("booster", given.get("booster"))
    for name in given.keys() - _ALL.keys() - set(INERT):
        nearest = difflib.get_close_matches(str(name), [*_ALL, *ALIASES], n=1)
        advice = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise ValueError(f"{name!r} is not a parameter of xgb_numba.{advice}")
    return {name: value for name, value in given.items() if name not in INERT}


def checked(name: str, value: Any) -> Any:
    """One parameter's value in the form that training uses; its default for None."""
    default, check = _ALL[name]
    return CONFIGURED.get({}).get(name, default) if value is None else check(name, value)


def resolve(params: Mapping[str, Any]) -> dict[str, Any]:
    """From `canonical` parameters, the checked value of every one."""
    settings = {name: checked(name, params.get(name)) for name in _ALL}
    parameter = loss_of(settings["objective"]).parameter
    if parameter == "max_delta_step" and parameter not in params:
        settings[parameter] = _POISSON_STEP
    if parameter and settings[parameter] is None:
        raise ValueError(f"objective={settings['objective']!r} needs {parameter}.")
    return settings


def warn_of_unused(settings: Mapping[str, Any]) -> None:
    """A grid of parameters often crosses these with settings under which they have no job."""
    loss, objective = loss_of(settings["objective"]), f"objective={settings['objective']!r}"
    named = [metric for metric in settings["eval_metric"] if not callable(metric)]
    read = {loss.parameter, *map(metric_parameter, named)}
    idle = {name: objective for name in _OF_SOME_LOSSES if name not in read}
    if not loss.weighs_positives:
        idle["scale_pos_weight"] = objective
    if settings["tree_method"] == "exact":
        idle["max_bin"] = "tree_method='exact'"
    for name, cause in idle.items():
        if settings["verbosity"] and np.any(settings[name] != PARAMETERS[name].default):
            warnings.warn(f"{name} has no effect under {cause}.", stacklevel=3)
