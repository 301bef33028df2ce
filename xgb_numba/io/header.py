"""Everything in a model but its trees, as JSON. Model files and pickles both hold it."""

import contextlib
import json
from typing import Any, get_args

import numpy as np

from xgb_numba.io import json_text
from xgb_numba.io.fields import get, get_array, get_list, require
from xgb_numba.io.objective import objective_name
from xgb_numba.io.values import tagged, untagged
from xgb_numba.model.model import Model
from xgb_numba.model.nodes import Forest
from xgb_numba.objectives.links import LINKS
from xgb_numba.tables.schema import Kind, Schema


def write_header(model: Model, attributes: dict[str, str]) -> bytes:
    schema = model.schema
    params = {}
    for name, value in model.params.items():
        # A thread count belongs to the machine, not to the model.
        if name not in ("n_jobs", "nthread"):
            with contextlib.suppress(TypeError):
                params[name] = tagged(value)
    params["objective"] = objective_name(model.params["objective"])
    listed = () if schema.kinds.count("float") == schema.n_features else schema.kinds
    kinds = {index: kind for index, kind in enumerate(listed) if kind != "float"}
    header = {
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
        "attributes": attributes,
    }
    return json.dumps(header).encode()


def read_header(text: bytes, forest: Forest, n_features: int) -> Model:
    """The model, with only the attributes that the header holds. It has yet to be checked."""
    header = json_text.loads_exactly(text)
    require(isinstance(header, dict), "the header is not an object")
    params = {name: untagged(value) for name, value in get(header, "params", dict).items()}
    require(get(params, "objective", str) in LINKS, "its objective is unknown")
    intercept = get_array(header, "intercept", np.float64).copy()
    require(len(intercept) > 0, "it has no outputs")
    attributes = get(header, "attributes", dict)
    require(all(isinstance(text, str) for text in attributes.values()), "attributes must be text")
    return Model(
        forest=forest,
        schema=_read_schema(header, n_features),
        intercept=intercept,
        params=params,
        missing=get(header, "missing", float),
        absent_is_missing=get(header, "absent_is_missing", bool),
        attributes=attributes,
    )


def _read_schema(header: dict[str, Any], n_features: int) -> Schema:
    def by_feature(name: str, kind: type) -> dict[int, Any]:
        if not (block := get(header, name, dict)):
            return {}
        in_range = all(key.isdecimal() and len(key) < 20 and int(key) < n_features for key in block)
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
        blank=frozenset(get_list(header, "blank", int)),
    )
