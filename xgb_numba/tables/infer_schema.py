"""The schema of a training table, from its columns and from what the user declares of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from xgb_numba.tables.columns import Column, blank_column, plain_labels, recoded
from xgb_numba.tables.frames import Frame, FrameTable
from xgb_numba.tables.matching import check_distinct, codes_column, labels_as_numbers, with_missing
from xgb_numba.tables.schema import FEATURE_TYPES, NUMERIC_KINDS, Kind, Schema, check_category_count
from xgb_numba.tables.table import Table
from xgb_numba.tables.text import text_as_dates, text_as_numbers
from xgb_numba.tables.values import count_codes


def declared_kinds(feature_types: Any, width: int) -> tuple[Kind, ...] | None:
    if feature_types is None:
        return None
    types = [feature_types] * width if isinstance(feature_types, str) else list(feature_types)
    _check_length("feature_types", types, width)
    for type_ in types:
        if type_ not in FEATURE_TYPES:
            raise ValueError(f"feature_types holds {type_!r}; choose from {list(FEATURE_TYPES)}.")
    return tuple(FEATURE_TYPES[type_] for type_ in types)


def declared_names(feature_names: Any, width: int) -> tuple[str, ...] | None:
    if feature_names is None:
        return None
    if isinstance(feature_names, str):
        raise TypeError("feature_names must be a sequence of names, not one string.")
    names = tuple(map(str, feature_names))
    _check_length("feature_names", names, width)
    check_distinct(names)
    return names


def _check_length(parameter: str, items: Sequence[Any], width: int) -> None:
    if len(items) != width:
        raise ValueError(f"{parameter} has {len(items)} entries, but X has {width} columns.")


def matrix_schema(matrix: Table) -> Schema:
    """The schema of an array or sparse matrix, completed with what its values show."""
    schema = matrix.schema
    if matrix.n_rows == 0:
        schema = replace(schema, blank=frozenset(range(schema.n_features)))
    if "category" not in schema.kinds:
        return schema
    n_categories = {
        feature: count_codes(matrix.columns(np.array([feature]))[0], schema.name(feature))
        for feature, kind in enumerate(schema.kinds)
        if kind == "category"
    }
    return replace(schema, n_categories=n_categories)


def training_frame(
    frame: Frame,
    names: tuple[str, ...] | None,
    kinds: tuple[Kind, ...] | None,
    missing: Any,
    enable_categorical: bool,
) -> FrameTable:
    """A frame under the schema that its columns and the declared `kinds` give it."""
    columns, n_categories, labels, text_rows, blank = [], {}, {}, {}, set()
    for feature in range(frame.shape[1]):
        name = f"f{feature}" if names is None else names[feature]
        declared_kind = None if kinds is None else kinds[feature]
        column = frame.column(feature, name)
        if declared_kind != "category":
            column = _as_spelled(column, name, frame.is_typed)
        column = with_missing(column, missing)
        if column.is_blank():
            blank.add(feature)
            column = _blank_like(column, enable_categorical)
        if declared_kind is not None:
            column = _as_declared(column, declared_kind, name, missing)
        if column.labels is not None:
            column, labels[feature] = _labelled(column, name, enable_categorical)
            n_categories[feature] = len(labels[feature])
            if declared_kind is None and column.is_plain_text:
                text_rows[feature] = int(np.count_nonzero(column.values[:] >= 0))
        elif column.kind == "category":
            values = replace(column, kind="float").floats()
            n_categories[feature] = count_codes(values, name)
            column = codes_column(values, n_categories[feature])
        columns.append(column)
    zones = {
        feature: column.time_zone
        for feature, column in enumerate(columns)
        if column.kind == "instant"
    }
    schema = Schema(
        kinds=tuple(column.kind for column in columns),
        names=names,
        n_categories=n_categories,
        labels=labels,
        time_zones={feature: zone for feature, zone in zones.items() if zone is not None},
        blank=frozenset(blank),
        zoneless=frozenset(feature for feature, zone in zones.items() if zone is None),
        ordered=frozenset(feature for feature in labels if columns[feature].is_ordered),
        text_rows=text_rows,
    )
    return FrameTable(columns, schema, frame.shape[0], missing)


def _as_spelled(column: Column, name: str, is_typed: bool) -> Column:
    """Text as the dates that it spells or, where columns have no types, as the numbers."""
    numbers = None if is_typed else text_as_numbers(column, name)
    return numbers or text_as_dates(column, name) or column


def _blank_like(column: Column, enable_categorical: bool) -> Column:
    """A column of nulls stays categorical only if its type names some categories."""
    if column.labels is None or (enable_categorical and len(column.labels)):
        return column
    return blank_column(len(column.values))


def _as_declared(column: Column, kind: Kind, name: str, missing: Any) -> Column:
    """A column as the kind that `feature_types` gives it."""
    if column.kind in NUMERIC_KINDS:
        return replace(column, kind=kind)
    if (column.kind == "category") == (kind == "category"):
        return column
    numeric = labels_as_numbers(column)
    if numeric is None:
        declared = "categorical" if kind == "category" else "numeric"
        found = "times" if kind == "category" else "text"
        raise ValueError(
            f"feature_types says that column {name!r} is {declared}, but it holds {found}."
        )
    return replace(with_missing(numeric, missing), kind=kind)


def categories_refused(name: str) -> ValueError:
    return ValueError(
        f"Column {name!r} holds text or categories, which need enable_categorical=True."
    )


def _labelled(
    column: Column, name: str, enable_categorical: bool
) -> tuple[Column, tuple[Any, ...]]:
    """A column with its final codes, and their labels."""
    assert column.labels is not None
    if not enable_categorical:
        raise categories_refused(name)
    check_category_count(len(column.labels), name)
    labels = plain_labels(column.labels)
    if len(set(labels)) < len(labels):
        raise ValueError(f"Column {name!r} has distinct categories that are written alike.")
    codes = column.values
    if not column.is_declared:
        # Sorting makes the codes independent of the order of the rows.
        order = sorted(range(len(labels)), key=labels.__getitem__)
        codes = recoded(codes, np.argsort(order), len(labels))
        labels = [labels[code] for code in order]
    return replace(column, values=codes, labels=labels), tuple(labels)
