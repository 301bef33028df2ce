"""The passes over a `DataIter`. The first learns what the table is, and later ones read it."""

import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from xgb_numba.dmatrix.batch import checksum, next_batch, read_row_fields
from xgb_numba.dmatrix.data_iter import DataIter
from xgb_numba.dmatrix.table_reader import TableReader
from xgb_numba.tables.batched import BatchedTable, empty_table, refuse
from xgb_numba.tables.queries import read_queries
from xgb_numba.tables.read import merge_schemas, read_like
from xgb_numba.tables.schema import MAX_ROWS, Schema
from xgb_numba.tables.table import Allocate, Table

# It takes a batch's table, its fields by row, and all that the user passed.
Visit = Callable[[Table, dict[str, np.ndarray], dict[str, Any]], None]


def read_iterator(
    iterator: DataIter, read_table: TableReader, allocate: Allocate
) -> tuple[BatchedTable, dict[str, Any], Any]:
    """The table, its fields by their names in `DMatrix.set_info`, and its `feature_types`."""
    passes, survey = _Passes(iterator, read_table), _Survey(read_table)
    passes.run(survey.add)
    if survey.form is None:
        raise ValueError("A DataIter must give at least 1 batch that has rows.")
    reader = _Rereader(passes, survey.form.schema, survey.checksums)
    table = BatchedTable(reader.map_batches, survey.n_rows, survey.form, allocate)
    return table, survey.joined_fields(), survey.declared_types


class _Passes:
    def __init__(self, iterator: DataIter, read_table: TableReader) -> None:
        self.iterator = iterator
        self.read_table = read_table
        self._lock = threading.RLock()  # An iterator has one position, so threads take turns.

    def __getstate__(self) -> NoReturn:
        refuse("Pickling a DMatrix")

    def run(self, visit: Visit) -> None:
        """Visits each batch that has rows. Only one is in memory at a time."""
        with self._lock:
            self.iterator.reset()
            for number in itertools.count():
                if not self._visit_next(number, visit):
                    break
            self.iterator.reset()

    def _visit_next(self, number: int, visit: Visit) -> bool:
        if (given := next_batch(self.iterator)) is None:
            return False
        with _naming_batch(number):
            names, types = given.get("feature_names"), given.get("feature_types")
            table = self.read_table(given["data"], names, types)
            if table.n_rows:
                visit(table, read_row_fields(given, table.n_rows), given)
        return True


@contextmanager
def _naming_batch(number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In batch {number} (counting from 0): {error}") from error


class _Survey:
    """What the first pass has found so far."""

    def __init__(self, read_table: TableReader) -> None:
        self.read_table = read_table
        self.declared_types: Any = None
        self.form: Table | None = None  # as `BatchedTable` takes it
        self.n_rows = 0
        self.checksums: list[int] = []
        self._row_fields: list[dict[str, np.ndarray]] = []
        self._lengths: list[int] = []
        self._feature_weights: np.ndarray | None = None

    def add(self, table: Table, fields: dict[str, np.ndarray], given: dict[str, Any]) -> None:
        self.n_rows += table.n_rows
        if self.n_rows > MAX_ROWS:
            raise ValueError(f"The batches have more than {MAX_ROWS:,} rows, which is the limit.")
        if self._row_fields:
            _check_same_fields(self._row_fields[0], fields)
        self.declared_types = given.get("feature_types")
        self.form = self._form_with(table)
        self.checksums.append(checksum(table, fields))
        self._row_fields.append(fields)
        self._lengths.append(table.n_rows)
        if "feature_weights" in given:
            self._add_feature_weights(np.array(given["feature_weights"], np.float64))

    def _form_with(self, batch: Table) -> Table:
        """The form that can hold the batches so far, and this one."""
        so_far = self.form or batch
        schemas = [batch.schema] if self.form is None else [so_far.schema, batch.schema]
        earlier = self.read_table.schema_to_extend(self.declared_types)
        schema = merge_schemas(schemas, earlier, part_name="batch")
        dtype = np.promote_types(so_far.dtype, batch.dtype)
        sparsest = batch if batch.is_sparse else so_far
        return empty_table(schema, dtype, batch.missing, sparsest.is_sparse, sparsest.fill)

    def _add_feature_weights(self, weights: np.ndarray) -> None:
        if self._feature_weights is not None and not np.array_equal(self._feature_weights, weights):
            raise ValueError("feature_weights differ from those of an earlier batch.")
        self._feature_weights = weights

    def joined_fields(self) -> dict[str, Any]:
        joined = {
            name: np.concatenate([fields.pop(name) for fields in self._row_fields])
            for name in list(self._row_fields[0])
        }
        if "qid" in joined:
            queries = read_queries(joined["qid"], None, self.n_rows)
            assert queries is not None
            _check_queries(queries, joined["qid"].ravel(), self._lengths)
        return joined | {"feature_weights": self._feature_weights}


def _check_same_fields(first: dict[str, np.ndarray], fields: dict[str, np.ndarray]) -> None:
    if unshared := first.keys() ^ fields.keys():
        raise ValueError(f"{min(unshared)} must be given with every batch, or with none.")
    for name, values in fields.items():
        if values.shape[1:] != first[name].shape[1:]:
            raise ValueError(f"{name} has another number of columns than in the first batch.")


def _check_queries(queries: np.ndarray, names: np.ndarray, lengths: list[int]) -> None:
    """A query may run on from the end of one batch into the start of the next.

    If its qid comes back in any other way, the batches may each be numbering their own queries.
    """
    first_rows, start = [], 0
    for length in lengths:
        distinct, positions = np.unique(queries[start : start + length], return_index=True)
        if start and queries[start] == queries[start - 1]:
            positions = positions[distinct != queries[start]]
        first_rows.append(start + positions)
        start += length
    rows = np.concatenate(first_rows)
    _, positions, counts = np.unique(queries[rows], return_index=True, return_counts=True)
    if counts.max() > 1:
        raise ValueError(
            f"The qid {names[rows[positions[counts.argmax()]]]} is in several batches. Keep each "
            "query's rows in one batch, and give different queries different ids."
        )


class _Rereader:
    """Reads the batches again, under the whole table's schema."""

    def __init__(self, passes: _Passes, schema: Schema, checksums: list[int]) -> None:
        self.passes = passes
        self.schema = schema
        self.checksums = checksums

    def map_batches[T](self, function: Callable[[slice, Table], T]) -> list[T]:
        expected, results, start = iter(self.checksums), [], 0

        def visit(table: Table, fields: dict[str, np.ndarray], given: Any) -> None:
            nonlocal start
            if checksum(table, fields) != next(expected, None):
                raise _changed("other rows")
            rows = slice(start, start + table.n_rows)
            results.append(function(rows, read_like(table, self.schema)))
            start = rows.stop

        self.passes.run(visit)
        if len(results) < len(self.checksums):
            raise _changed(f"only {len(results)} of the {len(self.checksums)} batches")
        return results


def _changed(what: str) -> ValueError:
    return ValueError(
        f"The DataIter gave {what} on a later pass. After each reset it must give the same rows "
        "in the same batches, so seed whatever is random in it, and leave its files unchanged."
    )
