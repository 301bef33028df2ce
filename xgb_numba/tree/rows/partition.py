"""Which rows are in which node.

The rows are cut into *slices* that fit a core's cache, and that threads work on apart. A slice's
row ids form two *segments*: those sampled for this tree, and then the others, which only need
their margins updated. Each node has a *span* in each segment:

                 |------------------ slice 0 ------------------|------ slice 1 ...
                 |----------- sampled -----------|-- others ---|
    row_ids        0   3   6   9  |  4   7   8     1  |  2   5
    spans             node 1         node 2      node 1  node 2

A split rearranges each span of its node in place, with the left child's rows first. Rows keep
their order within a span, so memory is always read forwards.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.jit.buffers import Bytes, Ints, Records
from xgb_numba.jit.decorators import helper, inline
from xgb_numba.jit.maths import ceil_div
from xgb_numba.jit.structs import Struct

SPAN = np.dtype([("start", np.int32), ("stop", np.int32)])
SEGMENTS_PER_SLICE = 2
LOOK_AHEAD = 64  # rows, which take about as long to add as a trip to busy main memory

_SLICE_ROWS = 2**15
_MIN_SLICE_ROWS = 2**11
_MAX_SPANS = 2**20  # of sampled rows, which limits the slices of very large trees


class Partition(Struct):
    row_ids: Ints  # and LOOK_AHEAD more, so that a loop can look ahead without a test
    n_rows: int
    slice_starts: Ints  # and then the end
    spans: Records  # SPAN (segments, max_nodes)
    max_nodes: int
    goes_right: Bytes  # for each row, at its node's split; written only where it is needed
    spill: Ints  # (threads, max_slice_rows): scratch space for rearranging a span
    max_slice_rows: int


class Span(NamedTuple):
    start: int
    stop: int


def cut_into_slices(
    pieces: Sequence[tuple[int, int]], max_nodes: int, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Where slices start, and what to add to each one's row ids to get those of the whole table.

    A piece is a stretch of the whole table, as (first row, length). No slice spans two.
    """
    n_rows = sum(length for _, length in pieces)
    wanted = min(ceil_div(n_rows, _SLICE_ROWS), max(_MAX_SPANS // max_nodes, 1))
    wanted = ceil_div(wanted, threads) * threads
    wanted = min(wanted, max(n_rows // _MIN_SLICE_ROWS, 1))
    starts, row_offsets = [0], []
    for first_row, length in pieces:
        piece_start = starts[-1]
        n_slices = ceil_div(length * wanted, max(n_rows, 1))
        starts += [piece_start + length * (index + 1) // n_slices for index in range(n_slices)]
        row_offsets += [first_row - piece_start] * n_slices
    return np.array(starts, np.int64), np.array(row_offsets, np.int64)


def make_partition(slice_starts: np.ndarray, max_nodes: int, threads: int) -> Partition:
    n_rows, n_slices = int(slice_starts[-1]), len(slice_starts) - 1
    max_slice_rows = int(np.diff(slice_starts).max(initial=0))
    return Partition(
        row_ids=np.zeros(n_rows + LOOK_AHEAD, np.uint32),
        n_rows=n_rows,
        slice_starts=slice_starts,
        spans=np.zeros(n_slices * SEGMENTS_PER_SLICE * max_nodes, SPAN),
        max_nodes=max_nodes,
        goes_right=np.empty(n_rows, np.uint8),
        spill=np.empty(threads * max_slice_rows, np.uint32),
        max_slice_rows=max_slice_rows,
    )


@inline
def segments_of(slice_index: int) -> range:
    """A slice's segments. The first has its sampled rows."""
    return range(slice_index * SEGMENTS_PER_SLICE, (slice_index + 1) * SEGMENTS_PER_SLICE)


@inline
def span_of(partition: Partition, segment: int, node_id: int) -> Any:
    """The SPAN record of a node in a segment."""
    return partition.spans[segment * partition.max_nodes + node_id]


@inline
def rows_of(partition: Partition, segment: int, node_id: int) -> Ints:
    """The ids of a node's rows in a segment."""
    span = span_of(partition, segment, node_id)
    return partition.row_ids[span.start : span.stop]


@inline
def sampled_rows(partition: Partition, slice_index: int, node_id: int) -> Ints:
    """The ids of a node's rows in a slice that count towards its histogram."""
    return rows_of(partition, slice_index * SEGMENTS_PER_SLICE, node_id)


@helper
def combined_span(partition: Partition, node_id: int) -> Span:
    """The span that a node would have if all rows were one segment.

    Nodes lie in the same order in every segment, so the rows before a node can be counted.
    """
    start, stop = 0, 0
    for segment in range(len(partition.spans) // partition.max_nodes):
        segment_start = span_of(partition, segment, 0).start
        span = span_of(partition, segment, node_id)
        start += span.start - segment_start
        stop += span.stop - segment_start
    return Span(start, stop)
