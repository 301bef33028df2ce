"""Data frames: finding their columns, and reading those as a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from narwhals import dependencies as libraries

from xgb_numba.tables.columns import Column, numpy_column
from xgb_numba.tables.schema import Schema
from xgb_numba.tables.table import Table
from xgb_numba.tables.text import text_as_numbers
from xgb_numba.tables.values import FLOAT32, FLOAT64, KINDS


class FrameTable(Table):
    """A table whose columns each keep their own type until they are read."""

    def __init__(self, parts: list[Column], schema: Schema, n_rows: int, missing: Any) -> None:
        self.parts = parts
        self.schema = schema
        self.n_rows = n_rows
        self.missing = missing
        self.dtype = FLOAT32 if all(part.dtype == FLOAT32 for part in parts) else FLOAT64

    def block(self, start: int, stop: int, features: np.ndarray | None = None) -> np.ndarray:
        rows = range(self.n_rows)[start:stop]
        parts = self.parts if features is None else [self.parts[index] for index in features]
        out = np.empty((len(parts), len(rows)), self.dtype)
        span = slice(rows.start, rows.start + len(rows))
        for part, column in zip(parts, out, strict=True):
            part.read(span, column)
        return out.T

    def columns(self, features: np.ndarray) -> np.ndarray:
        return self.block(0, self.n_rows, features).T

    def take(self, rows: np.ndarray) -> FrameTable:
        parts = [part.take(rows) for part in self.parts]
        return FrameTable(parts, self.schema, len(parts[0].values), self.missing)


@dataclass(slots=True)
class Frame:
    """Columns that are converted only when asked for, so that unused ones may hold anything."""

    shape: tuple[int, int]
    names: tuple[str, ...] | None
    # Gives the column at a position. Its second argument is the name to use in errors.
    column: Callable[[int, str], Column]
    # The first row's cells at some positions, as Python objects, of which any may be `UNREAD`.
    first_row: Callable[[Sequence[int]], Sequence[Any]] | None = None
    # Whether the container gives each column a type. If not, text may be its way to hold numbers.
    is_typed: bool = True
    # Whether numbers in a categorical column are the model's codes, rather than its labels.
    numbers_are_codes: bool = False
    is_series: bool = False


def open_frame(X: Any) -> Frame | None:
    """`X` as a frame, or None if it is not one."""
    if isinstance(X, nw.DataFrame | nw.LazyFrame):
        X = X.to_native()
    if libraries.is_pandas_dataframe(X):
        return _pandas_frame(X)
    if libraries.is_polars_dataframe(X):
        return _polars_frame(X)
    pyarrow = libraries.get_pyarrow()
    if pyarrow is not None and isinstance(X, pyarrow.Table | pyarrow.RecordBatch):
        return _arrow_frame(X)
    if isinstance(X, np.ndarray | list | tuple):
        return None
    other = nw.from_native(X, pass_through=True)
    if isinstance(other, nw.LazyFrame):
        raise TypeError(f"A lazy frame ({type(X).__name__}) must be collected first.")
    if isinstance(other, nw.DataFrame):
        return _arrow_frame(other.to_arrow())
    return None


def series_frame(X: Any) -> Frame | None:
    """A pandas, polars or pyarrow series as a frame of one column, or None if `X` is not one."""
    if isinstance(X, nw.Series):
        X = X.to_native()
    name = getattr(X, "name", None)
    if (column := series_column(X, str(name or "X"))) is None:
        return None
    names = None if name is None or name == "" else (str(name),)
    return Frame((len(X), 1), names, lambda position, name: column, is_series=True)


def series_column(series: Any, name: str) -> Column | None:
    """A pandas, polars or pyarrow series as a column, or None if it is none of them."""
    if isinstance(series, nw.Series | nw.DataFrame):
        series = series.to_native()
    if libraries.is_pandas_series(series):
        from xgb_numba.tables.from_pandas import pandas_column

        return pandas_column(series.array, name)
    if libraries.is_polars_series(series):
        from xgb_numba.tables.from_polars import polars_column

        return polars_column(series, name)
    pyarrow = libraries.get_pyarrow()
    if pyarrow is not None and isinstance(series, pyarrow.Array | pyarrow.ChunkedArray):
        from xgb_numba.tables.from_arrow import arrow_column

        return arrow_column(series, name)
    return None


def array_frame(
    values: np.ndarray, mask: np.ndarray | None, is_text: Callable[[int], bool]
) -> Frame:
    """The columns of an array of objects, strings or dates.

    An array of strings has no other way to hold numbers, so a column that spells numbers is
    read as numbers, unless `is_text` says otherwise of its position.
    """

    def column(position: int, name: str) -> Column:
        cells = values[:, position]
        if mask is not None:
            cells = cells.copy() if cells.dtype.kind in KINDS else cells.astype(object)
            cells[mask[:, position]] = None
        column = numpy_column(cells, name)
        if values.dtype.kind in "SUT" and not is_text(position):
            return text_as_numbers(column, name) or column
        return column

    return Frame(values.shape, None, column, is_typed=False)


def table_frame(table: Table) -> Frame:
    """A table that has been read already, as a frame to read again."""
    own = table.schema
    return Frame(
        (table.n_rows, own.n_features),
        own.names,
        lambda position, name: table_column(table, position),
        numbers_are_codes=own.names is None and not own.labels and not _has_parsed_text(table),
    )


def _has_parsed_text(table: Table) -> bool:
    return isinstance(table, FrameTable) and any(part.text is not None for part in table.parts)


def table_column(table: Table, feature: int) -> Column:
    if isinstance(table, FrameTable):
        return table.parts[feature]
    schema = table.schema
    kind, values = schema.kinds[feature], table.columns(np.array([feature]))[0]
    if kind != "category":
        return Column(kind, values, time_zone=schema.time_zones.get(feature))
    codes = np.nan_to_num(values, nan=-1).astype(np.int32)
    return Column(
        kind,
        codes,
        schema.labels.get(feature),
        is_declared=feature not in schema.text_rows,
        is_plain_text=feature in schema.text_rows,
        is_ordered=feature in schema.ordered,
    )


def _pandas_frame(X: Any) -> Frame:
    from xgb_numba.tables.from_pandas import first_cell, pandas_column

    names = X.columns.tolist()
    if X.columns.nlevels > 1:
        names = [" ".join(map(str, levels)) for levels in names]
    # The public ways to a column build a Series, which costs ten times as much as the rest.
    array = X._get_column_array
    return Frame(
        X.shape,
        tuple(map(str, names)),
        lambda position, name: pandas_column(array(position), name),
        lambda positions: [first_cell(array(position)) for position in positions],
    )


def _polars_frame(X: Any) -> Frame:
    from xgb_numba.tables.from_polars import first_row, polars_column

    return Frame(
        X.shape,
        tuple(X.columns),
        lambda position, name: polars_column(X.to_series(position), name),
        lambda positions: first_row(X, positions),
    )


def _arrow_frame(X: Any) -> Frame:
    from xgb_numba.tables.from_arrow import arrow_column, first_cell

    return Frame(
        X.shape,
        tuple(X.schema.names),
        lambda position, name: arrow_column(X.column(position), name),
        lambda positions: [first_cell(X.column(position)) for position in positions],
    )
