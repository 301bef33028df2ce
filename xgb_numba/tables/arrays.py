"""A two-dimensional NumPy array of numbers as a table."""

from typing import Any

import numpy as np

from xgb_numba.tables.schema import Schema
from xgb_numba.tables.table import Table
from xgb_numba.tables.values import float_dtype, is_code, mark_missing, missing_marker

# Rows are transposed a tile at a time, so that each is read from memory once. That is within a
# fifth of a compiled loop's time, and NumPy releases the GIL while it copies.
TILE_CELLS = 2**16
MIN_TILE_ROWS = 512


class ArrayTable(Table):
    """Cells under `mask` are missing. `has_valid_codes` skips the check of categorical columns."""

    def __init__(
        self,
        values: np.ndarray,
        schema: Schema,
        missing: Any,
        mask: np.ndarray | None = None,
        has_valid_codes: bool = False,
    ) -> None:
        self.values = values
        self.schema = schema
        self.missing = missing
        self.mask = mask
        self.n_rows = len(values)
        self.dtype = float_dtype(values.dtype)
        self._marker = missing_marker(missing, values.dtype)
        self._checks_codes = not has_valid_codes and bool(schema.n_categories)
        flags = values.flags
        suits_kernels = flags.c_contiguous and flags.aligned and values.dtype == self.dtype
        needs_cleaning = self._marker is not None or mask is not None or self._checks_codes
        self.is_view = suits_kernels and not needs_cleaning

    def block(self, start: int, stop: int, features: np.ndarray | None = None) -> np.ndarray:
        rows = self.values[start:stop]
        if features is None and self.is_view:
            return rows
        if features is None:
            block = rows.astype(self.dtype, order="F" if _is_column_major(rows) else "C")
        else:
            block = np.require(rows[:, features], self.dtype, ["F", "A"])
        self._clean(block, slice(start, stop), features)
        return block

    def columns(self, features: np.ndarray) -> np.ndarray:
        features = np.asarray(features, np.intp)
        out = np.empty((len(features), self.n_rows), self.dtype)
        if _is_column_major(self.values):
            for column, feature in zip(out, features, strict=True):
                column[:] = self.values[:, feature]
        else:
            chosen = _as_slice(features)
            step = max(MIN_TILE_ROWS, TILE_CELLS // max(len(features), 1))
            for start in range(0, self.n_rows, step):
                out[:, start : start + step] = self.values[start : start + step, chosen].T
        self._clean(out.T, slice(None), features)
        return out

    def take(self, rows: np.ndarray) -> ArrayTable:
        mask = None if self.mask is None else self.mask[rows]
        # `take` is twice as quick as an index, but would first copy an array in any other order.
        values = self.values.take(rows, axis=0) if self.is_view else self.values[rows]
        return ArrayTable(values, self.schema, self.missing, mask)

    def _clean(self, block: np.ndarray, rows: slice, features: np.ndarray | None) -> None:
        """Writes NaN over whatever is missing in a copy of those rows and features."""
        chosen = slice(None) if features is None else features
        # Marking is quickest in the order in which the values lie in memory.
        mark_missing(block.T if _is_column_major(block) else block, self._marker)
        if self.mask is not None:
            block[self.mask[rows, chosen]] = np.nan
        if self._checks_codes:
            n_categories = self.schema.code_limits[chosen]
            categorical = np.flatnonzero(n_categories >= 0)
            codes = block[:, categorical]
            is_known = is_code(codes, n_categories[categorical])
            block[:, categorical] = np.where(is_known, codes, np.nan)


def _is_column_major(values: np.ndarray) -> bool:
    """Whether a column's values lie closer together in memory than a row's."""
    return abs(values.strides[0]) <= abs(values.strides[1])


def _as_slice(features: np.ndarray) -> np.ndarray | slice:
    """Adjacent features as a slice, which indexes without a copy."""
    if len(features) and (np.diff(features) == 1).all():
        return slice(features[0], features[-1] + 1)
    return features
