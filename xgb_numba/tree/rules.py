"""How a tree is to be grown, with every parameter resolved, and the room that it needs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xgb_numba.binning.layout import SPARSE, Layout
from xgb_numba.jit.buffers import aligned_zeros
from xgb_numba.tree.arrangement import arrange
from xgb_numba.tree.categories import FREE_LEVELS
from xgb_numba.tree.messages import BUILD, ROUTE, TALLY_WORDS, Messages
from xgb_numba.tree.narrow import CHANNELS_PER_WORD, WORDS_PER_PANEL

UNLIMITED = 2**31 - 1

HISTOGRAM_BYTES_PER_THREAD = 24 * 2**20
HISTOGRAM_BYTES_PER_ENTRY = 32  # more, for each stored entry of a sparse column
_MIN_SLOTS = 4
_MAX_PAIRS = 128
_MAX_SHARED_BUILDS = 16


@dataclass(frozen=True, eq=False)
class TreeRules:
    max_depth: int  # this and the next may be UNLIMITED
    max_leaves: int
    best_first: bool
    is_exact: bool
    reg_lambda: float
    reg_alpha: float
    gamma: float
    min_child_weight: float
    min_child_samples: int
    max_delta_step: float  # the limit on Newton steps; 0 for none
    weight_limit: float  # the limit on what a leaf rule makes of them; may be infinite
    monotone: np.ndarray  # int64 (features,)
    groups: np.ndarray | None  # uint8 (groups, features): the interaction constraints
    subsample: float
    by_gradient: bool
    colsample_bytree: float
    colsample_bylevel: float
    colsample_bynode: float
    feature_weights: np.ndarray
    max_cat_to_onehot: int
    max_cat_threshold: int

    def charges_categories(self, layout: Layout) -> bool:
        most = int(layout.features["n_levels"].max())
        return most > FREE_LEVELS and most >= self.max_cat_to_onehot


class BufferSizes(NamedTuple):
    """The sizes of the arrays that a grower and its shards share."""

    lanes: int
    max_nodes: int
    set_words: int
    max_pairs: int
    slot_words: int
    n_slots: int
    n_spare_slots: int
    max_parts: int

    def make_messages(self) -> Messages:
        return Messages(
            routes=np.zeros(self.max_nodes, ROUTE),
            builds=np.zeros(2 * self.max_pairs, BUILD),
            sets=np.zeros(self.set_words, np.int64),
            histograms=aligned_zeros(
                (self.n_spare_slots + self.n_slots) * self.slot_words, np.int64
            ),
            tallies=np.zeros(2 * self.max_pairs * TALLY_WORDS, np.int64),
            leaf_nodes=np.zeros(self.max_nodes // 2 + 1, np.int64),
            leaf_values=np.zeros(self.max_nodes // 2 + 1),
            slot_words=self.slot_words,
            max_parts=self.max_parts,
        )


def choose_buffer_sizes(
    layout: Layout, rules: TreeRules, lanes: int, node_limit: int, threads: int
) -> BufferSizes:
    """`threads` is the number that build histograms in the grower's own slots."""
    features = layout.features
    most_leaves = min(2 ** min(rules.max_depth, 32), rules.max_leaves, layout.n_rows)
    max_nodes = min(2 * most_leaves, node_limit)
    most_codes = int(features["n_bins"][features["n_levels"] > 0].max(initial=0))

    arrangement = arrange(layout)
    slot_words = -(-max(arrangement.n_cells * lanes, 1) // 8) * 8
    n_entries = sum(layout.columns[feature].n_stored for feature in layout.stored_as(SPARSE))
    budget = HISTOGRAM_BYTES_PER_THREAD * max(threads, 2) + HISTOGRAM_BYTES_PER_ENTRY * n_entries
    affordable = budget // (8 * slot_words)

    # Threads share a node's features where there are enough to go round, and else its rows.
    n_panels = arrangement.n_channels // (CHANNELS_PER_WORD * WORDS_PER_PANEL)
    max_parts = max(min(-(-threads // max(n_panels // 2, 1)), affordable // 16), 1)
    n_shared = min(affordable // (4 * max_parts), _MAX_SHARED_BUILDS)
    n_spare_slots = n_shared * (max_parts - 1)
    n_slots = max(min(affordable - n_spare_slots, max_nodes // 2 + 2), _MIN_SLOTS)
    return BufferSizes(
        lanes=lanes,
        max_nodes=max_nodes,
        # Most nodes have no set, so where sets are long this starts lower than the worst case.
        set_words=min(max_nodes * -(-most_codes // 64), 256 * node_limit),
        max_pairs=1 if rules.best_first else min(n_slots, _MAX_PAIRS),
        slot_words=slot_words,
        n_slots=n_slots,
        n_spare_slots=n_spare_slots,
        max_parts=max_parts,
    )
