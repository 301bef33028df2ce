"""Small fits over every kind of input and every tree method: python -m tests.jit.scenarios

It prints a digest of each model's predictions. Every way to run the kernels must print the same:
as plain Python, with bounds checks, for a generic CPU, and through Numba's public API.

Under a log link it takes the margins, since the last bit of NumPy's `exp` depends on the platform.
"""

import hashlib
import sys

import numpy as np
import pandas as pd
from scipy import sparse

from xgb_numba import XGBRegressor

N_ROWS = 300


def _dense(rng, n_rows=N_ROWS):
    X = rng.normal(size=(n_rows, 5))
    y = np.abs(X[:, 0] * X[:, 1]) + (X[:, 2] > 0)
    X[:, 3] = rng.integers(3, size=n_rows)
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, y


def _fit(X, y, sample_weight=None, **params):
    model = XGBRegressor(**{"n_estimators": 2, "max_depth": 4} | params)
    return model.fit(X, y, sample_weight=sample_weight, eval_set=[(X[:40], y[:40])], verbose=False)


def dense(rng):
    X, y = _dense(rng)
    model = _fit(X, y)
    # Lanes may fuse a multiplication with an addition, so SHAP values agree only to rounding.
    contributions = model.get_booster().predict(X[:20], pred_contribs=True)
    many_rows = np.tile(X, (11, 1))  # enough to be predicted in vectors of bytes
    return model.predict(many_rows), model.predict(X[:1]), contributions.round(5) + 0


def fortran_float32_with_weights_and_sampling(rng):
    X, y = _dense(rng)
    X = np.asfortranarray(X, np.float32)
    sampling = {"subsample": 0.7, "colsample_bytree": 0.8, "colsample_bynode": 0.8}
    model = _fit(X, y, rng.uniform(1, 2, N_ROWS), objective="count:poisson", **sampling)
    return (model.predict(X, output_margin=True),)


def frame_with_categories(rng):
    X, y = _dense(rng)
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"])
    frame["few"] = pd.Categorical(rng.integers(3, size=N_ROWS))
    frame["many"] = pd.Categorical(np.arange(N_ROWS) % 20)
    frame["wide"] = pd.Categorical(np.arange(N_ROWS) % 280)
    y = y + np.arange(N_ROWS) % 20 % 3
    return (_fit(frame, y, grow_policy="lossguide", max_leaves=6).predict(frame),)


def sparse_matrix(rng):
    X = rng.normal(size=(N_ROWS, 40)) * (rng.random((N_ROWS, 40)) < 0.04)
    matrix = sparse.csr_array(X)
    return (_fit(matrix, X[:, :5].sum(axis=1)).predict(matrix),)


def exact(rng):
    X, y = _dense(rng, 2 * N_ROWS)
    return (_fit(X, y, tree_method="exact", monotone_constraints=(1, 0, 0, 0, 0)).predict(X),)


def approx(rng):
    X, y = _dense(rng)
    model = _fit(X, y, tree_method="approx", objective="reg:gamma", max_bin=16)
    return (model.predict(X, output_margin=True),)


def quantiles(rng):
    X, y = _dense(rng)
    return (_fit(X, y, objective="reg:quantileerror", quantile_alpha=[0.2, 0.9]).predict(X),)


SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (
        dense,
        fortran_float32_with_weights_and_sampling,
        frame_with_categories,
        sparse_matrix,
        exact,
        approx,
        quantiles,
    )
}


def report(name):
    results = SCENARIOS[name](np.random.default_rng(0))
    assert len(np.unique(results[0])) > 3, "The trees are too small to show anything."
    digest = hashlib.sha256(b"".join(result.tobytes() for result in results))
    return f"{name} {digest.hexdigest()[:16]}"


if __name__ == "__main__":
    for name in sys.argv[1:] or SCENARIOS:
        print(report(name), flush=True)
