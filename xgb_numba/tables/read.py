"""The ways into this folder: from whatever the user passes as X to a `Table`.

`read_training` infers a schema from X. `read_like` reads X under a fitted model's schema, and
`read_extending` under that schema with X's new categories added.
"""

from typing import Any

import numpy as np

from xgb_numba.tables.arrays import ArrayTable
from xgb_numba.tables.batched import BatchedTable
from xgb_numba.tables.containers import (
    check_size,
    holds_numbers,
    matrix_table,
    numbers_table,
    open_container,
    split_mask,
)
from xgb_numba.tables.extend import extended_schema
from xgb_numba.tables.frames import (
    Frame,
    array_frame,
    table_frame,
)
from xgb_numba.tables.infer_schema import (
    declared_kinds,
    declared_names,
    matrix_schema,
    training_frame,
)
from xgb_numba.tables.matching import check_width, find_columns
from xgb_numba.tables.merge import merge_schemas
from xgb_numba.tables.new_rows import (
    frame_like,
    matrix_like,
    objects_frame,
    records_table,
    table_like,
    widened,
)
from xgb_numba.tables.records import as_records
from xgb_numba.tables.schema import MAX_ROWS, Schema
from xgb_numba.tables.table import Table
from xgb_numba.tables.values import KINDS

__all__ = ["merge_schemas", "read_extending", "read_like", "read_training"]


def read_training(
    X: Any,
    *,
    missing: Any = np.nan,
    feature_types: Any = None,
    feature_names: Any = None,
    enable_categorical: bool = True,
    allow_empty: bool = False,
) -> Table:
    """`X` under a schema inferred from it. With `allow_empty` it may have no rows."""
    if isinstance(X, Table):
        check_size((X.n_rows, X.schema.n_features), allow_empty)
        return X
    source = open_container(X)
    check_size(source.shape, allow_empty)
    width = source.shape[1]
    kinds = declared_kinds(feature_types, width)
    if feature_names is None and isinstance(source, Frame):
        feature_names = source.names
    names = declared_names(feature_names, width)
    if isinstance(source, Frame):
        return training_frame(source, names, kinds, missing, enable_categorical)
    if not holds_numbers(source):
        frame = array_frame(*split_mask(source), is_text=lambda _: False)
        return training_frame(frame, names, kinds, missing, enable_categorical)
    table = matrix_table(
        source, Schema(kinds or (KINDS[source.dtype.kind],) * width, names), missing
    )
    schema = matrix_schema(table)
    return table if schema is table.schema else matrix_table(source, schema, missing)


def read_like(
    X: Any,
    schema: Schema,
    *,
    missing: Any = np.nan,
    absent_is_missing: bool = False,
    validate_features: bool = True,
) -> Table:
    """New rows for a fitted model, in its order of columns and with its category codes."""
    # A plain array is the commonest input in serving, where each check below would show.
    if type(X) is np.ndarray and schema.is_numeric and X.ndim == 2 and X.dtype.kind == "f":
        n_rows, width = X.shape
        if width == len(schema.kinds) and n_rows <= MAX_ROWS:
            return ArrayTable(X, schema, missing)
    if (records := as_records(X)) is not None:
        return records_table(records, schema, missing)
    if isinstance(X, Table):
        return table_like(X, schema, missing, absent_is_missing, validate_features)
    source = open_container(X)
    if isinstance(source, Frame):
        if source.is_series and schema.n_features > 1:
            raise ValueError(
                f"A series is one column, but the model has {schema.n_features}. For one row of a "
                "pandas frame, pass X.iloc[[row]] and not X.iloc[row]."
            )
        names = source.names if validate_features else None
        return frame_like(source, find_columns(names, source.shape[1], schema), schema, missing)
    check_width(source.shape[1], schema)
    if holds_numbers(source):
        return matrix_like(source, schema, missing, absent_is_missing)
    return frame_like(objects_frame(source, schema), range(schema.n_features), schema, missing)


def read_extending(
    X: Any, earlier: Schema, *, missing: Any = np.nan, absent_is_missing: bool = False
) -> Table:
    """Rows to continue a model on. Their schema is the model's, with any new categories added."""
    schema = _schema_extending(X, earlier, missing, absent_is_missing)
    return read_like(X, schema, missing=missing, absent_is_missing=absent_is_missing)


def _schema_extending(X: Any, earlier: Schema, missing: Any, absent_is_missing: bool) -> Schema:
    if isinstance(X, BatchedTable):
        if X.schema == earlier and X.schema.blank == earlier.blank:
            return earlier  # There is nothing new to find, so a pass over the rows is spared.
        schemas = X.map_batches(
            lambda _, batch: _schema_extending(batch, earlier, missing, absent_is_missing)
        )
        return merge_schemas(schemas, earlier, part_name="batch")
    source = X if isinstance(X, Table) else open_container(X)
    if isinstance(source, Frame):
        frame = source
    elif isinstance(source, Table):
        frame = table_frame(widened(source, earlier))
    else:
        check_width(source.shape[1], earlier)
        if holds_numbers(source):
            frame = table_frame(numbers_table(source, missing, absent_is_missing))
        else:
            frame = objects_frame(source, earlier)
    return extended_schema(frame, earlier, missing)
