"""The search of numeric and categorical features, by histograms of all the outputs.

Long cells are costly to pass over, and most are empty in a small node. So they stay as they were
built, and are not turned into running sums.
"""

from typing import Any

from xgb_numba.binning.layout import SPARSE
from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.structs import Struct
from xgb_numba.model.nodes import in_set
from xgb_numba.tree.growing_tree import (
    NONE,
    beats,
    best_candidate,
    frontier_node,
    may_split_on,
    pair_indices,
)
from xgb_numba.tree.messages import histogram_in
from xgb_numba.tree.rules import MAX_UNCHARGED_CATEGORIES, UNLIMITED
from xgb_numba.tree.splits.categorical import CODE_ORDER, NODE_ORDER, ONE_HOT, UNCHARGED_IN_NODE
from xgb_numba.tree.splits.category_sets import set_side, start_set
from xgb_numba.tree.splits.cuts import write_split
from xgb_numba.tree.splits.search import Search, candidate_of, possible_cuts, reset_candidate
from xgb_numba.tree.vector.categories import mean_noise, sort_categories
from xgb_numba.tree.vector.cells import add_cells, cell_at, clear_cells, has_rows, subtract_cells
from xgb_numba.tree.vector.cuts import Line, Scratch, best_vector_cut
from xgb_numba.tree.vector.nodes import VectorNodes


class VectorSearch(Struct):
    search: Search
    nodes: VectorNodes
    max_cat_to_onehot: int
    max_cat_threshold: int
    n_threads: int
    # The rest is scratch space, of which each thread has an equal part.
    codes: Ints  # two lists
    vectors: Floats  # for sorting categories
    left_cells: Ints  # This and the others are the fields of a `Scratch`.
    pooled_words: Ints
    scores: Floats
    left_scales: Floats
    right_scales: Floats


@inline
def _part_of(job: VectorSearch, space: Any, thread: int) -> Any:
    """A thread's part of some scratch space, and all after it."""
    return space[thread * (len(space) // job.n_threads) :]


@inline
def _cells_of(job: VectorSearch, slot: int, feature: int) -> Ints:
    """The cells of a feature's bins, and then that of its missing values."""
    search, n_words = job.search, job.nodes.form.n_words
    start = search.histogram_layout.first_cells[feature] + 1
    stop = start + search.features.records[feature].n_bins + 1
    return histogram_in(search.messages, slot)[start * n_words : stop * n_words]


@inline
def _left_cell(job: VectorSearch, thread: int) -> Ints:
    """A thread's scratch cell."""
    return _part_of(job, job.left_cells, thread)[: job.nodes.form.n_words]


@inline
def _scratch(job: VectorSearch, thread: int) -> Scratch:
    """A thread's space for scoring cuts."""
    return Scratch(
        _left_cell(job, thread),
        _part_of(job, job.pooled_words, thread),
        _part_of(job, job.scores, thread),
        _part_of(job, job.left_scales, thread),
        _part_of(job, job.right_scales, thread),
    )


@helper
def _complete_histogram(job: VectorSearch, node_id: int, feature: int, thread: int) -> None:
    """The smaller node of a pair must be done before the larger."""
    search, n_words = job.search, job.nodes.form.n_words
    node, record = search.frontier.tree.nodes[node_id], search.features.records[feature]
    cells = _cells_of(job, node.slot, feature)
    if node.build == NONE:  # The slot holds the parent's histogram.
        sibling = frontier_node(search.frontier, node.frontier_index - 1)
        subtract_cells(cells, _cells_of(job, sibling.slot, feature))
        return
    build = search.messages.builds[node.build]
    for slot in range(build.first_spare_slot, build.first_spare_slot + build.n_shares - 1):
        add_cells(cells, _cells_of(job, slot, feature))
    if record.storage == SPARSE:
        # The shards leave out the common bin. It holds whatever the other bins do not.
        rest = _left_cell(job, thread)
        clear_cells(rest)
        add_cells(rest, cell_at(job.nodes.cells, node_id, n_words))
        for code in range(record.n_bins + 1):
            subtract_cells(rest, cell_at(cells, code, n_words))
        add_cells(cell_at(cells, record.common_bin, n_words), rest)


@inline
def _ordering_of(job: VectorSearch, feature: int) -> int:
    """How a feature's bins are lined up. Those of a numeric one are in the order of their codes."""
    features = job.search.features
    n_seen = features.records[feature].n_seen_categories
    if n_seen == 0 or features.monotone[feature] != 0:
        return CODE_ORDER
    return ONE_HOT if n_seen < job.max_cat_to_onehot else NODE_ORDER


@inline
def _numeric_cuts(possible: range, codes: Ints) -> range:
    """The cuts of a line that a finite threshold can make. See `possible_cuts`."""
    if possible.start == 0 or len(codes) == 0:
        return range(len(codes))
    first = 1 if codes[0] < possible.start else 0
    can_send_all_left = codes[len(codes) - 1] + 1 < possible.stop
    return range(first, len(codes) + can_send_all_left)


@helper
def _line_up(job: VectorSearch, node_id: int, feature: int, thread: int) -> Line:
    """Lists the bins of a feature that hold rows of a node, in the order that they are cut in."""
    features, n_words = job.search.features, job.nodes.form.n_words
    cells = _cells_of(job, job.nodes.tree.nodes[node_id].slot, feature)
    scratch = _part_of(job, job.codes, thread)
    n_codes = 0
    for code in range(features.records[feature].n_bins):
        # Every code is written, but the next overwrites it unless it counts. That needs no branch.
        scratch[n_codes] = code
        n_codes += has_rows(cells[code * n_words :])
    codes, ordering = scratch[:n_codes], _ordering_of(job, feature)

    # To send all bins left and missing values right is the mirror image of the first cut.
    cuts = range(n_codes)
    max_side = job.max_cat_threshold if ordering == NODE_ORDER else UNLIMITED
    if features.records[feature].n_seen_categories == 0:
        cuts = _numeric_cuts(possible_cuts(features, feature), codes)
    elif ordering == ONE_HOT:
        cuts = range(n_codes + 1)
    elif ordering == NODE_ORDER:
        vectors = _part_of(job, job.vectors, thread)
        sort_categories(job.nodes, node_id, cells, codes, scratch[n_codes:], vectors)
    return Line(
        node_id, codes, cells, cuts, max_side, ordering == ONE_HOT, features.monotone[feature]
    )


@inline
def _search_feature(job: VectorSearch, node_id: int, feature: int, best: Any, thread: int) -> None:
    """Tries the cuts of a feature, and keeps any that beats `best`."""
    features, ordering = job.search.features, _ordering_of(job, feature)
    n_seen = features.records[feature].n_seen_categories
    line = _line_up(job, node_id, feature, thread)
    cut = best_vector_cut(job.nodes, job.search.scoring, line, _scratch(job, thread))
    charge = 0.0
    if ordering == NODE_ORDER and n_seen > MAX_UNCHARGED_CATEGORIES:
        charge = mean_noise(job.nodes, node_id) * max(len(line.codes) - UNCHARGED_IN_NODE, 0)
    if not beats(cut.gain - charge, feature, best):
        return
    write_split(best, feature, cut, charge)
    best.ordering = ordering
    if ordering == CODE_ORDER:
        # The cut has counted only the bins that hold rows.
        fewest = possible_cuts(features, feature).start if n_seen == 0 else 0
        best.n_left = line.codes[cut.n_left - 1] + 1 if cut.n_left > 0 else fewest
        best.next_bin = best.n_left


@task
def search_vectors(job: VectorSearch, index: int, thread: int) -> None:
    """Searches a pair of nodes over a block of features."""
    search, frontier = job.search, job.search.frontier
    n_blocks = len(search.block_starts) - 1
    pair, block = index // n_blocks, index % n_blocks
    for frontier_index in pair_indices(frontier, pair):
        node = frontier_node(frontier, frontier_index)
        reset_candidate(candidate_of(search, node, block), node)
    first_member = search.group_starts[search.block_starts[block]]
    for member in range(first_member, search.group_starts[search.block_starts[block + 1]]):
        feature = search.members[member]
        if not search.histogram_layout.is_used[feature]:
            continue
        for frontier_index in pair_indices(frontier, pair):
            node_id, node = (
                frontier.node_ids[frontier_index],
                frontier_node(frontier, frontier_index),
            )
            # A node that may not split on the feature still needs its sums, for its relatives.
            _complete_histogram(job, node_id, feature, thread)
            if may_split_on(frontier, node, feature):
                _search_feature(job, node_id, feature, candidate_of(search, node, block), thread)


@inline
def _write_set(job: VectorSearch, node_id: int, split: Any, words: Ints, thread: int) -> None:
    """Spells out a categorical split. Its line is made again, and comes out the same."""
    if split.ordering == CODE_ORDER:
        for code in range(job.search.features.records[split.feature].n_bins):
            set_side(words, code, code >= split.n_left)
        return
    line = _line_up(job, node_id, split.feature, thread)
    for position in range(len(line.codes)):
        goes_right = position != split.n_left - 1 if line.is_one_hot else position >= split.n_left
        set_side(words, line.codes[position], goes_right)


@inline
def _sum_left_side(job: VectorSearch, node_id: int, split: Any, words: Ints) -> None:
    """Fills the node's left cell. `words` is the split's set, which is empty if it is numeric."""
    n_words, n_bins = job.nodes.form.n_words, job.search.features.records[split.feature].n_bins
    cells = _cells_of(job, job.nodes.tree.nodes[node_id].slot, split.feature)
    left = cell_at(job.nodes.left_cells, node_id, n_words)
    clear_cells(left)
    for code in range(n_bins):
        goes_right = in_set(words, code) if len(words) > 0 else code >= split.n_left
        if not goes_right:
            add_cells(left, cell_at(cells, code, n_words))
    if split.default_left:
        add_cells(left, cell_at(cells, n_bins, n_words))


@task
def settle_splits(job: VectorSearch, pair: int, thread: int) -> None:
    """Finds the sets and the sums of a pair's best splits, while their histograms are at hand."""
    frontier = job.search.frontier
    for frontier_index in pair_indices(frontier, pair):
        node_id = frontier.node_ids[frontier_index]
        split = best_candidate(frontier, frontier.tree.nodes[node_id], frontier.n_blocks)
        if split.feature == NONE:
            continue
        words = start_set(job.search, split)
        if len(words) > 0:
            _write_set(job, node_id, split, words, thread)
        _sum_left_side(job, node_id, split, words)
