"""From whatever the user passes as X to a `Table`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse

from xgb_numba.tables.arrays import ArrayTable
from xgb_numba.tables.columns import Column
from xgb_numba.tables.frames import Frame, FrameTable, array_frame, open_frame
from xgb_numba.tables.infer_schema import (
    declared_kinds,
    declared_names,
    matrix_schema,
    training_frame,
)
from xgb_numba.tables.matching import check_bare_numbers, check_width, find_columns, match_column
from xgb_numba.tables.schema import MAX_FEATURES, MAX_ROWS, NUMERIC_KINDS, Schema, merge_schemas
from xgb_numba.tables.sparse import SparseTable, read_sparse
from xgb_numba.tables.table import Table
from xgb_numba.tables.values import KINDS, refuse_complex

__all__ = ["merge_schemas", "read_like", "read_training"]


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
        _check_size((X.n_rows, X.schema.n_features), allow_empty)
        return X
    source = X if issparse(X) else open_frame(X) or _as_array(X)
    _check_shape(source.shape)
    _check_size(source.shape, allow_empty)
    width = source.shape[1]
    kinds = declared_kinds(feature_types, width)
    if feature_names is None and isinstance(source, Frame):
        feature_names = source.names
    names = declared_names(feature_names, width)
    if isinstance(source, Frame):
        return training_frame(source, names, kinds, missing, enable_categorical)
    if not _holds_numbers(source):
        frame = array_frame(*_unmask(source), is_text=lambda _: False)
        return training_frame(frame, names, kinds, missing, enable_categorical)
    table = _matrix(source, Schema(kinds or (KINDS[source.dtype.kind],) * width, names), missing)
    schema = matrix_schema(table)
    return table if schema is table.schema else _matrix(source, schema, missing)


def read_like(
    X: Any,
    schema: Schema,
    *,
    missing: Any = np.nan,
    absent_is_missing: bool = False,
    validate_features: bool = True,
) -> Table:
    """New rows for a fitted model, in its order of columns and with its category codes."""
    if type(X) is np.ndarray and schema.is_numeric and X.ndim == 2 and X.dtype.kind == "f":
        n_rows, width = X.shape
        if width == len(schema.kinds) and n_rows <= MAX_ROWS:
            return ArrayTable(X, schema, missing)
    if isinstance(X, Table):
        return _table_like(X, schema, absent_is_missing, validate_features)
    source = X if issparse(X) else open_frame(X) or _as_array(X)
    _check_shape(source.shape)
    if isinstance(source, Frame):
        names = source.names if validate_features else None
        return _frame_like(source, find_columns(names, source.shape[1], schema), schema, missing)
    check_width(source.shape[1], schema)
    if _holds_numbers(source):
        return _matrix_like(source, schema, missing, absent_is_missing)
    return _objects_like(source, schema, missing)


def _as_array(X: Any) -> np.ndarray:
    if isinstance(X, np.ma.MaskedArray):
        return X
    array = np.asarray(X)
    if array.dtype.kind in "SU" and isinstance(X, list | tuple):
        # NumPy turns the numbers into text if they share a list with some.
        return np.array(X, object)
    return array


def _unmask(array: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    mask = np.ma.getmask(array)
    return np.asarray(array), None if mask is np.ma.nomask else np.asarray(mask)


def _holds_numbers(matrix: Any) -> bool:
    refuse_complex(matrix.dtype, "X")
    return KINDS.get(matrix.dtype.kind) in NUMERIC_KINDS


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but it has shape {shape}. Reshape your data: "
            "X.reshape(-1, 1) makes one feature, and X.reshape(1, -1) makes one row."
        )
    if shape[0] > MAX_ROWS:
        raise ValueError(f"X has {shape[0]:,} rows; the limit is {MAX_ROWS:,}.")
    if shape[1] > MAX_FEATURES:
        raise ValueError(f"X has {shape[1]:,} features; the limit is {MAX_FEATURES:,}.")


def _check_size(shape: tuple[int, ...], allow_empty: bool) -> None:
    # The wording is scikit-learn's, which its estimator checks look for.
    if shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if shape[0] == 0 and not allow_empty:
        raise ValueError(f"X has 0 sample(s) (shape={shape}) while a minimum of 1 is required.")


def _matrix(matrix: Any, schema: Schema, missing: Any, absent_is_missing: bool = False) -> Table:
    if issparse(matrix):
        return read_sparse(matrix, schema, missing, absent_is_missing)
    values, mask = _unmask(matrix)
    return ArrayTable(values, schema, missing, mask)


def _matrix_like(matrix: Any, schema: Schema, missing: Any, absent_is_missing: bool) -> Table:
    if schema.ambiguous or schema.temporal:
        as_numbers = Schema((KINDS["f"],) * schema.n_features)
        check_bare_numbers(_matrix(matrix, as_numbers, missing, absent_is_missing), schema)
    return _matrix(matrix, schema, missing, absent_is_missing)


def _frame_like(
    frame: Frame, positions: Sequence[int], schema: Schema, missing: Any, bare: bool = False
) -> Table:
    def matched(feature: int) -> Column:
        column = frame.column(positions[feature], schema.name(feature))
        return match_column(column, schema, feature, missing, bare)

    if frame.shape[0] == 1 and frame.first_row is not None and missing != missing:
        return _row_like(frame.first_row(), positions, schema, matched)
    return FrameTable(list(map(matched, range(len(positions)))), schema, frame.shape[0])


def _row_like(
    cells: Any, positions: Sequence[int], schema: Schema, matched: Callable[[int], Column]
) -> Table:
    """One row from Python objects. Only a cell that is not a plain match is read as a column."""
    row = []
    for feature, (position, kind) in enumerate(zip(positions, schema.kinds, strict=True)):
        cell = cells[position]
        if type(cell) in (float, int, bool) and kind in NUMERIC_KINDS:
            row.append(cell)
        elif type(cell) in (str, int) and cell in schema.codes.get(feature, ()):
            row.append(schema.codes[feature][cell])
        else:
            row.append(matched(feature).floats()[0])
    return ArrayTable(np.array([row], np.float64), schema, np.nan, has_valid_codes=True)


def _objects_like(array: np.ndarray, schema: Schema, missing: Any) -> Table:
    frame = array_frame(
        *_unmask(array), is_text=lambda feature: "text" in schema.label_types.get(feature, ())
    )
    columns = [frame.column(feature, schema.name(feature)) for feature in range(schema.n_features)]
    # Text anywhere shows that the array holds labels. Without any, it is as an array of numbers.
    bare = all(column.labels is None for column in columns)
    frame.column = lambda position, _: columns[position]
    return _frame_like(frame, range(len(columns)), schema, missing, bare)


def _table_like(table: Table, schema: Schema, absent_is_missing: bool, by_name: bool) -> Table:
    """A table under another schema. It keeps its own idea of which values are missing."""
    own = table.schema
    if isinstance(table, SparseTable):
        if absent_is_missing and table.fill == 0:
            table = SparseTable(table.matrix, own, np.nan)
        absent_is_missing = table.fill != 0
    if own is schema or own == schema:
        return table
    positions = find_columns(own.names if by_name else None, own.n_features, schema)
    in_order = isinstance(positions, range)
    if isinstance(table, SparseTable) and not own.labels:
        matrix = table.matrix if in_order else table.matrix[:, positions]
        return _matrix_like(matrix, schema, np.nan, absent_is_missing)
    if isinstance(table, ArrayTable) and not (own.labels or own.temporal):
        array = table.values if table.mask is None else np.ma.array(table.values, mask=table.mask)
        return _matrix_like(
            array if in_order else array[:, positions], schema, table.missing, False
        )
    frame = Frame((table.n_rows, own.n_features), None, lambda at, _: _table_column(table, at))
    return _frame_like(frame, positions, schema, np.nan, bare=own.names is None and not own.labels)


def _table_column(table: Table, feature: int) -> Column:
    if isinstance(table, FrameTable):
        return table.parts[feature]
    kind, values = table.schema.kinds[feature], table.columns(np.array([feature]))[0]
    if kind != "category":
        return Column(kind, values)
    codes = np.nan_to_num(values, nan=-1).astype(np.int32)
    return Column(kind, codes, table.schema.labels.get(feature), is_declared=True)
