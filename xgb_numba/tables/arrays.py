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
        stored, flags = values.dtype, values.flags
        self.dtype = dtype = float_dtype(stored)
        self._marker = marker = missing_marker(missing, stored)
        native = flags.c_contiguous and flags.aligned and stored == dtype
        self._checks_codes = checks = not has_valid_codes and bool(schema.n_categories)
        self.is_view = native and marker is None and mask is None and not checks

    def block(self, start: int, stop: int, features: np.ndarray | None = None) -> np.ndarray:
        rows = self.values[start:stop]
        if features is None and self.is_view:
            return rows
        if features is None:
            block = rows.astype(self.dtype, order="F" if _by_column(rows) else "C")
        else:
            block = np.require(rows[:, features], self.dtype, ["F", "A"])
        self._clean(block, slice(start, stop), features)
        return block

    def columns(self, features: np.ndarray) -> np.ndarray:
        features = np.asarray(features, np.intp)
        out = np.empty((len(features), self.n_rows), self.dtype)
        if _by_column(self.values):
            for column, feature in zip(out, features, strict=True):
                column[:] = self.values[:, feature]
        else:
            chosen = _as_slice(features)
            step = max(MIN_TILE_ROWS, TILE_CELLS // max(len(features), 1))
            for start in range(0, self.n_rows, step):
                out[:, start : start + step] = self.values[start : start + step, chosen].T
        self._clean(out.T, slice(None), features)
        return out

    def take(self, rows: np.ndarray) -> "ArrayTable":
        mask = None if self.mask is None else self.mask[rows]
        return ArrayTable(self.values[rows], self.schema, self.missing, mask)

    def _clean(self, block: np.ndarray, rows: slice, features: np.ndarray | None) -> None:
        """Writes NaN over whatever is missing in a copy of those rows and features."""
        mark_missing(block.T if _by_column(block) else block, self._marker)
        if self.mask is not None:
            block[self.mask[rows, slice(None) if features is None else features]] = np.nan
        if self._checks_codes:
            counts = self.schema.code_limits[slice(None) if features is None else features]
            coded = np.flatnonzero(counts >= 0)
            codes = block[:, coded]
            block[:, coded] = np.where(is_code(codes, counts[coded]), codes, np.nan)


def _by_column(values: np.ndarray) -> bool:
    return abs(values.strides[0]) <= abs(values.strides[1])


def _as_slice(features: np.ndarray) -> np.ndarray | slice:
    """Adjacent features as a slice, which indexes without a copy."""
    if len(features) and (np.diff(features) == 1).all():
        return slice(features[0], features[-1] + 1)
    return features
