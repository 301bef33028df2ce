"""Recasts a forest's splits as tests on columns of bytes, for `sweep`."""

import numpy as np

from xgb_numba.booster.sweep import (
    LOWEST,
    RANKS_PER_COLUMN,
    SOURCE,
    SPLITS_PER_COLUMN,
    TEST,
    Plan,
    complete_plan,
    write_answers,
)
from xgb_numba.booster.walk import Trees
from xgb_numba.data.locate import CELLS_PER_EDGE, GRID
from xgb_numba.tree.nodes import LEAF, Forest

# Past this many columns for each tree, filling them costs more than walking does.
_MAX_COLUMNS_PER_TREE = 32
_MAX_COLUMNS = 2**14


def _runs(*keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of sorted keys: the run of equal keys that each is in, and where each run starts."""
    is_new = np.ones(len(keys[0]), bool)
    is_new[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.cumsum(is_new) - 1, np.flatnonzero(is_new)


def plan_sweep(forest: Forest, trees: Trees) -> Plan | None:
    """None where the forest is quicker to walk."""
    nodes, sizes = forest.nodes, np.diff(forest.starts)
    splits = np.flatnonzero(nodes["feature"] != LEAF)
    if not len(splits):
        return None
    is_category = nodes["set_words"][splits] > 0
    # Each categorical split is its own "threshold". Numeric features come first.
    keys = nodes["feature"][splits] + (is_category.astype(np.int64) << 32)
    thresholds = np.where(is_category, splits, nodes["threshold"][splits])
    order = thresholds.argsort()
    order = order[
        np.unique_inverse(keys)[1]
        .astype(np.min_scalar_type(len(keys)))[order]
        .argsort(kind="stable")
    ]
    splits, is_category = splits[order], is_category[order]
    keys, thresholds = keys[order], thresholds[order]

    source, source_starts = _runs(keys)
    edge, edge_starts = _runs(keys, thresholds)
    rank = edge - edge[source_starts][source]
    default_left = nodes["default_left"][splits]
    form = np.where(
        is_category, rank // SPLITS_PER_COLUMN, rank // RANKS_PER_COLUMN * 2 + default_left
    )
    columns, column = np.unique(source << 32 | form, return_inverse=True)
    if len(columns) > min(_MAX_COLUMNS, _MAX_COLUMNS_PER_TREE * forest.n_trees + 64):
        return None

    tests = np.zeros(len(nodes), TEST)
    tests["left"] = np.arange(len(nodes)) - np.repeat(forest.starts[:-1], sizes)
    tests["left"][splits] = nodes["left"][splits]
    tests["column"][splits] = column
    tests["mask"][splits] = np.where(is_category, 1 << rank % SPLITS_PER_COLUMN, -1)
    tests["limit"][splits] = np.where(is_category, 0, rank % RANKS_PER_COLUMN + LOWEST)

    sources = np.zeros(len(source_starts) + 1, SOURCE)
    listed = sources[:-1]
    listed["feature"], listed["is_category"] = (
        keys[source_starts] % 2**32,
        is_category[source_starts],
    )
    listed["start"] = edge[source_starts]
    n_codes = 64 * np.maximum.reduceat(nodes["set_words"][splits], source_starts)
    listed["size"] = np.where(n_codes, n_codes, np.diff(listed["start"], append=len(edge_starts)))
    sources["first_column"] = np.searchsorted(columns >> 32, np.arange(len(sources)))

    edges = np.full(2 * len(edge_starts) + len(sources), np.nan)
    edges[(listed["start"][source] + edge + source)[edge_starts]] = thresholds[edge_starts]
    n_answers = np.where(n_codes, n_codes + 2, 0)[columns >> 32]
    if n_answers.sum() > 64 * len(forest.sets) + 2**22:  # sets of very uneven lengths
        return None
    plan = Plan(
        trees=trees,
        tests=tests,
        values=np.ascontiguousarray(nodes["value"]),
        n_swept=np.empty(forest.n_trees, np.int64),
        n_steps=np.empty(forest.n_trees, np.int64),
        sources=sources,
        grids=np.empty(len(sources), GRID),
        edges=edges,
        guesses=np.empty(CELLS_PER_EDGE * len(edge_starts) + 3 * len(sources), np.int32),
        columns=np.where(n_answers, np.cumsum(n_answers) - n_answers, columns % 2**32),
        answers=np.zeros(n_answers.sum(), np.int8),
    )
    complete_plan(plan, np.empty(sizes.max(), np.int64))
    if is_category.any():
        set_starts = np.repeat(forest.set_starts[:-1], sizes)[splits[is_category]]
        write_answers(plan, splits[is_category], set_starts, listed["size"][source[is_category]])
    return plan
