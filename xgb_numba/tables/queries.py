"""For ranking: which query each row belongs to."""

from typing import Any

import numpy as np

from xgb_numba.tables.columns import numpy_column, plain_labels
from xgb_numba.tables.frames import series_column
from xgb_numba.tables.schema import sorted_labels
from xgb_numba.tables.targets import (
    array_with_nulls,
    check_shape,
    read_weights,
    values_without_nulls,
)


def read_queries(qid: Any, group: Any, n_rows: int) -> np.ndarray | None:
    """A new int64 array of shape (rows,) that is equal exactly where rows share a query.

    Integers in `qid` are kept, so they can be compared between partitions. Any other values
    become their ranks among this call's, which cannot.
    """
    if qid is not None and group is not None:
        raise ValueError("Pass either qid or group, and not both.")
    if group is not None:
        return _from_sizes(np.ravel(group), n_rows)
    return None if qid is None else read_group_labels(qid, n_rows, "qid")


def _from_sizes(sizes: np.ndarray, n_rows: int) -> np.ndarray:
    if sizes.dtype.kind not in "iuf" or not ((sizes >= 1) & (sizes == np.floor(sizes))).all():
        raise ValueError("group must hold the number of rows in each query, which is at least 1.")
    if (total := sizes.sum(dtype=np.float64)) != n_rows:
        raise ValueError(f"group adds up to {total:,.0f} rows, but X has {n_rows:,}.")
    return np.repeat(np.arange(len(sizes), dtype=np.int64), sizes.astype(np.int64))


def read_group_labels(given: Any, n_rows: int, name: str) -> np.ndarray:
    """Whole numbers that are equal exactly where the rows' labels are."""
    column = series_column(given, name) or numpy_column(array_with_nulls(given).ravel(), name)
    check_shape((len(column.values),), n_rows, name)
    values = values_without_nulls(column, name)
    if column.labels is not None:
        labels = plain_labels(column.labels)
        rank_of = {label: rank for rank, label in enumerate(sorted_labels(labels))}
        return np.array([rank_of[label] for label in labels], np.int64)[values]
    if values.dtype.kind in "iub":
        return values.astype(np.int64)
    if column.kind == "int" and np.abs(values).max(initial=0) >= 2**53:
        raise ValueError(f"{name} holds integers too large to tell apart here. Pass int64 or text.")
    if values.dtype.kind == "f" and ((np.abs(values) < 2**53) & (values == np.floor(values))).all():
        return values.astype(np.int64)
    return np.unique(values, return_inverse=True)[1].astype(np.int64)


def number_queries(queries: np.ndarray) -> np.ndarray:
    """Each row's query, counting from 0 in the order in which the queries first appear."""
    _, first_rows, sorted_position = np.unique(queries, return_index=True, return_inverse=True)
    order_of_appearance = np.argsort(np.argsort(first_rows))
    return order_of_appearance[sorted_position]


def query_sizes(queries: np.ndarray) -> np.ndarray:
    """The number of rows in each query, in the order in which the queries first appear."""
    return np.bincount(number_queries(queries))


def read_query_weights(weights: Any, queries: np.ndarray, name: str) -> np.ndarray | None:
    """A weight for each row, from one for each row or one for each query."""
    if weights is None or len(weights) == len(queries):
        return read_weights(weights, len(queries), name)
    numbers = number_queries(queries)
    n_queries = int(numbers.max(initial=-1)) + 1
    if len(weights) != n_queries:
        raise ValueError(
            f"{name} has {len(weights):,} values, but X has {n_queries:,} queries and "
            f"{len(queries):,} rows."
        )
    by_query = read_weights(weights, n_queries, name)
    assert by_query is not None
    return by_query[numbers]
