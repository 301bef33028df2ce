"""Puts the grower's state and steps together. It reaches rows only through `Messages`.

start_tree
repeat:  [shards: apply splits, build histograms]  ->  search  ->  choose_splits
finish_tree  ->  [shards: apply the last splits]
"""

import math
from typing import Any

import numpy as np

from xgb_numba.binning.layout import EXTRA_CELLS, PRESORTED, SPARSE, Layout
from xgb_numba.model.nodes import NODE
from xgb_numba.tree.arrangement import arrange
from xgb_numba.tree.categories import CategorySearch, search_categories, write_sets
from xgb_numba.tree.features import NodeFeatures, allow_features, sample_features
from xgb_numba.tree.finish import finish_tree
from xgb_numba.tree.gain import Penalties
from xgb_numba.tree.growth import choose_splits, read_tallies, start_tree
from xgb_numba.tree.leaves.finished_tree import FinishedTree
from xgb_numba.tree.messages import PER_PAIR, Step
from xgb_numba.tree.numeric import search_numeric
from xgb_numba.tree.presorted import RUN_ROWS, SCAN_WORDS, SortedSearch, search_presorted
from xgb_numba.tree.rows import Rows
from xgb_numba.tree.rules import BufferSizes, TreeRules
from xgb_numba.tree.search import Search
from xgb_numba.tree.state import GROWING, SPLIT, Growth
from xgb_numba.tree.sums import Encoding, Units

# A smaller block is not worth a task, as each has its own best split to search in full. A larger
# one has left the cache by the time that a sibling subtracts it.
_BLOCK_CELLS = (3072, 8192)
_BAND_CELLS = 128
_BAND_COST = 32  # of taking one up, in cells
_MAX_BLOCKS = 256
_ROWS_PER_SHARED_CELL = 8  # a part's histogram must be cleared and added, so it needs this many


class Grower:
    def __init__(
        self, layout: Layout, rules: TreeRules, buffer_sizes: BufferSizes, threads: int
    ) -> None:
        self.layout, self.rules, self.buffer_sizes, self.threads = (
            layout,
            rules,
            buffer_sizes,
            threads,
        )
        kinds = _features_by_search(layout.features)
        cuts = {
            kind: _divide(layout.features, own, threads) for kind, own in kinds.items() if len(own)
        }
        self.messages = buffer_sizes.make_messages()
        self.tree = FinishedTree(
            nodes=np.zeros(buffer_sizes.max_nodes, NODE),
            sets=np.zeros(buffer_sizes.set_words, np.int64),
            leaf_positions=np.zeros_like(self.messages.leaf_nodes),
            messages=self.messages,
            monotone=rules.monotone,
            weight_limit=rules.weight_limit,
        )
        self._used = np.ones(len(layout.features), np.uint8)
        self._sort_keys = np.empty(2 * len(layout.features), np.int64)
        self.growth = self._make_growth(sum(len(cut["block_starts"]) - 1 for cut in cuts.values()))
        limited = rules.reg_alpha or rules.max_delta_step or rules.monotone.any()
        self._searches: dict[str, Search] = {}
        for kind, cut in cuts.items():
            most_bands = len(cut["band_starts"]) + 8  # and a cache line between threads
            self._searches[kind] = Search(
                growth=self.growth,
                first_block=sum(map(_n_blocks, self._searches.values())),
                ceilings=np.empty(threads * most_bands),
                most_bands=most_bands,
                lanes=buffer_sizes.lanes,
                is_free=not limited and rules.min_child_samples == 1,
                **cut,
            )
        self._units: Units | None = None
        self.start = [Step(start_tree, self.growth)]
        self.finish = [Step(finish_tree, self.growth)]

    def search(self, rows: Rows | None = None) -> list[Step]:
        """From the built histograms to the next orders. Presorted features need the `rows`."""
        steps = [Step(read_tallies, self.growth)]
        if len(self.growth.allowed):
            steps.append(Step(allow_features, self._node_features(), 1, PER_PAIR))
        if search := self._searches.get("numeric"):
            steps.append(Step(search_numeric, search, _n_blocks(search), PER_PAIR))
        if rows is not None and (search := self._searches.get("presorted")):
            job = self._sorted_search(search, rows)
            steps.append(Step(search_presorted, job, _n_blocks(search), PER_PAIR))
        if search := self._searches.get("categorical"):  # last, as it prunes by the others' result
            sets = self._category_search(search)
            steps.append(Step(search_categories, sets, _n_blocks(search), PER_PAIR))
            steps.append(Step(write_sets, sets, 1, PER_PAIR))
        return [*steps, Step(choose_splits, self.growth)]

    def start_tree(self, units: Units, seed: int) -> np.ndarray:
        """Prepares for the next tree. Returns a flag for each feature that the tree may use."""
        if units is not self._units:
            self._units = units
            self.growth.encoding.update(units._asdict())
        self.growth.seed = hash((seed, 1))
        rate, weights = self.rules.colsample_bytree, self.rules.feature_weights
        if rate < 1:
            self._used.fill(1)
            sample_features(self._used, rate, hash((seed, 2)), weights, self._sort_keys)
            self.growth.arrangement.use(self._used)
        return self._used

    @property
    def is_full(self) -> bool:
        """Whether the latest tree outgrew its arrays, and must be grown again in larger ones."""
        return self.growth.is_full

    def _make_growth(self, n_blocks: int) -> Growth:
        layout, rules, buffer_sizes = self.layout, self.rules, self.buffer_sizes
        n_features, n_seats = len(layout.features), 2 * buffer_sizes.max_pairs
        by_node = (
            min(rules.colsample_bylevel, rules.colsample_bynode) < 1 or rules.groups is not None
        )
        cells_per_row = buffer_sizes.slot_words // buffer_sizes.lanes / n_features
        return Growth(
            features=layout.features,
            lows=layout.lows,
            highs=layout.highs,
            monotone=rules.monotone,
            arrangement=arrange(layout),
            encoding=Encoding(),
            penalties=Penalties(
                reg_lambda=rules.reg_lambda,
                reg_alpha=rules.reg_alpha,
                gamma=rules.gamma,
                min_child_weight=rules.min_child_weight,
                # Where no least count is asked for, rows may not be counted at all.
                min_child_samples=rules.min_child_samples if rules.min_child_samples > 1 else 0,
                max_delta_step=rules.max_delta_step or math.inf,
            ),
            messages=self.messages,
            max_depth=rules.max_depth,
            max_leaves=rules.max_leaves,
            best_first=rules.best_first,
            is_exact=rules.is_exact,
            n_rows=layout.n_rows,
            min_shared_rows=int(
                _ROWS_PER_SHARED_CELL * cells_per_row * (buffer_sizes.max_parts - 1)
            ),
            nodes=np.zeros(buffer_sizes.max_nodes, GROWING),
            splits=np.zeros(buffer_sizes.max_nodes, SPLIT),
            queue=np.zeros(buffer_sizes.max_nodes, np.int64),
            free_slots=np.zeros(buffer_sizes.n_slots, np.int64),
            n_spare_slots=buffer_sizes.n_spare_slots,
            pairs=np.zeros(n_seats, np.int64),
            candidates=np.zeros(n_seats * n_blocks, SPLIT),
            n_blocks=n_blocks,
            allowed=np.zeros(n_seats * n_features if by_node else 0, np.uint8),
            tree=self.tree,
            counters=np.zeros(1, np.int64),
        )

    def _node_features(self) -> NodeFeatures:
        rules = self.rules
        return NodeFeatures(
            growth=self.growth,
            weights=rules.feature_weights,
            level_rate=rules.colsample_bylevel,
            node_rate=rules.colsample_bynode,
            groups=np.empty(0, np.uint8) if rules.groups is None else rules.groups,
            has_groups=rules.groups is not None,
            scratch=np.empty(self.threads * 2 * len(rules.feature_weights), np.int64),
        )

    def _sorted_search(self, search: Search, rows: Rows) -> SortedSearch:
        max_runs = self.layout.n_rows // RUN_ROWS + 16
        return SortedSearch(
            search=search,
            partition=rows.partition,
            words=rows.sampler.words,
            presorted=rows.presorted,
            columns=rows.columns,
            rows=np.zeros_like(rows.presorted),
            spill=np.empty(self.threads * self.layout.n_rows, np.uint32),
            max_runs=max_runs,
            ceilings=np.empty(self.threads * max_runs),
            carried=np.empty(self.threads * 2 * max_runs, np.int64),
            prefixes=np.empty(self.threads * SCAN_WORDS, np.int64),
        )

    def _category_search(self, search: Search) -> CategorySearch:
        most_cells = int(self.layout.features["n_bins"][search.members].max()) + 8
        return CategorySearch(
            search=search,
            max_cat_to_onehot=self.rules.max_cat_to_onehot,
            max_cat_threshold=self.rules.max_cat_threshold,
            root_keys=np.empty(len(self.layout.lows), np.int64),
            scratch=np.empty(self.threads * 3 * most_cells, np.int64),
            most_cells=most_cells,
        )


def _n_blocks(search: Search) -> int:
    return len(search.block_starts) - 1


def _features_by_search(features: np.ndarray) -> dict[str, np.ndarray]:
    is_sorted, is_category = features["storage"] == PRESORTED, features["n_levels"] > 0
    numeric = np.flatnonzero(~is_sorted & ~is_category)
    return {
        "numeric": numeric[features["start"][numeric].argsort()],
        "presorted": is_sorted.nonzero()[0],
        "categorical": is_category.nonzero()[0],
    }


def _divide(features: np.ndarray, members: np.ndarray, threads: int) -> dict[str, Any]:
    """Cuts a search's features into bands, and those into blocks of about equal work."""
    own = {
        name: features[name][members]
        for name in ("start", "n_bins", "n_codes", "n_levels", "storage")
    }
    sizes = own["n_bins"] + EXTRA_CELLS
    joins = (own["storage"] == SPARSE) & (own["n_codes"] == own["n_bins"]) & (own["n_levels"] == 0)
    continues = joins[1:] & joins[:-1] & (own["start"][1:] == (own["start"] + sizes)[:-1])
    continues &= own["start"][1:] // _BAND_CELLS == own["start"][:-1] // _BAND_CELLS
    bands = np.concatenate([[True], ~continues, [True]]).nonzero()[0]
    ends = np.cumsum(np.add.reduceat(sizes, bands[:-1]) + _BAND_COST)
    most, fewest = (-(-int(ends[-1]) // cells) for cells in _BLOCK_CELLS)
    if own["storage"][0] == PRESORTED:
        # Each feature of a block finds the node's gradients in the cache, and a best split to beat.
        ends, fewest = np.arange(1, len(members) + 1), threads
    count = min(-(-fewest // threads) * threads, most, _MAX_BLOCKS)
    blocks = sorted(
        set(ends.searchsorted(np.arange(count + 1) * ends[-1] // count, "right").tolist())
    )
    return {"members": members, "band_starts": bands, "block_starts": np.array(blocks)}
