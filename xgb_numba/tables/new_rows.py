"""Each kind of container as a table under a fitted model's schema."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xgb_numba.tables.arrays import ArrayTable
from xgb_numba.tables.batched import BatchedTable
from xgb_numba.tables.columns import Column, object_column
from xgb_numba.tables.containers import matrix_table, numbers_table, split_mask
from xgb_numba.tables.frames import (
    Frame,
    FrameTable,
    array_frame,
    table_frame,
)
from xgb_numba.tables.matching import check_bare_numbers, find_columns, match_column
from xgb_numba.tables.one_row import read_row
from xgb_numba.tables.records import Record, records_like
from xgb_numba.tables.schema import Schema
from xgb_numba.tables.sparse import SparseTable
from xgb_numba.tables.table import Table
from xgb_numba.tables.values import is_marker


def matrix_like(matrix: Any, schema: Schema, missing: Any, absent_is_missing: bool) -> Table:
    if schema.ambiguous or schema.temporal:
        check_bare_numbers(numbers_table(matrix, missing, absent_is_missing), schema)
    return matrix_table(matrix, schema, missing, absent_is_missing)


def frame_like(frame: Frame, positions: Sequence[int], schema: Schema, missing: Any) -> Table:
    def matched(feature: int) -> Column:
        column = frame.column(positions[feature], schema.name(feature))
        return match_column(
            column, schema, feature, missing, frame.is_typed, frame.numbers_are_codes
        )

    # A marker is compared in each column's own type, which a Python object no longer shows.
    if frame.shape[0] == 1 and frame.first_row is not None and not is_marker(missing):
        return read_row(frame.first_row(positions), schema, missing, matched)
    return FrameTable(list(map(matched, range(len(positions)))), schema, frame.shape[0], missing)


def objects_frame(array: np.ndarray, schema: Schema) -> Frame:
    """An array of objects, strings or dates, whose columns are those of a model."""
    frame = array_frame(
        *split_mask(array), is_text=lambda feature: "text" in schema.label_types.get(feature, ())
    )
    columns = [frame.column(feature, schema.name(feature)) for feature in range(schema.n_features)]
    frame.column = lambda position, name: columns[position]
    # Text anywhere shows that the array holds labels. Without any, it is as an array of numbers.
    frame.numbers_are_codes = all(column.labels is None for column in columns)
    return frame


def widened(table: Table, schema: Schema) -> Table:
    is_narrower = table.schema.n_features < schema.n_features
    if isinstance(table, SparseTable) and table.may_be_wider and is_narrower:
        return table.widened(schema.n_features)
    return table


def table_like(
    table: Table, schema: Schema, missing: Any, absent_is_missing: bool, by_name: bool
) -> Table:
    """A table under another schema. `missing` applies unless the table has a marker of its own."""
    if isinstance(table, BatchedTable):
        return table.converted(
            lambda batch: table_like(batch, schema, missing, absent_is_missing, by_name)
        )
    table = widened(table, schema)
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
        matched = matrix_like(matrix, schema, missing, absent_is_missing)
    elif isinstance(table, ArrayTable) and not (own.labels or own.temporal):
        array = table.values if table.mask is None else np.ma.array(table.values, mask=table.mask)
        marker = missing if is_marker(missing) else table.missing
        matched = matrix_like(array if in_order else array[:, positions], schema, marker, False)
    else:
        matched = frame_like(table_frame(table), positions, schema, missing)
    if is_marker(table.missing):
        matched.missing = table.missing
    return matched


def records_table(records: Sequence[Record], schema: Schema, missing: Any) -> Table:
    if len(records) == 1 and (cells := _cells_of(records[0], schema)) is not None:

        def matched(feature: int) -> Column:
            column = object_column([cells[feature]], schema.name(feature))
            return match_column(column, schema, feature, missing, is_typed=False)

        return read_row(cells, schema, missing, matched)
    return frame_like(records_like(records, schema), range(schema.n_features), schema, missing)


def _cells_of(record: Record, schema: Schema) -> list[Any] | None:
    """The model's fields of a record, or None if its keys need a closer look."""
    # A dict of another class, such as a defaultdict, may make up a value for an absent key.
    if schema.names is None or type(record) is not dict:
        return None
    try:
        return list(map(record.__getitem__, schema.names))
    except KeyError:
        return None
