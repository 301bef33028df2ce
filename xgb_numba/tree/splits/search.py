"""What every kind of search has: its features, its candidates and the frontier's histograms."""

from typing import Any

from xgb_numba.binning.layout import EXTRA_CELLS, SPARSE
from xgb_numba.binning.thresholds import FLOAT64_MAX, LOWEST_ORDINARY_VALUE
from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import inline
from xgb_numba.jit.structs import Struct
from xgb_numba.tree.fixed_point import (
    NO_SUMS,
    accumulate,
    add_sums,
    minus,
    plus,
    read_sums,
    sums_of,
)
from xgb_numba.tree.growing_tree import NONE, Features, Frontier, frontier_node
from xgb_numba.tree.histogram_layout import HistogramLayout
from xgb_numba.tree.messages import Messages, histogram_in
from xgb_numba.tree.splits.cuts import Scoring


class Search(Struct):
    """The features of one kind, divided into blocks for tasks and those into groups.

        members    | 3 | 4 | 7 | 8 9 10 11 | 12 13 14 |
                   '--- block 0 ---------' '- block 1 -'

    A group is mostly one feature. Neighbouring sparse features with few bins, such as one-hot
    columns, are grouped and their cells handled as one stretch, since each alone is all overhead.
    """

    members: Ints
    group_starts: Ints  # among the members, and then the end
    block_starts: Ints  # among the groups, and then the end
    first_block: int  # among the blocks of all searches

    frontier: Frontier  # whose candidates are written
    messages: Messages  # whose histograms are turned into running sums
    features: Features
    histogram_layout: HistogramLayout
    scoring: Scoring


@inline
def groups_of(search: Search, block: int) -> range:
    """The numbers of a block's groups."""
    return range(search.block_starts[block], search.block_starts[block + 1])


@inline
def members_of(search: Search, group: int) -> Ints:
    """The features of a group."""
    return search.members[search.group_starts[group] : search.group_starts[group + 1]]


@inline
def candidate_of(search: Search, node: Any, block: int) -> Any:
    """The SPLIT record for a node's best split in one of this search's blocks."""
    frontier = search.frontier
    return frontier.candidates[node.frontier_index * frontier.n_blocks + search.first_block + block]


@inline
def rounding_gain(node: Any) -> float:
    """A split of the node must gain more than this, or its gain may be nothing but rounding."""
    return abs(node.score) * 2.0**-46


@inline
def reset_candidate(candidate: Any, node: Any) -> None:
    """Makes a candidate say that there is no split yet."""
    candidate.feature = NONE
    candidate.penalised_gain = rounding_gain(node)


@inline
def cells_of(search: Search, slot: int, first_feature: int, last_feature: int) -> Ints:
    """The words of a histogram from one feature's first cell to another's last."""
    first_cells, n_words = search.histogram_layout.first_cells, search.scoring.n_words
    start = first_cells[first_feature]
    stop = first_cells[last_feature] + search.features.records[last_feature].n_bins + EXTRA_CELLS
    return histogram_in(search.messages, slot)[start * n_words : stop * n_words]


@inline
def _accumulate(cells: Ints, feature: Any, node: Any, n_words: int) -> None:
    """Turns one feature's cells into running sums."""
    n_cells = feature.n_bins + EXTRA_CELLS
    if feature.storage == SPARSE:
        # The shards leave out the common bin. It holds whatever the other bins do not.
        stored = NO_SUMS
        for cell in range(n_cells):
            stored = plus(stored, read_sums(cells, cell, n_words))
        add_sums(cells, feature.common_bin + 1, n_words, minus(sums_of(node), stored))
    accumulate(cells[: n_cells * n_words], n_words)


@inline
def make_prefixes(search: Search, node: Any, members: Ints) -> None:
    """Completes a node's histogram of a group of features, as running sums in place.

    The smaller node of a pair must be done before the larger.
    """
    n_words = search.scoring.n_words
    first, last = members[0], members[len(members) - 1]
    cells = cells_of(search, node.slot, first, last)
    if node.build == NONE:
        # The slot holds the parent's running sums, and a difference of running sums is one too.
        sibling = frontier_node(search.frontier, node.frontier_index - 1)
        siblings_cells = cells_of(search, sibling.slot, first, last)
        for word in range(len(cells)):
            cells[word] -= siblings_cells[word]
    else:
        build = search.messages.builds[node.build]
        for slot in range(build.first_spare_slot, build.first_spare_slot + build.n_shares - 1):
            share = cells_of(search, slot, first, last)
            for word in range(len(cells)):
                cells[word] += share[word]
        remaining = cells
        for member in range(len(members)):
            feature = search.features.records[members[member]]
            _accumulate(remaining, feature, node, n_words)
            remaining = remaining[(feature.n_bins + EXTRA_CELLS) * n_words :]


@inline
def prefixes_of(search: Search, node: Any, feature: int) -> Ints:
    """A feature's prefixes, once they have been made. The last is that of all present rows."""
    cells = cells_of(search, node.slot, feature, feature)
    return cells[: len(cells) - search.scoring.n_words]


@inline
def possible_cuts(features: Features, feature: int) -> range:
    """The numbers of bins that a finite threshold can send left.

    Present values are told from missing ones by a threshold below them all. Where the lowest is
    too low for that, it takes one above them all, and where there is neither it cannot be done.
    """
    record = features.records[feature]
    if features.lows[record.first_cell + 1] >= LOWEST_ORDINARY_VALUE:
        return range(record.n_bins + 1)
    if features.highs[record.first_cell + record.n_bins] < FLOAT64_MAX:
        return range(1, record.n_bins + 1)
    return range(1, record.n_bins)
