"""From a parsed file to a model: exactly as we saved it, or as XGBoost has left it."""

import dataclasses
import warnings
from typing import Any

from xgb_numba.io.derivation import DERIVED_BOOSTER
from xgb_numba.io.fields import get, require
from xgb_numba.io.header import parse_header, read_header
from xgb_numba.io.own_attributes import (
    RESERVED,
    OwnAttributes,
    legible,
    read_own_attributes,
    rest_checksum,
    trees_checksum,
)
from xgb_numba.io.read_xgboost import XGBoostFields, read_fields, xgboost_model
from xgb_numba.io.stored_nodes import patched_forest
from xgb_numba.model.model import Model, without_best
from xgb_numba.model.nodes import Forest
from xgb_numba.tables.schema import Schema


def read_model(document: Any) -> Model:
    fields = read_fields(document)
    own = read_own_attributes(fields.attributes)
    needs_derivation = fields.learner["gradient_booster"]["name"] == DERIVED_BOOSTER
    if own is None:
        require(not needs_derivation, "it has lost the attributes that hold its derived columns")
        return xgboost_model(fields)
    header = parse_header(own.header)
    saved = read_header(header, Forest.from_rounds([]), fields.n_features)
    n_trees, n_saved = fields.trees.n_trees, get(header, "n_trees", int, fields.trees.n_trees)
    has_saved_trees = 0 <= n_saved <= n_trees and own.trees_checksum == trees_checksum(
        fields.learner, saved.schema.names, fields.trees, n_saved
    )
    is_unchanged = has_saved_trees and n_saved == n_trees and _has_names(fields, saved.schema)

    # XGBoost sorts the keys of a file that it saves, and we do not.
    if list(fields.learner) != sorted(fields.learner):
        require(
            is_unchanged and own.rest_checksum in (None, rest_checksum(fields.document)),
            "its checksum does not match, so it is damaged or was edited. To load an edited "
            "file as XGBoost would, delete the attributes whose names start with 'xgb_numba_'",
        )
    require(needs_derivation == (saved.derivation is not None), "it names the wrong booster")
    require(is_unchanged or not needs_derivation, "its checksum does not match, so it is damaged")
    if is_unchanged:
        return _exact_model(saved, own, fields)
    if not has_saved_trees:
        warnings.warn(
            "This model's trees do not match the checksum that xgb_numba gave them. XGBoost may "
            "have sliced, refreshed or retrained them; if not, the file is damaged.",
            stacklevel=2,
        )
    model = _changed_model(saved, fields)
    # XGBoost keeps the best round of an earlier training, which would hide the trees it added.
    is_stale = model.attributes.get("best_score") == header.get("best_score")
    if n_trees > n_saved and is_stale:
        return dataclasses.replace(model, attributes=without_best(model.attributes))
    return model


def _has_names(fields: XGBoostFields, schema: Schema) -> bool:
    return list(fields.names or ()) == [legible(name) for name in schema.names or ()]


def _exact_model(saved: Model, own: OwnAttributes, fields: XGBoostFields) -> Model:
    require(saved.params["objective"] == fields.params["objective"], "it names two objectives")
    require(saved.n_outputs == fields.n_outputs, "the intercept must have an entry for each output")
    replaced = {*RESERVED, *map(legible, saved.attributes)}
    attributes = {name: text for name, text in fields.attributes.items() if name not in replaced}
    forest = patched_forest(own.patch, fields.trees, own.version)
    return dataclasses.replace(saved, forest=forest, attributes=attributes | saved.attributes)


def _changed_model(saved: Model, fields: XGBoostFields) -> Model:
    """XGBoost's trees, with what we knew of the columns, classes and parameters."""
    model = xgboost_model(fields)
    schema = _merged_schema(saved.schema, model.schema)
    if _has_names(fields, saved.schema):
        schema = dataclasses.replace(schema, names=saved.schema.names)
    params = saved.params | fields.params
    return dataclasses.replace(
        model, schema=schema, params=params, missing=saved.missing, classes=saved.classes
    )


def _merged_schema(saved: Schema, found: Schema) -> Schema:
    """The file decides which columns are categorical. It has no dates, and only some labels."""
    kinds = [
        theirs if "category" in (ours, theirs) else ours
        for ours, theirs in zip(saved.kinds, found.kinds, strict=True)
    ]
    labels = {
        feature: own for feature, own in saved.labels.items() if feature in found.n_categories
    }
    labels.update(found.labels)
    counts = {**found.n_categories, **{feature: len(own) for feature, own in labels.items()}}
    return dataclasses.replace(
        saved, kinds=tuple(kinds), names=found.names, n_categories=counts, labels=labels
    )
