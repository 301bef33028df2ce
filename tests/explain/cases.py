"""Hand-made forests, and Shapley values straight from their definition."""

import itertools
import math

import numpy as np

from xgb_numba.explain import shap_interactions, shap_values
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.model import Model
from xgb_numba.model.nodes import LEAF, NODE, Forest, Tree, pack_set, unpack_set
from xgb_numba.tables.read import read_like
from xgb_numba.tables.schema import Schema


def build_tree(spec):
    """From a leaf `(value, cover)` or a split `(feature, test, default_left, left, right)`.

    A test is a threshold, or a list of the codes that go right.
    """
    specs, rows, sets = [spec], [], []
    for part in specs:
        node = np.zeros((), NODE)
        if len(part) == 2:
            node["feature"], (node["value"], node["cover"]) = LEAF, part
        else:
            node["feature"], test, node["default_left"], *children = part
            node["left"] = len(specs)
            specs += children
            if isinstance(test, list):
                node["set_start"], node["set_words"] = len(sets), len(pack_set(test))
                sets += list(pack_set(test))
            else:
                node["threshold"] = node["threshold32"] = test
        rows.append(node)
    nodes = np.array(rows, NODE)
    for node in nodes[::-1]:
        if node["feature"] != LEAF:
            node["cover"] = nodes["cover"][node["left"] : node["left"] + 2].sum()
    return Tree(nodes, np.array(sets, np.int64))


def build_model(specs, schema, n_outputs=1, **fields):
    rounds = [[(index % n_outputs, build_tree(spec))] for index, spec in enumerate(specs)]
    intercept = np.arange(n_outputs) + 0.5
    params = {"objective": "reg:squarederror"}
    return Model(Forest.from_rounds(rounds), schema, intercept, params, **fields)


def floats(n_features):
    return Schema(("float",) * n_features)


def random_spec(rng, schema, depth):
    """Features repeat, tests contradict each other, and a fifth of the leaves have no cover."""
    if depth == 0 or rng.random() < 0.15:
        return rng.normal(), rng.exponential() * (rng.random() > 0.2)
    feature = rng.integers(schema.n_features)
    test = rng.choice([-np.inf, -1, -0.5, 0, 0.1, 1, 1.5])
    if schema.kinds[feature] == "category":
        test = np.flatnonzero(rng.random(schema.n_categories[feature]) < 0.5).tolist()
    return feature, test, rng.integers(2), *(random_spec(rng, schema, depth - 1) for _ in "lr")


def random_rows(rng, schema, n_rows):
    values = [-np.inf, -2, -1, -0.5, 0, 0.1, np.nextafter(0.1, 0), 1, 2, np.inf, np.nan]
    X = rng.choice(values, (n_rows, schema.n_features))
    for feature, count in schema.n_categories.items():
        X[:, feature] = rng.choice([*range(count), *[np.nan] * (count // 5)], n_rows)
    return X


def explain(model, X, pairs=False, threads=1):
    table = read_like(X, model.schema, missing=model.missing)
    with ThreadPool(threads) as pool:
        return (shap_interactions if pairs else shap_values)(model, table, pool)


def _expected(tree, row, known, index=0):
    node = tree.nodes[index]
    if node["feature"] == LEAF:
        return node["value"]
    left, value = node["left"], row[node["feature"]]
    if node["feature"] not in known:
        covers = tree.nodes["cover"][left : left + 2]
        sides = [_expected(tree, row, known, left + side) for side in (0, 1)]
        return np.dot(sides, covers / covers.sum() if covers.sum() else [0.5, 0.5])
    if np.isnan(value):
        right = not node["default_left"]
    elif node["set_words"]:
        right = value in unpack_set(node, tree.sets)
    else:
        right = value >= node["threshold"]
    return _expected(tree, row, known, left + right)


def brute_force(model, row):
    """The values and the interactions of one row, from every subset of the features."""
    n = model.schema.n_features
    subsets = [frozenset(s) for k in range(n + 1) for s in itertools.combinations(range(n), k)]
    worth = {known: model.intercept.copy() for known in subsets}
    for known, (index, output) in itertools.product(subsets, enumerate(model.forest.outputs)):
        worth[known][output] += _expected(model.forest.tree(index), row, known)
    values, pairs = np.zeros((model.n_outputs, n + 1)), np.zeros((model.n_outputs, n + 1, n + 1))
    values[:, n] = worth[frozenset()]
    for known in subsets:
        unknown = set(range(n)) - known
        for i in unknown:
            values[:, i] += (worth[known | {i}] - worth[known]) / (n * math.comb(n - 1, len(known)))
        for i, j in itertools.permutations(unknown, 2):
            both = worth[known | {i, j}] - worth[known | {i}] - worth[known | {j}] + worth[known]
            pairs[:, i, j] += both / (2 * (n - 1) * math.comb(n - 2, len(known)))
    pairs[:, range(n + 1), range(n + 1)] = values - pairs.sum(axis=2)
    return values, pairs
