"""The weighted quantile sketch: a summary of a column that depends only on its values and weights.

Values that agree in their leading bits share a *bucket*, and as few bits are dropped as keep the
number of buckets within a limit. Neither the order of the rows nor how they were sharded can show
in that, so summaries of shards merge into exactly the summary of the whole. Weights are whole
numbers for the same reason. A bucket that turns out too coarse is summarised again on its own rows.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from xgb_numba.binning.locate import locate
from xgb_numba.binning.thresholds import HALF_FLOAT32_STEP
from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import inline, kernel
from xgb_numba.jit.intrinsics import bit_length, select
from xgb_numba.jit.keys import ordered_bits
from xgb_numba.jit.maths import ceil_div
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tables.table import Table

_STRIDE = 32  # Sorted values are passed over this many at a time, while they share a bucket.
_MAX_GROUP_COLUMNS = 16
_SMALL_TABLE_BYTES = 2**24  # of copied columns, which any table may take


class Summary(NamedTuple):
    """The buckets of a column. Rows of weight 0 leave no trace in them."""

    lows: np.ndarray  # each bucket's smallest value, ascending
    highs: np.ndarray
    weights: np.ndarray
    dropped_bits: int
    has_missing: bool
    n_stored: int  # the rows that a sparse column would have to store


class Request(NamedTuple):
    """Asks each part of a table for the summary of one feature."""

    feature: int
    max_buckets: int
    # The ends of the ranges to look in, as [low, just above high, low, ...]. None is everywhere.
    within: np.ndarray | None = None


@inline
def _bucket_bits(value: float) -> int:
    """The bits that place a value in its bucket. They sort as the values do.

    They are moved half a float32 step from zero, so that dropping the last 29 rounds the value
    to float32. Values that float32 cannot tell apart then share a bucket, and no cut parts them.
    """
    bits = ordered_bits(value)
    return bits + select(bits < 0, -HALF_FLOAT32_STEP, HALF_FLOAT32_STEP)


@inline
def _parting_bit(ascending: Floats, first: int, last: int) -> int:
    """How many bits must be dropped for two values, and all between, to share a bucket."""
    return bit_length(_bucket_bits(ascending[first]) ^ _bucket_bits(ascending[last]))


@kernel
def _count_partings(ascending: Floats, dropped_bits: int, n_parted_at: Ints) -> None:
    """Counts neighbours by their parting bit. Counts up to `dropped_bits` may be too low."""
    for start in range(0, len(ascending) - 1, _STRIDE):
        last = min(start + _STRIDE, len(ascending) - 1)
        if _parting_bit(ascending, start, last) > dropped_bits:
            previous = _bucket_bits(ascending[start])
            for position in range(start + 1, last + 1):
                bits = _bucket_bits(ascending[position])
                n_parted_at[bit_length(bits ^ previous)] += 1
                previous = bits


def _bits_to_drop(ascending: np.ndarray, max_buckets: int) -> int:
    """The fewest bits to drop that leave at most `max_buckets`."""
    if len(ascending) <= max_buckets:
        return 0
    # A sample needs no more than the whole, and knowing that lets most of the whole be skipped.
    at_least = _bits_to_drop(ascending[::_STRIDE].copy(), max_buckets)
    n_parted_at = np.zeros(65, np.int64)
    _count_partings(ascending, at_least, n_parted_at)
    # Keeping each further bit, from the highest down, adds the neighbours that part there.
    n_buckets = 1 + n_parted_at[::-1].cumsum()
    n_kept = int(n_buckets.searchsorted(max_buckets, "right"))
    return max(64 - n_kept, at_least)


@kernel
def _find_buckets(ascending: Floats, dropped_bits: int, starts: Ints) -> int:
    """Writes where each bucket starts, and then the end. Returns the number of buckets."""
    starts[0] = 0
    n_buckets = min(len(ascending), 1)
    for start in range(0, len(ascending) - 1, _STRIDE):
        last = min(start + _STRIDE, len(ascending) - 1)
        if _parting_bit(ascending, start, last) > dropped_bits:
            previous = _bucket_bits(ascending[start]) >> dropped_bits
            for position in range(start + 1, last + 1):
                bucket = _bucket_bits(ascending[position]) >> dropped_bits
                # A start is written every time but kept only for a new bucket, to save a branch.
                starts[n_buckets] = position
                n_buckets += bucket != previous
                previous = bucket
    starts[n_buckets] = len(ascending)
    return n_buckets


def _bucket_starts(
    ascending: np.ndarray, max_buckets: int, dropped_bits: int = 0
) -> tuple[np.ndarray, int]:
    """Where each bucket starts, with the end; and the bits dropped, which are at least as given."""
    dropped_bits = max(dropped_bits, _bits_to_drop(ascending, max_buckets))
    starts = np.empty(min(len(ascending), max_buckets) + 1, np.int64)
    n_buckets = _find_buckets(ascending, dropped_bits, starts)
    return starts[: n_buckets + 1], dropped_bits


def summarise(
    values: np.ndarray, weights: np.ndarray | None, request: Request, n_stored: int | None = None
) -> Summary:
    """Summarises one part of a column. It may reorder `values`."""
    if request.within is not None:
        n_ends_below = locate(values, request.within, 0, np.empty(len(values), np.int64))
        is_inside = n_ends_below % 2 == 1
        values = values[is_inside]
        weights = None if weights is None else weights[is_inside]
    ascending = values if weights is None else values[weights > 0]
    ascending.sort()  # which puts NaN last
    landmarks = np.array([0, np.finfo(values.dtype).smallest_subnormal, np.nan], values.dtype)
    first_zero, first_positive, n_present = ascending.searchsorted(landmarks).tolist()

    starts, dropped_bits = _bucket_starts(ascending[:n_present], request.max_buckets)
    lows = ascending[starts[:-1]].astype(np.float64, copy=False)
    highs = ascending[starts[1:] - 1].astype(np.float64, copy=False) if dropped_bits else lows
    if weights is None:
        totals = (starts[1:] - starts[:-1]).astype(np.float64)
    else:
        buckets = locate(values, lows[1:], len(lows), np.empty(len(values), np.int64))
        totals = np.bincount(buckets, weights, len(lows))[: len(lows)]
    if n_stored is None:
        n_stored = len(ascending) - (first_positive - first_zero)
    return Summary(lows, highs, totals, dropped_bits, n_present < len(ascending), n_stored)


def merge(summaries: Sequence[Summary], max_buckets: int) -> Summary:
    """The summary of a column, from those of its parts."""
    lows, highs, weights, dropped_bits, has_missing, n_stored = zip(*summaries, strict=True)
    all_lows = np.concatenate(lows)
    order = all_lows.argsort(kind="stable")
    bounds, merged_bits = _bucket_starts(all_lows[order], max_buckets, max(dropped_bits))
    starts = bounds[:-1]
    return Summary(
        all_lows[order[starts]],
        np.maximum.reduceat(np.concatenate(highs)[order], starts),
        np.add.reduceat(np.concatenate(weights)[order], starts),
        merged_bits,
        any(has_missing),
        sum(n_stored),
    )


def merge_each(parts: Sequence[list[Summary]], requests: Sequence[Request]) -> list[Summary]:
    """Merges what each part of a table answered to the same requests."""
    answers = zip(*parts, strict=True)
    return [merge(each, asked.max_buckets) for each, asked in zip(answers, requests, strict=True)]


def sketch(
    answer: Callable[[list[Request]], list[Summary]],
    requests: list[Request],
    too_coarse: Callable[[Summary], np.ndarray],
) -> list[Summary]:
    """Asks, and asks again about buckets that are `too_coarse` and hold more than one value."""
    summaries = answer(requests)
    unsettled = [index for index, summary in enumerate(summaries) if summary.dropped_bits]
    while True:
        to_divide = {}
        for index in unsettled:
            summary = summaries[index]
            is_coarse = too_coarse(summary) & (summary.lows < summary.highs)
            if is_coarse.any():
                to_divide[index] = is_coarse
        if not to_divide:
            return summaries
        unsettled = list(to_divide)
        closer = [_look_within(requests[i], summaries[i], to_divide[i]) for i in unsettled]
        for index, finer in zip(unsettled, answer(closer), strict=True):
            summaries[index] = _replace_buckets(summaries[index], to_divide[index], finer)


def _look_within(request: Request, summary: Summary, is_coarse: np.ndarray) -> Request:
    ends = np.column_stack([summary.lows[is_coarse], summary.highs[is_coarse]])
    reaches_infinity = ends[-1, 1] == np.inf
    with np.errstate(over="ignore"):
        ends[:, 1] = np.nextafter(ends[:, 1], np.inf)
    # Nothing lies above infinity, so a range that reaches it is left open.
    return request._replace(within=ends.ravel()[:-1] if reaches_infinity else ends.ravel())


def _replace_buckets(summary: Summary, is_coarse: np.ndarray, finer: Summary) -> Summary:
    lows = np.append(summary.lows[~is_coarse], finer.lows)
    highs = np.append(summary.highs[~is_coarse], finer.highs)
    weights = np.append(summary.weights[~is_coarse], finer.weights)
    order = lows.argsort()
    return summary._replace(lows=lows[order], highs=highs[order], weights=weights[order])


def column_groups(table: Table, n_columns: int, pool: ThreadPool) -> list[slice]:
    """Divides columns into groups to copy out at once, since a table is read by cache lines.

    The copies that all threads hold take about as much memory as the bins will.
    """
    bytes_per_row = max(table.schema.n_features + 16, _SMALL_TABLE_BYTES // max(table.n_rows, 1))
    affordable = bytes_per_row // (pool.size * table.dtype.itemsize)
    group_size = min(max(affordable, 1), _MAX_GROUP_COLUMNS)
    n_groups = min(ceil_div(n_columns, group_size * pool.size) * pool.size, n_columns)
    return [
        slice(n_columns * group // n_groups, n_columns * (group + 1) // n_groups)
        for group in range(n_groups)
    ]


def summarise_table(
    table: Table, weights: np.ndarray | None, requests: list[Request], pool: ThreadPool
) -> list[Summary]:
    if table.is_sparse:
        return _summarise_sparse(table, weights, requests)

    def summarise_group(group: slice) -> list[Summary]:
        columns = table.columns(np.array([request.feature for request in requests[group]]))
        return [summarise(c, weights, r) for c, r in zip(columns, requests[group], strict=True)]

    groups = pool.map(summarise_group, column_groups(table, len(requests), pool))
    return [summary for group in groups for summary in group]


def _summarise_sparse(
    table: Table, weights: np.ndarray | None, requests: list[Request]
) -> list[Summary]:
    """All of a column's absent entries count as one value that carries their weight."""
    entries, fill = table.entries(), np.array([table.fill], table.dtype)
    weights = np.ones(table.n_rows) if weights is None else weights
    total, starts, summaries = weights.sum(), entries.indptr, []
    for request in requests:
        stored = slice(starts[request.feature], starts[request.feature + 1])
        values, held = entries.data[stored], weights.take(entries.indices[stored])
        weight = held.sum()
        if table.fill == 0 and 0 < weight < total and request.within is None and _is_flag(values):
            # A one-hot table has thousands of these, and they need no sorting.
            both = np.array([0.0, values[0]])
            summaries.append(
                Summary(both, both, np.array([total - weight, weight]), 0, False, len(held))
            )
        else:
            pair = np.concatenate([values, fill]), np.concatenate([held, [total - weight]])
            summaries.append(summarise(*pair, request, len(held)))
    return summaries


def _is_flag(values: np.ndarray) -> bool:
    return values[0] > 0 and values[0] == values[-1] and np.count_nonzero(values != values[0]) == 0
