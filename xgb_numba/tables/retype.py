"""A table that has been read already, under other `feature_types`."""

from dataclasses import replace
from typing import Any

from xgb_numba.tables.batched import BatchedTable, refuse
from xgb_numba.tables.columns import Column
from xgb_numba.tables.frames import table_column, table_frame
from xgb_numba.tables.infer_schema import declared_kinds, matrix_schema, training_frame
from xgb_numba.tables.schema import Schema
from xgb_numba.tables.sparse import SparseTable
from xgb_numba.tables.table import Table
from xgb_numba.tables.values import KINDS


def retyped(table: Table, feature_types: Any) -> Table:
    """With None, a column that was only declared to hold codes holds numbers again."""
    schema = table.schema
    kinds = declared_kinds(feature_types, schema.n_features)
    if isinstance(table, BatchedTable):
        refuse("Setting feature_types")
    if isinstance(table, SparseTable) and not schema.labels:
        declared = Schema(kinds or (KINDS["f"],) * schema.n_features, schema.names)
        return table.under(matrix_schema(table.under(declared)))

    def as_given(feature: int, name: str) -> Column:
        column = table_column(table, feature)
        if column.kind == "category" and column.labels is None:
            return Column("float", column.floats())
        is_declared_category = kinds is not None and kinds[feature] == "category"
        return column.text if is_declared_category and column.text else column

    frame = replace(table_frame(table), column=as_given)
    return training_frame(frame, schema.names, kinds, table.missing, enable_categorical=True)
