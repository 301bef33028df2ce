"""Recasts the top splits of a forest as tests on columns of bytes, for `vector_route`."""

import math
from typing import NamedTuple

import numpy as np

from xgb_numba.jit.buffers import Ints, Records, aligned_zeros
from xgb_numba.jit.decorators import kernel
from xgb_numba.jit.lanes import LANES
from xgb_numba.jit.maths import ceil_div
from xgb_numba.model.nodes import goes_right
from xgb_numba.predict.byte_columns import (
    CUTS_PER_COLUMN,
    GROUP,
    HIGHEST_BYTE,
    LOWEST_BYTE,
    SETS_PER_COLUMN,
    ByteColumns,
)
from xgb_numba.predict.byte_walk import list_steps
from xgb_numba.predict.compact_forest import DEFAULT_LEFT, IS_SET, CompactForest
from xgb_numba.predict.tiles import TILE_ROWS
from xgb_numba.predict.vector_route import (
    N_EXITS,
    SUBTREE_LEVELS,
    SUBTREE_WAYS,
    TEST,
    TOP_LEVELS,
    VectorPlan,
)

# A forest is walked instead if its plan would pass these sizes. Only sets of very uneven lengths
# need more answers than the sets have bits.
_MAX_ANSWERS_PER_WORD = 64
_FREE_ANSWERS = 2**22
_MAX_BLOCK_BYTES = 2**26
_MAX_TESTED_DEPTH = 14  # Such a tree has few enough nodes for 16 bits to count.


def _top_nodes(forest: CompactForest) -> tuple[np.ndarray, np.ndarray]:
    """Spells out each tree as a complete one, in which a leaf stands in for its own children.

    Returns the nodes at positions 1 to 127, where position k has the children 2k and 2k + 1, and
    whether each of the first 64 positions holds a split.
    """
    left = forest.nodes["left"]
    nodes = np.empty((len(forest.depths), 2 * N_EXITS), np.int64)
    nodes[:, :2] = forest.roots[:-1, None]
    for width in 2 ** np.arange(TOP_LEVELS):
        parents = nodes[:, width : 2 * width]
        left_children = left[parents]
        has_children = left_children != parents
        nodes[:, 2 * width : 4 * width : 2] = left_children
        nodes[:, 2 * width + 1 : 4 * width : 2] = left_children + has_children
    is_split = left[nodes[:, :N_EXITS]] != nodes[:, :N_EXITS]
    is_split[:, 0] = False
    return nodes, is_split


def _number_distinct(*keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numbers the distinct values of sorted keys. Also returns where each value first occurs."""
    is_new = np.ones(len(keys[0]), bool)
    is_new[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.cumsum(is_new) - 1, np.flatnonzero(is_new)


class _SortedSplits(NamedTuple):
    """Splits sorted by feature, then with the numeric before the categorical, then by cut."""

    order: np.ndarray  # where each was before the sort
    nodes: np.ndarray
    is_set: np.ndarray
    cuts: np.ndarray
    rank: np.ndarray  # among the distinct cuts of its group, where each set counts as distinct
    group: np.ndarray
    group_starts: np.ndarray  # the first split of each group


def _sort_splits(forest: CompactForest, nodes: np.ndarray, sign_bit: int) -> _SortedSplits:
    is_set = (forest.flags[nodes] & IS_SET) > 0
    # Offsets in a tile are multiples of eight, which leaves room to tell the sets apart.
    features = forest.nodes["tile_offset"][nodes] + is_set
    cuts = np.where(is_set, nodes, forest.nodes["highest_left"][nodes] ^ sign_bit)
    order = np.lexsort((cuts, features))
    is_set, features, cuts = is_set[order], features[order], cuts[order]

    feature_number, feature_starts = _number_distinct(features)
    cut_number, _ = _number_distinct(features, cuts)
    rank = cut_number - cut_number[feature_starts][feature_number]
    # A feature with more cuts than a byte can count makes several groups.
    group_in_feature = np.where(is_set, 0, rank // CUTS_PER_COLUMN)
    rank -= group_in_feature * CUTS_PER_COLUMN
    group, group_starts = _number_distinct(features, group_in_feature)
    return _SortedSplits(order, nodes[order], is_set, cuts, rank, group, group_starts)


def _list_groups(
    forest: CompactForest, splits: _SortedSplits, column_groups: np.ndarray
) -> np.ndarray:
    is_category = splits.is_set[splits.group_starts]
    n_categories = 64 * forest.full_nodes["set_words"][splits.nodes].astype(np.int64)
    n_cuts = splits.rank + 2  # with the one that only a missing value is above
    sizes = np.maximum.reduceat(np.where(splits.is_set, n_categories, n_cuts), splits.group_starts)
    padded_cuts = np.where(is_category, 0, (sizes // LANES + 1) * LANES)
    tile_offsets = forest.nodes["tile_offset"][splits.nodes[splits.group_starts]]

    groups = np.zeros(len(sizes) + 1, GROUP)
    groups["used_index"][:-1] = tile_offsets // TILE_ROWS
    groups["is_category"][:-1] = is_category
    groups["size"][:-1] = sizes
    groups["first_cut"][1:] = np.cumsum(padded_cuts)
    groups["first_column"] = np.searchsorted(column_groups, np.arange(len(groups)))
    return groups


def _list_cuts(splits: _SortedSplits, groups: np.ndarray, key_range: np.iinfo) -> np.ndarray:
    cuts = np.full(groups["first_cut"][-1], key_range.max, key_range.dtype)
    is_numeric = ~splits.is_set
    places = groups["first_cut"][splits.group] + splits.rank
    cuts[places[is_numeric]] = splits.cuts[is_numeric]
    last_places = (groups["first_cut"] + groups["size"] - 1)[:-1]
    cuts[last_places[is_numeric[splits.group_starts]]] = key_range.max - 1
    return cuts


@kernel
def _write_answers(
    forest: CompactForest, columns: ByteColumns, nodes: Ints, tests: Records, n_categories: Ints
) -> None:
    """Sets each categorical split's bit in the answers of the categories that it sends right."""
    for index in range(len(nodes)):
        test, node = tests[index], forest.full_nodes[nodes[index]]
        answers = columns.answers[columns.answer_starts[test.start // columns.block_rows] :]
        for code in range(n_categories[index] + 2):
            value = float(code) if code <= n_categories[index] else math.nan
            answers[code] |= test.mask * goes_right(node, forest.sets, value)


def _plan_columns(
    forest: CompactForest, nodes: np.ndarray, block_rows: int
) -> tuple[ByteColumns, np.ndarray] | None:
    """The columns that these splits read, and the test of each. None if they would be too large."""
    key_range = np.iinfo(forest.nodes.dtype["highest_left"])
    splits = _sort_splits(forest, nodes, key_range.min)
    is_set, rank = splits.is_set, splits.rank

    # A numeric group has a column for each way that missing goes, and a categorical group has one
    # for every seven sets.
    default_left = forest.flags[splits.nodes] & DEFAULT_LEFT
    column_in_group = np.where(is_set, rank // SETS_PER_COLUMN, default_left)
    column_ids, column = np.unique(splits.group * 2**32 + column_in_group, return_inverse=True)
    column_groups, columns_in_groups = np.divmod(column_ids, 2**32)

    groups = _list_groups(forest, splits, column_groups)
    n_answers = np.where(groups["is_category"], groups["size"] + 2, 0)[column_groups]
    if n_answers.sum() > _MAX_ANSWERS_PER_WORD * len(forest.sets) + _FREE_ANSWERS:
        return None
    if len(column_ids) * block_rows > _MAX_BLOCK_BYTES:
        return None

    columns = ByteColumns(
        groups=groups,
        cuts=_list_cuts(splits, groups, key_range),
        sign_bit=key_range.min,
        missing_is_lowest=((n_answers == 0) & (columns_in_groups == 1)).view(np.uint8),
        answer_starts=np.cumsum(n_answers) - n_answers,
        answers=np.zeros(n_answers.sum(), np.int8),
        block_rows=block_rows,
        has_masks=bool(is_set.any()),
    )
    tests = np.zeros(len(nodes), TEST)
    tests["start"][splits.order] = column * block_rows
    tests["mask"][splits.order] = np.where(is_set, 1 << (rank % SETS_PER_COLUMN), -1)
    tests["limit"][splits.order] = np.where(is_set, 0, rank + LOWEST_BYTE)
    if columns.has_masks:
        n_categories = groups["size"][splits.group[is_set]]
        set_tests = tests[splits.order[is_set]]
        _write_answers(forest, columns, splits.nodes[is_set], set_tests, n_categories)
    return columns, tests


def _use_distinct_tests(
    top_tests: np.ndarray, is_split: np.ndarray, exit_nodes: np.ndarray
) -> np.ndarray:
    """Rewrites the tests and exits of each tree that has few distinct tests, and says which do."""
    words = top_tests.view(np.int64)
    # Every exit below a leaf leads to that leaf, so it may as well repeat the root's test.
    asked = np.where(is_split, words, words[:, 1:2])
    ordered = np.sort(asked, axis=1)
    ranks = np.cumsum(np.diff(ordered, prepend=ordered[:, :1]) != 0, axis=1)
    has_few = ranks[:, -1] < TOP_LEVELS

    trees = np.flatnonzero(has_few)[:, None]
    distinct = np.repeat(ordered[has_few, :1], TOP_LEVELS, axis=1)
    np.put_along_axis(distinct, ranks[has_few], ordered[has_few], axis=1)
    bits = (asked[has_few, :, None] == distinct[:, None, :]).argmax(axis=2)
    # An exit now spells the answers to those tests. Following them shows where it leads.
    answers, positions = np.arange(N_EXITS), np.ones((len(trees), N_EXITS), np.int64)
    for _ in range(TOP_LEVELS):
        positions = 2 * positions + (answers >> np.take_along_axis(bits, positions, axis=1) & 1)
    exit_nodes[has_few] = exit_nodes[trees, positions - N_EXITS]
    words[has_few, :TOP_LEVELS] = distinct
    return has_few


def gains_by_testing_every_node(forest: CompactForest) -> bool:
    """A step by bytes is quicker than one by keys, but each further column must be filled."""
    # Both are measured, in units of the time that such a step saves when it splits on a number.
    saving = np.maximum(forest.depths - TOP_LEVELS, 0).sum() * (5 if forest.has_sets else 1)
    cost = 2 * forest.n_used + np.count_nonzero(forest.flags & IS_SET) / SETS_PER_COLUMN
    # A walk by keys can stop early, which counts in trees that are deep and so uneven.
    return bool(cost < saving) and forest.max_depth <= _MAX_TESTED_DEPTH


def _plan_tests(
    forest: CompactForest, nodes: np.ndarray, is_split: np.ndarray, block_rows: int
) -> tuple[ByteColumns, np.ndarray] | None:
    """The columns, and a test for each of these nodes. All but the splits send every row left."""
    planned = _plan_columns(forest, nodes[is_split], block_rows) if is_split.any() else None
    if planned is None:
        return None
    tests = np.zeros(nodes.shape, TEST)
    tests["limit"] = HIGHEST_BYTE
    columns, tests[is_split] = planned
    return columns, tests


def _exit_values(forest: CompactForest, exit_nodes: np.ndarray) -> np.ndarray:
    """A row for each exit. A vector leaf is padded to whole lanes."""
    width = ceil_div(forest.leaf_size, LANES) * LANES if forest.has_vector_leaves else 1
    values = aligned_zeros(exit_nodes.size * width, np.float64).reshape(-1, width)
    values[:, : forest.leaf_size] = forest.values.take(exit_nodes.ravel(), axis=0)
    return values


def plan_vector_route(
    forest: CompactForest, block_rows: int, tests_every_node: bool
) -> VectorPlan | None:
    """Returns None where the forest must be walked."""
    top_nodes, is_split = _top_nodes(forest)
    inner_nodes, exit_nodes = top_nodes[:, :N_EXITS], top_nodes[:, N_EXITS:].copy()
    if tests_every_node:
        left, every_node = forest.nodes["left"], np.arange(len(forest.nodes))
        if (planned := _plan_tests(forest, every_node, left != every_node, block_rows)) is None:
            return None
        columns, node_tests = planned
        top_tests = node_tests[inner_nodes]
    else:
        if (planned := _plan_tests(forest, inner_nodes, is_split, block_rows)) is None:
            return None
        columns, top_tests = planned
        node_tests = np.empty(0, TEST)
    has_few_tests = _use_distinct_tests(top_tests, is_split, exit_nodes)
    exit_values = _exit_values(forest, exit_nodes)
    return VectorPlan(
        forest=forest,
        columns=columns,
        steps=list_steps(forest, node_tests, columns.has_masks),
        top_tests=top_tests,
        has_few_tests=has_few_tests.view(np.uint8),
        exit_nodes=exit_nodes,
        exit_values=exit_values,
        exit_width=exit_values.shape[1],
        n_lower_subtrees=SUBTREE_WAYS if forest.max_depth > SUBTREE_LEVELS else 0,
        is_deep=forest.max_depth > TOP_LEVELS,
    )
