"""The weighted quantile sketch: a summary of a column that depends only on its values and weights.

Values that agree in their leading bits share a cell, and as few bits are dropped as keep the
cells within a limit. Neither the order of the rows nor how they were sharded can show in that,
so summaries of shards merge into exactly the summary of the whole. Weights are whole numbers for
the same reason. A cell that turns out too coarse is summarised again on its own rows.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from xgb_numba.binning.locate import locate
from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import kernel
from xgb_numba.jit.intrinsics import bit_length
from xgb_numba.jit.keys import ordered_bits
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tables.table import Table


class Summary(NamedTuple):
    """Rows of weight 0 leave no trace in it."""

    lows: np.ndarray  # each cell's smallest value, ascending
    highs: np.ndarray
    weights: np.ndarray
    shift: int  # the number of bits dropped
    has_missing: bool
    n_stored: int  # the rows that a sparse column would have to store


class Request(NamedTuple):
    feature: int
    max_cells: int
    # The ends of the ranges to look in, as [low, just above high, low, ...]. None is everywhere.
    within: np.ndarray | None = None


@kernel
def _bits_to_drop(values: Floats, max_cells: int, boundaries: Ints) -> int:
    """Neighbours part at their highest differing bit, so one pass counts cells at every shift."""
    for position in range(1, len(values)):
        differing = ordered_bits(values[position]) ^ ordered_bits(values[position - 1])
        boundaries[bit_length(differing)] += 1
    shift, cells = 64, 1
    while shift > 0 and cells + boundaries[shift] <= max_cells:
        cells += boundaries[shift]
        shift -= 1
    return shift


@kernel
def _find_cells(values: Floats, shift: int, starts: Ints) -> int:
    n_cells, previous = 0, 0
    for position in range(len(values)):
        cell = ordered_bits(values[position]) >> shift
        starts[n_cells] = position
        n_cells += (cell != previous) | (position == 0)
        previous = cell
    starts[n_cells] = len(values)
    return n_cells


def _cell_starts(ascending: np.ndarray, max_cells: int, shift: int = 0) -> tuple[np.ndarray, int]:
    if len(ascending) > max_cells:
        shift = max(shift, _bits_to_drop(ascending, max_cells, np.zeros(65, np.int64)))
    starts = np.empty(min(len(ascending), max_cells) + 1, np.int64)
    return starts[: _find_cells(ascending, shift, starts) + 1], shift


def summarise(
    values: np.ndarray, weights: np.ndarray | None, request: Request, n_stored: int | None = None
) -> Summary:
    """May reorder `values`."""
    if request.within is not None:
        inside = locate(values, request.within, 0, np.empty(len(values), np.int64)) % 2 == 1
        values, weights = values[inside], None if weights is None else weights[inside]
    ascending = values if weights is None else values[weights > 0]
    ascending.sort()
    landmarks = np.array([0, np.finfo(values.dtype).smallest_subnormal, np.nan], values.dtype)
    first_zero, first_positive, n_present = ascending.searchsorted(landmarks).tolist()
    starts, shift = _cell_starts(ascending[:n_present], request.max_cells)
    lows = ascending[starts[:-1]].astype(np.float64, copy=False)
    highs = ascending[starts[1:] - 1].astype(np.float64, copy=False) if shift else lows
    if weights is None:
        totals = (starts[1:] - starts[:-1]).astype(np.float64)
    else:
        cells = locate(values, lows[1:], len(lows), np.empty(len(values), np.int64))
        totals = np.bincount(cells, weights, len(lows))[: len(lows)]
    if n_stored is None:
        n_stored = len(ascending) - (first_positive - first_zero)
    return Summary(lows, highs, totals, shift, n_present < len(ascending), n_stored)


def merge(summaries: Sequence[Summary], max_cells: int) -> Summary:
    lows, highs, weights, shifts, has_missing, n_stored = zip(*summaries, strict=True)
    all_lows = np.concatenate(lows)
    order = all_lows.argsort(kind="stable")
    starts, shift = _cell_starts(all_lows[order], max_cells, max(shifts))
    starts = starts[:-1]
    return Summary(
        all_lows[order[starts]],
        np.maximum.reduceat(np.concatenate(highs)[order], starts),
        np.add.reduceat(np.concatenate(weights)[order], starts),
        shift,
        any(has_missing),
        sum(n_stored),
    )


def merge_each(parts: Sequence[list[Summary]], requests: Sequence[Request]) -> list[Summary]:
    """Merges what each part of a table answered to the same requests."""
    answers = zip(*parts, strict=True)
    return [merge(each, asked.max_cells) for each, asked in zip(answers, requests, strict=True)]


def sketch(
    answer: Callable[[list[Request]], list[Summary]],
    requests: list[Request],
    too_coarse: Callable[[Summary], np.ndarray],
) -> list[Summary]:
    """Asks, and asks again about cells that are `too_coarse` and hold more than one value."""
    summaries = answer(requests)
    unsettled = [index for index, summary in enumerate(summaries) if summary.shift]
    while True:
        masks = {
            index: too_coarse(summaries[index]) & (summaries[index].lows < summaries[index].highs)
            for index in unsettled
        }
        unsettled = [index for index, mask in masks.items() if mask.any()]
        if not unsettled:
            return summaries
        closer = [_look_within(requests[i], summaries[i], masks[i]) for i in unsettled]
        for index, finer in zip(unsettled, answer(closer), strict=True):
            summaries[index] = _replace_cells(summaries[index], masks[index], finer)


def _look_within(request: Request, summary: Summary, mask: np.ndarray) -> Request:
    highs = summary.highs[mask]
    # Nothing lies above infinity, and no value compares as at or above NaN.
    above = np.where(highs < np.inf, np.nextafter(highs, np.inf), np.nan)
    ends = np.column_stack([summary.lows[mask], above]).ravel()
    return request._replace(within=ends[~np.isnan(ends)])


def _replace_cells(summary: Summary, mask: np.ndarray, finer: Summary) -> Summary:
    pairs = zip(summary[:3], finer[:3], strict=True)
    lows, highs, weights = (np.append(kept[~mask], new) for kept, new in pairs)
    order = lows.argsort()
    return summary._replace(lows=lows[order], highs=highs[order], weights=weights[order])


def column_groups(table: Table, count: int, pool: ThreadPool) -> list[slice]:
    """Columns are copied out several at a time, since a row-major table is read by cache lines.

    The copies in hand take about as much memory as the bins will.
    """
    room = max(table.schema.n_features + 16, 2**24 // max(table.n_rows, 1))
    size = min(max(room // (pool.size * table.dtype.itemsize), 1), 16)
    n_groups = min(-(-count // (size * pool.size)) * pool.size, count)
    return [slice(count * g // n_groups, count * (g + 1) // n_groups) for g in range(n_groups)]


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
