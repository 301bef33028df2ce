"""The start of an ONNX graph: from raw columns to the float64 matrix that the trees read."""

from typing import Any

import numpy as np

from xgb_numba.export.onnx_graph import Graph
from xgb_numba.model.model import Model
from xgb_numba.tables.schema import CONTENTS, Schema
from xgb_numba.tables.values import FLOAT32, missing_marker

_SECONDS = {"instant": "Seconds since 1970 in UTC, or NaN.", "duration": "Seconds, or NaN."}
_LABELS = "Category labels. One that was not in training counts as missing."


def input_names(schema: Schema, features: np.ndarray) -> list[str]:
    """ONNX reads an empty name as no input at all."""
    if _is_matrix(schema):
        return ["X"]
    names = [schema.name(feature) for feature in features.tolist()]
    if "" in names:
        raise ValueError("ONNX needs a name for each column, and one of this model's is empty.")
    return names


def read_features(graph: Graph, model: Model, features: np.ndarray, dtype: Any) -> str:
    """(rows, features), with codes for categories and NaN for all that is missing."""
    schema = model.input_schema
    if _is_matrix(schema):
        matrix = graph.input("X", dtype, schema.n_features, "The columns, in training order.")
        values = graph.cast(graph.apply("Gather", matrix, features, axis=1), np.float64)
    else:
        columns = [_read_column(graph, schema, feature, dtype) for feature in features.tolist()]
        values = graph.apply("Concat", *columns, axis=1)
    if not np.isnan(model.missing):
        values = _mark_missing(graph, values, model, features)
    if any(feature not in schema.labels for feature in schema.n_categories):
        values = _mark_unknown_codes(graph, values, schema.code_limits[features])
    return values


def _is_matrix(schema: Schema) -> bool:
    return schema.names is None and not schema.labels and not schema.temporal


def _read_column(graph: Graph, schema: Schema, feature: int, dtype: Any) -> str:
    name, kind = schema.name(feature), schema.kinds[feature]
    if kind in _SECONDS:
        return graph.input(name, np.float64, 1, _SECONDS[kind])
    if feature not in schema.labels:
        column = graph.input(name, dtype, 1, f"{CONTENTS[kind].capitalize()}, or NaN.")
        return graph.cast(column, np.float64)
    labels = _label_array(schema.labels[feature])
    return graph.apply(
        "LabelEncoder",
        graph.input(name, labels.dtype, 1, _LABELS),
        keys_tensor=labels,
        values_tensor=np.arange(len(labels), dtype=np.float64),
        default_tensor=np.array([np.nan]),
    )


def _label_array(labels: tuple[Any, ...]) -> np.ndarray:
    """Numbers are float64, which has NaN, unless that would round them."""
    if not any(isinstance(label, str) for label in labels):
        if all(float(label) == label for label in labels):
            return np.array(labels, np.float64)
        if all(isinstance(label, int) and -(2**63) <= label < 2**63 for label in labels):
            return np.array(labels, np.int64)
    return np.array(list(map(str, labels)), object)


def _mark_missing(graph: Graph, values: str, model: Model, features: np.ndarray) -> str:
    schema = model.input_schema
    is_exempt = np.isin(features, [*schema.labels, *schema.temporal])
    # A column may have been float32 before it was passed, and so may hold the rounded marker.
    markers, rounded = [float(model.missing)], missing_marker(model.missing, FLOAT32)
    if rounded is not None and rounded not in markers:
        markers.append(rounded)
    for marker in markers:
        is_marker = graph.apply("Equal", values, np.where(is_exempt, np.nan, marker))
        values = graph.apply("Where", is_marker, np.nan, values)
    return values


def _mark_unknown_codes(graph: Graph, values: str, code_limits: np.ndarray) -> str:
    """`code_limits` is each column's number of categories, or -1 if it is not categorical."""
    is_whole = graph.apply("Equal", values, graph.apply("Floor", graph.apply("Abs", values)))
    is_code = graph.apply("And", is_whole, graph.apply("Less", values, code_limits.astype(float)))
    return graph.apply("Where", graph.apply("Or", is_code, code_limits < 0), values, np.nan)
