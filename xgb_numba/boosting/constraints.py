"""From the checked parameters and a table's columns to the rules of growth."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from xgb_numba.tables.schema import Schema
from xgb_numba.tree import MAX_COUNTED_ROWS, UNLIMITED, TreeRules

_PASSED_ON = (
    "reg_lambda",
    "reg_alpha",
    "gamma",
    "min_child_weight",
    "min_child_samples",
    "max_delta_step",
    "weight_limit",
    "subsample",
    "colsample_bytree",
    "colsample_bylevel",
    "colsample_bynode",
    "max_cat_to_onehot",
    "max_cat_threshold",
    "extra_trees",
)


def make_rules(settings: Mapping[str, Any], schema: Schema, n_rows: int) -> TreeRules:
    is_exact = settings["tree_method"] == "exact"
    if is_exact and schema.n_categories:
        raise ValueError(
            f"tree_method='exact' cannot split categories, such as those of column "
            f"{schema.name(min(schema.n_categories))!r}. Use 'hist' or 'approx'."
        )
    if settings["min_child_samples"] > 1 and n_rows > MAX_COUNTED_ROWS:
        raise ValueError(f"min_child_samples is limited to tables of {MAX_COUNTED_ROWS:,} rows.")
    return TreeRules(
        max_depth=settings["max_depth"] or UNLIMITED,
        max_leaves=settings["max_leaves"] or UNLIMITED,
        # With no limit on leaves, both policies split the same nodes in the end.
        best_first=settings["grow_policy"] == "lossguide" and settings["max_leaves"] > 0,
        symmetric=settings["grow_policy"] == "symmetric",
        is_exact=is_exact,
        by_gradient=settings["sampling_method"] == "gradient_based" and settings["subsample"] < 1,
        monotone=_monotone(settings["monotone_constraints"], schema),
        groups=_groups(settings["interaction_constraints"], schema),
        feature_weights=_feature_weights(settings["feature_weights"], schema),
        **{name: settings[name] for name in _PASSED_ON},
    )


def _parsed(parameter: str, value: Any) -> Any:
    """XGBoost takes these as text too: "(1,0,-1)" or "[[0,1],[2,3]]"."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value.replace("(", "[").replace(",)", "]").replace(")", "]") or "[]")
    except ValueError:
        raise ValueError(
            f"{parameter} must be a list, or text that spells one: {value!r}."
        ) from None


def _monotone(given: Any, schema: Schema) -> np.ndarray:
    name, signs = "monotone_constraints", np.zeros(schema.n_features, np.int64)
    given = _parsed(name, () if given is None else given)
    if not hasattr(given, "items"):  # as a dict has, and a pandas Series
        given = dict(enumerate(np.ravel(given).tolist()))
        if len(given) > len(signs):
            raise ValueError(f"{name} has {len(given)} entries, but X has {len(signs)} columns.")
    for feature, sign in given.items():
        position = schema.position(feature, name)
        if sign not in (-1, 0, 1):
            raise ValueError(f"{name} must hold -1, 0 or 1, not {sign!r}.")
        if sign and position in schema.n_categories and position not in schema.ordered:
            raise ValueError(
                f"{name} cannot order the categories of {schema.name(position)!r}. Make it an "
                "ordered category, such as pandas.Categorical(..., ordered=True)."
            )
        signs[position] = sign
    return signs


def _groups(given: Any, schema: Schema) -> np.ndarray | None:
    name = "interaction_constraints"
    given = _parsed(name, () if given is None else given)
    given = list(given) if np.iterable(given) else [given]
    if not all(np.iterable(group) and not isinstance(group, str) for group in given):
        raise ValueError(f"{name} must be a list of lists of columns, not {given!r}.")
    groups = np.zeros((len(given), schema.n_features), np.uint8)
    for members, group in zip(groups, given, strict=True):
        members[[schema.position(feature, name) for feature in group]] = 1
    return groups if len(groups) else None


def _feature_weights(given: np.ndarray | None, schema: Schema) -> np.ndarray:
    if given is None:
        return np.ones(schema.n_features)
    if len(given) != schema.n_features or given.min() < 0 or given.max() == 0:
        raise ValueError(
            f"feature_weights must have {schema.n_features} entries, none negative and not all 0."
        )
    # A weight of 0 is drawn last, if the sample cannot be filled without it.
    return np.maximum(given / given.max(), 1e-100)
