"""One row for a fitted model, straight from Python objects.

Reading a column costs microseconds however short it is, which would be most of the time of a
one-row prediction. So plain cells are read here, and only the others are read as columns. Errors
and warnings all come from the columns, so that one row behaves as two do.
"""

import datetime
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xgb_numba.tables.arrays import ArrayTable
from xgb_numba.tables.columns import UNREAD, Column, time_as_seconds
from xgb_numba.tables.schema import Schema
from xgb_numba.tables.text import parse_date
from xgb_numba.tables.values import is_marker

# NumPy reads None as NaN.
_PLAIN_NUMBERS = frozenset({float, int, bool, type(None), np.float64, np.int64})
_PLAIN_LABELS = frozenset({str, int, bool})


def read_row(
    cells: Sequence[Any], schema: Schema, missing: Any, matched_column: Callable[[int], Column]
) -> ArrayTable:
    """`cells` are in the model's order. `matched_column(feature)` reads one the slow way."""
    row = list(cells)
    if is_marker(missing):
        row = [UNREAD if _may_be_marker(cell, missing) else cell for cell in row]
    for feature in schema.n_categories:
        cell = row[feature]
        if type(cell) in _PLAIN_LABELS and feature in schema.labels:
            row[feature] = schema.codes[feature].get(cell, UNREAD)
        elif cell is not None:
            row[feature] = UNREAD
    for feature in schema.temporal:
        row[feature] = _seconds(row[feature], schema, feature)
    if not _PLAIN_NUMBERS.issuperset(map(type, row)):
        for feature, cell in enumerate(row):
            if type(cell) not in _PLAIN_NUMBERS:
                row[feature] = matched_column(feature).floats()[0]
    return ArrayTable(np.array([row], np.float64), schema, np.nan, has_valid_codes=True)


def _may_be_marker(cell: Any, missing: Any) -> bool:
    return type(cell) in _PLAIN_NUMBERS and cell == missing


def _seconds(cell: Any, schema: Schema, feature: int) -> Any:
    """A cell of a column of dates or durations as a number, or else as None or `UNREAD`."""
    if type(cell) is str:
        try:
            cell = parse_date(cell) or UNREAD
        except ValueError:
            return UNREAD
    if cell is None:
        return None
    if type(cell) is not datetime.datetime or schema.kinds[feature] != "instant":
        return UNREAD
    return time_as_seconds(cell) if schema.allows_zone(feature, cell.tzinfo) else UNREAD
