"""A model's derived columns in an ONNX graph, by the same operations in the same order."""

from typing import Any

import numpy as np

from xgb_numba.export.onnx_graph import Graph
from xgb_numba.model.derived import KEY_BASE, DerivedColumn, Linear, Lookup, Pair
from xgb_numba.model.model import Model


def _needed(model: Model, features: np.ndarray) -> list[int]:
    """Those features and all that they are computed from, in ascending order."""
    needed = set(features.tolist())
    for position, column in reversed(_by_position(model).items()):
        if position in needed:
            needed.update(column.sources)
    return sorted(needed)


def _by_position(model: Model) -> dict[int, DerivedColumn]:
    columns = () if model.derivation is None else model.derivation.columns
    return dict(enumerate(columns, model.input_schema.n_features))


def inputs_behind(model: Model, features: np.ndarray) -> np.ndarray:
    """The user's columns that are needed to compute these features."""
    needed = np.array(_needed(model, features), np.int64)
    return needed[needed < model.input_schema.n_features]


def derive_features(
    graph: Graph, model: Model, values: str, inputs: np.ndarray, features: np.ndarray
) -> str:
    """From the (rows, inputs) matrix `values`, the one of (rows, features)."""
    columns = {
        position: graph.apply("Gather", values, np.array([place], np.int64), axis=1)
        for place, position in enumerate(inputs.tolist())
    }
    derived = _by_position(model)
    for position in _needed(model, features)[len(inputs) :]:
        column = derived[position]
        sources = [columns[source] for source in column.sources]
        match column:
            case Pair():
                columns[position] = _pair(graph, column, sources)
            case Linear():
                columns[position] = _linear(graph, column, sources)
            case Lookup():
                columns[position] = _lookup(graph, column, sources)
    return graph.apply("Concat", *[columns[feature] for feature in features.tolist()], axis=1)


def _pair(graph: Graph, pair: Pair, sources: list[str]) -> str:
    a, b = sources[0], graph.apply("Mul", sources[1], pair.factor)
    if pair.operation == "product":
        return graph.apply("Mul", a, b)
    total = graph.apply("Add", a, b)
    return total if pair.operation == "sum" else graph.apply("Div", a, total)


def _linear(graph: Graph, linear: Linear, sources: list[str]) -> str:
    total: Any = linear.intercept
    for index, source in enumerate(sources):
        clipped = graph.apply(
            "Min", graph.apply("Max", source, linear.lows[index]), linear.highs[index]
        )
        filled = graph.apply("Where", graph.apply("IsNaN", source), linear.fills[index], clipped)
        total = graph.apply("Add", total, graph.apply("Mul", filled, linear.weights[index]))
    return total


def _lookup(graph: Graph, lookup: Lookup, sources: list[str]) -> str:
    digits = [
        graph.apply("Where", graph.apply("IsNaN", codes), 0.0, graph.apply("Add", codes, 1.0))
        for codes in sources
    ]
    keys = digits[0]
    for digit in digits[1:]:
        keys = graph.apply("Add", graph.apply("Mul", keys, float(KEY_BASE)), digit)
    return graph.apply(
        "LabelEncoder",
        keys,
        keys_tensor=lookup.keys,
        values_tensor=lookup.values,
        default_tensor=np.array([lookup.default]),
    )
