"""From whatever the user passes as X to a `Table`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse

from xgb_numba.tables.arrays import ArrayTable
from xgb_numba.tables.columns import Column
from xgb_numba.tables.extend import extended_schema
from xgb_numba.tables.frames import (
    Frame,
    FrameTable,
    array_frame,
    open_frame,
    series_frame,
    table_frame,
)
from xgb_numba.tables.infer_schema import (
    declared_kinds,
    declared_names,
    matrix_schema,
    training_frame,
)
from xgb_numba.tables.matching import check_bare_numbers, check_width, find_columns, match_column
from xgb_numba.tables.merge import merge_schemas
from xgb_numba.tables.schema import MAX_FEATURES, MAX_ROWS, NUMERIC_KINDS, Schema
from xgb_numba.tables.sparse import SparseTable, read_sparse
from xgb_numba.tables.table import Table
from xgb_numba.tables.values import KINDS, is_marker, refuse_complex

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
        _check_size((X.n_rows, X.schema.n_features), allow_empty)
        return X
    source = _open(X)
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
        return _table_like(X, schema, missing, absent_is_missing, validate_features)
    source = _open(X)
    if isinstance(source, Frame):
        if source.is_series and schema.n_features > 1:
            raise ValueError(
                f"A series is one column, but the model has {schema.n_features}. For one row of a "
                "pandas frame, pass X.iloc[[row]] and not X.iloc[row]."
            )
        names = source.names if validate_features else None
        return _frame_like(source, find_columns(names, source.shape[1], schema), schema, missing)
    check_width(source.shape[1], schema)
    if _holds_numbers(source):
        return _matrix_like(source, schema, missing, absent_is_missing)
    return _frame_like(_objects_frame(source, schema), range(schema.n_features), schema, missing)


def read_extending(
    X: Any, earlier: Schema, *, missing: Any = np.nan, absent_is_missing: bool = False
) -> Table:
    """Rows to continue a model on. Their schema is the model's, with any new categories added."""
    source = X if isinstance(X, Table) else _open(X)
    if isinstance(source, Frame):
        frame = source
    elif isinstance(source, Table):
        frame = table_frame(_widened(source, earlier))
    else:
        check_width(source.shape[1], earlier)
        if _holds_numbers(source):
            frame = table_frame(_as_numbers(source, missing, absent_is_missing))
        else:
            frame = _objects_frame(source, earlier)
    schema = extended_schema(frame, earlier, missing)
    return read_like(X, schema, missing=missing, absent_is_missing=absent_is_missing)


def _open(X: Any) -> Any:
    """`X` as a sparse matrix, a `Frame` or a NumPy array, with rows and columns."""
    source = X if issparse(X) else open_frame(X) or series_frame(X) or _as_array(X)
    _check_shape(source.shape)
    return source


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
        check_bare_numbers(_as_numbers(matrix, missing, absent_is_missing), schema)
    return _matrix(matrix, schema, missing, absent_is_missing)


def _as_numbers(matrix: Any, missing: Any, absent_is_missing: bool) -> Table:
    return _matrix(matrix, Schema((KINDS["f"],) * matrix.shape[1]), missing, absent_is_missing)


def _frame_like(frame: Frame, positions: Sequence[int], schema: Schema, missing: Any) -> Table:
    def matched(feature: int) -> Column:
        column = frame.column(positions[feature], schema.name(feature))
        return match_column(column, schema, feature, missing, frame)

    if frame.shape[0] == 1 and frame.first_row is not None and not is_marker(missing):
        return _row_like(frame.first_row(positions), schema, matched)
    return FrameTable(list(map(matched, range(len(positions)))), schema, frame.shape[0], missing)


def _row_like(cells: Sequence[Any], schema: Schema, matched: Callable[[int], Column]) -> Table:
    """One row from Python objects. Only a cell that is not a plain match is read as a column."""
    row = []
    for feature, (cell, kind) in enumerate(zip(cells, schema.kinds, strict=True)):
        if type(cell) in (float, int, bool) and kind in NUMERIC_KINDS:
            row.append(cell)
        elif type(cell) in (str, int) and cell in schema.codes.get(feature, ()):
            row.append(schema.codes[feature][cell])
        else:
            row.append(matched(feature).floats()[0])
    return ArrayTable(np.array([row], np.float64), schema, np.nan, has_valid_codes=True)


def _objects_frame(array: np.ndarray, schema: Schema) -> Frame:
    """An array of objects, strings or dates, whose columns are those of a model."""
    frame = array_frame(
        *_unmask(array), is_text=lambda feature: "text" in schema.label_types.get(feature, ())
    )
    columns = [frame.column(feature, schema.name(feature)) for feature in range(schema.n_features)]
    frame.column = lambda position, name: columns[position]
    # Text anywhere shows that the array holds labels. Without any, it is as an array of numbers.
    frame.holds_codes = all(column.labels is None for column in columns)
    return frame


def _widened(table: Table, schema: Schema) -> Table:
    is_narrower = table.schema.n_features < schema.n_features
    if isinstance(table, SparseTable) and table.may_be_wider and is_narrower:
        return table.widened(schema.n_features)
    return table


def _table_like(
    table: Table, schema: Schema, missing: Any, absent_is_missing: bool, by_name: bool
) -> Table:
    """A table under another schema. `missing` applies unless the table has a marker of its own."""
    table = _widened(table, schema)
    own = table.schema
    if is_marker(table.missing):
        missing = np.nan
    if isinstance(table, SparseTable):
        if absent_is_missing and table.fill == 0:
            table = SparseTable(table.matrix, own, np.nan, table.missing)
        absent_is_missing = table.fill != 0
    if (own is schema or own == schema) and not is_marker(missing):
        return table
    positions = find_columns(own.names if by_name else None, own.n_features, schema)
    in_order = isinstance(positions, range)
    if isinstance(table, SparseTable) and not own.labels:
        matrix = table.matrix if in_order else table.matrix[:, positions]
        matched = _matrix_like(matrix, schema, missing, absent_is_missing)
    elif isinstance(table, ArrayTable) and not (own.labels or own.temporal):
        array = table.values if table.mask is None else np.ma.array(table.values, mask=table.mask)
        marker = missing if is_marker(missing) else table.missing
        matched = _matrix_like(array if in_order else array[:, positions], schema, marker, False)
    else:
        matched = _frame_like(table_frame(table), positions, schema, missing)
    if is_marker(table.missing):
        matched.missing = table.missing
    return matched
