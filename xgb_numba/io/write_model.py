"""From a model to the document that either encoding stores."""

import warnings
from typing import Any, get_args

import numpy as np

from xgb_numba.io import extras
from xgb_numba.io.columns import Columns
from xgb_numba.io.float32 import FLOAT32_MAX
from xgb_numba.io.labels import write_labels
from xgb_numba.io.objective import (
    base_score,
    objective_name,
    write_numbers,
    write_objective,
)
from xgb_numba.io.write_forest import forest_arrays
from xgb_numba.model.model import Model
from xgb_numba.model.nodes import LEAF
from xgb_numba.parameters import checked
from xgb_numba.tables.schema import Kind

# The release of XGBoost whose format this is.
_XGBOOST_VERSION = [3, 4, 1]
_TYPES = dict.fromkeys(get_args(Kind), "float") | {"int": "int", "bool": "i", "category": "c"}


def write_model(model: Model, warn: bool) -> dict[str, Any]:
    """With `warn`, says what XGBoost would misread."""
    schema, forest = model.schema, model.forest
    trees, is_lossy = forest_arrays(forest, schema)
    columns = Columns(trees, forest.outputs, forest.round_starts, np.ones(len(trees), np.float32))
    scores = base_score(objective_name(model.params["objective"]), model.intercept)
    if warn and (is_lossy or max(map(abs, scores.tolist())) > FLOAT32_MAX):
        _warn_of_float32_losses(model, scores)
    is_typed = schema.names is not None or set(schema.kinds) != {"float"}
    learner: dict[str, Any] = {
        "feature_names": extras.all_legible(schema.names or ()),
        "feature_types": [_TYPES[kind] for kind in schema.kinds] if is_typed else [],
        "learner_model_param": {
            "base_score": write_numbers(scores),
            "boost_from_average": str(int(model.params.get("base_score") is None)),
            "num_class": "0",
            "num_feature": str(schema.n_features),
            "num_target": str(model.n_outputs),
        },
        "objective": write_objective(model.params),
    }
    own = extras.write_extras(model, trees, extras.standard_digest(learner, columns))
    learner["attributes"] = _user_attributes(model) | own
    learner["gradient_booster"] = {
        "name": "gbtree",
        "model": {
            "cats": write_labels(schema),
            "gbtree_model_param": {
                "num_parallel_tree": str(
                    checked("num_parallel_tree", model.params.get("num_parallel_tree"))
                ),
                "num_trees": str(forest.n_trees),
            },
            "iteration_indptr": forest.round_starts.tolist(),
            "tree_info": forest.outputs.tolist(),
            "trees": trees,
        },
    }
    return {"learner": learner, "version": _XGBOOST_VERSION}


def _user_attributes(model: Model) -> dict[str, str]:
    for name in extras.RESERVED:
        if name in model.attributes:
            raise ValueError(f"The attribute name {name!r} is reserved for the model file's use.")
    return {extras.legible(name): extras.legible(text) for name, text in model.attributes.items()}


def _warn_of_float32_losses(model: Model, scores: np.ndarray) -> None:
    """Say where a reader of the standard fields alone would predict something else."""
    nodes = model.forest.nodes
    inexact = nodes.compress(np.isnan(nodes["threshold32"]))
    features = inexact["feature"][(inexact["feature"] != LEAF) & (inexact["set_words"] == 0)]
    losses = []
    if len(features):
        names = ", ".join(repr(model.schema.name(index)) for index in np.unique(features).tolist())
        losses.append(f"cannot tell apart values that the model splits between in {names}")
    largest = max(np.abs(scores).max(), np.abs(nodes["value"]).max(initial=0))
    if largest > FLOAT32_MAX:
        losses.append(f"cannot hold the model's value {largest:.3g}")
    if losses:
        warnings.warn(
            f"XGBoost would misread this file: it works in float32, which {' and '.join(losses)}."
            " xgb_numba loads the file exactly.",
            stacklevel=5,
        )
