"""The exact greedy search: every cut between neighbouring values of a node, in one sorted scan.

Each column is sorted once. A split then partitions its node's span of every column stably, so
each child's span is still in order.
"""

from typing import Any

import numpy as np

from xgb_numba.binning.bins import Bins
from xgb_numba.binning.layout import PRESORTED
from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.intrinsics import prefetch, reinterpret, select
from xgb_numba.jit.sieve import sieve
from xgb_numba.jit.structs import Struct
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tree.histograms import clear
from xgb_numba.tree.partition import Columns, Partition, span_of
from xgb_numba.tree.search import (
    Search,
    candidate_of,
    gain_ceiling,
    highest,
    offer_prefixes,
    open_block,
    screen_of,
)
from xgb_numba.tree.state import NONE, may_use

RUN_ROWS = 1024  # scanned at a time, so that their prefix sums stay in the L1 cache
SCAN_WORDS = 2 * (RUN_ROWS + 4)
_AHEAD = 32


class SortedSearch(Struct):
    search: Search
    partition: Partition
    columns: Columns
    words: Ints  # the encoded gradients
    presorted: Ints  # (features, rows): row numbers in the order of their values, missing last
    rows: Ints  # the same, as this tree has partitioned them
    spill: Ints  # (threads, rows)
    prefixes: Ints  # (threads, SCAN_WORDS)
    max_runs: int
    ceilings: Floats  # (threads, max_runs): on each run's gains
    carried: Ints  # (threads, max_runs, 2): the sums before each run


def presort(bins: Bins, pool: ThreadPool) -> np.ndarray:
    features = bins.layout.stored_as(PRESORTED)
    # The padding lets a scan look ahead without a test.
    padded = np.zeros(len(features) * bins.n_rows + _AHEAD, np.uint32)
    rows = np.arange(bins.n_rows)

    def sort_column(position: int) -> None:
        entries = bins.column(features[position]).astype(np.int64) << 32 | rows
        entries.sort()  # several times quicker than an argsort
        padded[position * bins.n_rows :][: bins.n_rows] = entries.astype(np.uint32)

    pool.map(sort_column, range(len(features)))
    return padded


@helper
def _span(partition: Partition, node: int) -> tuple[int, int]:
    """Nodes lie in the same order in a sorted column as in each run of the partition."""
    start, stop = 0, 0
    for run in range(len(partition.spans) // partition.max_nodes):
        origin = span_of(partition, run, 0).start
        start += span_of(partition, run, node).start - origin
        stop += span_of(partition, run, node).stop - origin
    return start, stop


@inline
def _code(job: SortedSearch, feature: int, row: int) -> int:
    """The rank of the row's value."""
    return reinterpret(job.columns.codes[job.columns.starts[feature] :], np.uint32)[row]


@helper
def _sum_run(job: SortedSearch, rows: Ints, count: int, carried: Ints, prefixes: Ints) -> Ints:
    """The empty prefix, then the running sums of `count` rows on from those `carried`."""
    lanes, words = job.search.lanes, job.words
    first, second = carried[0], carried[1]
    prefixes[0], prefixes[lanes - 1] = 0, 0
    for position in range(count):
        prefetch(words, rows[position + _AHEAD] * lanes)
        row = rows[position]
        first, second = first + words[row * lanes], second + words[row * lanes + lanes - 1]
        prefixes[(position + 1) * lanes], prefixes[(position + 2) * lanes - 1] = first, second
    carried[2], carried[3] = first, (first if lanes == 1 else second)
    return prefixes[: (count + 1) * lanes]


@helper
def _drop_ties(job: SortedSearch, feature: int, rows: Ints, prefixes: Ints) -> None:
    """No cut lies between equal values. Zeros repeat the empty prefix, and so never win."""
    lanes = job.search.lanes
    for position in range(1, min(len(prefixes) // lanes, len(rows))):
        is_tied = _code(job, feature, rows[position - 1]) == _code(job, feature, rows[position])
        for word in range(position * lanes, (position + 1) * lanes):
            prefixes[word] = select(is_tied, 0, prefixes[word])


@helper
def _count_present(job: SortedSearch, node: Any, feature: int, rows: Ints, present: Ints) -> int:
    """The number of rows that are not missing. Puts their sums in `present`."""
    lanes, missing = job.search.lanes, job.columns.features[feature].n_bins
    count, first, second = len(rows), node.first, node.second
    while count > 0 and _code(job, feature, rows[count - 1]) == missing:
        count -= 1
        row = rows[count]
        first, second = first - job.words[row * lanes], second - job.words[row * lanes + lanes - 1]
    present[0], present[lanes - 1] = first, second
    return count


@inline
def _present(job: SortedSearch, thread: int) -> Ints:
    """Where a thread keeps the sums of the rows that are not missing. A run's prefixes follow."""
    return job.prefixes[thread * SCAN_WORDS :]


@inline
def _run_sums(job: SortedSearch, rows: Ints, count: int, run: int, thread: int) -> Ints:
    start, carried = run * RUN_ROWS, job.carried[2 * (thread * job.max_runs + run) :]
    prefixes = _present(job, thread)[2:]
    return _sum_run(job, rows[start:], min(RUN_ROWS, count - start), carried, prefixes)


@inline
def _screen_runs(job: SortedSearch, seat: int, rows: Ints, count: int, thread: int) -> Floats:
    search, present = job.search, _present(job, thread)
    node, screen = search.growth.nodes[search.growth.pairs[seat]], screen_of(search, seat)
    ceilings = job.ceilings[thread * job.max_runs :][: (count + RUN_ROWS - 1) // RUN_ROWS]
    clear(job.carried[2 * thread * job.max_runs :], 2)
    for run in range(len(ceilings)):
        sums = _run_sums(job, rows, count, run, thread)
        ceilings[run] = gain_ceiling(search, node, screen, sums, present)
    return ceilings


@inline
def _name_bins(job: SortedSearch, feature: int, rows: Ints, n_left: int, best: Any) -> None:
    """Restates a cut after so many rows as one between two of the feature's values."""
    lanes = job.search.lanes
    best.n_left = _code(job, feature, rows[n_left - 1]) + 1
    # Rows that were not sampled, or have no weight, do not move the threshold.
    while n_left < len(rows) - 1 and job.words[rows[n_left] * lanes + lanes - 1] == 0:
        n_left += 1
    best.next_bin = _code(job, feature, rows[n_left])


@helper
def _scan(
    job: SortedSearch, seat: int, feature: int, rows: Ints, size: int, best: Any, thread: int
) -> None:
    """Screens each run of the first `size` rows, then searches those that might hold the best."""
    search, present = job.search, _present(job, thread)
    node = search.growth.nodes[search.growth.pairs[seat]]
    count = _count_present(job, node, feature, rows[:size], present)
    ceilings = _screen_runs(job, seat, rows, count, thread)
    n_left, run = -1, highest(ceilings)
    for following in range(len(ceilings) + 1 if count else 0):
        start = run * RUN_ROWS
        if ceilings[run] >= best.merit:
            sums = _run_sums(job, rows, count, run, thread)
            _drop_ties(job, feature, rows[start:count], sums)
            best.feature += start < n_left  # an earlier run wins a tie, as a lower feature does
            if offer_prefixes(search, seat, feature, sums, present, 0.0, best):
                n_left = start + best.n_left if best.n_left else 0
            else:
                best.feature -= start < n_left
        ceilings[run], run = -1.0, following
    if n_left > 0:
        _name_bins(job, feature, rows[:count], n_left, best)


@inline
def _split_column(
    job: SortedSearch, column: int, parent: int, start: int, stop: int, thread: int
) -> Ints:
    """A column's rows, once the parent's span of them has been divided between its children."""
    n_rows = len(job.partition.order)
    presorted, rows = job.presorted[column * n_rows :], job.rows[column * n_rows :]
    if parent == NONE:
        return presorted
    source, spill = presorted if parent == 0 else rows, job.spill[thread * n_rows :]
    sieve(source[start:stop], rows[start:], job.partition.sides, 1, 1, spill)
    return rows


@task
def search_presorted(job: SortedSearch, index: int, thread: int) -> None:
    search, growth = job.search, job.search.growth
    # Tasks are numbered block by block, so that a column tends to stay with one thread.
    block, pair = index // growth.messages.n_pairs, index % growth.messages.n_pairs
    seats, bands = open_block(search, pair, block)
    one, other = growth.pairs[seats.start], growth.pairs[seats.stop - 1]
    spans = _span(job.partition, one), _span(job.partition, other)
    start, stop = min(spans[0][0], spans[1][0]), max(spans[0][1], spans[1][1])
    for column in bands:
        feature = search.members[column]
        if not growth.arrangement.used[feature]:
            continue
        rows = _split_column(job, column, growth.nodes[one].parent, start, stop, thread)
        for seat in seats:
            if may_use(growth, seat, feature):
                (first, last), best = spans[seat % 2], candidate_of(search, seat, block)
                _scan(job, seat, feature, rows[first:], last - first, best, thread)
