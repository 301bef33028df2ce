"""Chooses the bins of a table whose rows may lie in several parts."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from xgb_numba.binning.layout import Layout, lay_out, sketch_columns
from xgb_numba.binning.sketch import Request, Summary, merge_each, summarise_table
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tables.schema import Schema
from xgb_numba.tables.table import Table

# `reduce(function, combine)` calls `function(table, weights, pool)` on each part of the rows, and
# returns `combine` of the list of results. The weights are whole numbers, or None if all are 1.
Reduce = Callable[[Callable[[Table, Any, ThreadPool], Any], Callable[[list[Any]], Any]], Any]


class TableFacts(Protocol):
    """What is known of the whole table before any of its values are read."""

    schema: Schema
    n_rows: int
    is_sparse: bool
    fill: float
    features_at_once: int  # to sketch in one pass over the rows


def _summarise(
    requests: list[Request], table: Table, weights: np.ndarray | None, pool: ThreadPool
) -> list[Summary]:
    return summarise_table(table, weights, requests, pool)


def choose_layout(reduce: Reduce, facts: TableFacts, max_bin: int | None) -> Layout:
    """With no `max_bin`, each distinct value gets a bin, as `tree_method="exact"` needs."""

    def answer(requests: list[Request]) -> list[Summary]:
        return reduce(partial(_summarise, requests), partial(merge_each, requests=requests))

    n_features = facts.schema.n_features
    columns = []
    for start in range(0, n_features, facts.features_at_once):
        features = range(start, min(start + facts.features_at_once, n_features))
        columns += sketch_columns(answer, features, facts.schema, max_bin, facts.n_rows)
    return lay_out(columns, facts.schema, facts.n_rows, facts.fill, exact=max_bin is None)
