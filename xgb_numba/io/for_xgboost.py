"""The copy of a model that goes in XGBoost's fields, changed so that XGBoost predicts as we do.

The patch in our own attributes undoes these changes, so they never affect what we load.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from xgb_numba.io.float32 import to_float32
from xgb_numba.io.objective import write_numbers
from xgb_numba.model.model import Model
from xgb_numba.model.nodes import LEAF, Forest, offsets, spans
from xgb_numba.model.thresholds import FLOAT32_MAX
from xgb_numba.objectives import objective_of
from xgb_numba.tables.schema import Schema

# Shortening a set swaps the ids of two nodes, which is not worth it for fewer codes than this.
_LONG_SET = 256


class XGBoostCopy(NamedTuple):
    forest: Forest
    base_score: str
    misreadings: list[str]  # a sentence for each thing that XGBoost would still get wrong


def copy_for_xgboost(model: Model, *, reads_intercept_lists: bool = False) -> XGBoostCopy:
    """`reads_intercept_lists` says that the reader is known to be XGBoost 3.1 or later."""
    forest = dataclasses.replace(model.forest, nodes=model.forest.nodes.copy())
    to_base_score = objective_of(model.params["objective"]).link.to_base_score
    scores = to_base_score(model.intercept)
    misreadings = _float32_misreadings(model, scores)
    if model.fitted_on_sparse and not model.absent_is_missing:
        has_changed = _send_missing_with_zero(forest)
        if has_changed and model.fitted_with_missing:
            misreadings.append(
                "It reads an absent sparse entry as missing, so the file sends missing values "
                "the way of 0, while this model tells NaN from 0."
            )

    # XGBoost before 3.1 takes a list of intercepts for 0.5, and says nothing. One number cannot
    # stand for several expectiles, which build on each other, but those releases refuse them.
    one_can_serve = _are_equal(to_base_score(np.zeros(model.n_outputs)))
    if one_can_serve and not reads_intercept_lists and not _are_equal(scores):
        scores = to_base_score(_share_intercept(forest, model.intercept))
        if not _are_equal(scores):
            misreadings.append("Before 3.1, it cannot hold an intercept for each output.")
    text = str(to_float32(scores[0])) if _are_equal(scores) else write_numbers(scores)
    return XGBoostCopy(with_short_sets(forest, model.schema), text, misreadings)


def _are_equal(values: np.ndarray) -> bool:
    return bool((values == values[0]).all())


def _float32_misreadings(model: Model, scores: np.ndarray) -> list[str]:
    nodes, found = model.forest.nodes, []
    is_numeric_split = (nodes["feature"] != LEAF) & (nodes["set_words"] == 0)
    features = np.unique(nodes["feature"][is_numeric_split & np.isnan(nodes["threshold32"])])
    if len(features):
        names = ", ".join(repr(model.schema.name(feature)) for feature in features.tolist())
        found.append(f"Its float32 cannot tell apart values that the model splits in {names}.")
    largest = max(np.abs(scores).max(), np.abs(nodes["value"]).max(initial=0))
    if largest > FLOAT32_MAX:
        found.append(f"Its float32 cannot hold the model's value {largest:.3g}.")
    return found


def _send_missing_with_zero(forest: Forest) -> bool:
    """Changes the nodes in place, and says whether any had sent the two different ways."""
    nodes, splits = forest.nodes, forest.splits()
    zero_goes_left = nodes["threshold"][splits] > 0
    has_set = nodes["set_words"][splits] > 0
    zero_goes_left[has_set] = forest.sets[forest.first_words(splits[has_set])] % 2 == 0
    has_changed = (nodes["default_left"][splits] != zero_goes_left).any()
    nodes["default_left"][splits] = zero_goes_left
    return bool(has_changed)


def _share_intercept(forest: Forest, intercept: np.ndarray) -> np.ndarray:
    """Gives one intercept to all outputs that have trees, and adds the rest to their first."""
    # A large intercept would cost an output of small values all of its float32 digits.
    shared = intercept[np.abs(intercept).argmin()]
    outputs, first_trees = np.unique(forest.outputs, return_index=True)
    for output, tree in zip(outputs, first_trees, strict=True):
        nodes = forest.tree(tree).nodes
        nodes["value"][nodes["feature"] == LEAF] += intercept[output] - shared
    result = intercept.copy()
    result[outputs] = shared
    return result


def with_short_sets(forest: Forest, schema: Schema) -> Forest:
    """XGBoost lists the codes that go right. Where those are most, this swaps the two sides.

    A column of a few large codes has many that no row holds, and they all go one way.
    """
    splits = np.flatnonzero(forest.nodes["set_words"] > _LONG_SET // 64)
    n_words = forest.nodes["set_words"][splits]
    n_codes = schema.code_limits[forest.nodes["feature"][splits]]
    words = forest.sets[spans(forest.first_words(splits), n_words)]
    n_right = np.add.reduceat(np.bitwise_count(words.view("u8")), offsets(n_words)[:-1], dtype="i8")
    is_long = n_right > n_codes - n_right + _LONG_SET
    if not is_long.any():
        return forest
    splits, n_codes = splits[is_long], n_codes[is_long]

    # Each complement is added after its tree's other sets.
    nodes = forest.nodes.copy()
    sets = [[forest.tree(index).sets] for index in range(forest.n_trees)]
    sizes = np.diff(forest.set_starts)
    for split, tree, count in zip(splits, forest.tree_of(splits), n_codes, strict=True):
        words = _complement(forest.tree(tree).sets, nodes[split], count)
        nodes["set_start"][split], nodes["set_words"][split] = sizes[tree], len(words)
        sets[tree].append(words)
        sizes[tree] += len(words)
    nodes["default_left"][splits] ^= 1
    left = forest.left_children(splits)
    nodes[left], nodes[left + 1] = nodes[left + 1], nodes[left]
    joined = np.concatenate([words for own in sets for words in own])
    return dataclasses.replace(forest, nodes=nodes, sets=joined, set_starts=offsets(sizes))


def _complement(sets: np.ndarray, node: np.void, n_codes: int) -> np.ndarray:
    """The words of the codes that go left at a node."""
    own = sets[node["set_start"] : node["set_start"] + node["set_words"]]
    goes_left = np.zeros((n_codes // 64 + 1) * 64, bool)
    goes_left[:n_codes] = np.unpackbits(own.view(np.uint8), count=n_codes, bitorder="little") == 0
    return np.packbits(goes_left, bitorder="little").view("<i8")
