"""Recasts the top splits of a forest as tests on columns of bytes, for `sweep`."""

import numpy as np

from xgb_numba.booster.sweep import (
    EXITS,
    FORK_LEVELS,
    HIGHEST,
    LOWEST,
    RANKS_PER_COLUMN,
    SOURCE,
    SPLITS_PER_COLUMN,
    TEST,
    Plan,
    lay_grids,
    write_answers,
)
from xgb_numba.booster.walk import Trees
from xgb_numba.data.locate import GRID, grid_size
from xgb_numba.tree.nodes import Forest

_STEPS_PER_SOURCE = 4.5  # ranking a value takes as long as so many steps of a walk
_MAX_ANSWERS_PER_WORD = 64  # only sets of very uneven lengths would need more


def _top_nodes(trees: Trees) -> tuple[np.ndarray, np.ndarray]:
    """Each tree as a complete one of six levels, with its leaves repeated; and which are splits."""
    left = trees.steps["left"]
    nodes = np.empty((len(trees.depths), 2 * EXITS), np.int64)
    nodes[:, :2] = trees.starts[:-1, None]
    for width in 2 ** np.arange(2 * FORK_LEVELS):
        parents = nodes[:, width : 2 * width]
        nodes[:, 2 * width : 4 * width : 2] = children = left[parents]
        nodes[:, 2 * width + 1 : 4 * width : 2] = children + (children != parents)
    is_split = left[nodes[:, :EXITS]] != nodes[:, :EXITS]
    is_split[:, 0] = False
    return nodes, is_split


def _choose_levels(forest: Forest, trees: Trees, nodes: np.ndarray, is_split: np.ndarray) -> int:
    """Sweeping further saves steps, but on a wide table it has many more features to rank."""
    costs = {}
    for n_levels in (0, FORK_LEVELS, 2 * FORK_LEVELS):
        swept = nodes[:, : 2**n_levels][is_split[:, : 2**n_levels]]
        n_sources = len(np.unique(forest.nodes["feature"][swept]))
        n_steps = np.maximum(trees.depths - n_levels, 0).sum()
        # A walk needs a key for every feature, each about as costly as a step.
        costs[n_levels] = _STEPS_PER_SOURCE * n_sources + n_steps + trees.n_features * (n_steps > 0)
    return min(costs, key=costs.__getitem__)


def _runs(*keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of sorted keys: the run of equal keys that each is in, and where each run starts."""
    is_new = np.ones(len(keys[0]), bool)
    is_new[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.cumsum(is_new) - 1, np.flatnonzero(is_new)


def plan_sweep(forest: Forest, trees: Trees, block_rows: int) -> Plan | None:
    """None where the forest is quicker to walk."""
    top, is_split = _top_nodes(trees)
    if not (n_levels := _choose_levels(forest, trees, top, is_split)):
        return None
    is_split[:, 2**n_levels :] = False
    places, nodes = np.flatnonzero(is_split), top[:, :EXITS][is_split]
    # Splits in order of feature, the numeric first, then of threshold. Each set counts as one.
    is_category = forest.nodes["set_words"][nodes] > 0
    keys = forest.nodes["feature"][nodes] + (is_category.astype(np.int64) << 32)
    thresholds = np.where(is_category, nodes, forest.nodes["threshold"][nodes])
    order = np.lexsort((thresholds, keys))
    places, nodes, is_category = places[order], nodes[order], is_category[order]
    keys, thresholds = keys[order], thresholds[order]

    source, source_starts = _runs(keys)
    edge, edge_starts = _runs(keys, thresholds)
    rank = edge - edge[source_starts][source]
    numeric_form = rank // RANKS_PER_COLUMN * 2 + forest.nodes["default_left"][nodes]
    form = np.where(is_category, rank // SPLITS_PER_COLUMN, numeric_form)
    columns, column = np.unique(source << 32 | form, return_inverse=True)
    tests = np.zeros(is_split.size, TEST)
    tests["limit"] = HIGHEST
    tests["column"][places] = column
    tests["mask"][places] = np.where(is_category, 1 << rank % SPLITS_PER_COLUMN, -1)
    tests["limit"][places] = np.where(is_category, 0, rank % RANKS_PER_COLUMN + LOWEST)

    sources = np.zeros(len(source_starts) + 1, SOURCE)
    listed, n_codes = (
        sources[:-1],
        64 * np.maximum.reduceat(forest.nodes["set_words"][nodes], source_starts),
    )
    listed["feature"], listed["is_category"] = keys[source_starts] % 2**32, n_codes > 0
    listed["start"] = edge[source_starts]
    listed["size"] = np.where(n_codes, n_codes, np.diff(listed["start"], append=len(edge_starts)))
    sources["first_column"] = np.searchsorted(columns >> 32, np.arange(len(sources)))
    grids = np.zeros(len(listed), GRID)
    grids["n_cells"], n_words = grid_size(np.where(n_codes, 0, listed["size"]), 2**20)
    grids["start"] = np.cumsum(n_words) - n_words
    n_answers = np.where(n_codes, n_codes + 2, 0)[columns >> 32]
    if n_answers.sum() > _MAX_ANSWERS_PER_WORD * len(trees.sets) + 2**22:
        return None

    exits = top[:, 2**n_levels : 2 ** (n_levels + 1)].repeat(EXITS >> n_levels, axis=1).ravel()
    plan = Plan(
        trees=trees,
        n_levels=n_levels,
        block_rows=block_rows,
        tests=tests,
        exits=exits,
        exit_values=trees.values[exits],
        sources=sources,
        grids=grids,
        grid_words=np.empty(n_words.sum(), np.int64),
        columns=np.where(n_answers, np.cumsum(n_answers) - n_answers, columns % 2**32),
        answers=np.zeros(n_answers.sum(), np.int8),
        has_masks=bool(is_category.any()),
    )
    lay_grids(plan, thresholds[edge_starts])
    if plan.has_masks:
        write_answers(
            plan, nodes[is_category], places[is_category], listed["size"][source[is_category]]
        )
    return plan
