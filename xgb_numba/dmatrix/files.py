"""The files that a `DMatrix` can be made from: LIBSVM text, and its own binary form.

The binary form is a NumPy `.npz` archive without pickles, so opening one runs no code. It holds
a JSON header with the schema, the features, and an array for each field such as `label`.
"""

import dataclasses
import io
import json
import os
import zipfile
from typing import Any, NamedTuple, get_args
from urllib.parse import parse_qsl

import numpy as np
from scipy import sparse

from xgb_numba.atomic_write import write_atomically
from xgb_numba.tables.arrays import ArrayTable
from xgb_numba.tables.frames import FrameTable, table_column
from xgb_numba.tables.read import read_training
from xgb_numba.tables.schema import Kind, Schema, check_category_count
from xgb_numba.tables.sparse import SparseTable, read_sparse
from xgb_numba.tables.table import Table

FORMAT_VERSION = 1
# What reading a damaged archive can raise, depending on where the damage lies.
_DAMAGE = (zipfile.BadZipFile, EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError)
# XGBoost's `indexing_mode`, as the `zero_based` of scikit-learn's reader.
_ZERO_BASED: dict[str, bool | str] = {"0": True, "1": False, "-1": "auto"}


class FileContents(NamedTuple):
    table: Table
    fields: dict[str, np.ndarray]  # arguments for `DMatrix.set_info`


def read_file(location: str | os.PathLike[str], missing: Any) -> FileContents:
    """`location` is the path of a binary file, or a path followed by `?format=libsvm`."""
    location = os.fspath(location)
    path, question_mark, query = location.rpartition("?")
    if not question_mark or "=" not in query:
        return _read_binary(os.path.expanduser(location))
    options = dict(parse_qsl(query))
    file_format, indexing_mode = options.pop("format", None), options.pop("indexing_mode", "0")
    if file_format != "libsvm" or indexing_mode not in _ZERO_BASED or options:
        raise ValueError(
            f"DMatrix cannot read '?{query}'. It reads '?format=libsvm', which may be followed by "
            "'&indexing_mode=' and 0, 1 or -1. Load any other table first, and pass that."
        )
    return _read_libsvm(os.path.expanduser(path), _ZERO_BASED[indexing_mode], missing)


def _read_libsvm(path: str, zero_based: bool | str, missing: Any) -> FileContents:
    from sklearn.datasets import load_svmlight_file  # It is slow to import.

    try:
        matrix, labels, queries = load_svmlight_file(path, zero_based=zero_based, query_id=True)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{path} is not a LIBSVM file that can be read: {error}") from None
    table = read_training(matrix, missing=missing, allow_empty=True)
    assert isinstance(table, SparseTable)
    table.may_be_wider = True
    return FileContents(table, {"label": labels} | ({"qid": queries} if len(queries) else {}))


def write_binary(path: str | os.PathLike[str], contents: FileContents) -> None:
    table = contents.table
    header = {
        "version": FORMAT_VERSION,
        "schema": _schema_as_json(table.schema),
        "missing": float(table.missing),
        "fields": list(contents.fields),
    }
    arrays: dict[str, Any] = dict(contents.fields)
    if isinstance(table, SparseTable):
        rows = table.sparse_rows()
        header |= {"absent_is_missing": table.fill != 0, "may_be_wider": table.may_be_wider}
        arrays |= {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr}
    else:
        arrays["columns"] = table.columns(np.arange(table.schema.n_features))
    archive = io.BytesIO()
    np.savez(archive, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    write_atomically(os.path.expanduser(path), archive.getvalue())


def _read_binary(path: str) -> FileContents:
    with open(path, "rb") as file:
        try:
            if zipfile.ZipFile(file).testzip() is not None:
                raise ValueError("a checksum fails")
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return _unpack(dict(archive))
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is damaged, or was not written by xgb_numba's save_binary ({error}). "
                "XGBoost's binary files cannot be read. For LIBSVM text, add '?format=libsvm' to "
                "the path."
            ) from None


def _unpack(arrays: dict[str, np.ndarray]) -> FileContents:
    header = json.loads(arrays["header"].tobytes())
    if header["version"] != FORMAT_VERSION:
        raise ValueError(f"it has format version {header['version']}")
    schema = _schema_from_json(header["schema"])
    unpack_table = _dense_table if "columns" in arrays else _sparse_table
    fields = {name: arrays[name] for name in header["fields"]}
    return FileContents(unpack_table(arrays, header, schema), fields)


def _dense_table(arrays: dict[str, np.ndarray], header: dict[str, Any], schema: Schema) -> Table:
    values = arrays["columns"].T
    if values.shape[1:] != (schema.n_features,) or values.dtype.kind != "f":
        raise ValueError("its values do not match its columns")
    # The values have been marked already. Marking them again could hit a category's code.
    stored = ArrayTable(values, schema, np.nan)
    columns = [table_column(stored, feature) for feature in range(schema.n_features)]
    return FrameTable(columns, schema, stored.n_rows, float(header["missing"]))


def _sparse_table(arrays: dict[str, np.ndarray], header: dict[str, Any], schema: Schema) -> Table:
    shape = len(arrays["indptr"]) - 1, schema.n_features
    matrix = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), shape)
    table = read_sparse(matrix, schema, float(header["missing"]), header["absent_is_missing"])
    table.may_be_wider = header["may_be_wider"]
    return table


def _schema_as_json(schema: Schema) -> dict[str, Any]:
    """JSON has no sets and no keys but strings, so both become lists."""
    stored = {}
    for field in dataclasses.fields(schema):
        value = getattr(schema, field.name)
        if isinstance(value, dict):
            value = list(value.items())
        stored[field.name] = sorted(value) if isinstance(value, frozenset) else value
    return stored


def _schema_from_json(stored: dict[str, Any]) -> Schema:
    schema = Schema(
        kinds=tuple(stored["kinds"]),
        names=None if stored["names"] is None else tuple(stored["names"]),
        n_categories=dict(stored["n_categories"]),
        labels={feature: tuple(labels) for feature, labels in stored["labels"]},
        time_zones=dict(stored["time_zones"]),
        blank=frozenset(stored["blank"]),
        zoneless=frozenset(stored["zoneless"]),
        ordered=frozenset(stored["ordered"]),
        text_rows=dict(stored["text_rows"]),
    )
    # Kernels size their buffers by these counts, and check no index.
    categorical = {feature for feature, kind in enumerate(schema.kinds) if kind == "category"}
    if not set(schema.kinds) <= set(get_args(Kind)) or set(schema.n_categories) != categorical:
        raise ValueError("its columns' kinds are inconsistent")
    for feature, count in schema.n_categories.items():
        check_category_count(count, schema.name(feature))
        if count < 1 or count != len(schema.labels.get(feature, range(count))):
            raise ValueError("its counts of categories are inconsistent")
    return schema
