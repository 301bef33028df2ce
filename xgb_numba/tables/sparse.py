"""A SciPy sparse matrix as a table."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from xgb_numba.tables.schema import Schema
from xgb_numba.tables.table import Table
from xgb_numba.tables.values import KINDS, float_dtype, is_code, mark_missing, missing_marker


class SparseTable(Table):
    is_sparse = True
    # A LIBSVM file does not state its width, so it may lack a model's last columns.
    may_be_wider = False

    def __init__(self, matrix: Any, schema: Schema, fill: float, missing: Any) -> None:
        """`matrix` is a canonical `csr_array` or `csc_array` of clean values."""
        self.matrix = matrix
        self.schema = schema
        self.fill = fill
        self.missing = missing
        self.n_rows = matrix.shape[0]
        self.dtype = matrix.dtype
        self._forms = {matrix.format: matrix}

    def block(self, start: int, stop: int, features: np.ndarray | None = None) -> np.ndarray:
        rows = self.sparse_rows()
        if features is None:
            return self._dense(rows, np.arange(start, min(stop, self.n_rows)))
        part = rows[start:stop][:, features]
        return self._dense(part, np.arange(part.shape[0]))

    def columns(self, features: np.ndarray) -> np.ndarray:
        return self._dense(self.entries(), np.asarray(features, np.intp))

    def take(self, rows: np.ndarray) -> SparseTable:
        part = SparseTable(self.sparse_rows()[rows], self.schema, self.fill, self.missing)
        part.may_be_wider = self.may_be_wider
        return part

    def widened(self, n_features: int) -> SparseTable:
        """The table with more columns at its end, which have no entries."""
        rows, n_added = self.sparse_rows(), n_features - self.schema.n_features
        matrix = sparse.csr_array((rows.data, rows.indices, rows.indptr), (self.n_rows, n_features))
        kinds = self.schema.kinds + (KINDS["f"],) * n_added
        schema = replace(self.schema, kinds=kinds, names=None)
        return SparseTable(matrix, schema, self.fill, self.missing)

    def entries(self) -> Any:
        return self._form("csc")

    def sparse_rows(self) -> Any:
        return self._form("csr")

    def _form(self, name: str) -> Any:
        """The matrix as "csr" or "csc". If two threads convert it at once, both get one copy."""
        if name not in self._forms:
            self._forms.setdefault(name, self.matrix.asformat(name))
        return self._forms[name]

    def _dense(self, matrix: Any, lines: np.ndarray) -> np.ndarray:
        """Those rows of a CSR matrix or columns of a CSC one, each as a row of the result."""
        length = matrix.shape[1 if matrix.format == "csr" else 0]
        out = np.full((len(lines), length), self.fill, self.dtype)
        starts = matrix.indptr[lines]
        sizes = matrix.indptr[lines + 1] - starts
        # These are the lines' entries end to end, each with its line and its place in that line.
        line_of_entry = np.repeat(np.arange(len(lines)), sizes)
        n_entries_before_line = sizes.cumsum() - sizes
        place_in_line = np.arange(sizes.sum()) - n_entries_before_line[line_of_entry]
        entries = starts[line_of_entry] + place_in_line
        out[line_of_entry, matrix.indices[entries]] = matrix.data[entries]
        return out


def read_sparse(X: Any, schema: Schema, missing: Any, absent_is_missing: bool) -> SparseTable:
    """Any SciPy sparse matrix as a table. Its buffers are copied only if they must change."""
    matrix = _canonical(X)
    marker = missing_marker(missing, matrix.dtype)
    dtype = float_dtype(matrix.dtype)
    if marker is not None or schema.n_categories:
        matrix.data = matrix.data.astype(dtype)
        mark_missing(matrix.data, marker)
        _drop_unknown_codes(matrix, schema)
    matrix.data = np.require(matrix.data, dtype, ["C", "A"])
    fill = np.nan if absent_is_missing or marker == 0 else 0.0
    return SparseTable(matrix, schema, fill, missing)


def _canonical(X: Any) -> Any:
    """A new CSR or CSC array with sorted, distinct indices. It may share the buffers of `X`."""
    if X.format not in ("csr", "csc"):
        X = X.tocsr()
    container = sparse.csr_array if X.format == "csr" else sparse.csc_array
    # Buffers that were cut from a message, as Dask's are, may start at any address.
    buffers = tuple(np.require(part, None, ["C", "A"]) for part in (X.data, X.indices, X.indptr))
    matrix = container(buffers, shape=X.shape)
    # Neither SciPy's routines nor the kernels check an index.
    matrix.check_format(full_check=True)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _drop_unknown_codes(matrix: Any, schema: Schema) -> None:
    if not schema.n_categories:
        return
    if matrix.format == "csr":
        limits = schema.code_limits[matrix.indices]
    else:
        limits = np.repeat(schema.code_limits, np.diff(matrix.indptr))
    matrix.data[(limits >= 0) & ~is_code(matrix.data, limits)] = np.nan
