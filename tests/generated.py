"""Generated tables, and ways to look at what was fitted to them."""

import numpy as np

METHODS = ["hist", "approx", "exact"]


def regression(n_rows=600, n_features=6, levels=None, missing=0.0, seed=0):
    """With `levels`, each feature has at most so many distinct values."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    if levels:
        X = np.clip(np.round(X * levels / 6), -(levels // 2) + 1, levels // 2 - 1) * 8 / levels
        X = X.astype(np.float32).astype(np.float64)
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, -1] + X[:, 1] + 0.3 * rng.normal(size=n_rows)
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def forest(model):
    return model.get_booster().model.forest


def trees(model):
    return [forest(model).tree(index) for index in range(forest(model).n_trees)]


def same_trees(first, second):
    return forest(first).nodes.tobytes() == forest(second).nodes.tobytes()


def paths(tree, index=0, above=()):
    """For each leaf, the features split on from the root down."""
    node = tree.nodes[index]
    if node["feature"] < 0:
        return [above]
    below = (*above, int(node["feature"]))
    return paths(tree, node["left"], below) + paths(tree, node["left"] + 1, below)
