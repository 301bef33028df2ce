"""The exact greedy search: every cut between neighbouring values of a node, in one sorted scan.

Each column is sorted once. A split then partitions its node's span of every column stably, so
each child's span is still in order.
"""

from typing import Any

import numpy as np

from xgb_numba.data.bins import Bins
from xgb_numba.data.layout import PRESORTED
from xgb_numba.runtime.buffers import Ints
from xgb_numba.runtime.compile import helper, task
from xgb_numba.runtime.intrinsics import copy, select
from xgb_numba.runtime.structs import Struct
from xgb_numba.runtime.team import Team
from xgb_numba.tree.partition import Partition, span_of
from xgb_numba.tree.search import Search, candidate_of, offer_prefixes, open_block
from xgb_numba.tree.state import may_use

SCAN_ROWS = 1024  # whose prefix sums stay in the L1 cache
SCAN_WORDS = 2 * (SCAN_ROWS + 4)
_ROW = (1 << 32) - 1


class SortedSearch(Struct):
    search: Search
    partition: Partition
    words: Ints  # the encoded gradients
    presorted: Ints  # (features, rows): bin << 32 | row, ascending; missing values last
    entries: Ints  # the same, as this tree has partitioned them
    spill: Ints  # (threads, rows)
    prefixes: Ints  # (threads, SCAN_WORDS)


def presort(bins: Bins, team: Team) -> np.ndarray:
    features = bins.layout.stored_as(PRESORTED)
    entries, rows = np.empty((len(features), bins.n_rows), np.int64), np.arange(bins.n_rows)

    def sort_column(position: int) -> None:
        entries[position] = bins.column(features[position]).astype(np.int64) << 32 | rows
        entries[position].sort()

    team.map(sort_column, range(len(features)))
    return entries


@helper
def _span(partition: Partition, node: int) -> tuple[int, int]:
    """Nodes lie in the same order in a sorted column as in each run of the partition."""
    start, stop = 0, 0
    for run in range(len(partition.spans) // partition.max_nodes):
        origin = span_of(partition, run, 0).start
        start += span_of(partition, run, node).start - origin
        stop += span_of(partition, run, node).stop - origin
    return start, stop


@helper
def _split_entries(source: Ints, target: Ints, sides: Ints, spill: Ints) -> None:
    n_left, n_right = 0, 0
    for position in range(len(source)):
        entry = source[position]
        right = sides[entry & _ROW]
        target[n_left], spill[n_right] = entry, entry
        n_left, n_right = n_left + 1 - right, n_right + right
    copy(target[n_left:], spill, n_right)


@helper
def _scan(
    job: SortedSearch, seat: int, feature: int, entries: Ints, best: Any, scratch: Ints
) -> None:
    growth, lanes, words = job.search.growth, job.search.lanes, job.words
    node, present, prefixes = growth.nodes[growth.pairs[seat]], scratch[:2], scratch[2:]
    count, first, second = len(entries), node.first, node.second
    while count > 0 and entries[count - 1] >> 32 == growth.features[feature].n_bins:
        count -= 1
        row = entries[count] & _ROW
        first, second = first - words[row * lanes], second - words[row * lanes + lanes - 1]
    present[0], present[lanes - 1] = first, second

    first, second, n_left = 0, 0, -1
    prefixes[0], prefixes[lanes - 1] = 0, 0
    for start in range(0, count, SCAN_ROWS):
        # The last entry has none after it to compare with, and leaves nothing to its right.
        size = min(SCAN_ROWS, count - 1 - start)
        for position in range(size):
            entry = entries[start + position]
            row = entry & _ROW
            first, second = first + words[row * lanes], second + words[row * lanes + lanes - 1]
            # No cut lies between equal values. Zeros repeat the empty prefix, and so never win.
            ends_value = entries[start + position + 1] > entry | _ROW
            prefixes[(position + 1) * lanes] = select(ends_value, first, 0)
            prefixes[(position + 2) * lanes - 1] = select(ends_value, second, 0)
        if start + size == count - 1:
            size += 1
            prefixes[size * lanes], prefixes[(size + 1) * lanes - 1] = (
                present[0],
                present[lanes - 1],
            )
        scanned = prefixes[: (size + 1) * lanes]
        if offer_prefixes(job.search, seat, feature, scanned, present, 0.0, best):
            n_left = start + best.n_left if best.n_left else 0

    if n_left > 0:
        best.n_left = (entries[n_left - 1] >> 32) + 1
        # Rows that were not sampled, or have no weight, do not move the threshold.
        while n_left < count - 1 and words[(entries[n_left] & _ROW) * lanes + lanes - 1] == 0:
            n_left += 1
        best.next_bin = entries[n_left] >> 32


@task
def search_presorted(job: SortedSearch, index: int, thread: int) -> None:
    search, growth, n_rows = job.search, job.search.growth, len(job.partition.order)
    # Tasks are numbered block by block, so that a column tends to stay with one thread.
    block, pair = index // growth.orders.n_pairs, index % growth.orders.n_pairs
    seats, features = open_block(search, pair, block)
    parent = growth.nodes[growth.pairs[2 * pair]].parent
    for member in range(len(features)):
        feature, column = features[member], (search.block_starts[block] + member) * n_rows
        if not growth.arrangement.used[feature]:
            continue
        entries = job.presorted[column:]
        if parent >= 0:
            start, stop = _span(job.partition, parent)
            source, entries = entries if parent == 0 else job.entries[column:], job.entries[column:]
            spill = job.spill[thread * n_rows :]
            _split_entries(source[start:stop], entries[start:], job.partition.sides, spill)
        for seat in seats:
            if may_use(growth, seat, feature):
                start, stop = _span(job.partition, growth.pairs[seat])
                best, scratch = (
                    candidate_of(search, seat, block),
                    job.prefixes[thread * SCAN_WORDS :],
                )
                _scan(job, seat, feature, entries[start:stop], best, scratch)
