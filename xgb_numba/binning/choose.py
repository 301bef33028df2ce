"""Chooses the bins of a table whose rows may lie in several parts."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from xgb_numba.binning.cuts import bin_ranges
from xgb_numba.binning.layout import BinRanges, Layout, lay_out, value_bins
from xgb_numba.binning.short_columns import (
    MAX_SHORT_ENTRIES,
    count_entries,
    distinct_values,
    list_entries,
    merge_entries,
)
from xgb_numba.binning.sketch import Request, Summary, merge_each, sketch, summarise_table
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tables.batched import BatchedTable
from xgb_numba.tables.schema import Schema
from xgb_numba.tables.table import Table

# `reduce(function, combine)` calls `function(table, weights, pool)` on each part of the rows, and
# returns `combine` of the list of results. The weights are whole numbers, or None if all are 1.
OnTable = Callable[[Table, Any, ThreadPool], Any]
Combine = Callable[[list[Any]], Any]
Reduce = Callable[[OnTable, Combine], Any]

_BUCKETS_PER_BIN = 32


class TableFacts(Protocol):
    """What is known of the whole table before any of its values are read."""

    schema: Schema
    n_rows: int
    is_sparse: bool
    fill: float
    features_at_once: int  # to sketch in one pass over the rows


def features_at_once(table: Table, pool: ThreadPool) -> int:
    """How many features to sketch together. A sketch takes up to 200 kB for each."""
    if isinstance(table, BatchedTable):  # Each group of features costs one more pass.
        return table.schema.n_features if table.is_sparse else 512
    return 4096 if table.is_sparse else 32 * pool.size


def _over_batches(
    function: OnTable, combine: Combine, table: Table, weights: np.ndarray | None, pool: ThreadPool
) -> Any:
    """Each batch's result is combined at once, since all of them might not fit in memory."""
    so_far = None

    def add_batch(rows: slice, batch: Table) -> None:
        nonlocal so_far
        own = function(batch, None if weights is None else weights[rows], pool)
        so_far = own if so_far is None else combine([so_far, own])

    table.map_batches(add_batch)
    return so_far


def _summarise(
    requests: list[Request], table: Table, weights: np.ndarray | None, pool: ThreadPool
) -> list[Summary]:
    return summarise_table(table, weights, requests, pool)


def sketch_bins(
    answer: Callable[[list[Request]], list[Summary]],
    features: Sequence[int],
    schema: Schema,
    max_bin: int | None,
    n_rows: int,
) -> BinRanges:
    """With no `max_bin`, each distinct value gets a bin. Each category always does."""
    limits = [None if feature in schema.n_categories else max_bin for feature in features]
    requests = [
        Request(feature, n_rows + 1 if limit is None else _BUCKETS_PER_BIN * limit)
        for feature, limit in zip(features, limits, strict=True)
    ]

    def outweighs_a_bin(summary: Summary) -> np.ndarray:
        return summary.weights * (max_bin or 0) > summary.weights.sum()

    summaries = sketch(answer, requests, outweighs_a_bin)
    lows, highs = [], []
    for summary, limit in zip(summaries, limits, strict=True):
        n_bins = n_rows if limit is None else value_bins(limit, summary.has_missing)
        own_lows, own_highs = bin_ranges(summary.lows, summary.highs, summary.weights, n_bins)
        lows.append(own_lows)
        highs.append(own_highs)
    all_lows = np.concatenate(lows)
    return BinRanges(
        lows=all_lows,
        highs=all_lows if max_bin is None else np.concatenate(highs),
        n_bins=np.array([len(each) for each in lows]),
        has_missing=np.array([summary.has_missing for summary in summaries]),
        n_stored=np.array([summary.n_stored for summary in summaries]),
    )


def _sketch_features(
    reduce: Reduce, facts: TableFacts, features: Sequence[int], max_bin: int | None
) -> list[BinRanges]:
    def answer(requests: list[Request]) -> list[Summary]:
        return reduce(partial(_summarise, requests), partial(merge_each, requests=requests))

    found = []
    for start in range(0, len(features), facts.features_at_once):
        some = features[start : start + facts.features_at_once]
        found.append(sketch_bins(answer, some, facts.schema, max_bin, facts.n_rows))
    return found


def _sparse_bins(reduce: Reduce, facts: TableFacts, max_bin: int | None) -> BinRanges:
    """Sketches only the columns that are long, or that have more values than bins."""
    n_stored = reduce(count_entries, sum)
    is_short = n_stored <= MAX_SHORT_ENTRIES
    entries = reduce(partial(list_entries, is_short), merge_entries)
    listed = distinct_values(entries, n_stored, facts.fill)
    needs_sketch = ~is_short
    if max_bin is not None:
        needs_sketch |= listed.n_bins > value_bins(max_bin, listed.has_missing)
    sketched = np.flatnonzero(needs_sketch)
    if not len(sketched):
        return listed
    # The sketched bins are appended, and then taken in place of the listed ones.
    sources = np.arange(len(n_stored))
    sources[sketched] = len(n_stored) + np.arange(len(sketched))
    found = _sketch_features(reduce, facts, sketched.tolist(), max_bin)
    return BinRanges.concatenate([listed, *found]).take(sources)


def choose_layout(reduce_parts: Reduce, facts: TableFacts, max_bin: int | None) -> Layout:
    """With no `max_bin`, each distinct value gets a bin, as `tree_method="exact"` needs."""

    def reduce(function: OnTable, combine: Combine) -> Any:
        return reduce_parts(partial(_over_batches, function, combine), combine)

    if facts.is_sparse:
        ranges = _sparse_bins(reduce, facts, max_bin)
    else:
        features = range(facts.schema.n_features)
        ranges = BinRanges.concatenate(_sketch_features(reduce, facts, features, max_bin))
    return lay_out(ranges, facts.schema, facts.n_rows, facts.fill, exact=max_bin is None)
