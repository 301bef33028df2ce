"""What the bins of each feature are, and how its column is stored. The same on every shard."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from xgb_numba.binning.thresholds import FLOAT64_MAX, LOWEST_ORDINARY_VALUE, fill_thresholds
from xgb_numba.tables.schema import Schema

BYTE_CODES = 256
MAX_BIN = 65535

# How a column is stored, which also decides how its splits are found. The model is the same.
PACKED = 0  # a byte a row, with a copy in packed rows from which histograms are built
WIDE = 1  # 2 or 4 bytes a row; its histograms are built from the column
SPARSE = 2  # only the rows outside its common bin
PRESORTED = 3  # 4 bytes a row; it has no histogram, and its rows are scanned in sorted order
CONSTANT = 4  # not stored at all, since all training rows are alike in it

# A feature has a *cell* for each bin, one before them that stays zero, and one after for missing.
EXTRA_CELLS = 2

FEATURE = np.dtype(
    [
        ("first_cell", np.int64),  # in the arrays of a `Layout`
        ("n_bins", np.int64),  # which is also the code of a missing value
        ("n_codes", np.int64),  # one more, if training rows have missing values
        ("n_filled_bins", np.int64),  # those that training rows are in
        ("n_seen_categories", np.int64),  # the same for a categorical feature, and otherwise 0
        ("n_stored", np.int64),  # the entries that sparse storage would need
        ("common_bin", np.int64),  # of the entries that sparse storage leaves out
        ("channel", np.int64),  # Packed features with the same one share a byte of each row.
        ("storage", np.uint8),
        ("code_bytes", np.uint8),
    ],
    align=True,
)

_MAX_SEARCHED_BINS = 2**24 - EXTRA_CELLS  # the most that the search of a histogram can number
# A stored entry costs about four dense cells, and visiting a sparse row about twenty.
_MAX_SPARSE_DENSITY = 0.1
_MIN_SPARSE_FEATURES = 32
# A histogram with a bin for each value finds the same splits as a sorted scan. It is the quicker
# where each value has this many rows.
_MIN_ROWS_PER_EXACT_BIN = 32
_MIN_ROWS_PER_JOINT_CELL = 64  # Unbundling costs about as much as a row for each joint cell.


class BinRanges(NamedTuple):
    """The bins that training rows fill, for some features one after another."""

    lows: np.ndarray  # each bin's smallest training value
    highs: np.ndarray
    n_bins: np.ndarray  # this and the next two have an element for each feature
    has_missing: np.ndarray
    n_stored: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        lows, highs, *by_feature = zip(*parts, strict=True)
        all_lows = np.concatenate(lows)
        # Where every value has a bin, one array serves as both. It can be as large as the table.
        is_shared = all(part.highs is part.lows for part in parts)
        all_highs = all_lows if is_shared else np.concatenate(highs)
        return cls(all_lows, all_highs, *map(np.concatenate, by_feature))

    def take(self, features: np.ndarray) -> BinRanges:
        starts = np.cumsum(self.n_bins) - self.n_bins
        n_bins = self.n_bins[features]
        bins = _ranges(starts[features], n_bins)
        return BinRanges(
            self.lows[bins],
            self.highs[bins],
            n_bins,
            self.has_missing[features],
            self.n_stored[features],
        )


@dataclass(frozen=True, eq=False)
class Layout:
    features: np.ndarray  # FEATURE. The cells of sparse features come before all others.
    # These three have an element for each cell.
    lows: np.ndarray
    highs: np.ndarray
    thresholds: np.ndarray  # between the cell's bin and the next
    n_rows: int
    fill: float

    @property
    def has_missing(self) -> np.ndarray:
        """For each feature, whether any training row lacks it."""
        return self.features["n_codes"] > self.features["n_bins"]

    def stored_as(self, *storages: int) -> np.ndarray:
        """The features that are stored in any of these ways."""
        is_wanted = np.array([storage in storages for storage in range(CONSTANT + 1)])
        return is_wanted[self.features["storage"]].nonzero()[0]

    @cached_property
    def varying(self) -> np.ndarray:
        """The features that are not constant. No other costs a tree any work."""
        return np.flatnonzero(self.features["storage"] != CONSTANT)

    def edges(self, feature: int) -> np.ndarray:
        """A feature's thresholds. A value's bin is the number of them at or below it."""
        first_cell, n_bins = self.features[feature].item()[:2]
        return self.thresholds[first_cell + 1 : first_cell + n_bins]

    def first_bins(self, limits: np.ndarray) -> BinRanges:
        """The bins that this layout was made from, with no more for a feature than its limit."""
        features = self.features
        n_bins = np.minimum(features["n_filled_bins"], limits)
        cells = _ranges(features["first_cell"] + 1, n_bins)
        return BinRanges(
            self.lows[cells], self.highs[cells], n_bins, self.has_missing, features["n_stored"]
        )


def _ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The integers of each of these ranges, one range after another."""
    n_before = np.cumsum(lengths) - lengths
    integers = np.repeat(starts - n_before, lengths)
    integers += np.arange(len(integers))
    return integers


def value_bins(max_bin: int, has_missing: Any) -> Any:
    """The bins for values. At the default, missing takes one of the 256 codes that a byte has."""
    return max_bin - (has_missing & (max_bin == BYTE_CODES))


def lay_out(
    ranges: BinRanges, schema: Schema, n_rows: int, fill: float, exact: bool = False
) -> Layout:
    """Decides how each feature is stored, and places the thresholds between its bins."""
    ranges = _join_infinity(ranges)
    features = _describe_features(ranges, schema)
    _choose_storage(features, n_rows, ~_needs_histogram(ranges) if exact else False)
    _choose_channels(features, n_rows)
    n_cells = _place_cells(features)

    bin_cells = _ranges(features["first_cell"] + 1, ranges.n_bins)
    lows, thresholds = np.zeros((2, n_cells))
    lows[bin_cells] = ranges.lows
    highs = lows  # Under `exact` a bin has one value, and there may be a bin for every row.
    if not exact:
        highs = np.zeros(n_cells)
        highs[bin_cells] = ranges.highs
    fill_thresholds(lows, highs, thresholds[:-1])
    layout = Layout(features, lows, highs, thresholds, n_rows, fill)
    for feature in schema.n_categories:
        edges = layout.edges(feature)
        edges[:] = np.arange(1, len(edges) + 1)  # so that each code is its own bin
    features["common_bin"] = _bins_of_zero(layout) if fill == 0 else features["n_bins"]
    return layout


def _join_infinity(ranges: BinRanges) -> BinRanges:
    """No finite threshold lies between the largest float and infinity, so they share a bin."""
    followers = np.flatnonzero(ranges.highs == FLOAT64_MAX) + 1
    if not len(followers):
        return ranges
    ends = np.cumsum(ranges.n_bins)
    dropped = np.setdiff1d(followers, ends)  # since a bin at an end belongs to the next feature
    n_dropped = np.bincount(ends.searchsorted(dropped, "right"), minlength=len(ends))
    return ranges._replace(
        lows=np.delete(ranges.lows, dropped),
        highs=np.delete(ranges.highs, dropped),
        n_bins=ranges.n_bins - n_dropped,
    )


def _describe_features(ranges: BinRanges, schema: Schema) -> np.ndarray:
    features = np.zeros(len(ranges.n_bins), FEATURE)
    n_bins = np.maximum(ranges.n_bins, 1)
    for feature, n_categories in schema.n_categories.items():
        if ranges.n_bins[feature]:
            features["n_seen_categories"][feature] = ranges.n_bins[feature]
            n_bins[feature] = n_categories
    features["n_bins"] = n_bins
    features["n_codes"] = n_bins + ranges.has_missing
    features["n_filled_bins"] = ranges.n_bins
    features["n_stored"] = ranges.n_stored
    return features


def _needs_histogram(ranges: BinRanges) -> np.ndarray:
    """Only a search of histograms can part missing values from ones as low as -inf."""
    features = np.cumsum(ranges.n_bins).searchsorted(
        np.flatnonzero(ranges.lows < LOWEST_ORDINARY_VALUE), "right"
    )
    needs = np.zeros(len(ranges.n_bins), bool)
    needs[features] = ranges.has_missing[features] & (ranges.n_bins[features] <= _MAX_SEARCHED_BINS)
    return needs


def _choose_storage(features: np.ndarray, n_rows: int, may_presort: np.ndarray | bool) -> None:
    n_bins = features["n_bins"]
    fits_byte = features["n_codes"] <= BYTE_CODES
    storage = np.where(fits_byte, PACKED, WIDE)
    has_many_values = n_bins > min(n_rows // _MIN_ROWS_PER_EXACT_BIN, MAX_BIN)
    storage[may_presort & ~fits_byte & has_many_values] = PRESORTED

    has_missing = features["n_codes"] > n_bins
    is_constant = features["n_filled_bins"] + has_missing <= 1
    if is_constant.all():
        is_constant[0] = False  # A tree needs a feature to search, even if in vain.
    storage[is_constant] = CONSTANT
    features["n_seen_categories"][is_constant] = 0

    is_rare = features["n_stored"] < n_rows * _MAX_SPARSE_DENSITY
    is_rare &= ~is_constant & (n_bins <= _MAX_SEARCHED_BINS)
    if np.count_nonzero(is_rare) >= _MIN_SPARSE_FEATURES:
        storage[is_rare] = SPARSE
    features["storage"] = storage
    needs_four = (n_bins > MAX_BIN) | (storage == PRESORTED)
    features["code_bytes"] = np.where(fits_byte, 1, np.where(needs_four, 4, 2))


def _choose_channels(features: np.ndarray, n_rows: int) -> None:
    """Bundles few-valued features into channels, where one addition serves all of them."""
    max_joint_codes = min(BYTE_CODES, n_rows // _MIN_ROWS_PER_JOINT_CELL)
    packed = np.flatnonzero(features["storage"] == PACKED)
    packed = packed[features["n_codes"][packed].argsort(kind="stable")]
    waiting = deque(zip(packed.tolist(), features["n_codes"][packed].tolist(), strict=True))
    channels = features["channel"]
    # The feature with the most codes starts a channel, and takes those with the fewest that fit.
    while waiting:
        first, n_joint_codes = waiting.pop()
        channels[first] = first
        while waiting:
            feature, n_codes = waiting[0]
            n_joint_codes *= max(n_codes, 2)
            if n_joint_codes > max_joint_codes:
                break
            channels[feature] = first
            waiting.popleft()


def _place_cells(features: np.ndarray) -> int:
    """Sets each feature's first cell. Returns the number of cells."""
    sparse_first = np.argsort(features["storage"] != SPARSE, kind="stable")
    n_cells = features["n_bins"][sparse_first] + EXTRA_CELLS
    ends = np.cumsum(n_cells)
    features["first_cell"][sparse_first] = ends - n_cells
    return int(ends[-1])


def _bins_of_zero(layout: Layout) -> np.ndarray:
    """For each feature, the number of its thresholds that are at most 0."""
    n_so_far = np.cumsum(layout.thresholds <= 0, dtype=np.uint32)
    first_cells = layout.features["first_cell"]
    return n_so_far[first_cells + layout.features["n_bins"] - 1] - n_so_far[first_cells]
