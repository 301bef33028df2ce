"""What the bins of each feature are, and how its column is stored. The same on every shard."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xgb_numba.binning.cuts import bin_ranges
from xgb_numba.binning.sketch import Request, Summary, sketch
from xgb_numba.binning.thresholds import fill_thresholds
from xgb_numba.tables.schema import Schema

NARROW_BINS = 256
MAX_BIN = 65535

# How a column is stored, which also decides how its splits are found. The model is the same.
NARROW = 0  # a byte a row; histograms are built eight features at a time
WIDE = 1  # 2 or 4 bytes a row; histograms are built column by column
SPARSE = 2  # only the rows outside its common bin
PRESORTED = 3  # 4 bytes a row; no histogram, but a scan of its rows in sorted order

FEATURE = np.dtype(
    [
        # A feature's cells are: one that stays zero, one for each bin, and one for missing.
        ("start", np.int64),
        ("n_bins", np.int64),  # which is also the code of a missing value
        ("n_codes", np.int64),  # one more, if training rows have missing values
        ("n_levels", np.int64),  # categories seen in training; 0 for a numeric feature
        ("common_bin", np.int64),  # of the entries that sparse storage leaves out
        ("channel", np.int64),  # narrow features with the same one share a byte of each row
        ("storage", np.uint8),
        ("width", np.uint8),  # bytes a code
    ],
    align=True,
)
EXTRA_CELLS = 2

_BUCKETS_PER_BIN = 32  # of the sketch
_MAX_SCAN = 2**24 - EXTRA_CELLS  # the most bins that a split search can number


class Column(NamedTuple):
    """What the sketch found."""

    lows: np.ndarray  # each bin's smallest training value
    highs: np.ndarray
    has_missing: bool
    n_stored: int


@dataclass(frozen=True, eq=False)
class Layout:
    features: np.ndarray  # FEATURE. The cells of sparse features come before all others.
    lows: np.ndarray  # by cell
    highs: np.ndarray
    cuts: np.ndarray  # by cell: the threshold between its bin and the next
    columns: Sequence[Column]
    n_rows: int
    fill: float

    def stored_as(self, *storage: int) -> np.ndarray:
        return (sum(1 << kind for kind in storage) >> self.features["storage"] & 1).nonzero()[0]

    def edges(self, feature: int) -> np.ndarray:
        """A value's bin is the number of edges at or below it."""
        start, n_bins = self.features[feature].item()[:2]
        return self.cuts[start + 1 : start + n_bins]


def value_bins(max_bin: int, has_missing: bool) -> int:
    """At the default, missing values take one of the 256 codes that a byte has."""
    return max_bin - (has_missing and max_bin == NARROW_BINS)


def sketch_columns(
    answer: Callable[[list[Request]], list[Summary]],
    features: range,
    schema: Schema,
    max_bin: int | None,
    n_rows: int,
) -> list[Column]:
    """With no `max_bin`, each distinct value is a bin. So is each category, always."""
    limits = [None if feature in schema.n_categories else max_bin for feature in features]
    requests = [
        Request(feature, n_rows + 1 if limit is None else _BUCKETS_PER_BIN * limit)
        for feature, limit in zip(features, limits, strict=True)
    ]
    summaries = sketch(answer, requests, lambda s: s.weights * (max_bin or 0) > s.weights.sum())
    columns = []
    for summary, limit in zip(summaries, limits, strict=True):
        n_bins = n_rows if limit is None else value_bins(limit, summary.has_missing)
        lows, highs = bin_ranges(summary.lows, summary.highs, summary.weights, n_bins)
        columns.append(Column(lows, highs, summary.has_missing, summary.n_stored))
    return columns


def lay_out(
    columns: Sequence[Column], schema: Schema, n_rows: int, fill: float, exact: bool = False
) -> Layout:
    features = np.zeros(len(columns), FEATURE)
    features["n_bins"] = [max(len(column.lows), 1) for column in columns]
    for feature, n_categories in schema.n_categories.items():
        features["n_levels"][feature] = len(columns[feature].lows)
        if len(columns[feature].lows):
            features["n_bins"][feature] = n_categories
    n_bins = features["n_bins"]
    n_codes = features["n_codes"] = n_bins + [column.has_missing for column in columns]
    features["width"] = np.where(n_codes <= NARROW_BINS, 1, np.where(n_bins <= MAX_BIN, 2, 4))
    features["storage"] = _choose_storage(features, columns, n_rows, exact)
    features["width"][features["storage"] == PRESORTED] = 4
    _bundle(features, n_rows)

    order = np.argsort(features["storage"] != SPARSE, kind="stable")
    ends = np.cumsum(n_bins[order] + EXTRA_CELLS)
    features["start"][order] = ends - n_bins[order] - EXTRA_CELLS
    lows, cuts = np.zeros((2, ends[-1]))
    highs = lows if exact else np.zeros(ends[-1])  # under `exact`, there may be a bin for each row
    kept = []
    for start, column in zip(features["start"].tolist(), columns, strict=True):
        cells = slice(start + 1, start + 1 + len(column.lows))
        lows[cells], highs[cells] = column.lows, column.highs
        kept.append(Column(lows[cells], highs[cells], *column[2:]))  # as views, not second copies
    fill_thresholds(lows, highs, cuts[:-1])
    layout = Layout(features, lows, highs, cuts, kept, n_rows, fill)
    for feature in schema.n_categories:
        layout.edges(feature)[:] = np.arange(1, n_bins[feature])
    # The common bin is that of the fill: missing, or else the number of edges at or below 0.
    below = np.cumsum(cuts <= 0, dtype=np.uint32)
    features["common_bin"] = (
        n_bins if fill != 0 else below[features["start"] + n_bins - 1] - below[features["start"]]
    )
    return layout


def _choose_storage(
    features: np.ndarray, columns: Sequence[Column], n_rows: int, exact: bool
) -> np.ndarray:
    storage = np.where(features["width"] == 1, NARROW, WIDE)
    if exact:
        # A histogram with a bin for each value finds the same splits as a sorted scan, and is
        # the quicker while rows far outnumber values.
        crowded = features["n_bins"] > min(n_rows // 32, MAX_BIN)
        storage[(storage == WIDE) & crowded] = PRESORTED
    # A stored entry costs about four dense cells, and visiting a sparse row about twenty.
    rare = np.array([column.n_stored for column in columns]) < n_rows / 10
    rare &= features["n_bins"] <= _MAX_SCAN
    if rare.sum() >= 32:
        storage[rare] = SPARSE
    return storage


def _bundle(features: np.ndarray, n_rows: int) -> None:
    """Packs few-valued features into channels, where one addition serves all of them."""
    # Summing out a joint histogram costs about as much as a row for each of its cells.
    most_codes = min(NARROW_BINS, n_rows // 64)
    narrow = np.flatnonzero(features["storage"] == NARROW)
    waiting = deque(narrow[features["n_codes"][narrow].argsort(kind="stable")].tolist())
    n_codes, channels = features["n_codes"].tolist(), [0] * len(features)
    while waiting:  # the largest left takes the smallest while they fit
        host = waiting.pop()
        channels[host], size = host, n_codes[host]
        while waiting and size * max(n_codes[waiting[0]], 2) <= most_codes:
            guest = waiting.popleft()
            channels[guest], size = host, size * max(n_codes[guest], 2)
    features["channel"] = channels
