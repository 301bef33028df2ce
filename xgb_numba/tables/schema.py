"""What a fitted model remembers of its training table's columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal

import numpy as np

# An "instant" (date or datetime) is read as float64 seconds since 1970 in UTC, and a
# "duration" as seconds. A "category" is read as its code.
Kind = Literal["float", "int", "bool", "instant", "duration", "category"]
NUMERIC_KINDS = frozenset({"float", "int", "bool"})

MAX_ROWS = 2**31 - 1
MAX_FEATURES = 2**24
MAX_CATEGORIES = 2**20 - 1


@dataclass(frozen=True)
class Schema:
    kinds: tuple[Kind, ...]
    names: tuple[str, ...] | None = None
    # For every categorical column, its number of codes.
    n_categories: Mapping[int, int] = field(default_factory=dict)
    # For those that came with labels, the label of each code: str, int, float or bool.
    labels: Mapping[int, tuple[Any, ...]] = field(default_factory=dict)
    # For instants that came with a time zone, its name. It affects only how they are shown.
    time_zones: Mapping[int, str] = field(default_factory=dict)
    # Columns that held no value. Their kind is a guess, so no other kind conflicts with it.
    blank: frozenset[int] = field(default=frozenset(), compare=False)

    @property
    def n_features(self) -> int:
        return len(self.kinds)

    def name(self, feature: int) -> str:
        return f"f{feature}" if self.names is None else self.names[feature]

    @cached_property
    def is_numeric(self) -> bool:
        return NUMERIC_KINDS.issuperset(self.kinds)

    @cached_property
    def temporal(self) -> tuple[int, ...]:
        """The columns of instants or durations."""
        kinds = enumerate(self.kinds)
        return tuple(feature for feature, kind in kinds if kind in ("instant", "duration"))

    @cached_property
    def code_limits(self) -> np.ndarray:
        """Each column's number of categories, or -1 if it is not categorical."""
        limits = np.full(self.n_features, -1, np.int32)
        limits[list(self.n_categories)] = list(self.n_categories.values())
        return limits

    @cached_property
    def codes(self) -> dict[int, dict[Any, int]]:
        """For each labelled column, the code of each label."""
        return {
            feature: {label: code for code, label in enumerate(labels)}
            for feature, labels in self.labels.items()
        }

    @cached_property
    def label_types(self) -> dict[int, frozenset[str]]:
        return {feature: label_types(labels) for feature, labels in self.labels.items()}

    @cached_property
    def ambiguous(self) -> tuple[int, ...]:
        """The columns in which a bare number could be one category's label and another's code."""
        return tuple(
            feature
            for feature, labels in self.labels.items()
            if "numbers" in self.label_types[feature] and list(labels) != list(range(len(labels)))
        )

    def contents(self, feature: int) -> str:
        """What a column holds, in the words of an error message."""
        if feature in self.labels:
            return label_contents(self.label_types[feature])
        return CONTENTS[self.kinds[feature]]

    def __getstate__(self) -> dict[str, Any]:
        # Leaves out the cached properties.
        return {item.name: getattr(self, item.name) for item in fields(self)}


CONTENTS: dict[Kind, str] = {
    "float": "numbers",
    "int": "numbers",
    "bool": "numbers",
    "instant": "dates",
    "duration": "durations",
    "category": "category codes",
}


def label_types(labels: Iterable[Any]) -> frozenset[str]:
    types = set(map(type, labels))
    return frozenset("text" if issubclass(type_, str) else "numbers" for type_ in types)


def label_contents(types: frozenset[str]) -> str:
    return "text" if "text" in types else "numbered categories"


def check_category_count(count: int, name: str) -> None:
    if count > MAX_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has {count:,} categories; the limit is {MAX_CATEGORIES:,}."
        )


def merge_schemas(schemas: Iterable[Schema]) -> Schema:
    """The schema of a table, from those of its partitions."""
    parts = list(schemas)
    if not parts:
        raise ValueError("There are no partitions to merge.")
    first = parts[0]
    for part in parts:
        _check_same_columns(first, part)
    blank = frozenset.intersection(*(part.blank for part in parts))
    kinds, n_categories, labels, time_zones = [], {}, {}, {}
    for feature in range(first.n_features):
        deciding = [part for part in parts if feature not in part.blank] or [first]
        kinds.append(_merged_kind(deciding, feature))
        if feature in deciding[0].labels:
            labels[feature] = _merged_labels([part.labels[feature] for part in deciding])
            n_categories[feature] = len(labels[feature])
            check_category_count(n_categories[feature], first.name(feature))
        elif kinds[feature] == "category":
            n_categories[feature] = max(part.n_categories[feature] for part in deciding)
        elif feature in deciding[0].time_zones:
            time_zones[feature] = deciding[0].time_zones[feature]
    return Schema(tuple(kinds), first.names, n_categories, labels, time_zones, blank)


def _check_same_columns(first: Schema, other: Schema) -> None:
    if other.n_features != first.n_features:
        raise ValueError(
            f"One partition has {first.n_features} columns and another {other.n_features}."
        )
    if other.names != first.names:
        for feature in range(first.n_features):
            if other.name(feature) != first.name(feature):
                raise ValueError(
                    f"Column {feature} is {first.name(feature)!r} in one partition and "
                    f"{other.name(feature)!r} in another."
                )


def _merged_kind(parts: list[Schema], feature: int) -> Kind:
    contents = sorted({part.contents(feature) for part in parts})
    if len(contents) > 1:
        raise ValueError(
            f"Column {parts[0].name(feature)!r} holds {contents[0]} in one partition and "
            f"{contents[1]} in another."
        )
    kinds = {part.kinds[feature] for part in parts}
    if len(kinds) == 1:
        return kinds.pop()
    return "float" if "float" in kinds else "int"


def _merged_labels(parts: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    if all(labels == parts[0] for labels in parts):
        return parts[0]
    return tuple(sorted(set().union(*parts), key=lambda label: (isinstance(label, str), label)))
