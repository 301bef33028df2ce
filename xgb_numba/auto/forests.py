"""Edits of fitted forests: from the members' own columns and sizes to those of the one model."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from xgb_numba.model.derived import Lookup
from xgb_numba.model.nodes import Forest, offsets, pack_set


def total_gains(forest: Forest, n_features: int) -> np.ndarray:
    splits = forest.nodes[forest.splits()]
    return np.bincount(splits["feature"], splits["gain"], n_features)


def renumbered(forest: Forest, new_numbers: Mapping[int, int]) -> Forest:
    """`new_numbers` has an entry for each feature in use."""
    table = np.zeros(max(new_numbers, default=0) + 1, np.int32)
    table[list(new_numbers)] = list(new_numbers.values())
    nodes, splits = forest.nodes.copy(), forest.splits()
    nodes["feature"][splits] = table[nodes["feature"][splits]]
    return dataclasses.replace(forest, nodes=nodes)


def scaled(forest: Forest, share: float) -> Forest:
    """Its gains shrink too, so that each member counts in the importances as in the blend."""
    nodes = forest.nodes.copy()
    nodes["value"] *= share
    nodes["gain"] *= share
    return dataclasses.replace(forest, nodes=nodes)


def with_category_sets(
    forest: Forest, lookups: Mapping[int, Lookup], n_categories: Mapping[int, int]
) -> Forest:
    """Turns each split on a lookup of one column into a split of that column's categories."""
    nodes = forest.nodes.copy()
    holders = np.flatnonzero(nodes["set_words"])
    sets = {
        holder: forest.sets[first : first + nodes["set_words"][holder]]
        for holder, first in zip(holders.tolist(), forest.first_words(holders), strict=True)
    }
    for position, lookup in lookups.items():
        [feature], splits = lookup.sources, np.flatnonzero(forest.nodes["feature"] == position)
        by_code = lookup.compute([np.arange(float(n_categories[feature]))])
        # Nodes often share a threshold, and in a symmetric tree a whole level does.
        thresholds, which = np.unique(nodes["threshold"][splits], return_inverse=True)
        words = [pack_set(np.flatnonzero(by_code >= threshold)) for threshold in thresholds]
        sets.update(zip(splits.tolist(), [words[index] for index in which], strict=True))
        nodes["default_left"][splits] = lookup.compute([np.array([np.nan])]) < thresholds[which]
        nodes["feature"][splits] = feature
        nodes["threshold"][splits] = nodes["threshold32"][splits] = 0

    holders = np.array(sorted(sets), np.int64)
    ordered = [sets[holder] for holder in holders.tolist()]
    nodes["set_words"][holders] = list(map(len, ordered))
    first_words = offsets(nodes["set_words"])
    set_starts = first_words[forest.starts]
    nodes["set_start"][holders] = first_words[holders] - set_starts[forest.tree_of(holders)]
    all_words = np.concatenate([np.empty(0, np.int64), *ordered])
    return dataclasses.replace(forest, nodes=nodes, sets=all_words, set_starts=set_starts)
