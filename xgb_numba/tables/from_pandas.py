"""Columns from the arrays behind pandas series."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from xgb_numba.tables.columns import UNREAD, Column, LazyValues, numpy_column
from xgb_numba.tables.values import KINDS, float_dtype

_NULLABLE = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)


def pandas_column(array: Any, name: str) -> Column:
    if isinstance(array, np.ndarray):
        if array.dtype.kind == "O" and pd.api.types.infer_dtype(array) == "string":
            return _text_column(array)
        return numpy_column(array, name)
    dtype = array.dtype
    if isinstance(array, pd.Categorical):
        return Column(
            "category", array.codes, dtype.categories, is_declared=True, is_ordered=dtype.ordered
        )
    if isinstance(dtype, pd.StringDtype):
        return _text_column(array)
    if isinstance(array, _NULLABLE):
        return Column(KINDS[dtype.kind], LazyValues(array, _unmasked, dtype.numpy_dtype))
    if isinstance(dtype, pd.DatetimeTZDtype):
        return Column("instant", array.view(dtype.base), time_zone=str(dtype.tz))
    if isinstance(dtype, pd.PeriodDtype):
        return Column("instant", np.asarray(array.to_timestamp()))
    if isinstance(dtype, pd.ArrowDtype):
        from xgb_numba.tables.from_arrow import arrow_column

        return arrow_column(array.__arrow_array__(), name)
    if isinstance(dtype, pd.SparseDtype) and dtype.kind in "biuf":
        fill = np.nan if pd.isna(array.fill_value) else array.fill_value
        entries = _SparseRows(array.sp_index.to_int_index().indices, array.sp_values, fill)
        return Column(KINDS[dtype.kind], LazyValues(range(len(array)), entries, dtype.subtype))
    return pandas_column(np.asarray(array), name)


def first_cell(array: Any) -> object:
    """The first value as a Python object, or `UNREAD` if there is no quick way to it."""
    if type(array) is np.ndarray:
        return array.item(0) if array.dtype.kind in "fiubO" else UNREAD
    if type(array) is pd.Categorical:
        code = array.codes.item(0)
        cell = None if code < 0 else array.dtype.categories.array[code]
    elif array.dtype.kind in "mM":
        return UNREAD  # Python's own types may be too small for it.
    else:
        cell = array[0]
    return cell.item() if isinstance(cell, np.number | np.bool_) else cell


def _text_column(array: Any) -> Column:
    codes, labels = pd.factorize(array)
    return Column("category", codes, labels, is_plain_text=True)


def _unmasked(array: Any) -> np.ndarray:
    return array.to_numpy(float_dtype(array.dtype.numpy_dtype), na_value=np.nan)


@dataclass(slots=True)
class _SparseRows:
    """A sparse column. Slicing pandas' own would visit every entry for each block of rows."""

    rows: np.ndarray
    values: np.ndarray
    fill: float

    def __call__(self, rows: range) -> np.ndarray:
        # Bounds of another type would make NumPy convert every stored row number.
        bounds = np.array([rows.start, rows.stop], self.rows.dtype)
        first, last = self.rows.searchsorted(bounds)
        out = np.full(len(rows), self.fill, float_dtype(self.values.dtype))
        out[self.rows[first:last] - rows.start] = self.values[first:last]
        return out
