"""The sizes of the arrays that a grower and its shards share."""

from typing import NamedTuple

import numpy as np

from xgb_numba.binning.layout import SPARSE, Layout
from xgb_numba.jit.buffers import CACHE_LINE, aligned_zeros
from xgb_numba.jit.maths import ceil_div
from xgb_numba.tree.histogram_layout import lay_out_histogram
from xgb_numba.tree.messages import BUILD, N_TALLIES, ROUTE, Messages
from xgb_numba.tree.rows.packed_rows import CHANNELS_PER_WORD, WORDS_PER_PANEL
from xgb_numba.tree.rules import TreeRules
from xgb_numba.tree.splits.gain_bound import READ_WORDS

# The budget for histograms has a share for each thread, and one for each stored sparse entry.
HISTOGRAM_BYTES_PER_THREAD = 24 * 2**20
HISTOGRAM_BYTES_PER_ENTRY = 32
MAX_LEVEL_BYTES = 4 * 2**30

_WORD_BYTES = 8
_MIN_SLOTS = 4
_MAX_PAIRS = 128
_MAX_SHARED_BUILDS = 16
_FIRST_SET_WORDS_PER_NODE = 256


class BufferSizes(NamedTuple):
    n_words: int  # of a `Sums`
    cell_words: int  # of a histogram's cell: as many, unless leaves are vectors
    max_nodes: int
    set_words: int  # for all of a tree's sets of categories
    max_pairs: int  # in the frontier
    slot_words: int  # of one histogram
    n_slots: int  # for the histograms of nodes
    n_spare_slots: int  # for those of shares of nodes; they come first
    max_shares: int  # into which threads divide a node's rows

    def make_messages(self) -> Messages:
        max_builds, max_leaves = 2 * self.max_pairs, self.max_nodes // 2 + 1
        histogram_words = (self.n_spare_slots + self.n_slots) * self.slot_words
        return Messages(
            routes=np.zeros(self.max_nodes, ROUTE),
            builds=np.zeros(max_builds, BUILD),
            sets=np.zeros(self.set_words, np.int64),
            leaf_nodes=np.zeros(max_leaves, np.int64),
            leaf_values=np.zeros(max_leaves),
            histograms=aligned_zeros(histogram_words, np.int64),
            tallies=np.zeros(max_builds * N_TALLIES, np.int64),
            slot_words=self.slot_words,
            max_shares=self.max_shares,
        )


def _affordable_slots(layout: Layout, slot_words: int, threads: int) -> int:
    features = layout.features
    n_entries = int(features["n_stored"][features["storage"] == SPARSE].sum())
    budget = HISTOGRAM_BYTES_PER_THREAD * max(threads, 2) + HISTOGRAM_BYTES_PER_ENTRY * n_entries
    return budget // (_WORD_BYTES * slot_words)


def _set_words(layout: Layout, max_nodes: int, node_limit: int) -> int:
    """Most nodes have no set, so where sets are long this starts below the worst case."""
    features = layout.features
    most_categories = int(features["n_bins"][features["n_seen_categories"] > 0].max(initial=0))
    return min(max_nodes * ceil_div(most_categories, 64), _FIRST_SET_WORDS_PER_NODE * node_limit)


def _slots_for_a_level(rules: TreeRules, max_nodes: int, slot_words: int) -> int:
    """A symmetric tree holds the histograms of a whole level at once, whatever the budget."""
    n_slots = min(2 ** (rules.max_depth - 1), max_nodes // 2 + 1)
    n_bytes = n_slots * slot_words * _WORD_BYTES
    if n_bytes > MAX_LEVEL_BYTES:
        raise ValueError(
            f"grow_policy='symmetric' would need {n_bytes / 2**30:.0f} GiB for the histograms of a "
            f"level, and the limit is {MAX_LEVEL_BYTES // 2**30}. Lower max_depth or max_bin."
        )
    return n_slots


def choose_buffer_sizes(
    layout: Layout,
    rules: TreeRules,
    n_words: int,
    node_limit: int,
    threads: int,
    cell_words: int | None = None,
) -> BufferSizes:
    """`threads` is the number that build histograms in the grower's own slots."""
    cell_words = cell_words or n_words
    most_leaves = min(2 ** min(rules.max_depth, 32), rules.max_leaves, layout.n_rows)
    max_nodes = min(2 * most_leaves, node_limit)

    histogram_layout = lay_out_histogram(layout)
    line_words = CACHE_LINE // _WORD_BYTES
    slot_words = histogram_layout.n_cells * cell_words + READ_WORDS
    slot_words = ceil_div(slot_words, line_words) * line_words
    affordable = _affordable_slots(layout, slot_words, threads)

    # Threads divide a node's features where each can have two panels, and otherwise its rows too.
    n_panels = histogram_layout.n_channels // (CHANNELS_PER_WORD * WORDS_PER_PANEL)
    wanted_shares = ceil_div(threads, max(n_panels // 2, 1))
    max_shares = max(min(wanted_shares, affordable // 16), 1)
    # The shares take at most a quarter of the budget.
    n_shared_builds = min(affordable // (4 * max_shares), _MAX_SHARED_BUILDS)
    n_spare_slots = n_shared_builds * (max_shares - 1)
    n_slots = max(min(affordable - n_spare_slots, max_nodes // 2 + 2), _MIN_SLOTS)
    max_pairs = 1 if rules.best_first else min(n_slots, _MAX_PAIRS)
    if rules.symmetric:
        n_slots = _slots_for_a_level(rules, max_nodes, slot_words)
        max_pairs = ceil_div(n_slots, 2)
    return BufferSizes(
        n_words=n_words,
        cell_words=cell_words,
        max_nodes=max_nodes,
        set_words=_set_words(layout, max_nodes, node_limit),
        max_pairs=max_pairs,
        slot_words=slot_words,
        n_slots=n_slots,
        n_spare_slots=n_spare_slots,
        max_shares=max_shares,
    )
