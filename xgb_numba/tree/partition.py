"""Which rows are in which node.

The rows are cut into slices that fit a core's cache and that threads work on apart. Within a
slice, `order` holds two runs of row numbers: those sampled for this tree, then the others, which
only need their margins updated. A split rearranges its node's span of each run in place:

    order   3 4 6 7 9      goes right   no yes no yes no      order   3 6 9 | 4 7
"""

from typing import Any

import numpy as np

from xgb_numba.data.bins import Bins
from xgb_numba.data.layout import SPARSE
from xgb_numba.runtime.buffers import Bytes, Floats, Ints, Records
from xgb_numba.runtime.compile import helper, inline, task
from xgb_numba.runtime.intrinsics import bits_of, copy, float_from_bits, reinterpret, select
from xgb_numba.runtime.structs import Struct
from xgb_numba.tree.nodes import LEAF, in_set
from xgb_numba.tree.orders import Orders

SPAN = np.dtype([("start", np.int32), ("stop", np.int32)])
RUNS_PER_SLICE = 2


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
        return cls(
            features=bins.layout.features,
            codes=bins.codes,
            starts=bins.starts,
            entry_starts=bins.entries.indptr.astype(np.int64),
            entry_rows=bins.entries.indices.astype(np.int32, copy=False),
            entry_cells=bins.entries.data,
        )


class Partition(Struct):
    order: Ints
    spans: Records  # (runs, max_nodes)
    max_nodes: int
    slice_starts: Ints
    spill: Ints  # (threads, slice_rows)
    slice_rows: int
    sides: Bytes  # for each row: whether it goes right at its node's split


class Router(Struct):
    partition: Partition
    columns: Columns
    orders: Orders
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
def _is_within(code: int, first: int, count: int) -> bool:
    return bool(np.uint64(code - first) < np.uint64(count))


@inline
def _right_bins(route: Any, n_bins: int) -> tuple[int, int]:
    """The first and the number of the codes that go right. Missing is the code after all bins."""
    return route.first_right, n_bins - route.first_right + 1 - route.default_left


@inline
def _bin_goes_right(route: Any, sets: Ints, n_bins: int, code: int) -> bool:
    if route.set_words > 0 and code != n_bins:
        return in_set(sets[route.set_start : route.set_start + route.set_words], code)
    first, count = _right_bins(route, n_bins)
    return _is_within(code, first, count)


@inline
def _needs_marks(router: Router, route: Any) -> bool:
    feature = router.columns.features[route.feature]
    plain = (feature.width == 1) & (feature.storage != SPARSE) & (route.set_words == 0)
    return router.marks_all != 0 or not plain


@helper
def _test_of(router: Router, route: Any) -> tuple[Bytes, int, int]:
    """A column of bytes, and the range of them that goes right."""
    if _needs_marks(router, route):
        return router.partition.sides, 1, 1
    first, count = _right_bins(route, router.columns.features[route.feature].n_bins)
    return router.columns.codes[router.columns.starts[route.feature] :], first, count


@helper
def _mark_dense(codes: Ints, rows: Ints, route: Any, sets: Ints, n_bins: int, sides: Bytes) -> None:
    for position in range(len(rows)):
        sides[rows[position]] = _bin_goes_right(route, sets, n_bins, codes[rows[position]])


@helper
def _mark_sparse(columns: Columns, rows: Ints, route: Any, sets: Ints, sides: Bytes) -> None:
    """Walks the node's rows and the column's entries together; both are in ascending order."""
    feature = columns.features[route.feature]
    entry, stop = columns.entry_starts[route.feature], columns.entry_starts[route.feature + 1]
    entry_rows = columns.entry_rows
    common = _bin_goes_right(route, sets, feature.n_bins, feature.common_bin)
    for position in range(len(rows)):
        row = rows[position]
        while entry < stop and entry_rows[entry] < row:
            stride = 1
            while entry + 2 * stride < stop and entry_rows[entry + 2 * stride] < row:
                stride *= 2
            entry += stride
        sides[row] = common
        if entry < stop and entry_rows[entry] == row:
            code = columns.entry_cells[entry] - feature.start - 1
            sides[row] = _bin_goes_right(route, sets, feature.n_bins, code)


@task
def mark_sides(router: Router, slice_index: int, thread: int) -> None:
    """Writes `sides` for the splits that cannot be read straight from a column of bytes."""
    columns, sets, sides = router.columns, router.orders.sets, router.partition.sides
    for index in range(router.orders.n_routes):
        route = router.orders.routes[index]
        if route.feature == LEAF or not _needs_marks(router, route):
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
def split_rows(rows: Ints, codes: Bytes, first: int, count: int, spill: Ints) -> int:
    """Moves the rows that go left to the front, in order, and returns their number."""
    n_left, n_right = 0, 0
    for position in range(len(rows)):
        # Writing to both sides and advancing one is quicker than a branch that cannot be guessed.
        row = rows[position]
        right = _is_within(codes[row], first, count)
        rows[n_left], spill[n_right] = row, row
        n_left, n_right = n_left + 1 - right, n_right + right
    copy(rows[n_left:], spill, n_right)
    return n_left


@task
def apply_splits(router: Router, slice_index: int, thread: int) -> None:
    partition = router.partition
    spill = partition.spill[thread * partition.slice_rows :]
    for index in range(router.orders.n_routes):
        route = router.orders.routes[index]
        codes, first, count = _test_of(router, route)
        for run in range(slice_index * RUNS_PER_SLICE, (slice_index + 1) * RUNS_PER_SLICE):
            parent = span_of(partition, run, route.node)
            left, right = (
                span_of(partition, run, route.left),
                span_of(partition, run, route.left + 1),
            )
            n_left = split_rows(rows_of(partition, run, route.node), codes, first, count, spill)
            left.start, left.stop = parent.start, parent.start + n_left
            right.start, right.stop = left.stop, parent.stop


@task
def add_leaves(router: Router, slice_index: int, thread: int) -> None:
    """Updates the margins. A tree's last splits are applied here, with no need to move rows."""
    margins = router.margins[router.output * len(router.partition.order) :]
    for index in range(router.orders.n_routes):
        route = router.orders.routes[index]
        left_value, right_value = route.left_value, route.right_value
        codes, first, count = router.partition.sides, 0, 0
        if route.feature != LEAF:
            codes, first, count = _test_of(router, route)
        for run in range(slice_index * RUNS_PER_SLICE, (slice_index + 1) * RUNS_PER_SLICE):
            rows = rows_of(router.partition, run, route.node)
            for position in range(len(rows)):
                row = rows[position]
                right = _is_within(codes[row], first, count)
                # Choosing between integers is a conditional move; between floats, a branch.
                margins[row] += float_from_bits(
                    select(right, bits_of(right_value), bits_of(left_value))
                )
