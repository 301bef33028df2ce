"""A table that is read a batch at a time, because its values need not fit in memory."""

import copy
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from xgb_numba.tables.arrays import ArrayTable
from xgb_numba.tables.schema import Schema
from xgb_numba.tables.sparse import SparseTable
from xgb_numba.tables.table import Allocate, Table
from xgb_numba.tables.values import FLOAT32, FLOAT64, is_marker, missing_marker

# It is called as `Table.map_batches` is.
MapBatches = Callable[[Callable[[slice, Table], Any]], list[Any]]

# Once the values are kept, `map_batches` hands them out in batches of this size.
_CELLS_PER_BATCH = 2**24


class BatchedTable(Table):
    """Binning and prediction go through `map_batches`, and so keep no values.

    Whatever reads rows again and again, such as an evaluation set, goes through `block` or
    `sparse_rows`. Their first call gathers all the values, which are kept from then on.
    """

    is_view = True

    def __init__(self, read: MapBatches, n_rows: int, form: Table, allocate: Allocate) -> None:
        """`form` is a table without rows, whose schema, type and fill each batch is to have."""
        self._read = read
        self.n_rows = n_rows
        self.allocate = allocate
        self.schema = form.schema
        self.dtype = form.dtype
        self.missing = form.missing
        self.is_sparse = form.is_sparse
        self.fill = form.fill
        self._kept: Table | None = None

    def map_batches[T](self, function: Callable[[slice, Table], T]) -> list[T]:
        if self._kept is None:
            return self._read(lambda rows, batch: function(rows, self._in_form(batch)))
        if self.is_sparse:
            return self._kept.under(self.schema).map_batches(function)
        length = max(_CELLS_PER_BATCH // self.schema.n_features, 1)
        results = []
        for start in range(0, self.n_rows, length):
            rows = slice(start, min(start + length, self.n_rows))
            results.append(function(rows, _dense(self._kept.block(rows.start, rows.stop), self)))
        return results

    def converted(self, convert: Callable[[Table], Table]) -> BatchedTable:
        """The table of the converted batches, or this one if `convert` would change nothing."""
        before = empty_table(self.schema, self.dtype, self.missing, self.is_sparse, self.fill)
        after = convert(before)
        if after is before:
            return self
        # A label may turn out to be a number or a date, for which float32 is too short.
        dtype = FLOAT64 if self.schema.labels else self.dtype
        form = empty_table(after.schema, dtype, after.missing, after.is_sparse, after.fill)
        source = self
        if not is_marker(self.missing) and _depends_on_type(after.missing):
            # Kept values no longer show which columns were float32, so the batches are read again.
            source = copy.copy(self)
            source._kept = None

        def read[T](function: Callable[[slice, Table], T]) -> list[T]:
            return source.map_batches(lambda rows, batch: function(rows, convert(batch)))

        return BatchedTable(read, self.n_rows, form, self.allocate)

    def keep_values(self) -> Table:
        """Gathers the values, if that is yet to be done."""
        if self._kept is None:
            self._kept = self._gather_sparse() if self.is_sparse else self._gather_dense()
        return self._kept

    def _gather_dense(self) -> Table:
        shape = self.n_rows, self.schema.n_features
        values = self.allocate(shape[0] * shape[1], self.dtype).reshape(shape)
        self.map_batches(lambda rows, batch: np.copyto(values[rows], batch.block(0, batch.n_rows)))
        return _dense(values, self)

    def _gather_sparse(self) -> Table:
        # They are copied because the user may fill the same buffers with the next batch.
        parts = self.map_batches(lambda _, batch: batch.sparse_rows().copy())
        return SparseTable(sparse.vstack(parts, "csr"), self.schema, self.fill, self.missing)

    def _in_form(self, batch: Table) -> Table:
        if batch.is_sparse == self.is_sparse and batch.dtype == self.dtype:
            return batch.under(self.schema)
        if not self.is_sparse:
            return _dense(batch.block(0, batch.n_rows).astype(self.dtype), self)
        rows = batch.sparse_rows() if batch.is_sparse else _with_every_cell_stored(batch)
        return SparseTable(rows.astype(self.dtype), self.schema, self.fill, self.missing)

    def block(self, start: int, stop: int, features: np.ndarray | None = None) -> np.ndarray:
        return self.keep_values().block(start, stop, features)

    def sparse_rows(self) -> Any:
        return self.keep_values().sparse_rows()

    def columns(self, features: np.ndarray) -> NoReturn:
        refuse("Reading whole columns")

    def take(self, rows: np.ndarray) -> NoReturn:
        refuse("Choosing rows, as slice and cv do,")


def refuse(task: str) -> NoReturn:
    raise ValueError(f"{task} needs the whole table in memory, and this one comes from a DataIter.")


def empty_table(
    schema: Schema, dtype: np.dtype, missing: Any, is_sparse: bool, fill: float
) -> Table:
    shape = 0, schema.n_features
    if is_sparse:
        return SparseTable(sparse.csr_array(shape, dtype=dtype), schema, fill, missing)
    return ArrayTable(np.empty(shape, dtype), schema, missing)


def _depends_on_type(marker: Any) -> bool:
    """Whether float32 rounds the marker, as it does -999.9."""
    return missing_marker(marker, FLOAT32) != missing_marker(marker, FLOAT64)


def _dense(values: np.ndarray, like: Table) -> Table:
    # The values have been marked already. Marking them again could hit a category's code.
    table = ArrayTable(values, like.schema, np.nan, has_valid_codes=True)
    table.missing = like.missing
    return table


def _with_every_cell_stored(table: Table) -> Any:
    """A dense table as a `csr_array`. Its zeros stay zeros, whatever an absent entry means."""
    n_rows, n_features = table.n_rows, table.schema.n_features
    features = np.tile(np.arange(n_features), n_rows)
    row_starts = np.arange(n_rows + 1) * n_features
    values = table.block(0, n_rows).ravel("C")
    return sparse.csr_array((values, features, row_starts), (n_rows, n_features))
