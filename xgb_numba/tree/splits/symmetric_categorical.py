"""Categorical splits for a level of a symmetric tree.

A level's nodes must share one set, and together they hold the root's rows. So the categories are
always cut in the root's order, and each node adds its charge for that.
"""

from typing import Any

from xgb_numba.jit.decorators import helper, task
from xgb_numba.jit.structs import Struct
from xgb_numba.tree.growing_tree import beats, best_candidate, frontier_node, may_split_on
from xgb_numba.tree.rules import MAX_UNCHARGED_CATEGORIES
from xgb_numba.tree.splits.categorical import (
    CODE_ORDER,
    ONE_HOT,
    ROOT_ORDER,
    CategoricalSearch,
    cuts_to_try,
    line_up,
    root_keys,
    root_order_charge,
    save_root_keys,
)
from xgb_numba.tree.splits.category_sets import start_set, write_by_shared_order
from xgb_numba.tree.splits.cuts import write_split
from xgb_numba.tree.splits.search import groups_of, members_of, prefixes_of
from xgb_numba.tree.splits.symmetric import (
    LevelSearch,
    add_gains,
    best_level_cut,
    cut_in_code_order,
    level_draw,
    make_level_prefixes,
    start_block,
    start_gains,
)


class CategoricalLevelSearch(Struct):
    level: LevelSearch
    categorical: CategoricalSearch


@helper
def _try_root_order(job: CategoricalLevelSearch, feature: int, best: Any, thread: int) -> None:
    """Tries the cuts of a feature's categories, and keeps any that beats `best`."""
    categorical, search, frontier = job.categorical, job.level.search, job.level.search.frontier
    scratch = categorical.scratch[thread * 3 * categorical.max_cells :]
    if frontier.tree.n_levels == 0:
        save_root_keys(categorical, frontier_node(frontier, 0), feature, scratch)
    keys = root_keys(categorical, feature)
    n_seen = search.features.records[feature].n_seen_categories
    ordering = ONE_HOT if n_seen < categorical.max_cat_to_onehot else ROOT_ORDER
    cuts = cuts_to_try(categorical, len(keys), ordering, level_draw(search, feature))

    gains = start_gains(job.level, feature, cuts, thread)
    charge = 0.0
    for index in range(frontier.size):
        node = frontier_node(frontier, index)
        if may_split_on(frontier, node, feature):
            running = prefixes_of(search, node, feature)
            prefixes = line_up(categorical, running, keys, ordering, scratch)
            add_gains(search, node, feature, prefixes, cuts, gains)
            if ordering == ROOT_ORDER and n_seen > MAX_UNCHARGED_CATEGORIES:
                charge += root_order_charge(search, node, n_seen)
    cut = best_level_cut(gains, cuts)
    if beats(cut.gain - charge, feature, best):
        write_split(best, feature, cut, charge)
        best.ordering = ordering


@task
def search_level_categorical(job: CategoricalLevelSearch, block: int, thread: int) -> None:
    """Searches the whole level over a block of categorical features."""
    search = job.level.search
    best = start_block(search, block)
    for group in groups_of(search, block):
        members = members_of(search, group)
        feature = members[0]
        if not search.histogram_layout.is_used[feature]:
            continue
        make_level_prefixes(search, members)
        if search.features.monotone[feature] == 0:
            _try_root_order(job, feature, best, thread)
            continue
        cut = cut_in_code_order(job.level, feature, thread)
        if beats(cut.gain, feature, best):
            write_split(best, feature, cut, 0.0)
            best.ordering = CODE_ORDER


@task
def write_level_set(job: CategoricalLevelSearch, _: int, thread: int) -> None:
    """Writes the set of the level's split, if that is categorical."""
    search, frontier = job.level.search, job.level.search.frontier
    split = best_candidate(frontier, frontier_node(frontier, 0), frontier.n_blocks)
    words = start_set(search, split)
    if len(words) > 0:
        write_by_shared_order(job.categorical, split, words)
