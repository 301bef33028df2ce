"""Recasts the top splits of a forest as tests on columns of bytes, for `sweep`."""

import math
from typing import NamedTuple

import numpy as np

from xgb_numba.jit.buffers import Ints, Records
from xgb_numba.jit.decorators import kernel
from xgb_numba.jit.lanes import LANES
from xgb_numba.model.nodes import goes_right
from xgb_numba.predict.byte_columns import (
    EDGES_PER_COLUMN,
    HIGHEST,
    LOWEST,
    SOURCE,
    SPLITS_PER_COLUMN,
    Columns,
)
from xgb_numba.predict.steps import DEFAULT_LEFT, IS_SET, Trees
from xgb_numba.predict.sweep import EXITS, FORK_LEVELS, SWEPT_LEVELS, TEST, Plan
from xgb_numba.predict.tiles import TILE_ROWS

_MAX_ANSWERS_PER_WORD = 64  # only sets of very uneven lengths would need more
_MAX_BLOCK_BYTES = 2**26


def _top_nodes(trees: Trees) -> tuple[np.ndarray, np.ndarray]:
    """Each tree as a complete one of six levels, with its leaves repeated; and which are splits."""
    left = trees.steps["left"]
    nodes = np.empty((len(trees.depths), 2 * EXITS), np.int64)
    nodes[:, :2] = trees.starts[:-1, None]
    for width in 2 ** np.arange(SWEPT_LEVELS):
        parents = nodes[:, width : 2 * width]
        nodes[:, 2 * width : 4 * width : 2] = children = left[parents]
        nodes[:, 2 * width + 1 : 4 * width : 2] = children + (children != parents)
    is_split = left[nodes[:, :EXITS]] != nodes[:, :EXITS]
    is_split[:, 0] = False
    return nodes, is_split


def _runs(*keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of sorted keys: the run of equal keys that each is in, and where each run starts."""
    is_new = np.ones(len(keys[0]), bool)
    is_new[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.cumsum(is_new) - 1, np.flatnonzero(is_new)


@kernel
def _write_answers(
    trees: Trees, columns: Columns, nodes: Ints, tests: Records, sizes: Ints
) -> None:
    for index in range(len(nodes)):
        test, node = tests[index], trees.set_tests[nodes[index]]
        answers = columns.answers[columns.forms[test.start // columns.block_rows] :]
        for code in range(sizes[index] + 2):
            value = float(code) if code <= sizes[index] else math.nan
            answers[code] |= test.mask * goes_right(node, trees.sets, value)


class _Ranked(NamedTuple):
    """Splits in order of slot, the numeric before the sets, then of edge."""

    order: np.ndarray  # where each was among those given
    nodes: np.ndarray
    is_set: np.ndarray
    edges: np.ndarray
    rank: np.ndarray  # among the distinct edges of its source. Each set counts as one
    source: np.ndarray
    firsts: np.ndarray  # the first split of each source


def _rank_splits(trees: Trees, nodes: np.ndarray, sign: int) -> _Ranked:
    is_set = trees.flags[nodes] & IS_SET > 0
    kinds = trees.steps["column"][nodes] + is_set
    edges = np.where(is_set, nodes, trees.steps["highest_left"][nodes] ^ sign)
    order = np.lexsort((edges, kinds))
    is_set, kinds, edges = is_set[order], kinds[order], edges[order]
    (kind, kind_starts), (edge, _) = _runs(kinds), _runs(kinds, edges)
    rank = edge - edge[kind_starts][kind]
    # A feature with more edges than a byte can count makes several sources.
    part = np.where(is_set, 0, rank // EDGES_PER_COLUMN)
    rank -= part * EDGES_PER_COLUMN
    return _Ranked(order, nodes[order], is_set, edges, rank, *_runs(kinds, part))


def _list_sources(trees: Trees, splits: _Ranked, column_sources: np.ndarray) -> np.ndarray:
    sources = np.zeros(len(splits.firsts) + 1, SOURCE)
    listed, is_category = sources[:-1], splits.is_set[splits.firsts]
    listed["slot"] = trees.steps["column"][splits.nodes[splits.firsts]] // TILE_ROWS
    listed["is_category"] = is_category
    n_codes = 64 * trees.set_tests["set_words"][splits.nodes].astype(np.int64)
    sizes = np.where(splits.is_set, n_codes, splits.rank + 2)
    listed["size"] = np.maximum.reduceat(sizes, splits.firsts)
    sources["start"][1:] = np.cumsum(~is_category * (listed["size"] // LANES + 1) * LANES)
    sources["first_column"] = np.searchsorted(column_sources, np.arange(len(sources)))
    return sources


def _list_edges(splits: _Ranked, sources: np.ndarray, limits: np.iinfo) -> np.ndarray:
    edges = np.full(sources["start"][-1], limits.max, limits.dtype)
    is_numeric, lasts = ~splits.is_set, (sources["start"] + sources["size"] - 1)[:-1]
    edges[(sources["start"][splits.source] + splits.rank)[is_numeric]] = splits.edges[is_numeric]
    edges[lasts[is_numeric[splits.firsts]]] = limits.max - 1
    return edges


def _plan_columns(
    trees: Trees, nodes: np.ndarray, block_rows: int
) -> tuple[Columns, np.ndarray] | None:
    """The columns that these splits read, and the test of each. None if they would be too large."""
    limits = np.iinfo(trees.steps.dtype["highest_left"])
    splits = _rank_splits(trees, nodes, limits.min)
    is_set, rank = splits.is_set, splits.rank
    form = np.where(is_set, rank // SPLITS_PER_COLUMN, trees.flags[splits.nodes] & DEFAULT_LEFT)
    distinct, column = np.unique(splits.source << 32 | form, return_inverse=True)
    sources = _list_sources(trees, splits, distinct >> 32)
    n_answers = (sources["is_category"] * (sources["size"] + 2))[distinct >> 32]
    most_answers = _MAX_ANSWERS_PER_WORD * len(trees.sets) + 2**22
    if n_answers.sum() > most_answers or len(distinct) * block_rows > _MAX_BLOCK_BYTES:
        return None
    columns = Columns(
        sources=sources,
        edges=_list_edges(splits, sources, limits),
        sign=limits.min,
        forms=np.where(n_answers, np.cumsum(n_answers) - n_answers, distinct % 2**32),
        answers=np.zeros(n_answers.sum(), np.int8),
        block_rows=block_rows,
        has_masks=bool(is_set.any()),
    )
    tests = np.zeros(len(nodes), TEST)
    tests["start"][splits.order] = column * block_rows
    tests["mask"][splits.order] = np.where(is_set, 1 << rank % SPLITS_PER_COLUMN, -1)
    tests["limit"][splits.order] = np.where(is_set, 0, rank + LOWEST)
    if columns.has_masks:
        sizes = sources["size"][splits.source[is_set]]
        _write_answers(trees, columns, splits.nodes[is_set], tests[splits.order[is_set]], sizes)
    return columns, tests


def plan_sweep(trees: Trees, block_rows: int) -> Plan | None:
    """None where the forest must be walked."""
    top, is_split = _top_nodes(trees)
    nodes, exits = top[:, :EXITS][is_split], top[:, EXITS:].ravel()
    if not len(nodes) or not (planned := _plan_columns(trees, nodes, block_rows)):
        return None
    tests = np.zeros(is_split.shape, TEST)
    tests["limit"] = HIGHEST
    columns, tests[is_split] = planned
    return Plan(
        trees=trees,
        columns=columns,
        n_lower_forks=2**FORK_LEVELS * (trees.max_depth > FORK_LEVELS),
        tests=tests,
        exits=exits,
        exit_values=trees.values[exits],
    )
