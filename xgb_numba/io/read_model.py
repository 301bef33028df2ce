"""From a parsed file to a model."""

import json
from typing import Any

import numpy as np

from xgb_numba.io import extras
from xgb_numba.io.columns import Columns, n_parallel_trees, read_columns
from xgb_numba.io.fields import (
    MAX_OUTPUTS,
    get,
    get_array,
    get_count,
    get_list,
    invalid,
    require,
)
from xgb_numba.io.labels import read_labels
from xgb_numba.io.objective import as_parameter, read_numbers, read_objective
from xgb_numba.io.read_forest import read_forest
from xgb_numba.model.model import Model
from xgb_numba.model.nodes import Forest
from xgb_numba.objectives.links import link_of
from xgb_numba.tables.schema import MAX_CATEGORIES, MAX_FEATURES, Kind, Schema

_KINDS: dict[str, Kind] = {
    "float": "float",
    "q": "float",
    "int": "int",
    "i": "bool",
    "c": "category",
}


def read_model(document: Any) -> Model:
    require(isinstance(document, dict), "it is not an object")
    # A snapshot, as in XGBoost's pickles and checkpoints, holds the model beside its settings.
    document = get(document, "Model", dict, document)
    learner = get(document, "learner", dict)
    params = read_objective(get(learner, "objective", dict))
    settings = get(learner, "learner_model_param", dict)
    if get_count(settings, "num_class", MAX_OUTPUTS, "0") > 1:
        raise ValueError("Cannot load a classification model: only regression is supported.")
    n_outputs = get_count(settings, "num_target", MAX_OUTPUTS, "1")
    require(n_outputs > 0, "it has no outputs")
    n_features = get_count(settings, "num_feature", MAX_FEATURES)
    attributes = get(learner, "attributes", dict, {})
    require(all(isinstance(text, str) for text in attributes.values()), "attributes must be text")
    columns = read_columns(get(learner, "gradient_booster", dict), n_outputs)
    if extras.has_extras(attributes) and extras.are_current(attributes, learner, columns):
        return extras.read_extras(attributes, columns, params["objective"], n_features, n_outputs)
    return _read_xgboost_model(document, columns, params, n_features, n_outputs)


def _read_xgboost_model(
    document: dict[str, Any],
    columns: Columns,
    params: dict[str, Any],
    n_features: int,
    n_outputs: int,
) -> Model:
    learner = document["learner"]
    booster, attributes = learner["gradient_booster"], learner.get("attributes", {})
    block = booster.get("gbtree", booster)["model"]
    scores = read_numbers(learner["learner_model_param"], "base_score")
    require(len(scores) in (1, n_outputs), "'base_score' must have an entry for each output")
    params = params | {"base_score": as_parameter(scores)}
    if n_parallel_trees(block) > 1:
        params["num_parallel_tree"] = n_parallel_trees(block)
    forest = read_forest(columns)
    if "best_iteration" in attributes and forest.n_rounds > 0:
        get_count(attributes, "best_iteration", forest.n_rounds - 1)
    labels = read_labels(block, n_features, get_array(document, "version", np.int64, []).tolist())
    consumed = ("scikit_learn", *extras.RESERVED)
    return Model(
        forest=forest,
        schema=_read_schema(learner, labels, forest, n_features),
        intercept=link_of(params["objective"]).to_margin(np.full(n_outputs, scores, np.float64)),
        params=params,
        missing=_read_missing(attributes.get("scikit_learn", "{}")),
        absent_is_missing=True,
        attributes={name: text for name, text in attributes.items() if name not in consumed},
    )


def _read_schema(
    learner: dict[str, Any], labels: dict[int, tuple[Any, ...]], forest: Forest, n_features: int
) -> Schema:
    types = get_list(learner, "feature_types", str, [])
    require(len(types) in (0, n_features), "there must be a type for each feature")
    require(_KINDS.keys() >= set(types), "a feature has an unknown type")
    kinds = [_KINDS[name] for name in types]
    categorical = [feature for feature, kind in enumerate(kinds) if kind == "category"]
    if not types:
        nodes = forest.nodes if len(forest.sets) else forest.nodes[:0]
        in_sets = set(nodes["feature"][nodes["set_words"] > 0].tolist())
        categorical = sorted({*labels, *(feature for feature in in_sets if feature < n_features)})
        kinds = [_KINDS["float"]] * n_features
        for feature in categorical:
            kinds[feature] = "category"
    # Without labels the file does not say how many codes there were, and XGBoost accepts any.
    counts = dict.fromkeys(categorical, MAX_CATEGORIES)
    counts.update({feature: len(own) for feature, own in labels.items()})
    names = tuple(get_list(learner, "feature_names", str, [])) or None
    return Schema(tuple(kinds), names, counts, labels)


def _read_missing(estimator: str) -> float:
    """From what XGBoost's estimator stored of itself, which until 2.0 included `missing`."""
    try:
        stored = json.loads(estimator)
        role, missing = stored.get("_estimator_type", "regressor"), stored.get("missing")
        missing = np.nan if missing is None else float(missing)
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        raise invalid("the 'scikit_learn' attribute is malformed") from None
    if role != "regressor":
        raise ValueError(f"Cannot load the model of a {role}: only regression is supported.")
    return missing
