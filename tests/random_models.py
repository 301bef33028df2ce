"""Random models that use every field of the node table, made without the trainer."""

import numpy as np

from xgb_numba.model.model import Model
from xgb_numba.model.nodes import LEAF, NODE, Forest, Tree, pack_set
from xgb_numba.tables.schema import Schema

SCHEMA = Schema(
    kinds=("float", "category", "category", "int"),
    names=("a[0]<1", "wörd", "number", 'tab\t"quote"'),
    n_categories={1: 5, 2: 70},
    labels={1: ("z", "é", "a", "中文", "ab"), 2: tuple(range(200, -10, -3))},
)


def random_tree(rng, schema, n_splits):
    nodes = np.zeros(2 * n_splits + 1, NODE)
    nodes["feature"] = LEAF
    for name in ("value", "weight"):
        nodes[name] = rng.normal(size=len(nodes)) / 4
    nodes["cover"] = rng.uniform(1, 9, len(nodes))
    leaves, words = [0], []
    for left in range(1, len(nodes), 2):
        node = nodes[leaves.pop(rng.integers(len(leaves)))]
        leaves += [left, left + 1]
        node["feature"] = feature = rng.integers(schema.n_features)
        node["left"], node["gain"], node["default_left"] = left, rng.random(), rng.integers(2)
        if feature in schema.n_categories:
            share = rng.choice([0, 0.3, 0.6])
            members = pack_set(np.flatnonzero(rng.random(schema.n_categories[feature]) < share))
            node["set_start"], node["set_words"] = len(words), len(members)
            words.extend(members)
        else:
            node["threshold32"] = node["threshold"] = (
                rng.normal() if rng.random() < 0.9 else -np.inf
            )
    return Tree(nodes, np.array(words, np.int64))


def random_model(seed=0, schema=SCHEMA, n_rounds=3, n_outputs=1, n_splits=7, params=None):
    rng = np.random.default_rng(seed)
    rounds = [
        [(output, random_tree(rng, schema, n_splits)) for output in range(n_outputs)]
        for _ in range(n_rounds)
    ]
    params = {"objective": "reg:squarederror"} | (params or {})
    return Model(Forest.from_rounds(rounds), schema, rng.normal(size=n_outputs), params)


def random_rows(schema, n_rows=60, seed=0):
    """Numbers and category codes, a tenth of them missing."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, schema.n_features))
    for feature, count in schema.n_categories.items():
        X[:, feature] = rng.integers(count, size=n_rows)
    X[rng.random(X.shape) < 0.1] = np.nan
    return X
