"""Columns that a model computes from the user's own before its trees read them.

They follow the user's columns in the model's schema, and each may read any column before it. All
arithmetic is in float64, in a fixed order, so a row's values do not depend on its neighbours.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from xgb_numba.tables.schema import MAX_CATEGORIES, Schema
from xgb_numba.tables.table import Table

# A lookup's key has a digit in this base for each source: 0 if it is missing, or its code plus 1.
KEY_BASE = MAX_CATEGORIES + 1

Operation = Literal["sum", "product", "share"]


@dataclass(frozen=True, eq=False)
class Pair:
    """With b as the second source times `factor`, this is a + b, a * b or a / (a + b)."""

    sources: tuple[int, ...]
    operation: Operation
    factor: float

    def compute(self, values: Sequence[np.ndarray]) -> np.ndarray:
        with np.errstate(all="ignore"):  # A result that is undefined counts as missing.
            a, b = values[0], values[1] * self.factor
            if self.operation == "sum":
                return a + b
            return a * b if self.operation == "product" else a / (a + b)


@dataclass(frozen=True, eq=False)
class Linear:
    """A weighted sum. Each source is clipped to its range, or takes its fill if it is missing."""

    sources: tuple[int, ...]
    weights: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    fills: np.ndarray
    intercept: float

    def compute(self, values: Sequence[np.ndarray]) -> np.ndarray:
        terms = np.clip(values, self.lows[:, None], self.highs[:, None])
        np.copyto(terms, self.fills[:, None], where=np.isnan(terms))
        terms *= self.weights[:, None]
        total = np.full(terms.shape[1], self.intercept)
        for term in terms:  # NumPy's own sum would add in an order that depends on the shape.
            total += term
        return total


@dataclass(frozen=True, eq=False)
class Lookup:
    """A number for each category of one source, or for each pair of categories of two."""

    sources: tuple[int, ...]
    keys: np.ndarray  # whole numbers in float64, ascending
    values: np.ndarray
    default: float  # for any other key

    def compute(self, values: Sequence[np.ndarray]) -> np.ndarray:
        keys = lookup_keys(values)
        places = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.values[places], self.default)


def lookup_keys(codes: Sequence[np.ndarray]) -> np.ndarray:
    keys = np.zeros(len(codes[0]))
    for column in codes:
        keys = keys * KEY_BASE + np.where(np.isnan(column), 0, column + 1)
    return keys


DerivedColumn = Pair | Linear | Lookup


@dataclass(frozen=True, eq=False)
class Derivation:
    columns: tuple[DerivedColumn, ...]
    # Derived columns always have names, so the schema calls nameless inputs "f0", "f1" and so on.
    inputs_have_names: bool

    def input_schema(self, schema: Schema) -> Schema:
        """From the schema that the trees read, that of the user's table."""
        n_inputs = schema.n_features - len(self.columns)
        names = schema.names[:n_inputs] if schema.names and self.inputs_have_names else None
        return dataclasses.replace(schema, kinds=schema.kinds[:n_inputs], names=names)

    def credit_inputs(self, scores: np.ndarray) -> np.ndarray:
        """From a score for every column, one for each input: sources share a column's equally."""
        scores = scores.copy()
        n_inputs = len(scores) - len(self.columns)
        for position, column in reversed(list(enumerate(self.columns, n_inputs))):
            scores[list(column.sources)] += scores[position] / len(column.sources)
        return scores[:n_inputs]


class DerivedTable(Table):
    """The user's table, followed by derived columns that are computed as rows are read."""

    dtype = np.dtype(np.float64)

    def __init__(self, inputs: Table, derived: Sequence[DerivedColumn], schema: Schema) -> None:
        self.inputs, self.derived, self.schema = inputs, derived, schema
        self.n_rows = inputs.n_rows

    def block(self, start: int, stop: int, features: np.ndarray | None = None) -> np.ndarray:
        inputs = self.inputs.block(start, stop)
        n_rows, n_inputs = inputs.shape
        columns = np.empty((self.schema.n_features, n_rows))
        columns[:n_inputs] = inputs.T
        for position, column in enumerate(self.derived, n_inputs):
            columns[position] = column.compute([columns[source] for source in column.sources])
        return (columns if features is None else columns[features]).T

    def columns(self, features: np.ndarray) -> np.ndarray:
        return self.block(0, self.n_rows, features).T

    def take(self, rows: np.ndarray) -> DerivedTable:
        return DerivedTable(self.inputs.take(rows), self.derived, self.schema)
