"""What `get_categories` returns, for a `DMatrix` and for a fitted model alike."""

from dataclasses import dataclass
from typing import Any

from xgb_numba.tables.schema import Schema


@dataclass(frozen=True)
class Categories:
    """The labels of each categorical column, in the order of their codes.

    Pass it as the `feature_types` of a `DMatrix` to give that one's labels the same codes.
    """

    schema: Schema

    def empty(self) -> bool:
        """Whether no column has labels."""
        return not self.schema.labels

    def to_dict(self) -> dict[str, list[Any]]:
        """The labels of each column that has some, by the column's name."""
        schema = self.schema
        return {schema.name(feature): list(labels) for feature, labels in schema.labels.items()}

    def to_arrow(self) -> list[tuple[str, Any]]:
        """Each column's name, with its labels as a pyarrow array, or None if it has none."""
        import pyarrow as pa

        labels = self.to_dict()
        names = map(self.schema.name, range(self.schema.n_features))
        return [(name, pa.array(labels[name]) if name in labels else None) for name in names]
