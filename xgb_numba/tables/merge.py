"""The schema of a table that was read in partitions, from those of the partitions."""

from collections.abc import Iterable
from typing import Any

from xgb_numba.tables.schema import Kind, Schema, check_category_count, sorted_labels


def merge_schemas(
    schemas: Iterable[Schema], earlier: Schema | None = None, part_name: str = "partition"
) -> Schema:
    """If the partitions were read to continue a model, `earlier` is its schema.

    `part_name` is what errors call a partition.
    """
    parts = list(schemas)
    if not parts:
        raise ValueError("There are no partitions to merge.")
    first = parts[0]
    for part in parts:
        _check_same_columns(first, part, part_name)
    kinds, n_categories, labels, time_zones, text_rows = [], {}, {}, {}, {}
    zoneless, ordered = set(), set()
    for feature in range(first.n_features):
        # A partition in which the column is blank knows nothing of its kind.
        deciding = [part for part in parts if feature not in part.blank] or [first]
        kinds.append(_merged_kind(deciding, feature, part_name))
        if feature in deciding[0].labels:
            kept = () if earlier is None else earlier.labels.get(feature, ())
            labels[feature] = _merged_labels([part.labels[feature] for part in deciding], kept)
            n_categories[feature] = len(labels[feature])
            check_category_count(n_categories[feature], first.name(feature))
            if all(_has_order(part, feature, labels[feature]) for part in deciding):
                ordered.add(feature)
            if all(feature in part.text_rows for part in deciding):
                text_rows[feature] = sum(part.text_rows[feature] for part in deciding)
        elif kinds[feature] == "category":
            n_categories[feature] = max(part.n_categories[feature] for part in deciding)
        elif feature in deciding[0].time_zones:
            time_zones[feature] = deciding[0].time_zones[feature]
        elif feature in deciding[0].zoneless:
            zoneless.add(feature)
    return Schema(
        kinds=tuple(kinds),
        names=first.names,
        n_categories=n_categories,
        labels=labels,
        time_zones=time_zones,
        blank=frozenset.intersection(*(part.blank for part in parts)),
        zoneless=frozenset(zoneless),
        ordered=frozenset(ordered),
        text_rows=text_rows,
    )


def _has_order(part: Schema, feature: int, labels: tuple[Any, ...]) -> bool:
    return feature in part.ordered and part.labels[feature] == labels


def _check_same_columns(first: Schema, other: Schema, part_name: str) -> None:
    if other.n_features != first.n_features:
        raise ValueError(
            f"One {part_name} has {first.n_features} columns and another {other.n_features}."
        )
    if other.names != first.names:
        for feature in range(first.n_features):
            if other.name(feature) != first.name(feature):
                raise ValueError(
                    f"Column {feature} is {first.name(feature)!r} in one {part_name} and "
                    f"{other.name(feature)!r} in another."
                )


def _merged_kind(parts: list[Schema], feature: int, part_name: str) -> Kind:
    contents = sorted({part.contents(feature) for part in parts})
    if len(contents) > 1:
        raise ValueError(
            f"Column {parts[0].name(feature)!r} holds {contents[0]} in one {part_name} and "
            f"{contents[1]} in another."
        )
    kinds = {part.kinds[feature] for part in parts}
    if len(kinds) == 1:
        return kinds.pop()
    return "float" if "float" in kinds else "int"


def _merged_labels(parts: list[tuple[Any, ...]], kept: tuple[Any, ...]) -> tuple[Any, ...]:
    """All the partitions' labels. Those that are `kept` stay first, so their codes hold."""
    if all(labels == parts[0] for labels in parts):
        return parts[0]
    return kept + sorted_labels(set().union(*parts).difference(kept))
