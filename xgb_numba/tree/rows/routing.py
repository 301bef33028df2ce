"""Applies splits to a shard's rows, and at last adds each leaf's value to their margins.

A numeric split on a column of bytes is read straight from the column. For any other split, a step
before marks each row's side in `Partition.goes_right`, which then stands in for the column.
"""

from typing import Any

import numpy as np

from xgb_numba.binning.layout import SPARSE
from xgb_numba.jit.buffers import Bytes, Floats, Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.intrinsics import reinterpret, select
from xgb_numba.jit.partition import stable_partition
from xgb_numba.jit.structs import Struct
from xgb_numba.model.nodes import in_set
from xgb_numba.tree.messages import Messages
from xgb_numba.tree.rows.columns import BinnedColumns, codes_of
from xgb_numba.tree.rows.partition import Partition, rows_of, segments_of, span_of

_ENTRIES_PER_SKIP = 12  # Skipping to a row's entry costs as much as going through this many.


class Router(Struct):
    partition: Partition
    columns: BinnedColumns
    messages: Messages
    marks_every_split: bool  # Presorted columns are rearranged by the marks, so they need all.
    # Scratch space for sparse splits: whether a row goes against the common bin. It is kept False.
    is_exception: Bytes
    margins: Floats  # (outputs, rows)
    output: int = 0


@inline
def _right_codes(route: Any, n_bins: int) -> tuple[int, int]:
    """The first and the last code that go right. That of missing values is `n_bins`."""
    last = n_bins - 1 if route.default_left else n_bins
    return route.first_right, last


@inline
def _code_goes_right(route: Any, sets: Ints, n_bins: int, code: int) -> bool:
    """The rule for a row at a split, restated for codes."""
    if route.set_words > 0 and code != n_bins:
        return in_set(sets[route.set_start : route.set_start + route.set_words], code)
    first, last = _right_codes(route, n_bins)
    return (first <= code) & (code <= last)


@inline
def _needs_marks(router: Router, route: Any) -> bool:
    """Whether a split goes through `Partition.goes_right`."""
    feature = router.columns.features[route.feature]
    is_byte_column = (feature.code_bytes == 1) & (feature.storage != SPARSE)
    return router.marks_every_split != 0 or route.set_words > 0 or not is_byte_column


@helper
def _mark_dense(
    codes: Ints, rows: Ints, route: Any, sets: Ints, n_bins: int, goes_right: Bytes
) -> None:
    """Marks the sides of some rows at a split on a dense column."""
    if route.set_words > 0:
        for position in range(len(rows)):
            row = rows[position]
            goes_right[row] = _code_goes_right(route, sets, n_bins, codes[row])
    else:
        # These are read once, or the compiler would read the route again after each store.
        first, last = _right_codes(route, n_bins)
        for position in range(len(rows)):
            row = rows[position]
            goes_right[row] = (first <= codes[row]) & (codes[row] <= last)


@helper
def _skip_to(ascending: Ints, position: int, row: int) -> int:
    """The first position from here on that holds `row` or more, or the end.

    Strides double until they overshoot and then halve, so a short skip is cheap.
    """
    stride = 1
    while position + stride <= len(ascending) and ascending[position + stride - 1] < row:
        position += stride
        stride *= 2
    while stride > 1:
        stride >>= 1
        probe = min(position + stride, len(ascending)) - 1
        position = select(ascending[probe] < row, probe + 1, position)
    return position


@helper
def _mark_sparse(router: Router, rows: Ints, route: Any) -> None:
    """Marks the sides of some rows at a split on a sparse column."""
    if len(rows) == 0:
        return
    columns, sets = router.columns, router.messages.sets
    goes_right, is_exception = router.partition.goes_right, router.is_exception
    feature = columns.features[route.feature]
    first_bin, n_bins = feature.first_cell + 1, feature.n_bins
    common_side = _code_goes_right(route, sets, n_bins, feature.common_bin)

    # Rows and entries both ascend, so only one stretch of the entries can be in these rows.
    entry_rows = columns.entry_rows[: columns.entry_starts[route.feature + 1]]
    entry_cells = columns.entry_cells
    start = _skip_to(entry_rows, columns.entry_starts[route.feature], rows[0])
    stop = _skip_to(entry_rows, start, rows[len(rows) - 1] + 1)

    if stop - start > _ENTRIES_PER_SKIP * len(rows):
        # The rows are so few that it is quicker to look for the entry of each.
        entry = start
        for position in range(len(rows)):
            row = rows[position]
            entry = _skip_to(entry_rows, entry, row)
            has_entry = entry < stop and entry_rows[entry] == row
            code = entry_cells[entry] - first_bin if has_entry else feature.common_bin
            goes_right[row] = _code_goes_right(route, sets, n_bins, code)
        return
    for entry in range(start, stop):
        side = _code_goes_right(route, sets, n_bins, entry_cells[entry] - first_bin)
        is_exception[entry_rows[entry]] = side != common_side
    for position in range(len(rows)):
        goes_right[rows[position]] = is_exception[rows[position]] != common_side
    for entry in range(start, stop):
        is_exception[entry_rows[entry]] = False


@task
def mark_sides(router: Router, slice_index: int, thread: int) -> None:
    """Marks a slice's rows for each route that cannot be read straight from a column of bytes."""
    columns, sets, marks = router.columns, router.messages.sets, router.partition.goes_right
    for index in range(router.messages.n_routes):
        route = router.messages.routes[index]
        if not _needs_marks(router, route):
            continue
        feature, codes = columns.features[route.feature], codes_of(columns, route.feature)
        for segment in segments_of(slice_index):
            rows = rows_of(router.partition, segment, route.node)
            if feature.storage == SPARSE:
                _mark_sparse(router, rows, route)
            elif feature.code_bytes == 1:
                _mark_dense(codes, rows, route, sets, feature.n_bins, marks)
            elif feature.code_bytes == 2:
                _mark_dense(reinterpret(codes, np.uint16), rows, route, sets, feature.n_bins, marks)
            else:
                _mark_dense(reinterpret(codes, np.uint32), rows, route, sets, feature.n_bins, marks)


@helper
def _move_left_rows_first(router: Router, route: Any, rows: Ints, thread: int) -> int:
    """Rearranges some of a node's rows in place. Returns the number that go left."""
    if len(rows) == 0:
        return 0
    partition = router.partition
    if _needs_marks(router, route):
        codes = partition.goes_right
        first, last = 1, 1
    else:
        codes = codes_of(router.columns, route.feature)
        first, last = _right_codes(route, router.columns.features[route.feature].n_bins)
    spill = partition.spill[thread * partition.max_slice_rows :]
    # A column with 256 bins has no missing values, and no byte could hold their code.
    return stable_partition(rows, rows, codes, first, min(last, 255), spill)


@task
def follow_routes(router: Router, slice_index: int, thread: int) -> None:
    """Applies the routes to a slice, and records which rows each child has."""
    partition, messages = router.partition, router.messages
    for index in range(messages.n_routes):
        route = messages.routes[index]
        for segment in segments_of(slice_index):
            rows = rows_of(partition, segment, route.node)
            n_left = _move_left_rows_first(router, route, rows, thread)
            parent = span_of(partition, segment, route.node)
            left = span_of(partition, segment, route.left)
            right = span_of(partition, segment, route.left + 1)
            left.start = parent.start
            left.stop = parent.start + n_left
            right.start = left.stop
            right.stop = parent.stop


@task
def add_leaf_values(router: Router, slice_index: int, thread: int) -> None:
    """Adds each leaf's value to the margins of its rows in a slice."""
    partition, messages = router.partition, router.messages
    margins = router.margins[router.output * partition.n_rows :]
    for leaf in range(messages.n_leaves):
        node_id, value = messages.leaf_nodes[leaf], messages.leaf_values[leaf]
        for segment in segments_of(slice_index):
            rows = rows_of(partition, segment, node_id)
            for position in range(len(rows)):
                margins[rows[position]] += value
