"""A model as a booster or an estimator of the XGBoost that is installed."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from xgb_numba import io
from xgb_numba.io.objective import objective_name
from xgb_numba.model.model import Model
from xgb_numba.objectives import objective_of
from xgb_numba.tables.schema import CONTENTS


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
    shared |= {"objective": objective_name(model.params["objective"]), "missing": model.missing}
    shared["enable_categorical"] = bool(model.schema.n_categories)
    shared |= _constraints(model, shared)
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


def _constraints(model: Model, params: Mapping[str, Any]) -> dict[str, Any]:
    """We take constraints in more forms than XGBoost, which reads them even to predict."""
    schema, texts = model.schema, {}
    positions: dict[Any, Any] = {name: position for position, name in enumerate(schema.names or ())}
    signs, groups = params.get("monotone_constraints"), params.get("interaction_constraints")
    if signs is not None and not isinstance(signs, str):
        listed = np.zeros(schema.n_features, int)
        for column, sign in signs.items() if hasattr(signs, "items") else enumerate(signs):
            listed[positions.get(column, column)] = sign
        texts["monotone_constraints"] = f"({','.join(map(str, listed))})"
    if groups is not None and not isinstance(groups, str):
        numbered = [[int(positions.get(column, column)) for column in group] for group in groups]
        texts["interaction_constraints"] = str(numbered)
    return texts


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
