"""Finds the bins of a sparse table's short columns, all at once.

A wide sparse table may have a million columns with a few entries or none. Each of their distinct
values gets a bin, so they need no sketch, and one sort of their entries serves them all.
"""

from typing import NamedTuple

import numpy as np

from xgb_numba.binning.layout import BinRanges
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tables.table import Table

MAX_SHORT_ENTRIES = 256  # A longer column is worth a call of its own.


class Entries(NamedTuple):
    """The entries of the short columns, in rows that have weight."""

    features: np.ndarray
    values: np.ndarray
    n_weighted_rows: int


def count_entries(table: Table, weights: np.ndarray | None, pool: ThreadPool) -> np.ndarray:
    """The number of entries in each column."""
    return np.diff(table.entries().indptr).astype(np.int64)


def list_entries(
    is_short: np.ndarray, table: Table, weights: np.ndarray | None, pool: ThreadPool
) -> Entries:
    matrix = table.entries()
    n_entries = np.diff(matrix.indptr)
    is_listed = np.repeat(is_short, n_entries)
    features = np.repeat(np.flatnonzero(is_short), n_entries[is_short])
    values = matrix.data[is_listed].astype(np.float64)
    if weights is None:
        return Entries(features, values, table.n_rows)
    has_weight = weights[matrix.indices[is_listed]] > 0
    return Entries(features[has_weight], values[has_weight], int(np.count_nonzero(weights)))


def merge_entries(parts: list[Entries]) -> Entries:
    features, values, n_weighted_rows = zip(*parts, strict=True)
    return Entries(np.concatenate(features), np.concatenate(values), sum(n_weighted_rows))


def distinct_values(entries: Entries, n_stored: np.ndarray, fill: float) -> BinRanges:
    """A bin for each distinct value of every column. One with no entries listed gets none."""
    n_features = len(n_stored)
    n_listed = np.bincount(entries.features, minlength=n_features)
    has_fill = n_listed < entries.n_weighted_rows
    with_fill = np.flatnonzero(has_fill & (n_listed > 0))
    features = np.concatenate([entries.features, with_fill])
    values = np.concatenate([entries.values, np.full(len(with_fill), fill)])

    is_missing = np.isnan(values)
    has_missing = has_fill & np.isnan(fill)
    has_missing[features[is_missing]] = True
    features, values = features[~is_missing], values[~is_missing]

    order = np.lexsort((values, features))
    features, values = features[order], values[order]
    is_new = np.ones(len(values), bool)
    is_new[1:] = (features[1:] != features[:-1]) | (values[1:] != values[:-1])
    n_bins = np.bincount(features[is_new], minlength=n_features)
    return BinRanges(values[is_new], values[is_new], n_bins, has_missing, n_stored)
