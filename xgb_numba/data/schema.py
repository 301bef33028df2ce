"""What a fitted model remembers of its training table's columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

# An "instant" (date or datetime) is read as float64 seconds since 1970 in UTC, and a
# "duration" as seconds. A "category" is read as its code.
Kind = Literal["float", "int", "bool", "instant", "duration", "category"]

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

    @property
    def n_features(self) -> int:
        return len(self.kinds)

    def name(self, feature: int) -> str:
        return f"f{feature}" if self.names is None else self.names[feature]
