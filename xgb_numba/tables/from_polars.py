"""Columns from polars series."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from xgb_numba.tables.columns import (
    UNREAD,
    Column,
    LazyValues,
    blank_column,
    code_dtype,
    object_column,
    recoded,
    unsupported,
)
from xgb_numba.tables.values import FLOAT64, KINDS

_NUMBER_NAMES = [f"{kind}{bits}" for kind in ("Int", "UInt", "Float") for bits in (8, 16, 32, 64)]
_NUMPY_DTYPES = {
    getattr(pl, name): np.dtype(name.lower()) for name in _NUMBER_NAMES if hasattr(pl, name)
}
_PLAIN_TYPES = {*_NUMPY_DTYPES, pl.Boolean, pl.String, pl.Categorical, pl.Enum}


def polars_column(series: pl.Series, name: str) -> Column:
    type_ = series.dtype
    family = type_.base_type()
    if family in _NUMPY_DTYPES:
        dtype = _NUMPY_DTYPES[family]
        if series.n_chunks() == 1 and not series.has_nulls():
            return Column(KINDS[dtype.kind], series.to_numpy())
        return Column(KINDS[dtype.kind], LazyValues(series, pl.Series.to_numpy, dtype))
    if family is pl.Enum:
        labels = type_.categories.to_list()
        codes = _codes(series).astype(code_dtype(len(labels)))
        return Column("category", codes, labels, is_declared=True, is_ordered=True)
    if family is pl.Boolean:
        return Column("bool", LazyValues(series, _floats, np.dtype(bool)))
    if type_.is_integer():
        return Column("int", LazyValues(series, _floats, FLOAT64))
    if family is pl.Decimal:
        return Column("float", LazyValues(series, _decimals, FLOAT64))
    if family in (pl.Datetime, pl.Date):
        zone = getattr(type_, "time_zone", None)
        return Column("instant", LazyValues(series, pl.Series.to_numpy, FLOAT64), time_zone=zone)
    if family is pl.Duration:
        return Column("duration", LazyValues(series, pl.Series.to_numpy, FLOAT64))
    if family is pl.Time:
        return Column("duration", LazyValues(series, _since_midnight, FLOAT64))
    if series.null_count() == len(series):
        return blank_column(len(series))
    if family is pl.Categorical:
        return _categorical_column(series)
    if family is pl.String:
        labels = series.unique().drop_nulls()
        codes = _codes(series.cast(pl.Enum(labels)))
        return Column("category", codes, labels.to_list(), is_plain_text=True)
    if family is pl.Object:
        return object_column(series.to_list(), name)
    if family.__name__ == "Extension":  # Older releases of polars lack the type.
        from xgb_numba.tables.from_arrow import arrow_column

        return arrow_column(series.to_arrow(), name)
    raise unsupported(name, type_)


def first_row(frame: pl.DataFrame, positions: Sequence[int]) -> list[Any]:
    """Cells as Python objects, with `UNREAD` for any other than numbers and text."""
    is_plain = [type(type_) in _PLAIN_TYPES for type_ in frame.dtypes]
    if all(is_plain):
        row = frame.row(0)
        return [row[position] for position in positions]
    # A date may lie past the year 9999, where Python's own type ends.
    columns = frame.get_columns()
    return [columns[position].item(0) if is_plain[position] else UNREAD for position in positions]


def _codes(series: pl.Series) -> np.ndarray:
    codes = series.to_physical()
    return (codes.cast(pl.Int64).fill_null(-1) if codes.has_nulls() else codes).to_numpy()


def _categorical_column(series: pl.Series) -> Column:
    # The codes index a pool of strings that other columns share, so only those in use count.
    pooled = _codes(series)
    # Each code gets some row that has it. Nulls, whose code is -1, land in a spare last place.
    row_with_code = np.full(int(pooled.max()) + 2, -1)
    row_with_code[pooled] = np.arange(len(pooled))
    row_with_code = row_with_code[:-1]
    in_use = row_with_code >= 0
    labels = series.gather(row_with_code[in_use]).to_list()
    return Column("category", recoded(pooled, in_use.cumsum() - 1, len(labels)), labels)


def _floats(series: pl.Series) -> np.ndarray:
    return series.cast(pl.Float64).to_numpy()


def _decimals(series: pl.Series) -> np.ndarray:
    # Parsing gives the nearest float, which the direct cast can miss.
    return _floats(series.cast(pl.String))


def _since_midnight(series: pl.Series) -> np.ndarray:
    return series.to_physical().cast(pl.Duration("ns")).to_numpy()
