"""Adds a forest's leaves to the margins of new rows.

- `predictor` chooses a route by the size of the table.
- `compact_forest` and `tiles` restate the trees and the rows as integer keys.
- `walk` follows rows from node to node. It serves any forest and any table.
- `vector_route` tests the top levels of each tree on 64 rows at once, for large dense tables. It
  reads the `byte_columns` that `vector_plan` designs.
- `byte_walk` follows rows through those columns, below the top levels.
"""

from xgb_numba.predict.predictor import Predictor, RunningMargins

__all__ = ["Predictor", "RunningMargins"]
