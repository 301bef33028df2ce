"""The schema under which a fitted model goes on learning from new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from xgb_numba.tables.columns import Column, plain_labels
from xgb_numba.tables.frames import Frame
from xgb_numba.tables.infer_schema import training_frame
from xgb_numba.tables.labels import find_codes, warn_of_respelling
from xgb_numba.tables.matching import (
    as_the_model_reads_text,
    find_columns,
    holds_codes,
    labels_and_codes,
    with_missing,
)
from xgb_numba.tables.messages import listed
from xgb_numba.tables.schema import (
    NUMERIC_KINDS,
    TEMPORAL_KINDS,
    Schema,
    check_category_count,
    label_types,
    sorted_labels,
)
from xgb_numba.tables.values import count_codes


def extended_schema(frame: Frame, earlier: Schema, missing: Any) -> Schema:
    """`earlier`, with the frame's new categories after its own, whose codes do not change."""
    positions = find_columns(frame.names, frame.shape[1], earlier)
    _refuse_added_columns(frame, earlier)
    n_categories, labels = dict(earlier.n_categories), dict(earlier.labels)
    still_blank, newly_filled = set(), []
    for feature in sorted({*earlier.n_categories, *earlier.blank}):
        name = earlier.name(feature)
        column = frame.column(positions[feature], name)
        if feature in earlier.blank and with_missing(column, missing).is_blank():
            still_blank.add(feature)
        elif feature not in n_categories:
            newly_filled.append(feature)
        else:
            column = as_the_model_reads_text(column, earlier, feature, frame.is_typed)
            if feature not in labels:
                n_categories[feature] = max(n_categories[feature], _n_codes(column, name, missing))
            elif not holds_codes(column, frame.numbers_are_codes):
                labels[feature] += _new_labels(with_missing(column, missing), earlier, feature)
                n_categories[feature] = len(labels[feature])
            check_category_count(n_categories[feature], name)
    # New labels come last, which need not be their place in the order.
    ordered = {feature for feature in earlier.ordered if labels[feature] == earlier.labels[feature]}
    schema = replace(
        earlier,
        n_categories=n_categories,
        labels=labels,
        blank=frozenset(still_blank),
        ordered=frozenset(ordered),
        text_rows={},
    )
    if newly_filled:
        return _with_first_values(schema, newly_filled, frame, positions, missing)
    return schema


def _refuse_added_columns(frame: Frame, earlier: Schema) -> None:
    if frame.names is None or earlier.names is None:
        return
    known = set(earlier.names)
    if added := [name for name in frame.names if name not in known]:
        raise ValueError(
            f"X has columns that the model to continue lacks: {listed(added)}. A model cannot "
            "gain columns, so drop them, or fit a new model."
        )


def _n_codes(column: Column, name: str, missing: Any) -> int:
    if column.labels is not None:
        return len(column.labels) if column.is_declared else 0
    if column.kind in NUMERIC_KINDS:
        return count_codes(with_missing(column, missing).floats(), name)
    return count_codes(column.floats(), name) if column.kind == "category" else 0


def _new_labels(column: Column, earlier: Schema, feature: int) -> tuple[Any, ...]:
    """Gives none for a column of another kind than the model's, which matching then refuses."""
    if column.kind in TEMPORAL_KINDS:
        return ()
    labels, codes = labels_and_codes(column)
    # Only labels that some row has count, so that the result is the same in any partitions.
    labels = [labels[code] for code in np.unique(codes[codes >= 0]).tolist()]
    texts = plain_labels(labels)
    if label_types(texts).isdisjoint(earlier.label_types[feature]):
        return ()
    model_codes = find_codes(labels, earlier, feature)
    new = {text for text, code in zip(texts, model_codes, strict=True) if code < 0}
    if all(type(label) is int for label in earlier.labels[feature]):
        # Numbers were read as floats, but XGBoost can load only labels that are all integers.
        new = set(map(_as_integer_if_whole, new))
    new_labels = sorted_labels(new)
    warn_of_respelling(list(new_labels), earlier, feature)
    return new_labels


def _as_integer_if_whole(label: Any) -> Any:
    return int(label) if type(label) is float and label.is_integer() else label


def _with_first_values(
    schema: Schema, features: list[int], frame: Frame, positions: Sequence[int], missing: Any
) -> Schema:
    """Columns that were blank until now take the kind of their values. No tree splits on them."""
    filled = replace(
        frame,
        shape=(frame.shape[0], len(features)),
        column=lambda index, name: frame.column(positions[features[index]], name),
    )
    names = tuple(map(schema.name, features))
    own = training_frame(filled, names, None, missing, enable_categorical=True).schema
    kinds = list(schema.kinds)
    for feature, kind in zip(features, own.kinds, strict=True):
        kinds[feature] = kind

    def merged(old: Mapping[int, Any], new: Mapping[int, Any]) -> dict[int, Any]:
        kept = {feature: value for feature, value in old.items() if feature not in features}
        return kept | {features[index]: value for index, value in new.items()}

    return replace(
        schema,
        kinds=tuple(kinds),
        n_categories=merged(schema.n_categories, own.n_categories),
        labels=merged(schema.labels, own.labels),
        time_zones=merged(schema.time_zones, own.time_zones),
        text_rows=merged(schema.text_rows, own.text_rows),
        zoneless=schema.zoneless.difference(features) | {features[index] for index in own.zoneless},
        ordered=schema.ordered | {features[index] for index in own.ordered},
    )
