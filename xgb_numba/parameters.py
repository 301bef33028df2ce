"""Every parameter's names, default and range. `docs/parameters.md` says what each does."""

import difflib
import math
import numbers
import warnings
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

import numpy as np

from xgb_numba.binning.layout import MAX_BIN
from xgb_numba.objectives import OBJECTIVES, objective_of
from xgb_numba.objectives.metrics import metric_parameters
from xgb_numba.parameter_checks import (
    INT_MAX,
    Check,
    Parameter,
    flag,
    number_list,
    one_of,
    real_number,
    refusal,
    whole_number,
)

MAX_LEAVES = 2**23
IMPORTANCE_TYPES = ("weight", "gain", "cover", "total_gain", "total_cover")


def _objective(name: str, value: Any) -> Any:
    if callable(value):
        return value
    value = "reg:squarederror" if value == "reg:linear" else value
    if not isinstance(value, str) or value not in OBJECTIVES:
        raise ValueError(
            f"objective={value!r} is not supported. Use a function of yours, or one of "
            f"{', '.join(OBJECTIVES)}."
        )
    return value


def _metrics(name: str, value: Any) -> list[Any]:
    metrics = list(value) if isinstance(value, list | tuple | set) else [value]
    for metric in metrics:
        if not callable(metric):
            metric_parameters(str(metric))
    return metrics


def _seed(name: str, value: Any) -> int:
    if isinstance(value, np.random.RandomState):
        return int(value.randint(INT_MAX))
    if isinstance(value, np.random.Generator):
        return int(value.integers(INT_MAX))
    return whole_number(-(2**63), 2**63 - 1)(name, value)


def _device(name: str, value: Any) -> str:
    if one_of("cpu", "cuda", "gpu")(name, str(value).partition(":")[0]) != "cpu":
        warnings.warn(f"device={value!r}: xgb_numba runs on the CPU.", stacklevel=2)
    return "cpu"


def _only(allowed: Any, lacking: str) -> Check:
    """For a parameter of something that xgb_numba lacks. It is taken at XGBoost's default only."""

    def check(name: str, value: Any) -> Any:
        is_flag = isinstance(allowed, bool)
        if (flag(name, value) if is_flag else str(value).removesuffix(".0")) != allowed:
            raise ValueError(f"{name}={value!r} asks for {lacking}, which is not supported.")
        return allowed

    return check


# The updaters that grow trees, and the tree method that each one is.
_GROWERS = {
    "grow_colmaker": "exact",
    "grow_histmaker": "approx",
    "grow_quantile_histmaker": "hist",
    "grow_gpu_approx": "approx",
    "grow_gpu_hist": "hist",
}


def _updaters(name: str, value: Any) -> list[str]:
    check = one_of("refresh", "prune", "sync", *_GROWERS)
    names = [check(name, each.strip()) for each in str(value).split(",")]
    return [each for each in names if each != "sync"]  # Shards never hold differing trees.


def _marker(name: str, value: Any) -> Any:
    if not isinstance(value, numbers.Real):
        raise refusal(name, value, "a number")
    return value


def _as_given(name: str, value: Any) -> Any:
    return value


_SHARE = real_number(0, 1, "(]")

PARAMETERS = {
    "objective": Parameter("reg:squarederror", _objective),
    "learning_rate": Parameter(0.3, real_number(0)),
    "max_depth": Parameter(6, whole_number(0)),
    "max_leaves": Parameter(0, whole_number(0, MAX_LEAVES)),
    "grow_policy": Parameter("depthwise", one_of("depthwise", "lossguide", "symmetric")),
    "extra_trees": Parameter(False, flag),
    "tree_method": Parameter("hist", one_of("hist", "approx", "exact", "auto")),
    "max_bin": Parameter(256, whole_number(2, MAX_BIN)),
    "gamma": Parameter(0.0, real_number(0)),
    "min_child_weight": Parameter(1.0, real_number(0)),
    "min_child_samples": Parameter(1, whole_number(1)),
    "max_delta_step": Parameter(0.0, real_number(0)),
    "reg_lambda": Parameter(1.0, real_number(0)),
    "reg_alpha": Parameter(0.0, real_number(0)),
    "subsample": Parameter(1.0, _SHARE),
    "sampling_method": Parameter("uniform", one_of("uniform", "gradient_based")),
    "colsample_bytree": Parameter(1.0, _SHARE),
    "colsample_bylevel": Parameter(1.0, _SHARE),
    "colsample_bynode": Parameter(1.0, _SHARE),
    "feature_weights": Parameter(None, number_list),
    "monotone_constraints": Parameter(None, _as_given),  # these two are checked against the table
    "interaction_constraints": Parameter(None, _as_given),
    "max_cat_to_onehot": Parameter(4, whole_number(1)),
    "max_cat_threshold": Parameter(INT_MAX, whole_number(1)),
    "num_parallel_tree": Parameter(1, whole_number(1)),
    "num_target": Parameter(None, whole_number(1)),  # checked against the labels
    "base_score": Parameter(None, number_list),
    "eval_metric": Parameter((), _metrics),
    "disable_default_eval_metric": Parameter(False, flag),
    "random_state": Parameter(0, _seed),
    "n_jobs": Parameter(None, whole_number(-INT_MAX)),
    "verbosity": Parameter(1, whole_number(0, 3)),
    "device": Parameter("cpu", _device),
    "booster": Parameter("gbtree", one_of("gbtree", "dart", unsupported=("gblinear",))),
    "rate_drop": Parameter(0.0, real_number(0, 1)),
    "skip_drop": Parameter(0.0, real_number(0, 1)),
    "one_drop": Parameter(False, flag),
    "sample_type": Parameter("uniform", one_of("uniform", "weighted")),
    "normalize_type": Parameter("tree", one_of("tree", "forest")),
    "process_type": Parameter("default", one_of("default", "update")),
    "updater": Parameter((), _updaters),
    "refresh_leaf": Parameter(True, flag),
    # Those that xgb_numba has at one value only.
    "multi_strategy": Parameter(
        "one_output_per_tree", one_of("one_output_per_tree", "multi_output_tree")
    ),
    "lambdarank_unbiased": Parameter(False, _only(False, "a correction of position bias")),
    "lambdarank_bias_norm": Parameter("1", _only("1", "a correction of position bias")),
    "default_direction": Parameter("learn", _only("learn", "a fixed side for missing values")),
    "feature_selector": Parameter("cyclic", _only("cyclic", "gblinear")),
    "top_k": Parameter("0", _only("0", "gblinear")),
    "lambda_bias": Parameter("0", _only("0", "gblinear")),
}

# Those that belong to objectives. One that is listed above keeps its default under the others.
OF_OBJECTIVES = {
    name: parameter
    for objective in OBJECTIVES.values()
    for name, parameter in objective.parameters.items()
    if name not in PARAMETERS
}
PARAMETERS |= OF_OBJECTIVES

# What the estimator takes as parameters, and the native interface as arguments.
ESTIMATOR_PARAMETERS = {
    "n_estimators": Parameter(100, whole_number(0)),
    "early_stopping_rounds": Parameter(0, whole_number(0)),
    "validation_fraction": Parameter(None, real_number(0, 1, "()")),
    "callbacks": Parameter((), _as_given),
    "importance_type": Parameter("gain", one_of(*IMPORTANCE_TYPES)),
    "missing": Parameter(np.nan, _marker),
    "enable_categorical": Parameter(True, flag),
    "feature_types": Parameter(None, _as_given),
    "class_weight": Parameter(None, _as_given),  # The classifier checks it against its classes.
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

# Names that cannot change a model trained here: those of GPUs, of XGBoost's caches and checks, and
# of its older versions. Random draws always depend on the round, as `seed_per_iteration` asks.
INERT = (
    "debug_synchronize",
    "deterministic_histogram",
    "extmem_single_page",
    "fail_on_invalid_gpu_id",
    "gpu_id",
    "max_cached_hist_node",
    "n_gpus",
    "num_feature",
    "num_pbuffer",
    "opt_dense_col",
    "predictor",
    "seed_per_iteration",
    "single_precision_histogram",
    "sparse_threshold",
    "use_cuda_async_pool",
    "use_label_encoder",
    "use_rmm",
    "validate_parameters",
    "verbose",
)

# The defaults that `set_config` has replaced.
CONFIGURED: ContextVar[dict[str, Any]] = ContextVar("CONFIGURED")


def canonical(params: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that are set, under their usual names. Refuses a name that is unknown."""
    given = {name: value for name, value in params.items() if value is not None}
    if "silent" in given and flag("silent", given.pop("silent")):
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


# Neither the bins nor the gradients depend on these, so a callback may change them between rounds.
OF_EACH_TREE = (
    "max_depth",
    "max_leaves",
    "grow_policy",
    "min_child_weight",
    "min_child_samples",
    "gamma",
    "reg_lambda",
    "reg_alpha",
    "subsample",
    "colsample_bytree",
    "colsample_bylevel",
    "colsample_bynode",
    "multi_strategy",
)


def resolve(params: Mapping[str, Any]) -> dict[str, Any]:
    """From `canonical` parameters, the checked value of every one."""
    settings = {name: checked(name, params.get(name)) for name in _ALL}
    if params.get("objective") is None and (settings["num_class"] or 1) > 1:
        settings["objective"] = "multi:softmax"  # as in XGBoost
    # An objective's own default for max_delta_step damps Newton steps. The user's binds all steps.
    settings["weight_limit"] = settings["max_delta_step"] or math.inf
    for name, parameter in objective_of(settings["objective"]).parameters.items():
        if params.get(name) is None:
            settings[name] = parameter.default
        if settings[name] is None:
            raise ValueError(f"objective={settings['objective']!r} needs {name}.")
    _resolve_updaters(settings, params.get("tree_method"))
    return settings


def _resolve_updaters(settings: dict[str, Any], given_method: str | None) -> None:
    """An updater that grows trees is a tree method, and prunes by itself. The others update."""
    updaters = settings["updater"]
    if settings["process_type"] == "update":
        if not updaters or any(name in _GROWERS for name in updaters):
            raise ValueError("process_type='update' needs updater='refresh', 'prune', or both.")
    elif updaters:
        if updaters[0] not in _GROWERS or set(updaters[1:]) - {"prune"}:
            raise ValueError(f"updater={','.join(updaters)!r} needs process_type='update'.")
        settings["tree_method"] = _GROWERS[updaters[0]]
        if given_method not in (None, "auto", settings["tree_method"]):
            raise ValueError(f"updater={updaters[0]!r} contradicts tree_method={given_method!r}.")


def warn_of_unused(settings: Mapping[str, Any]) -> None:
    """A grid of parameters often crosses these with settings under which they have no job."""
    named = [metric for metric in settings["eval_metric"] if not callable(metric)]
    read = set(objective_of(settings["objective"]).parameters).union(*map(metric_parameters, named))
    read.add("num_class")  # Training uses it for gradients of the user's, and otherwise refuses it.
    objective = f"objective={settings['objective']!r}"
    idle = {name: objective for name in OF_OBJECTIVES if name not in read}
    if settings["tree_method"] == "exact":
        idle["max_bin"] = "tree_method='exact'"
    if not (settings["rate_drop"] or settings["one_drop"]):
        idle |= dict.fromkeys(("skip_drop", "sample_type", "normalize_type"), "rate_drop=0")
    if "refresh" not in settings["updater"]:
        idle["refresh_leaf"] = "any updater but 'refresh'"
    for name, cause in idle.items():
        if settings["verbosity"] and np.any(settings[name] != PARAMETERS[name].default):
            warnings.warn(f"{name} has no effect under {cause}.", stacklevel=3)
