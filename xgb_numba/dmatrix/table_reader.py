"""How a `DMatrix` reads its features, whether they come whole or in batches."""

from typing import Any, NamedTuple

from xgb_numba.tables.categories import Categories
from xgb_numba.tables.infer_schema import categories_refused
from xgb_numba.tables.read import read_extending, read_training
from xgb_numba.tables.schema import Schema, renamed
from xgb_numba.tables.table import Table


class TableReader(NamedTuple):
    missing: Any
    enable_categorical: bool
    ref: Schema | None = None  # of a training table, whose order of columns and codes are to hold

    def __call__(self, data: Any, names: Any, types: Any) -> Table:
        table = self._read_alone(data, names, types)
        if self.ref is None:
            return table
        if table.schema.n_features != self.ref.n_features:
            raise ValueError(
                f"X has {table.schema.n_features} columns, but ref has {self.ref.n_features}."
            )
        return read_extending(table, self.ref)

    def _read_alone(self, data: Any, names: Any, types: Any) -> Table:
        if isinstance(types, Categories):
            table = read_extending(data, types.schema, missing=self.missing)
            self.check_categories(table.schema)
            return table if names is None else table.under(renamed(table.schema, names))
        return read_training(
            data,
            missing=self.missing,
            feature_types=types,
            feature_names=names,
            enable_categorical=self.enable_categorical,
            allow_empty=True,
        )

    def check_categories(self, schema: Schema) -> None:
        """For a table whose categories were found before, and so not by `read_training`."""
        if schema.labels and not self.enable_categorical:
            raise categories_refused(schema.name(min(schema.labels)))

    def schema_to_extend(self, types: Any) -> Schema | None:
        """The schema whose categories come first in every table that is read with these types."""
        return self.ref or (types.schema if isinstance(types, Categories) else None)
