"""The slow, obvious predictor: one row, one tree and one node at a time.

`X` holds numbers as a `Table` gives them: NaN where missing, and a category as its code.
"""

import numpy as np

from xgb_numba.model.nodes import LEAF, unpack_set


def _leaf(tree, row):
    index = 0
    while (node := tree.nodes[index])["feature"] != LEAF:
        value = row[node["feature"]]
        if np.isnan(value):
            goes_left = node["default_left"]
        elif node["set_words"] > 0:
            goes_left = int(value) not in unpack_set(node, tree.sets)
        else:
            goes_left = value < node["threshold"]
        index = node["left"] if goes_left else node["left"] + 1
    return index


def naive_leaves(model, X):
    """(rows, trees): the leaf that each row reaches, counted from its tree's root."""
    X = np.asarray(X, np.float64)
    leaves = np.empty((len(X), model.forest.n_trees), np.int64)
    for index in range(model.forest.n_trees):
        tree = model.forest.tree(index)
        leaves[:, index] = [_leaf(tree, row) for row in X]
    return leaves


def naive_margins(model, X):
    """(rows, outputs): the intercept, with each tree's leaf added in turn."""
    leaves = naive_leaves(model, X)
    margins = np.tile(model.intercept, (len(leaves), 1))
    for index, output in enumerate(model.forest.outputs):
        margins[:, output] += model.forest.tree(index).nodes["value"][leaves[:, index]]
    return margins
