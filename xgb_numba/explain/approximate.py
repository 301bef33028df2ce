"""Saabas's contributions, which XGBoost calls `approx_contribs`.

A node's mean is its expected value when no feature is known. Each split on a row's path credits
its feature with the change in that mean, so a tree's credits depend only on the row's leaf.
"""

import numpy as np
from scipy import sparse

from xgb_numba.explain.exact import new_result
from xgb_numba.model.model import Model
from xgb_numba.model.nodes import LEAF, Forest


def approximate_contributions(model: Model, leaves: np.ndarray) -> np.ndarray:
    """From each row's leaf in each tree. The shape is that of `shap_values`, with the bias last."""
    forest, width = model.forest, model.schema.n_features + 1
    result = new_result((len(leaves), model.n_outputs, width))
    result[:, :, -1] = model.intercept
    reached = sparse.csr_array(
        (
            np.ones(leaves.size),
            (leaves + forest.starts[:-1]).ravel(),
            np.arange(len(leaves) + 1) * forest.n_trees,
        ),
        shape=(len(leaves), len(forest.nodes)),
    )
    result += (reached @ _credits(model)).toarray().reshape(result.shape)
    return result


def _credits(model: Model) -> sparse.csr_array:
    """(nodes, outputs * (features + 1)): what the path to each leaf adds to each contribution."""
    forest, width = model.forest, model.schema.n_features + 1
    feature, means = forest.nodes["feature"], _means(forest)
    splits = forest.splits()
    left = forest.left_children(splits)
    parents = np.full(len(feature), -1)
    parents[left] = parents[left + 1] = splits

    # All leaves climb towards their roots together. A root's own mean goes to the bias.
    leaves = np.flatnonzero(feature == LEAF)
    tree = forest.tree_of(leaves)
    first_columns = forest.outputs[tree] * width
    rows, columns, values = [leaves], [first_columns + width - 1], [means[forest.starts[tree]]]
    nodes = leaves
    while len(nodes):
        climbs = parents[nodes] >= 0
        nodes, leaves, first_columns = nodes[climbs], leaves[climbs], first_columns[climbs]
        rows.append(leaves)
        columns.append(first_columns + feature[parents[nodes]])
        values.append(means[nodes] - means[parents[nodes]])
        nodes = parents[nodes]
    entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))
    return sparse.csr_array(entries, shape=(len(feature), model.n_outputs * width))


def _means(forest: Forest) -> np.ndarray:
    means, covers = forest.nodes["value"].copy(), forest.nodes["cover"]
    for splits in reversed(forest.splits_by_depth()):
        left = forest.left_children(splits)
        total = covers[left] + covers[left + 1]
        # As in the exact values, a node that no training weight reached is shared evenly.
        share = np.divide(covers[left], total, out=np.full(len(left), 0.5), where=total > 0)
        means[splits] = share * means[left] + (1 - share) * means[left + 1]
    return means
