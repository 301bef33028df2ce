"""The slow, obvious grower: for each node, every feature, every cut and both sides for missing."""

import numpy as np


def weight(G, H, reg_lambda=1.0, reg_alpha=0.0, max_delta_step=np.inf):
    step = -np.sign(G) * max(abs(G) - reg_alpha, 0) / (H + reg_lambda)
    return np.clip(step, -max_delta_step, max_delta_step)


def score(G, H, reg_lambda=1.0, reg_alpha=0.0, max_delta_step=np.inf):
    v = weight(G, H, reg_lambda, reg_alpha, max_delta_step)
    return -(2 * G * v + (H + reg_lambda) * v * v + 2 * reg_alpha * abs(v))


def gain(g, h, left, **penalties):
    scores = [score(g[rows].sum(), h[rows].sum(), **penalties) for rows in (left, ~left)]
    return sum(scores) - score(g.sum(), h.sum(), **penalties)


def best_gain(X, g, h, min_child_weight=1.0, min_child_samples=1, **penalties):
    best = 0.0
    for column in X.T:
        missing = np.isnan(column)
        for value in np.unique(column[~missing]):
            for left in (column < value, (column < value) | missing):
                if min(left.sum(), (~left).sum()) < min_child_samples:
                    continue
                if min(h[left].sum(), h[~left].sum()) >= min_child_weight:
                    best = max(best, gain(g, h, left, **penalties))
    return best


def check_tree(tree, X, g, h, max_depth, limits=None, **penalties):
    """Each node holds the right sums, and a split as good as any, or none if none gains."""
    pending = [(0, np.arange(len(g)), 0)]
    tolerance = 1e-7 * max(np.sum(g * g / h), 1e-12)
    while pending:
        index, rows, depth = pending.pop()
        node, G, H = tree.nodes[index], g[rows].sum(), h[rows].sum()
        np.testing.assert_allclose(node["cover"], H, rtol=1e-8)
        np.testing.assert_allclose(node["weight"], weight(G, H, **penalties), rtol=1e-6, atol=1e-8)
        best = best_gain(X[rows], g[rows], h[rows], **(limits or {}), **penalties)
        if node["feature"] < 0:
            assert depth == max_depth or best <= tolerance
            continue
        column = X[rows, node["feature"]]
        left = np.where(np.isnan(column), node["default_left"] == 1, column < node["threshold"])
        assert abs(gain(g[rows], h[rows], left, **penalties) - best) <= tolerance
        assert abs(node["gain"] - best) <= tolerance
        pending += [
            (node["left"], rows[left], depth + 1),
            (node["left"] + 1, rows[~left], depth + 1),
        ]
