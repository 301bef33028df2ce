"""Puts the grower's state and its steps together. A tree grows by these steps:

start_tree
repeat:  [shards: apply splits, build histograms]  ->  search  ->  choose_splits
finish_tree  ->  [shards: apply the last splits]
"""

import numpy as np

from xgb_numba.binning.layout import Layout
from xgb_numba.model.nodes import NODE
from xgb_numba.tree.buffer_sizes import BufferSizes
from xgb_numba.tree.fixed_point import Encoding, Units, set_units
from xgb_numba.tree.grower.allowed_features import (
    FeaturePool,
    NodeFeatures,
    TreeFeatures,
    allow_features,
    allow_level_features,
    draw_tree_features,
)
from xgb_numba.tree.grower.finish import Finishing, finish_tree
from xgb_numba.tree.grower.growth import Growth, Limits, choose_splits, read_tallies, start_tree
from xgb_numba.tree.grower.levels import split_level
from xgb_numba.tree.grower.node_queue import NodeQueue
from xgb_numba.tree.grower.slots import Slots
from xgb_numba.tree.growing_tree import GROWING_NODE, SPLIT, Features, Frontier, GrowingTree
from xgb_numba.tree.histogram_layout import lay_out_histogram
from xgb_numba.tree.leaves.finished_tree import FinishedTree
from xgb_numba.tree.rows.rows import Rows
from xgb_numba.tree.rules import TreeRules
from xgb_numba.tree.splits.cuts import Scoring
from xgb_numba.tree.splits.search import Search
from xgb_numba.tree.splits.searches import Searches
from xgb_numba.tree.steps import PER_PAIR, Step

# A share's histogram must be cleared and then added, which pays with this many rows to a cell.
_ROWS_PER_SHARED_CELL = 8


class Grower:
    """Grows one tree after another. `start`, `search` and `finish` give the steps to run."""

    def __init__(
        self, layout: Layout, rules: TreeRules, buffer_sizes: BufferSizes, threads: int
    ) -> None:
        self.rules = rules
        self.buffer_sizes = buffer_sizes
        self.messages = buffer_sizes.make_messages()
        self.histogram_layout = lay_out_histogram(layout)
        self.tree = FinishedTree(
            nodes=np.zeros(buffer_sizes.max_nodes, NODE),
            sets=np.zeros(buffer_sizes.set_words, np.int64),
            leaf_positions=np.zeros_like(self.messages.leaf_nodes),
            messages=self.messages,
            monotone=rules.monotone,
            weight_limit=rules.weight_limit,
        )
        self._searches = Searches(layout, rules, threads)
        self._growth = self._make_growth(layout)
        self.growing_tree, self.encoding = self._growth.tree, self._growth.limits.encoding
        self.features_seed = np.zeros(1, np.int64)
        self._feature_pool = FeaturePool(
            features=layout.varying,
            weights=rules.feature_weights,
            scratch=np.empty(threads * 2 * len(layout.varying), np.int64),
        )

        finishing = Finishing(
            grown=self._growth.tree,
            features=self._growth.features,
            gamma=rules.gamma,
            finished=self.tree,
            messages=self.messages,
        )
        self.draw_features = self._draw_features()
        self.start = [Step(start_tree, self._growth)]
        self.finish = [Step(finish_tree, finishing)]

    def search(self, rows: Rows | None = None) -> list[Step]:
        """The steps from built histograms to the next requests. Presorted features need `rows`."""
        growth = self._growth
        steps = [Step(read_tallies, growth)]
        if self.rules.limits_features_by_node and self.rules.symmetric:
            steps.append(Step(allow_level_features, self._node_features()))
        elif self.rules.limits_features_by_node:
            steps.append(Step(allow_features, self._node_features(), 1, PER_PAIR))
        scoring = Scoring(
            encoding=growth.limits.encoding,
            penalties=growth.limits.penalties,
            n_words=self.buffer_sizes.n_words,
            is_unconstrained=self.rules.is_unconstrained,
        )
        steps += self._candidate_steps(scoring, rows)
        return [*steps, Step(split_level if self.rules.symmetric else choose_splits, growth)]

    def _candidate_steps(self, scoring: Scoring, rows: Rows | None) -> list[Step]:
        """The steps that fill the frontier's candidates."""
        return self._searches.steps(self._searches_by_kind(scoring), rows)

    def _searches_by_kind(self, scoring: Scoring) -> dict[str, Search]:
        growth = self._growth
        return self._searches.by_kind(
            growth.frontier, growth.features, self.histogram_layout, self.messages, scoring
        )

    def start_tree(self, units: Units, seed: int) -> None:
        """Prepares for the next tree. Any steps of `draw_features` must follow."""
        set_units(self.encoding, units)
        _, self.growing_tree.seed, self.features_seed[0] = tree_seeds(seed)

    @property
    def is_full(self) -> bool:
        """Whether the latest tree outgrew its arrays, and must be grown again in larger ones."""
        return self.growing_tree.is_full

    def _make_growth(self, layout: Layout) -> Growth:
        rules, sizes = self.rules, self.buffer_sizes
        tree = GrowingTree(
            nodes=np.zeros(sizes.max_nodes, GROWING_NODE),
            splits=np.zeros(sizes.max_nodes, SPLIT),
            n_set_words=np.zeros(1, np.int64),
        )
        cells_per_feature = sizes.slot_words // sizes.cell_words / len(layout.varying)
        slots = Slots(
            free=np.zeros(sizes.n_slots, np.int64),
            n_spare=sizes.n_spare_slots,
            min_shared_rows=int(_ROWS_PER_SHARED_CELL * cells_per_feature * (sizes.max_shares - 1)),
        )
        return Growth(
            limits=_limits(rules, layout.n_rows),
            features=Features(
                records=layout.features,
                lows=layout.lows,
                highs=layout.highs,
                monotone=rules.monotone,
            ),
            tree=tree,
            frontier=self._make_frontier(tree, len(layout.features)),
            queue=NodeQueue(keys=np.zeros(sizes.max_nodes, np.int64), best_first=rules.best_first),
            slots=slots,
            messages=self.messages,
        )

    def _make_frontier(self, tree: GrowingTree, n_features: int) -> Frontier:
        max_size, n_blocks = 2 * self.buffer_sizes.max_pairs, self._searches.n_blocks
        n_flags = max_size * n_features if self.rules.limits_features_by_node else 0
        return Frontier(
            tree=tree,
            node_ids=np.zeros(max_size, np.int64),
            candidates=np.zeros(max_size * n_blocks, SPLIT),
            n_blocks=n_blocks,
            allowed=np.zeros(n_flags, np.uint8),
            n_features=n_features,
        )

    def _draw_features(self) -> list[Step]:
        rate = self.rules.colsample_bytree
        if rate == 1:
            return []
        job = TreeFeatures(
            layout=self.histogram_layout,
            pool=self._feature_pool,
            rate=rate,
            seed=self.features_seed,
        )
        return [Step(draw_tree_features, job)]

    def _node_features(self) -> NodeFeatures:
        rules = self.rules
        return NodeFeatures(
            frontier=self._growth.frontier,
            used_by_tree=self.histogram_layout.is_used,
            pool=self._feature_pool,
            level_rate=rules.colsample_bylevel,
            node_rate=rules.colsample_bynode,
            groups=np.empty(0, np.uint8) if rules.groups is None else rules.groups,
        )


def tree_seeds(seed: int) -> tuple[int, int, int]:
    """The seeds from which a tree draws its rows, all that its nodes draw, and its features."""
    return seed, hash((seed, 1)), hash((seed, 2))


def _limits(rules: TreeRules, n_rows: int) -> Limits:
    return Limits(
        encoding=Encoding(),
        penalties=rules.penalties(),
        max_depth=rules.max_depth,
        max_nodes=2 * rules.max_leaves - 1,
        n_rows=n_rows,
        keeps_weak_splits=rules.is_exact,
    )
