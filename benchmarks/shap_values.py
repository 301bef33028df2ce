"""SHAP values against XGBoost, on the same model: python -m benchmarks.shap_values

Each side starts from a NumPy array, and calls `Booster.predict`.
"""

import argparse
from functools import partial

import numpy as np
import xgboost

import xgb_numba
from benchmarks.timing import duration, interleave, print_header, print_machine, print_row

# The option of `predict`, the depth and the rows.
CASES = [
    ("pred_contribs", 6, 10_000),
    ("pred_contribs", 12, 500),
    ("pred_contribs", 6, 1),
    ("pred_interactions", 6, 1_000),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    threads = parser.parse_args().threads
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 20)).astype(np.float32)
    y = X @ rng.normal(size=20) + 2 * X[:, 0] * X[:, 1] + rng.normal(size=len(X))
    X[rng.random(X.shape) < 0.02] = np.nan

    def theirs(booster, rows, **option):
        return booster.predict(xgboost.DMatrix(rows, nthread=threads), **option)

    print_machine(threads)
    print_header("option", "depth", "rows", "ours", "times faster", "difference over y's sd")
    for option, depth, n_rows in CASES:
        params = {"max_depth": depth, "learning_rate": 0.1, "nthread": threads}
        booster = xgboost.train(params, xgboost.DMatrix(X, y), 100)
        loaded = xgb_numba.Booster({"nthread": threads}, model_file=booster.save_raw())
        jobs = {
            "ours": partial(loaded.predict, X[:n_rows], **{option: True}),
            "theirs": partial(theirs, booster, X[:n_rows], **{option: True}),
        }
        error = np.abs(jobs["ours"]() - jobs["theirs"]()).max() / y.std()
        times = interleave(jobs, repeats=3, calls=100 if n_rows == 1 else 1)
        ratio = f"{times['theirs'] / times['ours']:.1f}"
        print_row(option, depth, f"{n_rows:,}", duration(times["ours"]), ratio, f"{error:.0e}")


if __name__ == "__main__":
    main()
