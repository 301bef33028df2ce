"""Stores tiny models of the installed XGBoost, with its predictions, in `xgboost-<version>.zip`.

Run it once under each version: `python tests/models/make_xgboost_models.py`.
"""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost

VERSION = tuple(int(part) for part in xgboost.__version__.split(".")[:2])
TYPES = ["float", "float", "c", "c"]


def table():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(80, 2)), rng.integers(0, [3, 70], (80, 2))])
    y = np.exp(X[:, 0] * X[:, 1] / 2) + (X[:, 2] == 1) + X[:, 3] % 3
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, y


def cases(X, y):
    """For each name: the parameters, and the arguments of the DMatrix."""
    plain = {"data": X, "label": y}
    two = {"data": X, "label": np.column_stack([y, -(X[:, 0].clip(-1, 1).round(1) ** 2)])}
    two["label"] = np.nan_to_num(two["label"])
    yield "poisson", {"objective": "count:poisson"}, plain
    yield "logistic", {"objective": "reg:logistic"}, {"data": X, "label": y / y.max()}
    yield "pruned", {"tree_method": "exact", "gamma": 4, "max_depth": 5}, plain
    yield "parallel", {"num_parallel_tree": 2, "subsample": 0.7}, two
    yield "dart", {"booster": "dart", "rate_drop": 0.5, "one_drop": 1}, plain
    yield "codes", {}, plain | {"feature_types": TYPES, "enable_categorical": True}
    if VERSION >= (2, 0):
        yield "quantiles", {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]}, plain
        yield "vector", {"multi_strategy": "multi_output_tree"}, two
    if VERSION >= (3, 1):
        frame = pd.DataFrame(X, columns=["a", "b", "word", "number"])
        codes = np.nan_to_num(X[:, 2:], nan=-1).astype(int)
        frame["word"] = pd.Categorical.from_codes(codes[:, 0], pd.Index(["z", "a", "mm"], object))
        frame["number"] = pd.Categorical.from_codes(codes[:, 1], np.arange(70) * 3 - 9)
        yield "labels", {}, {"data": frame, "label": y, "enable_categorical": True}


def main():
    X, y = table()
    path = Path(__file__).with_name(f"xgboost-{xgboost.__version__}.zip")
    margins = {}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, params, arguments in cases(X, y):
            matrix = xgboost.DMatrix(**arguments)
            params = {"tree_method": "hist", "max_depth": 3, "nthread": 1} | params
            booster = xgboost.train(params, matrix, 3)
            margins[name] = booster.predict(matrix, output_margin=True).tolist()
            for encoding in ("json", "ubj"):
                archive.writestr(f"{name}.{encoding}", bytes(booster.save_raw(encoding)))
        archive.writestr("expected", json.dumps({"X": X.tolist(), "margins": margins}))


if __name__ == "__main__":
    main()
