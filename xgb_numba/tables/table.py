"""The user's table as numbers: the one view of it that training and prediction have."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from xgb_numba.jit.buffers import aligned_zeros
from xgb_numba.tables.schema import Schema

# From a size and a type, a flat array of zeros that starts on a cache line.
Allocate = Callable[[int, Any], np.ndarray]


class Table(ABC):
    """Reads the user's data in place, a part at a time, and never writes to it.

    Values are float32 where that loses nothing, and float64 otherwise. Every kind of missing
    value is NaN. A categorical column holds NaN or a whole number below its count of categories.
    The reading methods may be called from several threads at once.
    """

    schema: Schema
    n_rows: int
    # Everything that the reading methods return has this type.
    dtype: np.dtype
    # The number that was read as missing, beside the nulls.
    missing: Any = np.nan
    is_sparse = False
    # The value of an entry that `entries` and `sparse_rows` leave out: 0 or NaN.
    fill = 0.0
    # Whether `block(start, stop)` is a view, which costs nothing however many rows it spans.
    is_view = False
    # Makes the arrays that are as large as the table, such as its bins. They may be on disk.
    allocate: Allocate = staticmethod(aligned_zeros)

    @abstractmethod
    def block(self, start: int, stop: int, features: np.ndarray | None = None) -> np.ndarray:
        """Those rows of those features (default: all), contiguous in C or Fortran order."""

    @abstractmethod
    def columns(self, features: np.ndarray) -> np.ndarray:
        """A fresh C-ordered array of shape (features, rows), which the caller may change."""

    @abstractmethod
    def take(self, rows: np.ndarray) -> Table:
        """The rows at these positions, under the same schema."""

    def map_batches[T](self, function: Callable[[slice, Table], T]) -> list[T]:
        """Calls `function(rows, batch)` on each stretch of rows that is in memory at once."""
        return [function(slice(0, self.n_rows), self)]

    def under(self, schema: Schema) -> Self:
        """The same values under another schema, which must allow them all."""
        table = copy.copy(self)
        table.schema = schema
        return table

    def entries(self) -> Any:
        """A sparse table by columns, as a `csc_array` with sorted, distinct indices."""
        raise NotImplementedError

    def sparse_rows(self) -> Any:
        """A sparse table by rows, as a `csr_array` with sorted, distinct indices."""
        raise NotImplementedError
