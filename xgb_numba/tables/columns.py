"""One column of a frame, in a form that no longer depends on the library that held it."""

import datetime
import decimal
import numbers
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xgb_numba.tables.messages import listed
from xgb_numba.tables.schema import Kind
from xgb_numba.tables.values import (
    FLOAT32,
    KINDS,
    float_dtype,
    mark_missing,
    refuse_complex,
    seconds,
)

BLANK_SCAN_ROWS = 2**16
# Stands for a cell that has no quick form as a Python object, and must be read as a column.
UNREAD = object()
_REAL = (numbers.Real, decimal.Decimal, np.bool_)
_PLAIN_TYPES = frozenset({str, int, float, bool})
_FEW_LABELS = 16
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


@dataclass(slots=True)
class LazyValues:
    """Stands for an array that would be a copy, and converts only the slice that is asked for."""

    source: Any
    convert: Callable[[Any], np.ndarray]
    # This is the type of the values in the source, whose nulls may make the slices floats.
    dtype: np.dtype

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.convert(self.source[rows])


@dataclass(slots=True)
class Column:
    """Numbers, times, or the codes of categories. Only categories may have labels."""

    kind: Kind
    # Null is NaN or NaT. A category's values are integer codes, with -1 for null.
    values: np.ndarray | LazyValues
    labels: Sequence[Any] | None = None
    # Whether the codes come from the column's type, and so do not depend on its rows.
    is_declared: bool = False
    # Whether the labels came as strings in no categorical type, and so may spell something else.
    is_plain_text: bool = False
    time_zone: str | None = None
    # A value that is missing, beside the nulls.
    marker: float | None = None
    is_ordered: bool = False
    # The text that these numbers or dates were parsed from. A model may know it as labels.
    text: Column | None = None

    @property
    def dtype(self) -> np.dtype:
        return FLOAT32 if self.kind == "category" else float_dtype(self.values.dtype)

    def read(self, rows: slice, out: np.ndarray) -> None:
        """Writes those rows to `out` as floats, with NaN for every kind of missing value."""
        part = self.values[rows]
        out[:] = seconds(part) if part.dtype.kind in "mM" else part
        marker = -1 if self.kind == "category" else self.marker
        mark_missing(out, marker)

    def floats(self, start: int = 0, stop: int = sys.maxsize) -> np.ndarray:
        stop = min(stop, len(self.values))
        out = np.empty(stop - start)
        self.read(slice(start, stop), out)
        return out

    def take(self, rows: np.ndarray) -> Column:
        text = None if self.text is None else self.text.take(rows)
        return replace(self, values=self.values[:][rows], text=text)

    def is_blank(self) -> bool:
        """Whether every row is missing. The first row nearly always settles it."""
        n_rows = len(self.values)
        if n_rows and not np.isnan(self.floats(0, 1)[0]):
            return False
        starts = range(0, n_rows, BLANK_SCAN_ROWS)
        return all(np.isnan(self.floats(start, start + BLANK_SCAN_ROWS)).all() for start in starts)


def blank_column(n_rows: int) -> Column:
    return Column("float", np.broadcast_to(np.float32(np.nan), n_rows))


def unsupported(name: str, dtype: Any) -> TypeError:
    return TypeError(
        f"Column {name!r} has type {dtype}, which is not numbers, text, categories, dates or "
        "durations."
    )


def code_dtype(n_categories: int) -> np.dtype:
    """The smallest signed integer type that holds every code, and -1."""
    return np.min_scalar_type(-n_categories - 1)


def recoded(codes: Any, new_codes: Any, n_categories: int) -> np.ndarray:
    """`new_codes[codes]`, with -1 kept as it is."""
    lookup = np.empty(len(new_codes) + 1, code_dtype(n_categories))
    lookup[:-1] = new_codes
    lookup[-1] = -1
    return lookup[codes]


def plain_labels(labels: Any) -> list[Any]:
    """Labels as a model file can hold them. Intervals, dates and the like go by their text."""
    given = as_list(labels)
    return given if _PLAIN_TYPES.issuperset(map(type, given)) else list(map(_plain_label, given))


def labels_at(labels: Any, positions: np.ndarray) -> list[Any]:
    # An array's own `take` is slower to start than indexing, but far quicker for each label.
    if len(positions) > _FEW_LABELS and hasattr(labels, "take"):
        return as_list(labels.take(positions))
    return [labels[position] for position in positions.tolist()]


def as_list(labels: Any) -> list[Any]:
    # An array's own `tolist` is many times quicker than iterating over it.
    return labels.tolist() if hasattr(labels, "tolist") else list(labels)


def _plain_label(label: Any) -> Any:
    if type(label) in _PLAIN_TYPES:
        return label
    if isinstance(label, np.number | np.bool_):
        return label.item()
    return str.__str__(label) if isinstance(label, str) else str(label)


def as_array(given: Any) -> np.ndarray:
    """As `np.asarray`, but a mask is kept, and so is the type of each item in a list with text."""
    if isinstance(given, np.ma.MaskedArray):
        return given
    array = np.asarray(given)
    if array.dtype.kind in "SU" and isinstance(given, list | tuple):
        # NumPy turns numbers and NaN into text if they share a list with some.
        objects = np.array(given, object)
        # Bytes are read as text only in an array of their own type.
        return array if all(isinstance(item, bytes) for item in objects.flat) else objects
    return array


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
    # Looking for other nulls is slow, and the commonest columns cannot hide any.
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
        code_of: dict[Any, int] = {label: code for code, label in enumerate(labels)}
        code_of[None] = -1
        codes = np.fromiter(map(code_of.__getitem__, items), np.int32, len(items))
        return Column("category", codes, labels, is_plain_text=True)
    if all_are(datetime.date, np.datetime64):
        values = np.array(list(map(time_as_seconds, items)))
        return Column("instant", values, time_zone=_time_zone(items, name))
    if all_are(datetime.timedelta, np.timedelta64) or all_are(datetime.time):
        return Column("duration", np.array(list(map(time_as_seconds, items))))
    if all_are(*_REAL):
        values = np.array(items, np.float32 if all_are(np.float32) else np.float64)
        if all_are(bool, np.bool_):
            return Column("bool", values)
        return Column("int" if all_are(numbers.Integral) else "float", values)
    if (pandas := sys.modules.get("pandas")) and all_are(pandas.Interval):
        return object_column([None if item is None else str(item) for item in items], name)
    if all_are(str, *_REAL) and (column := _numbers_among_text(items, name)) is not None:
        return column
    raise TypeError(
        f"Column {name!r} holds {' and '.join(sorted(type_.__name__ for type_ in types))}, but a "
        "column of this argument must be all strings, all numbers, all dates or all durations."
    )


def parse_number(text: str) -> float | None:
    """Text as a number, or None if it is blank. Any other text is a ValueError."""
    if "_" in text:
        raise ValueError(f"{text!r} is a code, though Python would read it as a number.")
    return float(text) if text.strip() else None


def _numbers_among_text(items: list[Any], name: str) -> Column | None:
    """Numbers of which some are spelled out, or None if the items are largely other text."""
    values, odd_values = [], []
    for item in items:
        try:
            values.append(parse_number(item) if isinstance(item, str) else item)
        except ValueError:
            odd_values.append(item)
    if not odd_values:
        return Column("float", np.array(values, np.float64))
    if len(set(odd_values)) >= len(set(values) - {None}):
        return None
    raise ValueError(
        f"Column {name!r} holds numbers, but also {listed(sorted(set(odd_values)), 5)}. Say how "
        "to read it. In pandas:\n"
        f"  numbers, with other values missing: pd.to_numeric(X[{name!r}], errors='coerce')\n"
        f"  categories: X[{name!r}].astype(str).astype('category')"
    )


def _time_zone(moments: list[Any], name: str) -> str | None:
    """UTC if the moments have time zones, which may differ from row to row, and None if not."""
    has_zone = {getattr(item, "tzinfo", None) is not None for item in moments if item is not None}
    if len(has_zone) > 1:
        raise ValueError(f"Column {name!r} mixes dates that have a time zone with ones that don't.")
    return "UTC" if True in has_zone else None


def _nulls_as_none(items: list[Any]) -> list[Any]:
    pandas = sys.modules.get("pandas")
    null_types: set[type] = {type(np.ma.masked)}
    if pandas is not None:
        null_types |= {type(pandas.NA), type(pandas.NaT)}
    has_nan = (float, np.floating, decimal.Decimal, np.datetime64, np.timedelta64)
    return [
        None if type(item) in null_types or (isinstance(item, has_nan) and item != item) else item
        for item in items
    ]


def time_as_seconds(item: Any) -> float:
    """One date, time or duration, rounded as `seconds` rounds it."""
    if item is None:
        return np.nan
    # pandas' scalars have nanoseconds, which only their NumPy form shows.
    item = getattr(item, "asm8", item)
    if isinstance(item, np.generic):
        return seconds(np.array([item]))[0]
    if isinstance(item, datetime.time):
        item = datetime.datetime.combine(_EPOCH, item)
    if isinstance(item, datetime.datetime):
        item = item.replace(tzinfo=item.tzinfo or datetime.UTC) - _EPOCH
    elif isinstance(item, datetime.date):
        item = item - _EPOCH.date()
    return item.days * 86400 + item.seconds + item.microseconds / 1e6
