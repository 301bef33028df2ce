"""Error against time with no tuning: python -m benchmarks.auto --data FOLDER --chart auto.png

The folder has Parquet tables whose label is the column "target". Of each, 70% of the rows are
fitted, up to 16,000, and up to 30,000 others are tested. Every library has its defaults and one
thread. Errors and CPU times are shown over CatBoost's, so lower is better.
"""

import argparse
import itertools
import json
import pickle
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics

import xgb_numba
from benchmarks.timing import print_header, print_machine, print_row

OURS = {"normal": {}, "high": {"effort": "high"}, "portable": {"portable": True}}
PEERS = ["catboost", "xgboost", "lightgbm", "chimeraboost"]
# Our objective, CatBoost's, and the error.
LOSSES = {
    "rmse": ("reg:squarederror", "RMSE", metrics.root_mean_squared_error),
    "poisson": ("count:poisson", "Poisson", metrics.mean_poisson_deviance),
    "tweedie": (
        "reg:tweedie",
        "Tweedie:variance_power=1.5",
        lambda y, predicted: metrics.mean_tweedie_deviance(y, predicted, power=1.5),
    ),
    "logloss": (None, None, metrics.log_loss),
}

Result = dict[str, float]


def make(model: str, loss: str, categorical: list[str]) -> Any:
    kind = "Classifier" if loss == "logloss" else "Regressor"
    objective, catboost_loss, _ = LOSSES[loss]
    if model in OURS:
        return getattr(xgb_numba, f"XGBAuto{kind}")(objective=objective, n_jobs=1, **OURS[model])
    if model == "catboost":
        import catboost

        quiet = {"silent": True, "allow_writing_files": False}
        return getattr(catboost, f"CatBoost{kind}")(
            loss_function=catboost_loss, cat_features=categorical, thread_count=1, **quiet
        )
    if loss in ("poisson", "tweedie"):
        raise SystemExit(f"Under --loss {loss}, the only peer is catboost.")
    if model == "xgboost":
        import xgboost

        return getattr(xgboost, f"XGB{kind}")(enable_categorical=True, n_jobs=1)
    if model == "lightgbm":
        import lightgbm

        return getattr(lightgbm, f"LGBM{kind}")(n_jobs=1, verbose=-1)
    import chimeraboost

    return getattr(chimeraboost, f"ChimeraBoost{kind}")(
        cat_features=categorical, thread_count=1, random_state=0
    )


def read(path: Path, model: str, loss: str) -> tuple[pd.DataFrame, np.ndarray, list[str]]:
    X = pd.read_parquet(path)
    y = X.pop("target")
    categorical = list(X.select_dtypes(exclude=["number", "bool"]))
    for name in categorical:
        if model in ("catboost", "chimeraboost"):  # CatBoost refuses a missing category.
            X[name] = X[name].astype(object).fillna("missing").astype(str)
        elif model not in OURS:
            X[name] = X[name].astype("category")
    labels = pd.factorize(y, sort=True)[0] if loss == "logloss" else y.to_numpy(np.float64)
    return X, labels, categorical


def timed(function: Any, *arguments: Any, **keywords: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*arguments, **keywords), time.process_time() - start


def measure(path: Path, model: str, split: int, options: argparse.Namespace) -> Result:
    X, y, categorical = read(path, model, options.loss)
    order = np.random.default_rng(split).permutation(len(y))
    n_fitted = min(int(0.7 * len(y)), options.max_rows)
    fitted, tested = order[:n_fitted], order[n_fitted : n_fitted + 30_000]
    estimator, fit_time = timed(
        make(model, options.loss, categorical).fit, X.iloc[fitted], y[fitted]
    )

    X, y = X.iloc[tested], y[tested]
    predict = estimator.predict_proba if options.loss == "logloss" else estimator.predict
    threads = {"thread_count": 1} if model == "catboost" else {}
    if model in OURS:  # These plan their route through the trees once, after 3,000 rows.
        predict(X.iloc[np.arange(3001) % len(X)])
    predicted, predict_time = timed(predict, X, **threads)
    result = {
        "error": float(LOSSES[options.loss][2](y, predicted)),
        "fit": fit_time,
        "predict": predict_time,
        "size": len(pickle.dumps(estimator)),
    }
    if model in OURS and options.loss == "rmse" and len(y) >= 2000:
        result |= interval_figures(estimator.predict_interval(X), y, predicted)
    return result


def interval_figures(intervals: np.ndarray, y: np.ndarray, predicted: np.ndarray) -> Result:
    """The width is over that of the constant interval that covers as many of the test rows."""
    low, high = intervals.T
    coverage = float(np.mean((low <= y) & (y <= high)))
    constant = 2 * np.quantile(np.abs(y - predicted), coverage)
    return {"coverage": coverage, "width": float(np.mean(high - low) / constant)}


def warm_up(model: str, loss: str) -> None:
    """A first fit compiles or loads code, which is not what is being timed."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((400, 3)), columns=["a", "b", "c"]).assign(d=list("wxyz") * 100)
    if model in OURS or model == "chimeraboost":
        for n_classes in (2, 3):
            make(model, loss, ["d"]).fit(X, (X.a * n_classes).astype(int)).predict(X)


def collect(options: argparse.Namespace) -> dict[str, dict[str, Result]]:
    """The results by model, and then by table and split."""
    cache = (
        json.loads(options.cache.read_text()) if options.cache and options.cache.exists() else {}
    )
    paths = sorted(options.data.glob("*.parquet"))
    paths = [path for path in paths if path.stem in (options.only or [path.stem])]
    paths = [path for path in paths if path.stem not in options.without]
    results: dict[str, dict[str, Result]] = {}
    for model in dict.fromkeys(["catboost", *options.models]):
        results[model], is_warm = {}, False
        for path, split in itertools.product(paths, options.splits):
            key = f"{model} {path.stem} {split} {options.loss} {options.max_rows}"
            if key not in cache:
                if not is_warm:
                    warm_up(model, options.loss)
                cache[key], is_warm = measure(path, model, split, options), True
                if options.cache:
                    options.cache.write_text(json.dumps(cache, indent=1))
            results[model][f"{path.stem}, split {split}"] = cache[key]
    return results


def ratios(results: dict[str, dict[str, Result]], model: str, figure: str) -> list[float]:
    return [own[figure] / results["catboost"][case][figure] for case, own in results[model].items()]


def print_results(results: dict[str, dict[str, Result]], models: list[str]) -> None:
    print_header("error over CatBoost's", *models)
    errors = {model: ratios(results, model, "error") for model in models}
    for index, case in enumerate(results["catboost"]):
        print_row(case, *(f"{errors[model][index]:.3f}" for model in models))
    print()
    print_header("model", "error", "median", "worst", "wins", "fit", "predict", "median MB")
    for model, own in errors.items():
        times = [
            statistics.geometric_mean(ratios(results, model, each)) for each in ("fit", "predict")
        ]
        size = statistics.median(result["size"] for result in results[model].values())
        print_row(
            model,
            *(f"{pool(own):.3f}" for pool in (statistics.geometric_mean, statistics.median, max)),
            f"{sum(error < 1 for error in own)} of {len(own)}",
            *(f"{ratio:.2f}" for ratio in times),
            f"{size / 1e6:.1f}",
        )
    for model in models:
        if measured := [result for result in results[model].values() if "coverage" in result]:
            coverages = [result["coverage"] for result in measured]
            width = statistics.geometric_mean(result["width"] for result in measured)
            print(
                f"{model}: 90% intervals cover {min(coverages):.1%} to {max(coverages):.1%}, and "
                f"{sum(abs(each - 0.9) <= 0.015 for each in coverages)} of {len(coverages)} are "
                f"within 1.5 points. They have {width:.2f} of a constant interval's width."
            )


def draw(results: dict[str, dict[str, Result]], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, axis = plt.subplots(figsize=(7, 4), layout="constrained")
    for model in results:
        point = [
            statistics.geometric_mean(ratios(results, model, each)) for each in ("fit", "error")
        ]
        axis.scatter(*point, color="C3" if model in OURS else "C0")
        label = f"XGBAuto, {model}" if model in OURS else model
        axis.annotate(label, point, xytext=(6, 4), textcoords="offset points")
    axis.set(xscale="log", xlabel="fit time over CatBoost's", ylabel="test error over CatBoost's")
    axis.margins(0.2, 0.1)
    axis.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of tables")
    parser.add_argument("--only", nargs="+", help="the names of the tables to use")
    parser.add_argument("--without", nargs="+", default=[], help="the names of tables to skip")
    default_models = [*OURS, "xgboost", "lightgbm"]
    parser.add_argument("--models", nargs="+", choices=[*OURS, *PEERS], default=default_models)
    parser.add_argument("--loss", choices=LOSSES, default="rmse", help="logloss is for classes")
    parser.add_argument(
        "--splits", nargs="+", type=int, default=[0], help="the seeds of the splits"
    )
    parser.add_argument("--max-rows", type=int, default=16_000, help="the most rows to fit")
    parser.add_argument(
        "--cache", type=Path, help="a JSON file of results, which are not run again"
    )
    parser.add_argument("--chart", type=Path, help="where to save the chart")
    options = parser.parse_args()
    print_machine(1)
    results = collect(options)
    print_results(results, options.models)
    if options.chart:
        draw(results, options.chart)


if __name__ == "__main__":
    main()
