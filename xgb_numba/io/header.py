"""Everything in a model but its trees, as JSON. Model files and pickles both hold it."""

import json
from typing import Any, get_args

import numpy as np

from xgb_numba.io import json_text
from xgb_numba.io.derivation import read_derivation, write_derivation
from xgb_numba.io.fields import get, get_array, get_attributes, get_list, require, spells_count
from xgb_numba.io.tagged_json import read_classes, storable, tagged, untagged, write_classes
from xgb_numba.model.model import Model
from xgb_numba.model.nodes import Forest
from xgb_numba.objectives import OBJECTIVES, objective_of
from xgb_numba.tables.schema import Kind, Schema

# A thread count belongs to the machine, not to the model.
_THREAD_COUNTS = ("n_jobs", "nthread")
# Versions 1 and 2 lack these.
_FLAGS = ("fitted_on_sparse", "fitted_with_missing")


def left_out_params(model: Model) -> dict[str, Any]:
    """The parameters that a header does not hold."""
    params = model.params.items()
    return {name: value for name, value in params if name in _THREAD_COUNTS or not storable(value)}


def write_header(model: Model, attributes: dict[str, str]) -> bytes:
    schema, left_out = model.schema, left_out_params(model)
    params = {name: tagged(value) for name, value in model.params.items() if name not in left_out}
    # A function is stored as an objective with the identity link.
    params["objective"] = objective_of(model.params["objective"]).name
    kinds = {index: kind for index, kind in enumerate(schema.kinds) if kind != "float"}
    header = {
        "n_trees": model.forest.n_trees,
        "n_features": schema.n_features,
        # This shows whether XGBoost found a new best round, if it trains the model further.
        "best_score": model.attributes.get("best_score"),
        "classes": None if model.classes is None else write_classes(model.classes),
        **{name: bool(getattr(model, name)) for name in _FLAGS},
        "intercept": model.intercept.tolist(),
        "params": params,
        "missing": float(model.missing),
        "absent_is_missing": bool(model.absent_is_missing),
        "names": schema.names,
        "kinds": kinds,
        "n_categories": {int(index): int(count) for index, count in schema.n_categories.items()},
        "labels": {int(index): labels for index, labels in schema.labels.items()},
        "time_zones": {int(index): zone for index, zone in schema.time_zones.items()},
        "blank": sorted(map(int, schema.blank)),
        "ordered": sorted(map(int, schema.ordered)),
        "zoneless": sorted(map(int, schema.zoneless)),
        "attributes": attributes,
    }
    if model.derivation is not None:
        header["derivation"] = write_derivation(model.derivation)
    return json.dumps(header).encode()


def parse_header(text: bytes) -> dict[str, Any]:
    header = json_text.loads_exactly(text)
    require(isinstance(header, dict), "the header is not an object")
    return header


def read_header(header: dict[str, Any], forest: Forest, n_features: int) -> Model:
    """The model, with only the attributes that the header holds. It has yet to be checked."""
    require(get(header, "n_features", int, n_features) == n_features, "'num_feature' is wrong")
    params = {name: untagged(value) for name, value in get(header, "params", dict).items()}
    require(get(params, "objective", str) in OBJECTIVES, "its objective is unknown")
    intercept = get_array(header, "intercept", np.float64).copy()
    require(len(intercept) > 0, "it has no outputs")
    return Model(
        forest=forest,
        schema=_read_schema(header, n_features),
        intercept=intercept,
        params=params,
        missing=get(header, "missing", float),
        absent_is_missing=get(header, "absent_is_missing", bool),
        attributes=get_attributes(header),
        classes=None if header.get("classes") is None else read_classes(header["classes"]),
        derivation=read_derivation(get(header, "derivation", dict, None)),
        **{name: get(header, name, bool, False) for name in _FLAGS},
    )


def _read_schema(header: dict[str, Any], n_features: int) -> Schema:
    def by_feature(name: str, kind: type) -> dict[int, Any]:
        block = get(header, name, dict)
        in_range = all(spells_count(key) and int(key) < n_features for key in block)
        require(in_range, f"{name!r} lists a feature that the model lacks")
        return {int(key): get(block, key, kind) for key in block}

    kinds: list[Kind] = ["float"] * n_features
    for feature, kind in by_feature("kinds", str).items():
        require(kind in get_args(Kind), "a feature has an unknown kind")
        kinds[feature] = kind
    labels = {feature: tuple(own) for feature, own in by_feature("labels", list).items()}
    for own in labels.values():
        require(set(map(type, own)) <= {str, int, float, bool}, "a label has the wrong type")
    return Schema(
        kinds=tuple(kinds),
        names=None if header.get("names") is None else tuple(get_list(header, "names", str)),
        n_categories=by_feature("n_categories", int),
        labels=labels,
        time_zones=by_feature("time_zones", str),
        blank=frozenset(get_list(header, "blank", int, [])),
        ordered=frozenset(get_list(header, "ordered", int, [])),
        zoneless=frozenset(get_list(header, "zoneless", int, [])),
    )
