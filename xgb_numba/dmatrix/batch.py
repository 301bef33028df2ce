"""One batch of a `DataIter`: asking for it, reading its fields, and knowing it again."""

import itertools
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from xgb_numba.dmatrix.contents import blocks
from xgb_numba.dmatrix.data_iter import DataIter
from xgb_numba.tables.queries import read_queries, read_query_weights
from xgb_numba.tables.table import Table
from xgb_numba.tables.targets import read_any_margins, read_bound, read_labels, read_weights

_BOUNDS = "label_lower_bound", "label_upper_bound"
_ROW_KEYWORDS = "label", "weight", "base_margin", "qid", "group", *_BOUNDS
_KEYWORDS = "data", *_ROW_KEYWORDS, "feature_names", "feature_types", "feature_weights"


def next_batch(iterator: DataIter) -> dict[str, Any] | None:
    """The keywords that `next` passes to `input_data`, without those that are None."""
    batches = []

    def input_data(*unnamed: Any, data: Any = None, **others: Any) -> None:
        if unnamed or data is None:
            raise TypeError("Keyword arguments are needed, as in input_data(data=X, label=y).")
        if unknown := others.keys() - _KEYWORDS:
            raise TypeError(f"input_data takes {', '.join(_KEYWORDS)}, but not {min(unknown)}.")
        given = {name: value for name, value in others.items() if value is not None}
        batches.append({"data": data, **given})

    answer = iterator.next(input_data)
    if len(batches) != (1 if answer else 0):
        raise ValueError(
            "A DataIter's next must call input_data once and return True, or else not call it and "
            f"return False. It made {len(batches)} call(s) and returned {answer!r}."
        )
    return batches.pop() if answer else None


def read_row_fields(given: dict[str, Any], n_rows: int) -> dict[str, np.ndarray]:
    """Checked copies of the fields. Joined end to end, they are those of the whole table."""
    fields: dict[str, Any] = {name: given[name] for name in ("qid", "group") if name in given}
    queries = read_queries(given.get("qid"), given.get("group"), n_rows)
    if "label" in given:
        fields["label"] = read_labels(given["label"], n_rows)
    if "weight" in given and queries is None:
        fields["weight"] = read_weights(given["weight"], n_rows, "weight")
    if "weight" in given and queries is not None:
        fields["weight"] = read_query_weights(given["weight"], queries, "weight")
    if "base_margin" in given:
        fields["base_margin"] = read_any_margins(given["base_margin"], n_rows)
    for name in _BOUNDS:
        if name in given:
            fields[name] = read_bound(given[name], n_rows, name)
    return {name: np.asarray(values).copy() for name, values in fields.items()}


def checksum(table: Table, fields: dict[str, np.ndarray]) -> int:
    """A number that changes if any value does, or the order of the rows."""
    schema = table.schema
    # The bytes of an array of objects are addresses, so its values are taken as text.
    objects = [values.tolist() for values in fields.values() if values.dtype.hasobject]
    described = table.n_rows, schema.names, schema.kinds, schema.labels, list(fields), objects
    total = zlib.crc32(repr(described).encode())
    features: Iterable[np.ndarray]
    if table.is_sparse:
        rows = table.sparse_rows()
        features = [rows.data, rows.indices, rows.indptr]
    else:
        features = blocks(table)
    numbers = [values for values in fields.values() if not values.dtype.hasobject]
    for array in itertools.chain(features, numbers):
        total = zlib.crc32(array.ravel("K").view(np.uint8), total)
    return total
