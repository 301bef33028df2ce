"""Iterators and tables that the tests of batches share."""

import itertools

import numpy as np

import xgb_numba as xgb

MATRICES = [xgb.DMatrix, xgb.QuantileDMatrix, xgb.ExtMemQuantileDMatrix]


class Listed(xgb.DataIter):
    """Gives each dict of a list to `input_data`, and counts its passes."""

    def __init__(self, batches, **options):
        super().__init__(**options)
        self.batches, self.n_passes = batches, 0

    def reset(self):
        self.position = 0

    def next(self, input_data):
        self.n_passes += self.position == 0
        if self.position == len(self.batches):
            return False
        input_data(**self.batches[self.position])
        self.position += 1
        return True


def cut(whole, cuts=(100, 101, 350), **options):
    """An iterator over the arguments of a DMatrix, cut before these rows."""
    spans = itertools.pairwise([0, *cuts, None])
    batches = [{name: rows[start:stop] for name, rows in whole.items()} for start, stop in spans]
    return Listed(batches, **options)


def numbers(n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=n_rows)
    X[rng.random(X.shape) < 0.1] = np.nan
    return {"data": X, "label": y}


def model_of(dtrain, params=None, **options):
    """The whole model, as the bytes of its file."""
    return xgb.train(params or {}, dtrain, 4, **options).save_raw("json")
