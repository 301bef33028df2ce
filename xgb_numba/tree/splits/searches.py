"""Gives each feature to the search that suits it, and divides each search into tasks."""

from typing import NamedTuple

import numpy as np

from xgb_numba.binning.layout import CONSTANT, EXTRA_CELLS, PRESORTED, SPARSE, Layout
from xgb_numba.jit.maths import ceil_div
from xgb_numba.tree.growing_tree import Features, Frontier
from xgb_numba.tree.histogram_layout import HistogramLayout
from xgb_numba.tree.messages import Messages
from xgb_numba.tree.rows.rows import Rows
from xgb_numba.tree.rules import TreeRules
from xgb_numba.tree.splits.categorical import CategoricalSearch, search_categorical
from xgb_numba.tree.splits.category_sets import write_sets
from xgb_numba.tree.splits.cuts import Scoring
from xgb_numba.tree.splits.numeric import NumericSearch, search_numeric
from xgb_numba.tree.splits.presorted import (
    CHUNK_ROWS,
    PREFIX_WORDS,
    PresortedSearch,
    search_presorted,
)
from xgb_numba.tree.splits.random_cuts import search_random_cuts
from xgb_numba.tree.splits.search import Search
from xgb_numba.tree.splits.symmetric import LevelSearch, search_level_numeric, share_level_split
from xgb_numba.tree.splits.symmetric_categorical import (
    CategoricalLevelSearch,
    search_level_categorical,
    write_level_set,
)
from xgb_numba.tree.steps import PER_PAIR, Step

# A smaller block is not worth a task, since each has its own best split to search in full.
_MIN_BLOCK_CELLS = 3072
# A larger one has left the cache by the time that a sibling subtracts it.
_MAX_BLOCK_CELLS = 8192
_MAX_BLOCKS = 256
_GROUP_CELLS = 128  # about the most in a group of several features
_GROUP_COST = 32  # Taking up a group costs as much as this many cells.
_PADDING = 8  # keeps the scratch space of two threads a cache line apart


class _Division(NamedTuple):
    """The fields of a `Search` that say how its features are divided."""

    members: np.ndarray
    group_starts: np.ndarray
    block_starts: np.ndarray


class Searches:
    def __init__(self, layout: Layout, rules: TreeRules, threads: int) -> None:
        self._layout, self._rules, self._threads = layout, rules, threads
        self._divisions = {
            kind: _divide(layout.features, members, threads)
            for kind, members in _features_by_kind(layout.features).items()
            if len(members)
        }
        self.n_blocks = sum(len(each.block_starts) - 1 for each in self._divisions.values())

    def by_kind(
        self,
        frontier: Frontier,
        features: Features,
        histogram_layout: HistogramLayout,
        messages: Messages,
        scoring: Scoring,
    ) -> dict[str, Search]:
        """A search for each kind of feature that the table has."""
        searches = {}
        first_block = 0
        for kind, division in self._divisions.items():
            searches[kind] = Search(
                **division._asdict(),
                first_block=first_block,
                frontier=frontier,
                messages=messages,
                features=features,
                histogram_layout=histogram_layout,
                scoring=scoring,
            )
            first_block += len(division.block_starts) - 1
        return searches

    def steps(self, searches: dict[str, Search], rows: Rows | None) -> list[Step]:
        """The steps that fill the frontier's candidates."""
        steps = []
        for kind, search in searches.items():
            if self._rules.symmetric:
                steps += self._level_steps(kind, search)
            else:
                steps += self._node_steps(kind, search, rows)
        if self._rules.symmetric:
            steps.append(Step(share_level_split, search))
        return steps

    def _node_steps(self, kind: str, search: Search, rows: Rows | None) -> list[Step]:
        n_blocks = len(search.block_starts) - 1
        if kind == "categorical":
            job = self._categorical(search)
            return [
                Step(search_categorical, job, n_blocks, PER_PAIR),
                Step(write_sets, job, 1, PER_PAIR),
            ]
        if kind == "presorted":
            assert rows is not None
            return [Step(search_presorted, self._presorted(search, rows), n_blocks, PER_PAIR)]
        if self._rules.extra_trees:
            return [Step(search_random_cuts, search, n_blocks, PER_PAIR)]
        return [Step(search_numeric, self._numeric(search), n_blocks, PER_PAIR)]

    def _level_steps(self, kind: str, search: Search) -> list[Step]:
        n_blocks, max_cells = len(search.block_starts) - 1, self._max_cells(search)
        level = LevelSearch(
            search=search,
            extra_trees=self._rules.extra_trees,
            max_cells=max_cells,
            gains=np.empty(self._threads * 2 * max_cells),
            pooled=np.empty(self._threads * 2 * max_cells, np.int64),
        )
        if kind == "numeric":
            return [Step(search_level_numeric, level, n_blocks)]
        job = CategoricalLevelSearch(level=level, categorical=self._categorical(search))
        return [Step(search_level_categorical, job, n_blocks), Step(write_level_set, job)]

    def _max_cells(self, search: Search) -> int:
        return int(self._layout.features["n_bins"][search.members].max()) + _PADDING

    def _numeric(self, search: Search) -> NumericSearch:
        bounds_per_thread = len(search.group_starts) + _PADDING
        return NumericSearch(
            search=search,
            is_exact=self._rules.is_exact,
            bounds=np.empty(self._threads * bounds_per_thread),
            bounds_per_thread=bounds_per_thread,
        )

    def _presorted(self, search: Search, rows: Rows) -> PresortedSearch:
        n_rows, threads = self._layout.n_rows, self._threads
        max_chunks = n_rows // CHUNK_ROWS + 2 * _PADDING
        return PresortedSearch(
            search=search,
            partition=rows.partition,
            columns=rows.columns,
            row_sums=rows.sampler.row_sums,
            presorted=rows.presorted,
            partitioned=np.zeros_like(rows.presorted),
            spill=np.empty(threads * n_rows, np.uint32),
            prefixes=np.empty(threads * PREFIX_WORDS, np.int64),
            max_chunks=max_chunks,
            bounds=np.empty(threads * max_chunks),
            sums_before=np.empty(threads * max_chunks * 2, np.int64),
        )

    def _categorical(self, search: Search) -> CategoricalSearch:
        max_cells = self._max_cells(search)
        return CategoricalSearch(
            search=search,
            max_cat_to_onehot=self._rules.max_cat_to_onehot,
            max_cat_threshold=self._rules.max_cat_threshold,
            extra_trees=self._rules.extra_trees,
            root_keys=np.empty(len(self._layout.lows), np.int64),
            scratch=np.empty(self._threads * 3 * max_cells, np.int64),
            max_cells=max_cells,
        )


def _features_by_kind(features: np.ndarray) -> dict[str, np.ndarray]:
    """The categorical come last, since their search skips what cannot beat the others."""
    is_presorted = features["storage"] == PRESORTED
    is_categorical = features["n_seen_categories"] > 0
    numeric = np.flatnonzero(~is_presorted & ~is_categorical & (features["storage"] != CONSTANT))
    return {
        "numeric": numeric[features["first_cell"][numeric].argsort()],
        "presorted": is_presorted.nonzero()[0],
        "categorical": is_categorical.nonzero()[0],
    }


def _group_starts(features: np.ndarray) -> np.ndarray:
    """Groups neighbours that are sparse and numeric, and have no missing values."""
    first_cells, n_bins = features["first_cell"], features["n_bins"]
    may_join = (features["storage"] == SPARSE) & (features["n_seen_categories"] == 0)
    may_join &= features["n_codes"] == n_bins
    joins_previous = may_join[1:] & may_join[:-1]
    joins_previous &= first_cells[1:] == (first_cells + n_bins + EXTRA_CELLS)[:-1]
    joins_previous &= first_cells[1:] // _GROUP_CELLS == first_cells[:-1] // _GROUP_CELLS
    return np.concatenate([[True], ~joins_previous, [True]]).nonzero()[0]


def _divide(all_features: np.ndarray, members: np.ndarray, threads: int) -> _Division:
    """Cuts a search's features into groups, and those into blocks of about equal work."""
    features = all_features.take(members)
    group_starts = _group_starts(features)
    group_work = np.add.reduceat(features["n_bins"] + EXTRA_CELLS, group_starts[:-1]) + _GROUP_COST
    work_so_far = np.cumsum(group_work)
    most_blocks = min(ceil_div(int(work_so_far[-1]), _MIN_BLOCK_CELLS), _MAX_BLOCKS)
    fewest_blocks = ceil_div(int(work_so_far[-1]), _MAX_BLOCK_CELLS)
    if features["storage"][0] == PRESORTED:
        # All such features cost the same. Blocks are few, so that each feature finds the node's
        # gradients in the cache, and a good split to beat.
        work_so_far = np.arange(1, len(members) + 1)
        fewest_blocks = threads

    n_blocks = min(ceil_div(fewest_blocks, threads) * threads, most_blocks)
    work_before_block = np.arange(n_blocks + 1) * work_so_far[-1] // n_blocks
    block_starts = set(work_so_far.searchsorted(work_before_block, "right").tolist())
    return _Division(members, group_starts, np.array(sorted(block_starts)))
