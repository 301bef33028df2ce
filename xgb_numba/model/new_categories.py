"""Lets a fitted model take categories that it has not seen, so that later trees can learn them."""

import dataclasses

import numpy as np

from xgb_numba.model.model import Model
from xgb_numba.model.nodes import Forest, Tree, offsets, pack_set, unpack_set
from xgb_numba.tables.schema import Schema


def with_schema(model: Model, extended: Schema) -> Model:
    """The same predictions, under a schema that has more categories after the model's own.

    An unseen category was read as missing. Now that it has a code, each split must send that
    code the way of missing values.
    """
    new_codes = {
        feature: np.arange(count, extended.n_categories[feature])
        for feature, count in model.schema.n_categories.items()
        if extended.n_categories.get(feature, 0) > count
    }
    forest = model.forest
    if new_codes:
        rounds = map(forest.round, range(forest.n_rounds))
        forest = Forest.from_rounds(
            [[(output, _widened(tree, new_codes)) for output, tree in trees] for trees in rounds]
        )
    return dataclasses.replace(model, forest=forest, schema=extended)


def _widened(tree: Tree, new_codes: dict[int, np.ndarray]) -> Tree:
    splits = np.flatnonzero(tree.nodes["set_words"])
    if not len(splits):
        return tree
    sets = []
    for node in tree.nodes[splits]:
        going_right = unpack_set(node, tree.sets)
        if node["feature"] in new_codes and not node["default_left"]:
            going_right = np.concatenate([going_right, new_codes[node["feature"]]])
        sets.append(pack_set(going_right))
    nodes, sizes = tree.nodes.copy(), list(map(len, sets))
    nodes["set_words"][splits] = sizes
    nodes["set_start"][splits] = offsets(sizes)[:-1]
    return tree._replace(nodes=nodes, sets=np.concatenate(sets))
