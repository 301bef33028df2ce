"""For ranking: a query's rows are compared with each other, so they must lie in one partition."""

from typing import Any

import numpy as np

from xgb_numba.boosting.source import Part, Source
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tables.queries import read_queries


def read_block_queries(qid: Any, n_rows: int) -> np.ndarray | None:
    """A number for each row's query, which is the same for that query in any other block."""
    numbers, values = read_queries(qid, None, n_rows), np.ravel(qid)
    if values.dtype.kind in "iub":
        return numbers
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
