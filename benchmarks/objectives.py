"""Each objective's test loss beside XGBoost's: `python -m benchmarks.objectives FOLDER`.

The folder holds Parquet tables whose labels are the column `target`. Those named below are used.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xgboost
from sklearn import metrics
from sklearn.model_selection import ShuffleSplit

import xgb_numba

SETTINGS = {"n_estimators": 100, "max_depth": 6, "learning_rate": 0.1}
LEVELS = np.array([0.1, 0.5, 0.9])
POSITIVE = ("bike_hourly", "king_county")


def squared_log(y: np.ndarray, p: np.ndarray) -> float:
    return metrics.root_mean_squared_log_error(y, np.maximum(p, 0))


def pseudo_huber(y: np.ndarray, p: np.ndarray, slope: float = 1.0) -> float:
    return np.mean(slope * np.hypot(slope, y - p) - slope**2)


def tilted(y: np.ndarray, p: np.ndarray, levels: Any, power: int) -> float:
    """The pinball loss for a power of 1, and the expectile loss for 2."""
    shortfall = y[:, None] - p.reshape(len(y), -1)
    return np.mean(np.where(shortfall > 0, levels, 1 - levels) * np.abs(shortfall) ** power)


class Case(NamedTuple):
    objective: str
    loss: Callable[[np.ndarray, np.ndarray], float]
    tables: tuple[str, ...]
    params: dict[str, Any] | None = None
    labels: str = "y"  # or "y / max", or "y / sd"


CASES = [
    Case("reg:squarederror", metrics.root_mean_squared_error, POSITIVE),
    Case("reg:squaredlogerror", squared_log, POSITIVE),
    Case("reg:squaredlogerror", squared_log, POSITIVE, labels="y / sd"),
    Case("reg:logistic", metrics.root_mean_squared_error, POSITIVE, labels="y / max"),
    Case("reg:pseudohubererror", pseudo_huber, POSITIVE),
    Case("reg:pseudohubererror", pseudo_huber, POSITIVE, labels="y / sd"),
    Case("reg:absoluteerror", metrics.mean_absolute_error, POSITIVE),
    *(
        Case(f"reg:{name}error", partial(tilted, levels=at, power=power), POSITIVE, {key: at})
        for name, key, power in (
            ("quantile", "quantile_alpha", 1),
            ("expectile", "expectile_alpha", 2),
        )
        for at in (0.9, LEVELS)
    ),
    Case("count:poisson", metrics.mean_poisson_deviance, ("insurance_counts", "bike_hourly")),
    Case("reg:gamma", metrics.mean_gamma_deviance, POSITIVE),
    Case(
        "reg:tweedie",
        partial(metrics.mean_tweedie_deviance, power=1.5),
        ("insurance_amounts", "bike_hourly"),
    ),
]


def read(path: Path, labels: str, as_codes: bool) -> tuple[pd.DataFrame, np.ndarray, Any]:
    X = pd.read_parquet(path)
    y = X.pop("target").to_numpy(np.float64)
    exposure = X.pop("exposure").to_numpy() if "exposure" in X else None
    for name in X.select_dtypes(exclude="number"):
        column = X[name].astype("category")
        X[name] = column.cat.codes if as_codes else column
    return X, y / {"y": 1, "y / max": y.max(), "y / sd": y.std()}[labels], exposure


def mean_loss(library: Any, case: Case, table: Any, n_splits: int, n_jobs: int) -> float:
    X, y, exposure = table
    params = {**SETTINGS, **(case.params or {}), "objective": case.objective, "n_jobs": n_jobs}
    losses = []
    for train, test in ShuffleSplit(n_splits, test_size=0.2, random_state=0).split(X):
        margins = [None, None]
        if exposure is not None:  # an offset, at the training rows' rate
            offset = np.log(exposure * y[train].sum() / exposure[train].sum())
            margins = [offset[train], offset[test]]
        model = library.XGBRegressor(**params).fit(X.iloc[train], y[train], base_margin=margins[0])
        predictions = model.predict(X.iloc[test], base_margin=margins[1])
        losses.append(case.loss(y[test], predictions.astype(np.float64)))
    return float(np.mean(losses))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", default="", help="objectives whose name holds this")
    parser.add_argument("--categories", action="store_true", help="in place of numeric codes")
    args = parser.parse_args()
    print("| Objective | Table | Labels | XGBoost | xgb_numba | Ratio |\n" + "|---" * 6 + "|")
    for case in CASES:
        for name in case.tables:
            path = args.folder / f"{name}.parquet"
            if args.only not in case.objective or not path.exists():
                continue
            table = read(path, case.labels, as_codes=not args.categories)
            theirs, ours = (
                mean_loss(library, case, table, args.splits, args.threads)
                for library in (xgboost, xgb_numba)
            )
            levels = "".join(f" at {at}" for at in (case.params or {}).values())
            print(
                f"| `{case.objective}`{levels} | {name} | {case.labels} "
                f"| {theirs:.5g} | {ours:.5g} | {ours / theirs:.3f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
