"""A model as a booster or an estimator of the XGBoost that is installed."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from xgb_numba import io
from xgb_numba.model.model import Model
from xgb_numba.objectives import objective_of
from xgb_numba.tables.schema import CONTENTS, Schema


def xgboost_booster(model: Model) -> Any:
    xgboost = _import_xgboost()
    return xgboost.Booster(model_file=_file_for(xgboost, model))


def xgboost_estimator(model: Model, class_name: str, params: Mapping[str, Any]) -> Any:
    """An instance of XGBoost's class of that name, with those of `params` that it has too."""
    xgboost = _import_xgboost()
    objective = objective_of(model.params["objective"])
    known = {*inspect.signature(xgboost.XGBModel).parameters, *objective.parameters}
    # Our callbacks are not XGBoost's, and it must learn the columns' types from the file.
    known -= {"callbacks", "feature_types"}
    shared = {name: value for name, value in params.items() if name in known and value is not None}
    shared |= {"objective": objective.name, "missing": model.missing}
    shared["enable_categorical"] = bool(model.schema.n_categories)
    for name, as_text in _CONSTRAINT_TEXTS.items():
        if name in shared and not isinstance(shared[name], str):
            shared[name] = as_text(shared[name], model.schema)
    estimator = getattr(xgboost, class_name)(**shared)
    estimator.load_model(_file_for(xgboost, model))
    classes = model.classes
    if classes is not None and classes.tolist() != list(range(len(classes))):
        warnings.warn(
            "XGBoost's classifier has no labels but 0, 1, 2 and so on. It will predict each "
            "class's position in this model's classes_.",
            stacklevel=3,
        )
    return estimator


def _monotone_text(signs: Any, schema: Schema) -> str:
    by_column = signs.items() if hasattr(signs, "items") else enumerate(np.ravel(signs))
    listed = np.zeros(schema.n_features, int)
    for column, sign in by_column:
        listed[schema.position(column, "monotone_constraints")] = sign
    return f"({','.join(map(str, listed))})"


def _interaction_text(groups: Any, schema: Schema) -> str:
    name = "interaction_constraints"
    return str([[schema.position(column, name) for column in group] for group in groups])


# We take constraints in more forms than XGBoost, which reads them even to predict.
_CONSTRAINT_TEXTS = {
    "monotone_constraints": _monotone_text,
    "interaction_constraints": _interaction_text,
}


def _import_xgboost() -> Any:
    try:
        import xgboost
    except ImportError as error:
        raise ImportError("to_xgboost needs XGBoost: pip install xgboost.") from error
    if not xgboost.Booster.__module__.startswith("xgboost."):
        raise ImportError("to_xgboost needs XGBoost itself, and xgb_numba.accel has its name.")
    return xgboost


def _file_for(xgboost: Any, model: Model) -> bytearray:
    model.refuse_if_derived("be read by XGBoost")
    schema = model.schema
    for feature in schema.temporal:
        warnings.warn(
            f"XGBoost cannot read the {CONTENTS[schema.kinds[feature]]} in column "
            f"{schema.name(feature)!r}. Give it seconds, counted from 1970 in UTC for dates.",
            stacklevel=4,
        )
    version = tuple(map(int, xgboost.__version__.split(".")[:2]))
    return io.encode(model, "ubj", reads_intercept_lists=version >= (3, 1))
