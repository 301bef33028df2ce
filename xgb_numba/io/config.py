"""A booster's parameters as JSON, laid out as in XGBoost's `save_config`.

XGBoost's layout has every value as text, and no place for some of ours. So the parameters that
were set are also listed exactly, under "params".
"""

import json
from collections.abc import Mapping
from typing import Any

from xgb_numba.io.fields import get
from xgb_numba.io.objective import output_counts, read_objective, write_objective
from xgb_numba.io.tagged_json import storable, tagged, untagged
from xgb_numba.io.write_model import XGBOOST_VERSION
from xgb_numba.model.model import Model
from xgb_numba.objectives import objective_of
from xgb_numba.parameters import ALIASES, checked

# The parameters in each block, by its path from "learner".
_BLOCKS = {
    ("generic_param",): ("device", "n_jobs", "nthread", "random_state", "seed"),
    ("learner_train_param",): ("booster", "disable_default_eval_metric", "multi_strategy"),
    ("gradient_booster", "gbtree_model_param"): ("num_parallel_tree",),
    ("gradient_booster", "gbtree_train_param"): ("process_type", "tree_method"),
    ("gradient_booster", "dart_train_param"): (
        "rate_drop",
        "skip_drop",
        "one_drop",
        "sample_type",
        "normalize_type",
    ),
    ("gradient_booster", "tree_train_param"): (
        "eta",
        "learning_rate",
        "gamma",
        "min_split_loss",
        "alpha",
        "reg_alpha",
        "lambda",
        "reg_lambda",
        "max_delta_step",
        "min_child_weight",
        "max_depth",
        "max_leaves",
        "grow_policy",
        "max_bin",
        "subsample",
        "sampling_method",
        "colsample_bytree",
        "colsample_bylevel",
        "colsample_bynode",
        "monotone_constraints",
        "interaction_constraints",
        "max_cat_to_onehot",
        "max_cat_threshold",
    ),
}
# This is how XGBoost writes those whose default here is None.
_UNSET = {"n_jobs": "0", "monotone_constraints": "()", "interaction_constraints": ""}


def write_config(params: Mapping[str, Any], model: Model | None) -> str:
    """`model` gives the intercept and the sizes. Its trees are not read."""
    params = {"objective": checked("objective", None), **params}
    objective = objective_of(params["objective"])
    learner: dict[str, Any] = {"gradient_booster": {"name": "gbtree"}}
    for path, names in _BLOCKS.items():
        _block(learner, path).update({name: _text(params, name) for name in names})
    learner["learner_train_param"]["objective"] = objective.name
    learner["objective"] = write_objective(params)
    learner["metrics"] = [{"name": metric} for metric in _metric_names(params)]
    stored = {name: value for name, value in params.items() if storable(value)}
    learner["params"] = {name: tagged(value) for name, value in stored.items()}
    if model is not None:
        scores = objective.link.to_base_score(model.intercept).tolist()
        sizes = {"num_feature": str(model.schema.n_features), **output_counts(model)}
        learner["learner_model_param"] = {"base_score": str(scores), **sizes}
    return json.dumps({"learner": learner, "version": XGBOOST_VERSION}, sort_keys=True)


def read_config(text: str) -> dict[str, Any]:
    """The parameters in our text or in XGBoost's, either of which the user may have edited."""
    document = json.loads(text)
    if not isinstance(document, dict) or not isinstance(document.get("learner"), dict):
        raise ValueError("A configuration must be JSON of the form that save_config returns.")
    learner = document["learner"]
    listed = {name: untagged(value) for name, value in get(learner, "params", dict, {}).items()}
    params = dict(listed)
    for path, names in _BLOCKS.items():
        for name, found in _block(learner, path).items():
            if name in names and found != _text(listed, name):
                params[ALIASES.get(name, name)] = _value(found)
    params |= _edited_objective(learner, listed) | _specified_updater(learner)
    metrics = [metric["name"] for metric in get(learner, "metrics", list, [])]
    if metrics and metrics != _metric_names(params):
        params["eval_metric"] = metrics
    return params


def _edited_objective(learner: dict[str, Any], listed: dict[str, Any]) -> dict[str, Any]:
    """The objective and its parameters, unless they are those that `listed` gives already."""
    unedited = write_objective({"objective": checked("objective", None), **listed})
    block = get(learner, "objective", dict, unedited)
    # The name is written twice, and only the block comes with the objective's parameters.
    repeated = _block(learner, ("learner_train_param",)).get("objective")
    was_left_alone = "params" in learner and repeated == unedited["name"]
    if repeated not in (None, block.get("name")) and not was_left_alone:
        raise ValueError(
            f"The configuration names two objectives, {repeated!r} and {block.get('name')!r}. To "
            'change the objective, edit the name in the "objective" block.'
        )
    return {} if block == unedited else read_objective(block)


def _specified_updater(learner: dict[str, Any]) -> dict[str, Any]:
    """XGBoost always names an updater, and says apart whether the user chose it."""
    booster = learner["gradient_booster"]
    if not booster.get("specified_updater"):
        return {}
    params = {"updater": get(booster["gbtree_train_param"], "updater", str)}
    if "refresh" in params["updater"]:
        params["refresh_leaf"] = _value(booster["tree_train_param"].get("refresh_leaf", "1"))
    return params


def _block(learner: dict[str, Any], path: tuple[str, ...]) -> dict[str, Any]:
    for key in path:
        learner = learner.setdefault(key, {})
    return learner


def _text(params: Mapping[str, Any], name: str) -> str:
    name = ALIASES.get(name, name)
    value = params.get(name)
    if value is None or not storable(value):
        value = checked(name, None)
    if value is None:
        return _UNSET[name]
    return str(int(value) if isinstance(value, bool) else value)


def _value(text: Any) -> Any:
    """A number where the text spells one. The parameters' own checks read any other text."""
    try:
        return json.loads(text)
    except ValueError, TypeError:
        return text


def _metric_names(params: Mapping[str, Any]) -> list[str]:
    metrics = checked("eval_metric", params.get("eval_metric"))
    if names := [metric for metric in metrics if not callable(metric)]:
        return names
    objective = objective_of(checked("objective", params.get("objective")))
    if isinstance(objective.metric, str):
        return [objective.metric]
    return [
        objective.metric({name: checked(name, params.get(name)) for name in objective.parameters})
    ]
