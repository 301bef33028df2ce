"""The exact greedy search: every cut between neighbouring values of a node, in one sorted scan.

Each column's row ids are sorted once, by value and with missing values last. A split then
partitions its node's span of every column stably, so that each child's span is still in order.

A span is scanned in *chunks*, whose prefixes fit in the L1 cache. A first pass bounds each
chunk's gains, and only chunks that may hold the best cut are summed again and searched.
"""

from typing import Any

import numpy as np

from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.intrinsics import prefetch, reinterpret, select
from xgb_numba.jit.maths import ceil_div
from xgb_numba.jit.partition import stable_partition
from xgb_numba.jit.structs import Struct
from xgb_numba.tree.fixed_point import (
    NO_SUMS,
    Sums,
    minus,
    plus,
    read_sums,
    sums_of,
    write_sums,
)
from xgb_numba.tree.growing_tree import NONE, beats, frontier_node, may_split_on, pair_indices
from xgb_numba.tree.rows.columns import PRESORTED_PADDING, BinnedColumns, codes_of
from xgb_numba.tree.rows.partition import Partition, combined_span
from xgb_numba.tree.splits.cuts import best_cut, write_split
from xgb_numba.tree.splits.gain_bound import bound_terms, gain_bound, largest_q, most_promising
from xgb_numba.tree.splits.search import Search, candidate_of, groups_of, reset_candidate

CHUNK_ROWS = 1024
PREFIX_WORDS = 2 * (CHUNK_ROWS + 4)  # for each thread, in whole cache lines


class PresortedSearch(Struct):
    search: Search
    partition: Partition
    columns: BinnedColumns
    row_sums: Ints
    presorted: Ints  # (features, rows): row ids in the order of their values
    partitioned: Ints  # the same, as this tree's splits have rearranged them

    spill: Ints  # (threads, rows)
    prefixes: Ints  # (threads, PREFIX_WORDS): those of one chunk
    max_chunks: int
    bounds: Floats  # (threads, max_chunks): on each chunk's gains
    sums_before: Ints  # (threads, max_chunks, 2): of the rows before each chunk


@inline
def _ranks(job: PresortedSearch, feature: int) -> Ints:
    """The rank of each row's value, which is its code since each value has a bin."""
    return reinterpret(codes_of(job.columns, feature), np.uint32)


@inline
def _without_missing(job: PresortedSearch, node: Any, feature: int, rows: Ints) -> tuple[int, Sums]:
    """The number of a node's rows that are not missing, and their sums."""
    n_words, ranks = job.search.scoring.n_words, _ranks(job, feature)
    missing_code = job.columns.features[feature].n_bins
    n_present = len(rows)
    present = sums_of(node)
    while n_present > 0 and ranks[rows[n_present - 1]] == missing_code:
        n_present -= 1
        present = minus(present, read_sums(job.row_sums, rows[n_present], n_words))
    return n_present, present


@helper
def _sum_chunk(job: PresortedSearch, rows: Ints, n_rows: int, chunk: int, thread: int) -> Ints:
    """The empty prefix, then each prefix that ends in a chunk. Chunks must first come in order."""
    n_words, row_sums = job.search.scoring.n_words, job.row_sums
    prefixes = job.prefixes[thread * PREFIX_WORDS :]
    sums_before = job.sums_before[thread * job.max_chunks * 2 :]
    chunk_rows = rows[chunk * CHUNK_ROWS :]
    count = min(CHUNK_ROWS, n_rows - chunk * CHUNK_ROWS)

    write_sums(prefixes, 0, n_words, NO_SUMS)
    running = read_sums(sums_before, chunk, n_words) if chunk > 0 else NO_SUMS
    for position in range(count):
        prefetch(row_sums, chunk_rows[position + PRESORTED_PADDING] * n_words)
        running = plus(running, read_sums(row_sums, chunk_rows[position], n_words))
        write_sums(prefixes, position + 1, n_words, running)
    write_sums(sums_before, chunk + 1, n_words, running)
    return prefixes[: (count + 1) * n_words]


@inline
def _clear_ties(prefixes: Ints, ranks: Ints, rows: Ints, n_words: int) -> None:
    """No cut lies between equal values. A cleared prefix repeats the empty one, and never wins."""
    for position in range(1, min(len(prefixes) // n_words, len(rows))):
        is_tied = ranks[rows[position - 1]] == ranks[rows[position]]
        for word in range(position * n_words, (position + 1) * n_words):
            prefixes[word] = select(is_tied, 0, prefixes[word])


@inline
def _restate_in_bins(job: PresortedSearch, rows: Ints, n_left_rows: int, best: Any) -> None:
    """Restates a cut after some number of rows as one between two of the feature's values."""
    n_words, ranks = job.search.scoring.n_words, _ranks(job, best.feature)
    best.n_left = ranks[rows[n_left_rows - 1]] + 1
    # Rows that were not sampled, or that have no weight, do not move the threshold.
    position = n_left_rows
    while position < len(rows) - 1 and read_sums(job.row_sums, rows[position], n_words).h_word == 0:
        position += 1
    best.next_bin = ranks[rows[position]]


@helper
def _search_column(
    job: PresortedSearch, node: Any, feature: int, rows: Ints, n_rows: int, best: Any, thread: int
) -> None:
    """Keeps any cut that beats `best`. The node's rows are the first `n_rows` of `rows`."""
    search, scoring = job.search, job.search.scoring
    n_present, present = _without_missing(job, node, feature, rows[:n_rows])
    if n_present == 0:
        return
    bounds = job.bounds[thread * job.max_chunks :][: ceil_div(n_present, CHUNK_ROWS)]
    terms, missing = bound_terms(scoring, node), minus(sums_of(node), present)
    for chunk in range(len(bounds)):
        prefixes = _sum_chunk(job, rows, n_present, chunk, thread)
        count, with_padding = (
            len(prefixes) // scoring.n_words,
            job.prefixes[thread * PREFIX_WORDS :],
        )
        bounds[chunk] = gain_bound(terms, largest_q(scoring, terms, with_padding, count, missing))

    favourite = most_promising(bounds)
    n_left_rows = 0  # of the best cut, while that is in this column
    for turn in range(len(bounds)):
        # The favourite goes first, and the first chunk takes the favourite's turn.
        chunk = favourite if turn == 0 else 0 if turn == favourite else turn
        if not bounds[chunk] >= best.penalised_gain:
            continue
        start = chunk * CHUNK_ROWS
        prefixes = _sum_chunk(job, rows, n_present, chunk, thread)
        _clear_ties(prefixes, _ranks(job, feature), rows[start:n_present], scoring.n_words)
        cuts = range(len(prefixes) // scoring.n_words)
        cut = best_cut(scoring, node, search.features.monotone[feature], prefixes, cuts, present)
        is_earlier_tie = (cut.gain == best.penalised_gain) & (start < n_left_rows)
        if beats(cut.gain, feature, best) or is_earlier_tie:
            write_split(best, feature, cut, 0.0)
            n_left_rows = start + cut.n_left if cut.n_left > 0 else 0
    if n_left_rows > 0:
        _restate_in_bins(job, rows[:n_present], n_left_rows, best)


@inline
def _follow_split(
    job: PresortedSearch, column: int, parent_id: int, start: int, stop: int, thread: int
) -> Ints:
    """Divides the parent's span of a column between its children. Returns the column's rows."""
    n_rows = job.partition.n_rows
    presorted, partitioned = job.presorted[column * n_rows :], job.partitioned[column * n_rows :]
    if parent_id == NONE:
        return presorted
    source = presorted if parent_id == 0 else partitioned
    spill = job.spill[thread * n_rows :]
    stable_partition(source[start:stop], partitioned[start:], job.partition.goes_right, 1, 1, spill)
    return partitioned


@task
def search_presorted(job: PresortedSearch, index: int, thread: int) -> None:
    """Searches a pair of nodes over a block of presorted features."""
    search, frontier = job.search, job.search.frontier
    # Tasks are numbered block by block, so that a column tends to stay with one thread.
    n_pairs = search.messages.n_pairs
    block, pair = index // n_pairs, index % n_pairs
    indices = pair_indices(frontier, pair)
    for frontier_index in indices:
        node = frontier_node(frontier, frontier_index)
        reset_candidate(candidate_of(search, node, block), node)
    spans = (
        combined_span(job.partition, frontier.node_ids[indices.start]),
        combined_span(job.partition, frontier.node_ids[indices.stop - 1]),
    )
    parent_id = frontier_node(frontier, indices.start).parent
    parent_start = min(spans[0].start, spans[1].start)
    parent_stop = max(spans[0].stop, spans[1].stop)

    for column in groups_of(search, block):
        feature = search.members[column]
        if not search.histogram_layout.is_used[feature]:
            continue
        rows = _follow_split(job, column, parent_id, parent_start, parent_stop, thread)
        for frontier_index in indices:
            node, span = frontier_node(frontier, frontier_index), spans[frontier_index % 2]
            if may_split_on(frontier, node, feature):
                best, n_rows = candidate_of(search, node, block), span.stop - span.start
                _search_column(job, node, feature, rows[span.start :], n_rows, best, thread)
