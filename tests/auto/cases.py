"""Small tables whose labels reward derived columns, and models that several tests share."""

import functools

import numpy as np
import pandas as pd

from xgb_numba import XGBAutoClassifier, XGBAutoRegressor


def frame(n_rows=600, seed=0):
    """The label needs a product, a slope, a category's mean and a pair of categories."""
    rng = np.random.default_rng(seed)
    shop, day, shift = rng.integers(30, size=n_rows), *rng.integers(4, size=(2, n_rows))
    X = pd.DataFrame(
        {
            "width": rng.uniform(1, 3, n_rows),
            "depth": rng.uniform(1, 3, n_rows),
            "age": rng.normal(size=n_rows),
            "shop": [f"shop {code}" for code in shop],
            "day": np.array(["mon", "tue", "wed", "thu"])[day],
            "shift": np.array(["a", "b", "c", "d"])[shift],
        }
    )
    y = X.width * X.depth + X.age + np.sin(shop) + 2 * (day == shift)
    y += rng.normal(size=n_rows) / 5
    X.loc[rng.random(n_rows) < 0.03, "age"] = np.nan
    X.loc[rng.random(n_rows) < 0.03, "shop"] = None
    return X, y.to_numpy()


def awkward_rows():
    """With a category that training never saw, and values far outside its range."""
    X, _ = frame(60, seed=1)
    X.loc[0, "shop"], X.loc[1, "day"] = "new", None
    X.loc[2, "width"], X.loc[3, "depth"], X.loc[4, "age"] = np.nan, np.inf, -1e30
    X.loc[5, ["width", "depth"]] = 0.0
    return X


def numbers(n_rows=300, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, X[:, 0] - X[:, 1] + rng.normal(size=n_rows) / 2


def three_classes(y):
    return np.array(["low", "middle", "top"])[np.digitize(y, [3.5, 5.5])]


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@functools.cache
def regressor(portable=False):
    return XGBAutoRegressor(portable=portable, cv=2, n_jobs=1).fit(*frame())


@functools.cache
def classifier(portable=False):
    X, y = frame()
    return XGBAutoClassifier(portable=portable, cv=2, n_jobs=1).fit(X, three_classes(y))
