"""What a fitted model remembers of its training table's columns."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

# An "instant" (date or datetime) is read as float64 seconds since 1970 in UTC, and a
# "duration" as seconds. A "category" is read as its code.
Kind = Literal["float", "int", "bool", "instant", "duration", "category"]
NUMERIC_KINDS = frozenset({"float", "int", "bool"})
TEMPORAL_KINDS = frozenset({"instant", "duration"})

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
    # For instants that came with a time zone, its name, in which they are shown.
    time_zones: Mapping[int, str] = field(default_factory=dict)
    # Columns that held no value. Their kind is a guess, so no other kind conflicts with it.
    blank: frozenset[int] = field(default=frozenset(), compare=False)
    # Instants that came without a time zone. A model from release 0.2.0 lists none.
    zoneless: frozenset[int] = field(default=frozenset(), compare=False)
    # Categorical columns whose type says that their codes are in order, from least to greatest.
    ordered: frozenset[int] = field(default=frozenset(), compare=False)
    # For categories that came as plain text, the number of rows that are not missing. Only
    # `check_text` reads it, before a fit, so model files do not keep it.
    text_rows: Mapping[int, int] = field(default_factory=dict, compare=False)

    @property
    def n_features(self) -> int:
        return len(self.kinds)

    def name(self, feature: int) -> str:
        return f"f{feature}" if self.names is None else self.names[feature]

    def position(self, column: Any, parameter: str) -> int:
        """The column that a parameter names. An integer is a position if it can be one."""
        if isinstance(column, int | np.integer) and 0 <= column < self.n_features:
            return int(column)
        if str(column) not in self._positions:
            raise ValueError(f"{parameter} names {column!r}, which is not a column of X.")
        return self._positions[str(column)]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names or ())}

    @cached_property
    def is_numeric(self) -> bool:
        return NUMERIC_KINDS.issuperset(self.kinds)

    @cached_property
    def temporal(self) -> tuple[int, ...]:
        """The columns of instants or durations."""
        kinds = enumerate(self.kinds)
        return tuple(feature for feature, kind in kinds if kind in TEMPORAL_KINDS)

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

    def codes_by(self, key: Callable[[str], Hashable], feature: int) -> dict[Hashable, int]:
        """The codes of a column's text labels, looked up by `key(label)`."""
        if (key, feature) not in self._codes_by_key:
            self._codes_by_key[key, feature] = {
                key(label): code
                for code, label in enumerate(self.labels[feature])
                if isinstance(label, str)
            }
        return self._codes_by_key[key, feature]

    @cached_property
    def _codes_by_key(self) -> dict[Any, dict[Hashable, int]]:
        return {}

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

    def allows_zone(self, feature: int, zone: object | None) -> bool:
        """Whether new dates have a time zone, of any kind, exactly if those in training had."""
        return feature not in (self.time_zones if zone is None else self.zoneless)

    def contents(self, feature: int) -> str:
        """What a column holds, in the words of an error message."""
        if feature in self.labels:
            return label_contents(self.label_types[feature])
        if feature in self.time_zones:
            return "dates with a time zone"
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

# The kind that each of XGBoost's `feature_types` stands for, and the reverse where it is not float.
FEATURE_TYPES: dict[str, Kind] = {
    "c": "category",
    "q": "float",
    "float": "float",
    "int": "int",
    "i": "bool",
}
_TYPE_NAMES = {"int": "int", "bool": "i", "category": "c"}


def type_names(schema: Schema) -> list[str]:
    """The columns' types as XGBoost names them."""
    return [_TYPE_NAMES.get(kind, "float") for kind in schema.kinds]


def renamed(schema: Schema, names: Any) -> Schema:
    names = None if names is None else tuple(map(str, names))
    if names is not None and not len(names) == len(set(names)) == schema.n_features:
        raise ValueError(f"feature_names must be {schema.n_features} different names.")
    return replace(schema, names=names)


def label_types(labels: Iterable[Any]) -> frozenset[str]:
    types = set(map(type, labels))
    return frozenset("text" if issubclass(type_, str) else "numbers" for type_ in types)


def label_contents(types: frozenset[str]) -> str:
    return "text" if "text" in types else "numbered categories"


def sorted_labels(labels: Iterable[Any]) -> tuple[Any, ...]:
    """Numbers in order, and then text in order."""
    return tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))


def check_category_count(count: int, name: str) -> None:
    if count > MAX_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has {count:,} categories; the limit is {MAX_CATEGORIES:,}."
        )
