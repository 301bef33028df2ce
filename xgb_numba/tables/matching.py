"""New columns in the terms of a fitted model: its order, its kinds and its codes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from xgb_numba.tables.columns import Column, blank_column, code_dtype, plain_labels, recoded
from xgb_numba.tables.schema import CONTENTS, NUMERIC_KINDS, Schema, label_contents, label_types
from xgb_numba.tables.table import Table
from xgb_numba.tables.values import is_code, missing_marker

MAX_NAMES_SHOWN = 10


def check_distinct(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"Column names must be unique, but X repeats {_listed(repeated)}.")


def check_width(width: int, schema: Schema) -> None:
    if width != len(schema.kinds):
        raise ValueError(
            f"X has {width} features, but XGBRegressor is expecting {schema.n_features} features "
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
        raise ValueError(f"X lacks columns that the model was fitted on: {_listed(absent)}.")
    return [positions[name] for name in schema.names]


def _listed(names: list[str]) -> str:
    shown = ", ".join(map(repr, names[:MAX_NAMES_SHOWN]))
    rest = len(names) - MAX_NAMES_SHOWN
    return f"{shown} and {rest:,} more" if rest > 0 else shown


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


def match_column(column: Column, schema: Schema, feature: int, missing: Any, bare: bool) -> Column:
    """`column` as the model's `feature`. Numbers that are `bare` are codes, and not labels."""
    kind = schema.kinds[feature]
    matched: Column | None
    if kind in NUMERIC_KINDS:
        numeric = column if column.kind in NUMERIC_KINDS else labels_as_numbers(column)
        matched = None if numeric is None else with_missing(numeric, missing)
    elif kind != "category":
        matched = column if column.kind == kind else None
    elif column.kind in ("instant", "duration"):
        matched = None
    elif feature not in schema.labels:
        matched = _by_code(column, schema, feature, missing)
    elif column.labels is None and (bare or column.kind == "category"):
        if feature in schema.ambiguous and not with_missing(column, missing).is_blank():
            raise _ambiguity(schema, feature)
        matched = _by_code(column, schema, feature, missing)
    else:
        matched = _by_label(column, schema, feature)
    if matched is not None:
        return matched
    if feature in schema.blank or with_missing(column, missing).is_blank():
        return blank_column(len(column.values))
    if column.labels is None:
        raise _conflict(CONTENTS[column.kind], schema, feature)
    raise _conflict(label_contents(label_types(plain_labels(column.labels))), schema, feature)


def _conflict(contents: str, schema: Schema, feature: int) -> ValueError:
    return ValueError(
        f"Column {schema.name(feature)!r} holds {contents}, but it held "
        f"{schema.contents(feature)} when the model was fitted."
    )


def _by_code(column: Column, schema: Schema, feature: int, missing: Any) -> Column | None:
    if column.labels is not None and not column.is_declared:
        return None
    matched = codes_column(with_missing(column, missing).floats(), schema.n_categories[feature])
    matched.labels = schema.labels.get(feature)
    return matched


def _by_label(column: Column, schema: Schema, feature: int) -> Column | None:
    labels: Any
    codes: Any
    if column.labels is None:
        labels, codes = np.unique(column.floats(), return_inverse=True)
    else:
        labels, codes = column.labels, column.values
        if len(codes) < len(labels):
            # With fewer rows than labels, looking up each row is the shorter job.
            labels = [labels[code] if code >= 0 else np.nan for code in codes[:].tolist()]
            codes = np.arange(len(labels))
    labels = plain_labels(labels)
    types = label_types(label for label in labels if label == label)
    if types and types.isdisjoint(schema.label_types[feature]):
        return None
    known = schema.codes[feature]
    codes = recoded(codes, [known.get(label, -1) for label in labels], len(known))
    return Column("category", codes, schema.labels[feature], is_declared=True)
