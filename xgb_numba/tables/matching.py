"""New columns in the terms of a fitted model: its order, its kinds and its codes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from xgb_numba.tables.columns import (
    Column,
    as_list,
    blank_column,
    code_dtype,
    labels_at,
    parse_number,
    plain_labels,
    recoded,
)
from xgb_numba.tables.labels import find_codes, warn_of_unseen
from xgb_numba.tables.messages import listed
from xgb_numba.tables.schema import (
    CONTENTS,
    NUMERIC_KINDS,
    TEMPORAL_KINDS,
    Schema,
    label_contents,
    label_types,
)
from xgb_numba.tables.table import Table
from xgb_numba.tables.text import parse_date, text_as_dates, text_as_numbers, unparsed_labels
from xgb_numba.tables.values import is_code, missing_marker


def check_distinct(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"Column names must be unique, but X repeats {listed(repeated)}.")


def check_width(width: int, schema: Schema) -> None:
    if width != len(schema.kinds):
        raise ValueError(
            f"X has {width} features, but xgb_numba is expecting {schema.n_features} features "
            "as input."
        )


def find_columns(names: tuple[str, ...] | None, width: int, schema: Schema) -> Sequence[int]:
    """The position in the new table of each of the model's columns."""
    if names is None or schema.names is None or names == schema.names:
        check_width(width, schema)
        return range(width)
    check_distinct(names)
    positions = {name: position for position, name in enumerate(names)}
    absent = [name for name in schema.names if name not in positions]
    if absent:
        raise ValueError(f"X lacks columns that the model was fitted on: {listed(absent)}.")
    return [positions[name] for name in schema.names]


def check_bare_numbers(matrix: Table, schema: Schema) -> None:
    """Refuses a matrix of numbers if they could be read in more ways than one."""
    for feature in (*schema.ambiguous, *schema.temporal):
        if feature in schema.blank or np.isnan(matrix.columns(np.array([feature]))).all():
            continue
        if feature in schema.labels:
            raise _ambiguity(schema, feature)
        raise _conflict("numbers", schema, feature)


def _ambiguity(schema: Schema, feature: int) -> ValueError:
    return ValueError(
        f"The categories of column {schema.name(feature)!r} are labelled by numbers that differ "
        "from their codes, so bare numbers are ambiguous. Pass a data frame with this column."
    )


def with_missing(column: Column, missing: Any) -> Column:
    """A numeric column in which `missing` is missing too."""
    marker = missing_marker(missing, column.values.dtype)
    if marker is None or column.kind not in NUMERIC_KINDS:
        return column
    return replace(column, marker=marker)


def labels_as_numbers(column: Column) -> Column | None:
    """The labels of a column's rows as a numeric column, or None if some are text."""
    if column.labels is None:
        return None
    labels = plain_labels(column.labels)
    if "text" in label_types(labels):
        return None
    return Column("float", np.array([*labels, np.nan], np.float64)[column.values[:]])


def codes_column(values: np.ndarray, n_categories: int) -> Column:
    codes = np.where(is_code(values, n_categories), values, -1)
    return Column("category", codes.astype(code_dtype(n_categories)))


def match_column(
    column: Column,
    schema: Schema,
    feature: int,
    missing: Any,
    is_typed: bool,
    numbers_are_codes: bool = False,
) -> Column:
    """`column` as the model's `feature`. The flags describe its container, as in `Frame`."""
    kind = schema.kinds[feature]
    column = as_the_model_reads_text(column, schema, feature, is_typed)
    matched: Column | None
    if kind in NUMERIC_KINDS:
        numeric = column if column.kind in NUMERIC_KINDS else labels_as_numbers(column)
        matched = None if numeric is None else with_missing(numeric, missing)
    elif kind in TEMPORAL_KINDS:
        is_alike = column.kind == kind and schema.allows_zone(feature, column.time_zone)
        matched = column if is_alike else None
    elif column.kind in TEMPORAL_KINDS:
        matched = None
    elif feature not in schema.labels:
        matched = _by_code(column, schema, feature, missing)
    elif holds_codes(column, numbers_are_codes):
        if feature in schema.ambiguous and not with_missing(column, missing).is_blank():
            raise _ambiguity(schema, feature)
        matched = _by_code(column, schema, feature, missing)
    else:
        matched = _by_label(column, schema, feature)
    if matched is not None:
        return matched
    if feature in schema.blank or _is_blank(with_missing(column, missing)):
        return blank_column(len(column.values))
    raise _column_conflict(column, schema, feature)


def holds_codes(column: Column, numbers_are_codes: bool) -> bool:
    """Whether a column holds the codes of a model's categories, rather than their labels."""
    return column.labels is None and (numbers_are_codes or column.kind == "category")


def as_the_model_reads_text(column: Column, schema: Schema, feature: int, is_typed: bool) -> Column:
    """Text as labels, dates or numbers. The model decides, whatever these rows look like."""
    if "text" in schema.label_types.get(feature, ()):
        return column.text or column
    if schema.kinds[feature] == "instant":
        return text_as_dates(column, schema.name(feature)) or column
    if is_typed:
        return column
    return text_as_numbers(column, schema.name(feature)) or column


def _is_blank(column: Column) -> bool:
    """Whether every row is missing or is empty text."""
    if column.labels is not None and not any(str(label).strip() for label in column.labels):
        return True
    return column.is_blank()


def _column_conflict(column: Column, schema: Schema, feature: int) -> ValueError:
    kind = schema.kinds[feature]
    if column.kind == kind == "instant":
        has, had = ("a time zone", "none") if column.time_zone else ("no time zone", "one")
        return ValueError(
            f"Column {schema.name(feature)!r} has {has}, but it had {had} when the model was "
            "fitted, so its times could be hours out. In pandas, .dt.tz_localize(zone) adds a "
            "zone, and .dt.tz_localize(None) removes one."
        )
    if column.labels is None:
        return _conflict(CONTENTS[column.kind], schema, feature)
    labels = plain_labels(column.labels)
    error = _conflict(label_contents(label_types(labels)), schema, feature)
    if kind != "category" and column.is_plain_text:
        odd_values = unparsed_labels(labels, parse_date if kind == "instant" else parse_number)
        if odd_values:
            return ValueError(f"{error} It has values such as {listed(odd_values, 5)}.")
    return error


def _conflict(contents: str, schema: Schema, feature: int) -> ValueError:
    return ValueError(
        f"Column {schema.name(feature)!r} holds {contents}, but it held "
        f"{schema.contents(feature)} when the model was fitted."
    )


def _by_code(column: Column, schema: Schema, feature: int, missing: Any) -> Column | None:
    if column.labels is not None and not column.is_declared:
        return None
    if column.labels is None:
        column = with_missing(replace(column, kind="float"), missing)
    matched = codes_column(column.floats(), schema.n_categories[feature])
    matched.labels = schema.labels.get(feature)
    return matched


def labels_and_codes(column: Column) -> tuple[list[Any], np.ndarray]:
    """A column's labels, and each row's position among them, which is -1 if it is missing."""
    if column.labels is None:
        numbers = column.floats()
        labels = np.unique(numbers[~np.isnan(numbers)])
        return labels.tolist(), np.where(np.isnan(numbers), -1, labels.searchsorted(numbers))
    codes = column.values[:]
    if len(codes) >= len(column.labels):
        return as_list(column.labels), codes
    # With fewer rows than labels, only the labels that occur are worth looking up.
    used = np.unique(codes[codes >= 0])
    return labels_at(column.labels, used), np.where(codes < 0, -1, used.searchsorted(codes))


def _by_label(column: Column, schema: Schema, feature: int) -> Column | None:
    labels, own_codes = labels_and_codes(column)
    model_codes = find_codes(labels, schema, feature)
    codes = recoded(own_codes, model_codes, schema.n_categories[feature])
    if -1 in model_codes:
        texts = plain_labels(labels)
        if label_types(texts).isdisjoint(schema.label_types[feature]):
            return None
        is_present = own_codes >= 0
        unseen_rows = own_codes[is_present & (codes < 0)]
        unseen = [texts[code] for code in np.flatnonzero(np.bincount(unseen_rows)).tolist()]
        warn_of_unseen(unseen, len(unseen_rows), int(is_present.sum()), schema, feature)
    return Column("category", codes, schema.labels[feature], is_declared=True)
