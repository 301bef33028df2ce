"""SHAP values against XGBoost, on the same model: python benchmarks/shap_values.py

The two sides take turns, so that a busy machine slows both, and a figure is the median ratio of
those pairs. Each side starts from a NumPy array. Compilation is timed apart.
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xgboost

from xgb_numba.booster.explain import shap_interactions, shap_values
from xgb_numba.booster.files import decode
from xgb_numba.booster.model import Model
from xgb_numba.data.read import read_like
from xgb_numba.runtime.team import Team


class Case(NamedTuple):
    name: str
    depth: int
    n_rows: int
    pairs: bool = False
    turns: int = 3


CASES = [
    Case("values", 6, 10_000),
    Case("values", 12, 500),
    Case("values", 6, 1, turns=200),
    Case("interactions", 6, 1_000, pairs=True),
]


@functools.cache
def table() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 20)).astype(np.float32)
    y = X @ rng.normal(size=20) + 2 * X[:, 0] * X[:, 1] + rng.normal(size=len(X))
    X[rng.random(X.shape) < 0.02] = np.nan
    return X, y


@functools.cache
def fitted(depth: int, threads: int) -> tuple[xgboost.Booster, Model]:
    params = {"max_depth": depth, "learning_rate": 0.1, "nthread": threads}
    booster = xgboost.train(params, xgboost.DMatrix(*table(), nthread=threads), 100)
    return booster, decode(booster.save_raw())


def ours(model: Model, X: np.ndarray, pairs: bool, threads: int) -> np.ndarray:
    with Team(threads) as team:
        explain = shap_interactions if pairs else shap_values
        return explain(model, read_like(X, model.schema), team)[:, 0]


def theirs(booster: xgboost.Booster, X: np.ndarray, pairs: bool, threads: int) -> np.ndarray:
    matrix = xgboost.DMatrix(X, nthread=threads)
    return booster.predict(matrix, pred_contribs=not pairs, pred_interactions=pairs)


def timed(function: Callable[..., np.ndarray], *args: object) -> tuple[float, np.ndarray]:
    start = time.perf_counter()
    result = function(*args)
    return time.perf_counter() - start, result


def report(case: Case, threads: int) -> None:
    booster, model = fitted(case.depth, threads)
    X = table()[0][: case.n_rows]
    times = []
    for _ in range(case.turns):
        our_time, our_values = timed(ours, model, X, case.pairs, threads)
        their_time, their_values = timed(theirs, booster, X, case.pairs, threads)
        times.append((our_time, their_time))
    error = np.abs(our_values - their_values).max() / table()[1].std()
    if not error < 1e-4:
        raise SystemExit(f"{case}: the values differ by {error:.1e} of y's standard deviation")
    our_ms, their_ms = 1e3 * np.median(times, axis=0)
    ratio = statistics.median(their_time / our_time for our_time, their_time in times)
    print(
        f"| {case.name} | {case.depth} | {case.n_rows:,} | {their_ms:,.2f} | {our_ms:,.2f} "
        f"| {ratio:.1f} | {error:.0e} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--case", type=int, choices=range(len(CASES)), help="run only this row")
    options = parser.parse_args()
    first_call, _ = timed(
        ours, fitted(6, options.threads)[1], table()[0][:500], False, options.threads
    )
    print(f"XGBoost {xgboost.__version__}, 100 trees, {options.threads} threads")
    print(f"First call, which compiles or loads the cache: {first_call:.2f} s\n")
    print("| SHAP | depth | rows | XGBoost, ms | xgb_numba, ms | times faster | difference |")
    print("|---|---|---|---|---|---|---|")
    for case in CASES if options.case is None else [CASES[options.case]]:
        report(case, options.threads)


if __name__ == "__main__":
    main()
