"""Which rows are in which node.

The rows are cut into slices that fit a core's cache and that threads work on apart. Within a
slice, `order` holds two runs of row numbers: those sampled for this tree, then the others, which
only need their margins updated. A split rearranges its node's span of each run in place:

    order   3 4 6 7 9      goes right   no yes no yes no      order   3 6 9 | 4 7
"""

from typing import Any

import numpy as np
from scipy import sparse

from xgb_numba.binning.bins import Bins
from xgb_numba.binning.layout import SPARSE
from xgb_numba.jit.buffers import Bytes, Floats, Ints, Records
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.intrinsics import reinterpret, select
from xgb_numba.jit.sieve import sieve
from xgb_numba.jit.structs import Struct
from xgb_numba.model.nodes import in_set
from xgb_numba.tree.messages import Messages

SPAN = np.dtype([("start", np.int32), ("stop", np.int32)])
RUNS_PER_SLICE = 2

_NO_ENTRIES = sparse.csc_array((1, 1), dtype=np.uint32)


class Columns(Struct):
    """`Bins`, as kernels see them."""

    features: Records
    codes: Bytes
    starts: Ints
    entry_starts: Ints
    entry_rows: Ints
    entry_cells: Ints

    @classmethod
    def of(cls, bins: Bins) -> "Columns":
        entries = _NO_ENTRIES if bins.entries is None else bins.entries
        return cls(
            features=bins.layout.features,
            codes=bins.codes,
            starts=bins.starts,
            entry_starts=entries.indptr.astype(np.int64),
            entry_rows=entries.indices.astype(np.int32, copy=False),
            entry_cells=entries.data,
        )


class Partition(Struct):
    order: Ints
    padded_order: Ints  # the same memory and a little more, for loops that look ahead
    spans: Records  # (runs, max_nodes)
    max_nodes: int
    slice_starts: Ints
    spill: Ints  # (threads, slice_rows)
    slice_rows: int
    sides: Bytes  # for each row: whether it goes right at its node's split


class Router(Struct):
    partition: Partition
    columns: Columns
    messages: Messages
    margins: Floats  # (outputs, rows)
    marks_all: bool  # presorted columns follow `sides`, so every split must write it
    output: int = 0


@inline
def span_of(partition: Partition, run: int, node: int) -> Any:
    return partition.spans[run * partition.max_nodes + node]


@inline
def rows_of(partition: Partition, run: int, node: int) -> Ints:
    span = span_of(partition, run, node)
    return partition.order[span.start : span.stop]


@inline
def _right_bins(route: Any, n_bins: int) -> tuple[int, int]:
    """The first and the last code that go right. Missing is the code after all bins."""
    return route.first_right, n_bins - route.default_left


@inline
def _bin_goes_right(route: Any, sets: Ints, n_bins: int, code: int) -> bool:
    if route.set_words > 0 and code != n_bins:
        return in_set(sets[route.set_start : route.set_start + route.set_words], code)
    first, last = _right_bins(route, n_bins)
    return (first <= code) & (code <= last)


@inline
def _needs_marks(router: Router, route: Any) -> bool:
    feature = router.columns.features[route.feature]
    plain = (feature.width == 1) & (feature.storage != SPARSE) & (route.set_words == 0)
    return router.marks_all != 0 or not plain


@helper
def _mark_dense(codes: Ints, rows: Ints, route: Any, sets: Ints, n_bins: int, sides: Bytes) -> None:
    if route.set_words > 0:
        for position in range(len(rows)):
            sides[rows[position]] = _bin_goes_right(route, sets, n_bins, codes[rows[position]])
        return
    first, last = _right_bins(route, n_bins)  # once, or each store would have the route read again
    for position in range(len(rows)):
        sides[rows[position]] = (first <= codes[rows[position]]) & (codes[rows[position]] <= last)


@helper
def _catch_up(ascending: Ints, position: int, row: int) -> int:
    """The first position from here on that holds `row` or more, or the end."""
    stride = 1
    while position + stride <= len(ascending) and ascending[position + stride - 1] < row:
        position, stride = position + stride, 2 * stride
    while stride > 1:
        stride >>= 1
        probe = min(position + stride, len(ascending)) - 1
        position = select(ascending[probe] < row, probe + 1, position)
    return position


@helper
def _mark_sparse(columns: Columns, rows: Ints, route: Any, sets: Ints, sides: Bytes) -> None:
    """The node's rows and the column's entries both ascend, so each can skip ahead to the other."""
    feature, first = columns.features[route.feature], columns.entry_starts[route.feature]
    entry_rows = columns.entry_rows[first : columns.entry_starts[route.feature + 1]]
    common = _bin_goes_right(route, sets, feature.n_bins, feature.common_bin)
    for position in range(len(rows)):
        sides[rows[position]] = common
    position, entry = 0, 0
    while position < len(rows):
        entry = _catch_up(entry_rows, entry, rows[position])
        if entry == len(entry_rows):
            break
        position = _catch_up(rows, position, entry_rows[entry])
        if position < len(rows) and rows[position] == entry_rows[entry]:
            code = columns.entry_cells[first + entry] - feature.start - 1
            sides[rows[position]] = _bin_goes_right(route, sets, feature.n_bins, code)
            position += 1


@task
def mark_sides(router: Router, slice_index: int, thread: int) -> None:
    """Writes `sides` for the splits that cannot be read straight from a column of bytes."""
    columns, sets, sides = router.columns, router.messages.sets, router.partition.sides
    for index in range(router.messages.n_routes):
        route = router.messages.routes[index]
        if not _needs_marks(router, route):
            continue
        feature = columns.features[route.feature]
        codes = columns.codes[columns.starts[route.feature] :]
        for run in range(slice_index * RUNS_PER_SLICE, (slice_index + 1) * RUNS_PER_SLICE):
            rows = rows_of(router.partition, run, route.node)
            if feature.storage == SPARSE:
                _mark_sparse(columns, rows, route, sets, sides)
            elif feature.width == 1:
                _mark_dense(codes, rows, route, sets, feature.n_bins, sides)
            elif feature.width == 2:
                _mark_dense(reinterpret(codes, np.uint16), rows, route, sets, feature.n_bins, sides)
            else:
                _mark_dense(reinterpret(codes, np.uint32), rows, route, sets, feature.n_bins, sides)


@helper
def _split_node(router: Router, route: Any, run: int, thread: int) -> int:
    """Moves the rows that go left to the front of the node's span, and returns their number."""
    partition = router.partition
    rows = rows_of(partition, run, route.node)
    spill = partition.spill[thread * partition.slice_rows :]
    if len(rows) == 0:
        return 0
    codes, first, last = partition.sides, 1, 1
    if not _needs_marks(router, route):
        codes = router.columns.codes[router.columns.starts[route.feature] :]
        first, last = _right_bins(route, router.columns.features[route.feature].n_bins)
    return sieve(rows, rows, codes, first, min(last, 255), spill)


@task
def follow_routes(router: Router, slice_index: int, thread: int) -> None:
    """Applies the splits, and records which rows each child has."""
    partition, messages = router.partition, router.messages
    for index in range(messages.n_routes):
        route = messages.routes[index]
        for run in range(slice_index * RUNS_PER_SLICE, (slice_index + 1) * RUNS_PER_SLICE):
            n_left = _split_node(router, route, run, thread)
            parent = span_of(partition, run, route.node)
            left = span_of(partition, run, route.left)
            right = span_of(partition, run, route.left + 1)
            left.start, left.stop = parent.start, parent.start + n_left
            right.start, right.stop = left.stop, parent.stop


@task
def add_leaf_values(router: Router, slice_index: int, thread: int) -> None:
    """Adds each leaf's value to the margins of its rows."""
    partition, messages = router.partition, router.messages
    margins = router.margins[router.output * len(partition.order) :]
    for leaf in range(messages.n_leaves):
        node, value = messages.leaf_nodes[leaf], messages.leaf_values[leaf]
        for run in range(slice_index * RUNS_PER_SLICE, (slice_index + 1) * RUNS_PER_SLICE):
            rows = rows_of(partition, run, node)
            for position in range(len(rows)):
                margins[rows[position]] += value
