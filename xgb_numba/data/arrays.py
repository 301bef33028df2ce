"""A two-dimensional NumPy array of numbers as a table."""

from typing import Any

import numpy as np

from xgb_numba.data.schema import Schema
from xgb_numba.data.table import Table
from xgb_numba.data.values import float_dtype, is_code, mark_missing, missing_marker
from xgb_numba.runtime.buffers import Floats, Ints
from xgb_numba.runtime.compile import kernel

# The rows of a tile stay in the L1 cache while each of their features is copied out.
TILE_ROWS = 128
# NumPy needs longer tiles to cover the cost of a call.
NUMPY_TILE_CELLS = 2**16
# With fewer cells, the kernel saves less time than it takes to load.
KERNEL_MIN_CELLS = 2**21


class ArrayTable(Table):
    def __init__(
        self, values: np.ndarray, schema: Schema, missing: Any, mask: np.ndarray | None = None
    ) -> None:
        self.values = values
        self.schema = schema
        self.missing = missing
        self.mask = mask
        self.n_rows = len(values)
        stored, flags = values.dtype, values.flags
        self.dtype = dtype = float_dtype(stored)
        self._marker = marker = missing_marker(missing, stored)
        self._is_native = native = flags.c_contiguous and flags.aligned and stored == dtype
        self.is_view = native and marker is None and mask is None and not schema.n_categories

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
        features = np.arange(self.schema.n_features)[features]
        out = np.empty((len(features), self.n_rows), self.dtype)
        if _by_column(self.values):
            for column, feature in zip(out, features, strict=True):
                column[:] = self.values[:, feature]
        elif self._is_native and self.values.size >= KERNEL_MIN_CELLS:
            transpose(self.values, self.n_rows, self.schema.n_features, features, out)
        else:
            step = max(TILE_ROWS, NUMPY_TILE_CELLS // self.schema.n_features)
            for start in range(0, self.n_rows, step):
                out[:, start : start + step] = self.values[start : start + step].T[features]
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
        if self.schema.n_categories:
            counts = self.schema.code_limits[slice(None) if features is None else features]
            coded = np.flatnonzero(counts >= 0)
            codes = block[:, coded]
            block[:, coded] = np.where(is_code(codes, counts[coded]), codes, np.nan)


def _by_column(values: np.ndarray) -> bool:
    return abs(values.strides[0]) <= abs(values.strides[1])


@kernel
def transpose(values: Floats, n_rows: int, width: int, features: Ints, out: Floats) -> None:
    for start in range(0, n_rows, TILE_ROWS):
        size = min(TILE_ROWS, n_rows - start)
        for position in range(len(features)):
            source = values[start * width + features[position] :]
            target = out[position * n_rows + start :]
            for row in range(size):
                target[row] = source[row * width]
