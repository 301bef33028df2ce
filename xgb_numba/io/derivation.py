"""A model's derived columns, as the header holds them. `docs/model-files.md` has the format."""

import dataclasses
from typing import Any, get_args

import numpy as np

from xgb_numba.io.fields import get, get_array, get_list, require
from xgb_numba.model.derived import Derivation, DerivedColumn, Linear, Lookup, Operation, Pair
from xgb_numba.tables.schema import Schema

# XGBoost would take the derived columns for missing values, and say nothing. So the file names a
# booster that it does not know, and it quotes this name as it refuses.
DERIVED_BOOSTER = "xgb_numba_derived_columns"

_KINDS = {Pair: "pair", Linear: "linear", Lookup: "lookup"}


def write_derivation(derivation: Derivation) -> dict[str, Any]:
    columns = [_write_column(column) for column in derivation.columns]
    return {"columns": columns, "inputs_have_names": derivation.inputs_have_names}


def _write_column(column: DerivedColumn) -> dict[str, Any]:
    fields = dataclasses.asdict(column).items()
    return {
        "kind": _KINDS[type(column)],
        **{name: np.array(each).tolist() for name, each in fields},
    }


def read_derivation(block: dict[str, Any] | None) -> Derivation | None:
    """It has yet to be checked."""
    if block is None:
        return None
    columns = tuple(map(_read_column, get_list(block, "columns", dict)))
    return Derivation(columns, get(block, "inputs_have_names", bool))


def _read_column(block: dict[str, Any]) -> DerivedColumn:
    def arrays(*names: str) -> list[np.ndarray]:
        return [get_array(block, name, np.float64) for name in names]

    kind, sources = get(block, "kind", str), tuple(get_list(block, "sources", int))
    if kind == "pair":
        return Pair(sources, get(block, "operation", str), get(block, "factor", float))
    if kind == "linear":
        weights, lows, highs, fills = arrays("weights", "lows", "highs", "fills")
        return Linear(sources, weights, lows, highs, fills, get(block, "intercept", float))
    require(kind == "lookup", "a derived column is of an unknown kind")
    keys, values = arrays("keys", "values")
    return Lookup(sources, keys, values, get(block, "default", float))


def check_derivation(derivation: Derivation, schema: Schema) -> None:
    n_inputs = schema.n_features - len(derivation.columns)
    require(n_inputs > 0 and schema.names is not None, "its derived columns lack inputs or names")
    require(set(schema.kinds[n_inputs:]) == {"float"}, "its derived columns must hold numbers")
    for position, column in enumerate(derivation.columns, n_inputs):
        require(
            all(0 <= source < position for source in column.sources),
            "a derived column reads one that does not come before it",
        )
        require(_is_well_formed(column, schema), "a derived column is malformed")


def _is_well_formed(column: DerivedColumn, schema: Schema) -> bool:
    n_sources = len(column.sources)
    if isinstance(column, Pair):
        return n_sources == 2 and column.operation in get_args(Operation)
    if isinstance(column, Linear):
        arrays = column.weights, column.lows, column.highs, column.fills
        return n_sources > 0 and all(len(array) == n_sources for array in arrays)
    return (
        n_sources in (1, 2)
        and all(source in schema.n_categories for source in column.sources)
        and len(column.keys) == len(column.values) > 0
        and bool((column.keys[:-1] < column.keys[1:]).all())
    )
