"""XGBoost's own fields of a parsed file, and the model that XGBoost would see in them."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.io.fields import (
    MAX_ENTRIES,
    MAX_OUTPUTS,
    get,
    get_array,
    get_attributes,
    get_count,
    get_list,
    invalid,
    require,
)
from xgb_numba.io.labels import read_labels
from xgb_numba.io.objective import as_parameter, read_numbers, read_objective
from xgb_numba.io.own_attributes import RESERVED
from xgb_numba.io.read_forest import read_forest
from xgb_numba.io.tree_arrays import TreeArrays, read_trees, tree_block
from xgb_numba.model.model import Model
from xgb_numba.model.nodes import Forest
from xgb_numba.objectives import objective_of
from xgb_numba.tables.schema import FEATURE_TYPES, MAX_CATEGORIES, MAX_FEATURES, Kind, Schema


class XGBoostFields(NamedTuple):
    """What every file has, with its types and lengths checked."""

    document: dict[str, Any]
    learner: dict[str, Any]
    params: dict[str, Any]
    attributes: dict[str, str]
    names: tuple[str, ...] | None
    n_features: int
    n_outputs: int
    trees: TreeArrays


def read_fields(document: Any) -> XGBoostFields:
    require(isinstance(document, dict), "it is not an object")
    # A snapshot, as in XGBoost's pickles and checkpoints, holds the model beside its settings.
    document = get(document, "Model", dict, document)
    learner = get(document, "learner", dict)
    params = read_objective(get(learner, "objective", dict))
    settings = get(learner, "learner_model_param", dict)
    n_classes = get_count(settings, "num_class", MAX_OUTPUTS, "0")
    n_outputs = n_classes if n_classes > 1 else get_count(settings, "num_target", MAX_OUTPUTS, "1")
    require(params.get("num_class", n_outputs) == n_outputs, "it has two values of 'num_class'")
    require(n_outputs > 0, "it has no outputs")
    n_features = get_count(settings, "num_feature", MAX_FEATURES)
    names = tuple(get_list(learner, "feature_names", str, [])) or None
    attributes = get_attributes(learner)
    booster = get(learner, "gradient_booster", dict)
    n_parallel = _count_parallel_trees(tree_block(booster), attributes, n_outputs)
    if n_parallel > 1:
        params["num_parallel_tree"] = n_parallel
    trees = read_trees(booster, n_outputs, n_parallel)
    trees.require_within_limits()
    return XGBoostFields(document, learner, params, attributes, names, n_features, n_outputs, trees)


def _count_parallel_trees(block: dict[str, Any], attributes: dict[str, str], n_outputs: int) -> int:
    """How many trees each output has in a round. Before XGBoost 1.6, a file does not state it."""
    settings = get(block, "gbtree_model_param", dict)
    if "num_parallel_tree" in settings:
        return max(get_count(settings, "num_parallel_tree", MAX_ENTRIES), 1)
    outputs = get_array(block, "tree_info", np.int64)
    if n_outputs > 1:  # A round lists all trees of the first output first.
        return max(int(np.argmax(outputs != 0)), 1) if len(outputs) else 1
    if "best_iteration" not in attributes:  # Then every tree is used, however they are grouped.
        return 1
    n_best_rounds = get_count(attributes, "best_iteration", MAX_ENTRIES) + 1
    if "best_ntree_limit" in attributes:
        n_best_trees = get_count(attributes, "best_ntree_limit", MAX_ENTRIES)
        is_whole = n_best_trees > 0 and n_best_trees % n_best_rounds == 0
        require(is_whole, "'best_ntree_limit' is not a whole number of rounds")
        return n_best_trees // n_best_rounds
    if len(outputs) < 2 * n_best_rounds:  # There are too few trees for two in a round.
        return 1
    raise ValueError(
        "This model from XGBoost before 1.6 has a best_iteration, but does not say how many trees "
        "make a round. In XGBoost, give it the attribute best_ntree_limit, which is "
        "(best_iteration + 1) * num_parallel_tree, and save it again."
    )


def xgboost_model(fields: XGBoostFields) -> Model:
    learner, attributes = fields.learner, fields.attributes
    scores = read_numbers(learner["learner_model_param"], "base_score")
    require(len(scores) in (1, fields.n_outputs), "'base_score' must have an entry for each output")
    predictions = np.full(fields.n_outputs, scores, np.float64)
    forest = read_forest(fields.trees)
    if "best_iteration" in attributes and forest.n_rounds > 0:
        get_count(attributes, "best_iteration", forest.n_rounds - 1)
    missing, classes = _read_estimator(attributes.get("scikit_learn", "{}"))
    n_classes = max(fields.n_outputs, 2)
    require(classes is None or classes.shape == (n_classes,), "each class must have a label")
    consumed = ("scikit_learn", *RESERVED)
    return Model(
        forest=forest,
        schema=_read_schema(fields, forest),
        intercept=objective_of(fields.params["objective"]).link.from_base_score(predictions),
        params=fields.params | {"base_score": as_parameter(scores)},
        missing=missing,
        classes=classes,
        absent_is_missing=True,
        attributes={name: text for name, text in attributes.items() if name not in consumed},
    )


def _read_schema(fields: XGBoostFields, forest: Forest) -> Schema:
    learner, n_features = fields.learner, fields.n_features
    version = get_array(fields.document, "version", np.int64, []).tolist()
    labels = read_labels(tree_block(learner["gradient_booster"]), n_features, version)
    types = get_list(learner, "feature_types", str, [])
    require(len(types) in (0, n_features), "there must be a type for each feature")
    require(FEATURE_TYPES.keys() >= set(types), "a feature has an unknown type")
    kinds = [FEATURE_TYPES[name] for name in types] or _implied_kinds(forest, labels, n_features)
    categorical = [feature for feature, kind in enumerate(kinds) if kind == "category"]
    # Without labels the file does not say how many codes there were, and XGBoost accepts any.
    counts = dict.fromkeys(categorical, MAX_CATEGORIES)
    counts.update({feature: len(own) for feature, own in labels.items()})
    return Schema(tuple(kinds), fields.names, counts, labels)


def _implied_kinds(forest: Forest, labelled: Iterable[int], n_features: int) -> list[Kind]:
    """In a file that lists no types, a feature is categorical if it has labels or a set."""
    in_sets = forest.nodes["feature"][forest.nodes["set_words"] > 0]
    categorical = {*labelled, *in_sets.tolist()}
    return ["category" if feature in categorical else "float" for feature in range(n_features)]


def _read_estimator(text: str) -> tuple[float, np.ndarray | None]:
    """`missing` and the class labels, which XGBoost's estimators stored of themselves until 2.0."""
    try:
        stored = json.loads(text)
        missing = np.nan if stored.get("missing") is None else float(stored["missing"])
        labels = stored.get("classes_") or []
        are_numbers = labels == list(range(len(labels)))
        return missing, None if are_numbers else np.array(labels)
    except ValueError, TypeError, AttributeError, OverflowError, RecursionError:
        raise invalid("the 'scikit_learn' attribute is malformed") from None
