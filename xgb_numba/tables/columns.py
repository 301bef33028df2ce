"""One column of a frame, in a form that no longer depends on the library that held it."""

import datetime
import decimal
import numbers
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xgb_numba.tables.schema import Kind
from xgb_numba.tables.values import (
    FLOAT32,
    KINDS,
    float_dtype,
    mark_missing,
    refuse_complex,
    seconds,
)

SCAN_ROWS = 2**16
_REAL = (numbers.Real, decimal.Decimal, np.bool_)
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


@dataclass(slots=True)
class Converted:
    """Stands for an array that would be a copy, and converts only the slice that is asked for."""

    source: Any
    convert: Callable[[Any], np.ndarray]
    dtype: np.dtype  # of the values in the source, nulls aside

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.convert(self.source[rows])


@dataclass(slots=True)
class Column:
    kind: Kind
    # Null is NaN or NaT. A category's values are integer codes, with -1 for null.
    values: np.ndarray | Converted
    labels: Sequence[Any] | None = None
    # Whether the codes come from the column's type, and so do not depend on its rows.
    is_declared: bool = False
    time_zone: str | None = None
    # A value that is missing, beside the nulls.
    marker: float | None = None

    @property
    def dtype(self) -> np.dtype:
        return FLOAT32 if self.kind == "category" else float_dtype(self.values.dtype)

    def read(self, rows: slice, out: np.ndarray) -> None:
        part = self.values[rows]
        out[:] = seconds(part) if part.dtype.kind in "mM" else part
        marker = -1 if self.kind == "category" else self.marker
        mark_missing(out, marker)

    def floats(self, start: int = 0, stop: int = sys.maxsize) -> np.ndarray:
        stop = min(stop, len(self.values))
        out = np.empty(stop - start)
        self.read(slice(start, stop), out)
        return out

    def is_blank(self) -> bool:
        """Whether every row is missing. The first row nearly always settles it."""
        n_rows = len(self.values)
        if n_rows and not np.isnan(self.floats(0, 1)[0]):
            return False
        starts = range(0, n_rows, SCAN_ROWS)
        return all(np.isnan(self.floats(start, start + SCAN_ROWS)).all() for start in starts)


def blank_column(n_rows: int) -> Column:
    return Column("float", np.broadcast_to(np.float32(np.nan), n_rows))


def unsupported(name: str, dtype: Any) -> TypeError:
    return TypeError(
        f"Column {name!r} has type {dtype}, which is not numbers, text, categories, dates or "
        "durations."
    )


def code_dtype(n_categories: int) -> np.dtype:
    return np.min_scalar_type(-n_categories - 1)


def recoded(codes: Any, new_codes: Any, n_categories: int) -> np.ndarray:
    """`new_codes[codes]`, with -1 kept as it is."""
    lookup = np.empty(len(new_codes) + 1, code_dtype(n_categories))
    lookup[:-1] = new_codes
    lookup[-1] = -1
    return lookup[codes]


def plain_labels(labels: Any) -> list[Any]:
    """Labels as a model file can hold them. Intervals, dates and the like go by their text."""
    return list(map(_plain_label, labels.tolist() if hasattr(labels, "tolist") else labels))


def _plain_label(label: Any) -> Any:
    if type(label) in (str, int, float, bool):
        return label
    if isinstance(label, np.number | np.bool_):
        return label.item()
    return str.__str__(label) if isinstance(label, str) else str(label)


def numpy_column(values: np.ndarray, name: str) -> Column:
    kind = KINDS.get(values.dtype.kind)
    if kind is not None:
        return Column(kind, values)
    refuse_complex(values.dtype, f"column {name!r}")
    if values.dtype.kind == "S":
        values = values.astype(str)
    return object_column(values.tolist(), name)


def object_column(items: list[Any], name: str) -> Column:
    """A column from Python objects, which must all be of one family, nulls aside."""
    types = set(map(type, items))
    if not (types <= {str, type(None)} or types <= {float, int, bool, type(None)}):
        items = _nulls_as_none(items)
        types = set(map(type, items))
    types.discard(type(None))
    if not types:
        return blank_column(len(items))

    def all_are(*family: type) -> bool:
        return all(issubclass(type_, family) for type_ in types)

    if all_are(str):
        labels = list(set(items) - {None})
        positions: dict[Any, int] = {label: code for code, label in enumerate(labels)} | {None: -1}
        codes = np.fromiter(map(positions.__getitem__, items), np.int32, len(items))
        return Column("category", codes, labels)
    if all_are(datetime.date, np.datetime64):
        return Column("instant", np.array(list(map(_seconds, items))))
    if all_are(datetime.timedelta, np.timedelta64) or all_are(datetime.time):
        return Column("duration", np.array(list(map(_seconds, items))))
    if all_are(*_REAL):
        values = np.array(items, np.float32 if all_are(np.float32) else np.float64)
        if all_are(bool, np.bool_):
            return Column("bool", values)
        return Column("int" if all_are(numbers.Integral) else "float", values)
    raise TypeError(
        f"Column {name!r} holds {' and '.join(sorted(type_.__name__ for type_ in types))}, but a "
        "column of this argument must be all strings, all numbers, all dates or all durations."
    )


def _nulls_as_none(items: list[Any]) -> list[Any]:
    pandas = sys.modules.get("pandas")
    null_types = {type(np.ma.masked)} | ({type(pandas.NA), type(pandas.NaT)} if pandas else set())
    has_nan = (float, np.floating, decimal.Decimal, np.datetime64, np.timedelta64)
    return [
        None if type(item) in null_types or (isinstance(item, has_nan) and item != item) else item
        for item in items
    ]


def _seconds(item: Any) -> float:
    """One date, time or duration, rounded as `seconds` rounds it."""
    if item is None:
        return np.nan
    item = getattr(item, "asm8", item)  # pandas' scalars have nanoseconds
    if isinstance(item, np.generic):
        return seconds(np.array([item]))[0]
    if isinstance(item, datetime.time):
        item = datetime.datetime.combine(_EPOCH, item)
    if isinstance(item, datetime.datetime):
        item = item.replace(tzinfo=item.tzinfo or datetime.UTC) - _EPOCH
    elif isinstance(item, datetime.date):
        item = item - _EPOCH.date()
    return item.days * 86400 + item.seconds + item.microseconds / 1e6
