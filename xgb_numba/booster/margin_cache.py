"""The margins of tables that are predicted again and again while a booster gains rounds.

Without it, a callback that predicts after every round would walk all earlier trees each time.
"""

import hashlib
import weakref
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.dmatrix import DMatrix
from xgb_numba.tables.table import Table

_MAX_TABLES = 8


class Margins(NamedTuple):
    n_rounds: int  # that have been added
    values: np.ndarray  # (rows, outputs)


class MarginCache:
    def __init__(self) -> None:
        self._latest: dict[Hashable, Margins] = {}

    def take(self, key: Hashable) -> Margins | None:
        return self._latest.pop(key, None)

    def put(self, key: Hashable, margins: Margins) -> None:
        self._latest[key] = margins
        for oldest in list(self._latest)[:-_MAX_TABLES]:
            self._latest.pop(oldest, None)


def rows_key(data: Any, table: Table, base_margin: np.ndarray | None) -> Hashable:
    """Equal keys mean equal rows and starting margins. `table` was read from `data`."""
    start = None if base_margin is None else _digest(base_margin)
    # A DMatrix's table never changes. Any other may have been written to since the last call.
    if isinstance(data, DMatrix):
        return start, weakref.ref(data.table)
    if table.is_sparse:
        rows = table.sparse_rows()
        return start, str(table.fill), *map(_digest, (rows.data, rows.indices, rows.indptr))
    return start, _digest(table.block(0, table.n_rows))


def _digest(array: np.ndarray) -> Hashable:
    return array.shape, array.dtype, hashlib.sha256(np.ascontiguousarray(array).data).digest()
