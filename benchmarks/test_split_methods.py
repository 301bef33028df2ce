"""Exact against approximate splits, as rows and features grow: pytest benchmarks

Hessians vary, as under Poisson loss, so that `approx` has to sketch again for every tree.
"""

import numpy as np
import pytest

from benchmarks.tables import generate
from xgb_numba import XGBRegressor
from xgb_numba.boosting.local import LocalSource, read_part
from xgb_numba.boosting.trainer import Trainer
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.parameters import resolve
from xgb_numba.tables.read import read_training

pytestmark = [
    pytest.mark.parametrize("method", ["exact", "approx", "hist"]),
    pytest.mark.parametrize("shape", ["1kx10", "10kx10", "100kx10", "10kx30", "10kx100"]),
]


def counts(shape):
    _, X, y = generate(shape)
    return X, np.random.default_rng(0).poisson(np.exp(y / y.std())).astype(float)


def test_one_split_search(benchmark, shape, method):
    """One round of one split, on columns that are already sorted or binned."""
    benchmark.group = f"one split, {shape}"
    X, y = counts(shape)
    settings = resolve({"objective": "count:poisson", "tree_method": method, "max_depth": 1})
    with ThreadPool(1) as pool:
        part = read_part(read_training(X), y, None, None, settings)
        trainer = Trainer(LocalSource(part, [], pool), settings, pool)
        trainer.boost(1.0)  # compiles, and makes the hessians differ
        [(_, tree)] = benchmark(trainer.boost, 0.0)
    assert len(tree.nodes) == 3
    assert tree.nodes["gain"][0] > 0


def test_whole_fit(benchmark, shape, method):
    benchmark.group = f"100 trees, {shape}"
    X, y = counts(shape)
    model = XGBRegressor(objective="count:poisson", tree_method=method, learning_rate=0.1)
    benchmark.pedantic(model.fit, (X, y), rounds=3, warmup_rounds=1)
    benchmark.extra_info["training R2"] = model.score(X, y)
    assert benchmark.extra_info["training R2"] > 0.6
