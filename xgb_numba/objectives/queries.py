"""The rows of each query, and their order by score, for ranking objectives and metrics."""

from typing import NamedTuple, Self

import numpy as np

from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import helper, kernel
from xgb_numba.jit.keys import ordered_bits
from xgb_numba.jit.maths import sort

# A row's position in its query takes a sort key's low bits, and breaks ties. Scores that agree in
# the 8 digits that remain count as tied.
MAX_QUERY_ROWS = 2**24
_POSITION = MAX_QUERY_ROWS - 1


class Queries(NamedTuple):
    rows: np.ndarray  # query after query; within each, in the table's order
    starts: np.ndarray  # where each query starts in `rows`, and the end
    ids: np.ndarray

    @classmethod
    def of(cls, ids: np.ndarray | None, n_rows: int) -> Self:
        """From each row's query. With none, all rows are one query, as in XGBoost."""
        ids = np.zeros(n_rows, np.int64) if ids is None else ids
        rows = ids.argsort(kind="stable")
        distinct, starts = np.unique(ids[rows], return_index=True)
        queries = cls(rows, np.append(starts, n_rows), distinct)
        if queries.longest > MAX_QUERY_ROWS:
            raise ValueError(
                f"A query has {queries.longest:,} rows; the limit is {MAX_QUERY_ROWS:,}."
            )
        return queries

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def longest(self) -> int:
        return int(self.sizes.max(initial=0))

    def split(self) -> list[np.ndarray]:
        """The rows of each query."""
        return np.split(self.rows, self.starts[1:-1])

    def ranked(self, scores: np.ndarray) -> np.ndarray:
        """`rows`, with those of each query from the highest score to the lowest."""
        ranked, spare = np.empty_like(self.rows), np.empty(self.longest, np.int64)
        _rank_all(np.ascontiguousarray(scores), self.rows, self.starts, ranked, spare)
        return ranked

    def ranks(self) -> np.ndarray:
        """The position of each entry of `rows` in its query, from 0."""
        return np.arange(len(self.rows)) - np.repeat(self.starts[:-1], self.sizes)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Each query's sum of values that are laid out as `rows` is."""
        return np.add.reduceat(values, self.starts[:-1])


@helper
def rank_rows(scores: Floats, rows: Ints, ranked: Ints, spare: Ints) -> None:
    """Fills `ranked` with one query's rows, from the highest score to the lowest."""
    for position in range(len(rows)):
        ranked[position] = ordered_bits(-scores[rows[position]]) & ~_POSITION | position
    sort(ranked[: len(rows)], spare)
    for rank in range(len(rows)):
        ranked[rank] = rows[ranked[rank] & _POSITION]


@kernel
def _rank_all(scores: Floats, rows: Ints, starts: Ints, ranked: Ints, spare: Ints) -> None:
    for query in range(len(starts) - 1):
        start, stop = starts[query], starts[query + 1]
        rank_rows(scores, rows[start:stop], ranked[start:], spare)
