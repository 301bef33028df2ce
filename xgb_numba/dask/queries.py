"""For ranking: a query's rows are compared with each other, so they must lie in one partition."""

from typing import Any

import numpy as np

from xgb_numba.boosting.source import Part, Source
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tables.queries import read_group_labels


def has_known_categories(qid: Any) -> bool:
    """Whether it is a categorical series whose partitions all have the same categories."""
    return hasattr(qid, "cat") and qid.cat.known


def read_block_queries(qid: Any, n_rows: int, shares_categories: bool) -> np.ndarray:
    """A number for each row's query, which is the same for that query in any other block.

    It seeds the query's random pairs, so it is the number that one machine would use wherever a
    single block can tell that. Any other query gets a hash of its label.
    """
    ranks = read_group_labels(qid, n_rows, "qid")  # This also refuses nulls and a wrong shape.
    if shares_categories:
        return ranks
    values = np.ravel(qid)
    if values.dtype.kind in "iub":
        return values.astype(np.int64)
    if values.dtype.kind != "f":
        return _hashes(values)
    values = values.astype(np.float64)
    is_whole = (np.abs(values) < 2**53) & (values == np.floor(values))
    numbers = _hashes(values)
    numbers[is_whole] = values[is_whole]
    return numbers


def _hashes(values: np.ndarray) -> np.ndarray:
    from pandas.util import hash_array  # Dask's data frames bring pandas with them.

    return hash_array(values).view(np.int64)


def check_whole_queries(source: Source) -> None:
    source.reduce(_distinct_queries, _merge_disjoint)


def _distinct_queries(part: Part, _: ThreadPool) -> np.ndarray:
    if part.targets.queries is None:
        raise ValueError("Ranking on Dask needs qid, which says what query each row is in.")
    return np.unique(part.targets.queries)


def _merge_disjoint(parts: list[np.ndarray]) -> np.ndarray:
    queries = np.concatenate(parts)
    if len(np.unique(queries)) < len(queries):
        raise ValueError(
            "Some query has rows in two partitions, and ranking on Dask cannot compare those. "
            "Bring each query's rows together first, as frame.shuffle('qid') does."
        )
    return queries
