"""Classification, survival, ranking, dart and vector leaves: python -m benchmarks.tasks

Each case fits 100 rounds of depth 6 at a rate of 0.1, here and in XGBoost. `--data` is a folder
that may hold the subfolders classification, survival and ranking, with Parquet tables whose labels
are `target`.
"""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xgboost

import xgb_numba
from benchmarks import tables
from benchmarks.timing import duration, interleave, print_header, print_machine, print_row, summary


class Case(NamedTuple):
    name: str
    X: Any
    fields: dict[str, np.ndarray]  # the arguments of a DMatrix that have a value for each row
    params: dict[str, Any]  # whose eval_metric is scored by XGBoost, for both libraries


def frame(path: Path) -> pd.DataFrame:
    table = pd.read_parquet(path)
    text = table.select_dtypes(exclude=["number", "bool"])
    return table.astype(dict.fromkeys(text, "category"))


def classes_of(name: str, X: Any, y: np.ndarray) -> Case:
    params = {"objective": "multi:softprob", "num_class": y.max() + 1, "eval_metric": "mlogloss"}
    binary = {"objective": "binary:logistic", "eval_metric": "logloss"}
    return Case(name, X, {"label": y}, params if y.max() > 1 else binary)


def grades(y: np.ndarray, count: int) -> np.ndarray:
    return np.digitize(y, np.quantile(y, np.arange(1, count) / count))


def classification(folder: Path, shapes: list[str]) -> Iterator[Case]:
    for path in sorted(folder.glob("classification/*.parquet")):
        X = frame(path)
        yield classes_of(path.stem, X, pd.factorize(X.pop("target"), sort=True)[0])
    for data in map(tables.generate, shapes):
        for count in (2, 7):
            yield classes_of(f"{data.name}, {count} classes", data.X, grades(data.y, count))


def survival_of(name: str, X: Any, times: np.ndarray, seen: np.ndarray) -> Iterator[Case]:
    cox = {"objective": "survival:cox", "eval_metric": "cox-nloglik"}
    yield Case(f"{name}, Cox", X, {"label": np.where(seen, times, -times)}, cox)
    bounds = {"label_lower_bound": times, "label_upper_bound": np.where(seen, times, np.inf)}
    for noise in ("normal", "logistic", "extreme"):
        aft = {"objective": "survival:aft", "eval_metric": "aft-nloglik"}
        yield Case(f"{name}, AFT {noise}", X, bounds, aft | {"aft_loss_distribution": noise})


def survival(folder: Path, shapes: list[str]) -> Iterator[Case]:
    for path in sorted(folder.glob("survival/*.parquet")):
        X = frame(path)
        times, seen = X.pop("target").to_numpy(float), X.pop("event").to_numpy(bool)
        yield from survival_of(path.stem, X, times, seen)
    for data in map(tables.generate, shapes):
        times = np.exp(data.y / 2)
        ends = np.random.default_rng(0).permutation(2 * times)
        yield from survival_of(data.name, data.X, np.minimum(times, ends), times < ends)


def ranking_of(name: str, X: Any, y: np.ndarray, queries: np.ndarray) -> Iterator[Case]:
    for kind, labels in (("ndcg", y), ("pairwise", y), ("map", y > np.median(y))):
        metric = "map@10" if kind == "map" else "ndcg@10"
        params = {"objective": f"rank:{kind}", "eval_metric": metric}
        yield Case(f"{name}, {kind}", X, {"label": 1.0 * labels, "qid": queries}, params)


def ranking(folder: Path, shapes: list[str]) -> Iterator[Case]:
    for path in sorted(folder.glob("ranking/*.parquet")):
        X = frame(path)
        y, queries = X.pop("target").to_numpy(), X.pop("qid").to_numpy()
        yield from ranking_of(path.stem, X.to_numpy(np.float32), y, queries)
    for data in map(tables.generate, shapes):
        yield from ranking_of(data.name, data.X, grades(data.y, 5), np.arange(len(data.y)) // 50)


def dart(folder: Path, shapes: list[str]) -> Iterator[Case]:
    real = (tables.load(path, False) for path in sorted(folder.glob("[bck]*.parquet")))
    for data in (*real, *map(tables.generate, shapes)):
        yield Case(data.name, data.X, {"label": data.y}, {"rate_drop": 0.1, "eval_metric": "rmse"})


def related_targets(X: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
    """Each is `y`, plus its own mixture of smooth functions of a few features, plus noise."""
    rng, smooth = np.random.default_rng(0), np.sin(np.nan_to_num(X[:, :8]))
    own = smooth @ rng.normal(size=(smooth.shape[1], count))
    return y[:, None] / y.std() + own + rng.normal(size=own.shape)


def vector_cases(folder: Path, shapes: list[str]) -> Iterator[Case]:
    for path in sorted(folder.glob("classification/*.parquet")):
        X = frame(path)
        y = pd.factorize(X.pop("target"), sort=True)[0]
        if y.max() > 1:
            yield classes_of(f"{path.stem}, {y.max() + 1} classes", X, y)
    for data in map(tables.generate, shapes):
        for count in (3, 10, 50):
            name, Y = f"{data.name}, {count}", related_targets(data.X, data.y, count)
            yield Case(f"{name} targets", data.X, {"label": Y}, {"eval_metric": "rmse"})
            yield classes_of(f"{name} classes", data.X, Y.argmax(axis=1))
            levels = (np.arange(1, count + 1) / (count + 1)).tolist()
            loss = {"objective": "reg:quantileerror", "eval_metric": "quantile"}
            params = loss | {"quantile_alpha": levels}
            yield Case(f"{name} quantiles", data.X, {"label": data.y}, params)


def vector(folder: Path, shapes: list[str]) -> Iterator[Case]:
    for case in vector_cases(folder, shapes):
        yield case._replace(params=case.params | {"multi_strategy": "multi_output_tree"})


TASKS: dict[str, Callable[[Path, list[str]], Iterator[Case]]] = {
    task.__name__: task for task in (classification, survival, ranking, dart, vector)
}


def compare(case: Case, options: argparse.Namespace) -> dict[str, float]:
    units = case.fields.get("qid", np.arange(case.X.shape[0]))
    is_test = (np.random.default_rng(0).random(units.max() + 1) < 0.2)[units]
    (X, fields), (X_test, test_fields) = (
        (case.X[rows], {name: values[rows] for name, values in case.fields.items()})
        for rows in (~is_test, is_test)
    )
    params, models = case.params | {"eta": 0.1, "nthread": options.threads}, {}

    def fit(library: Any, n_rounds: int = 100) -> None:
        models[library] = library.train(params, library.QuantileDMatrix(X, **fields), n_rounds)

    def score(library: Any) -> float:
        margins = models[library].inplace_predict(X_test, predict_type="margin")
        rows = xgboost.DMatrix(X_test, base_margin=margins, **test_fields)
        return float(xgboost.train(params, rows, 0).eval(rows).rpartition(":")[2])

    fit(xgb_numba, 2)  # This compiles whatever the case needs.
    libraries = {"ours": xgb_numba, "theirs": xgboost}
    fits = interleave({k: partial(fit, v) for k, v in libraries.items()}, budget=options.budget)
    jobs = {k: partial(models[v].inplace_predict, X[:250_000]) for k, v in libraries.items()}
    for _ in range(4):
        jobs["ours"]()
    predictions = interleave(jobs, budget=options.budget / 2)
    ratios = {
        "fit": fits["theirs"] / fits["ours"],
        "prediction": predictions["theirs"] / predictions["ours"],
        "test metric": score(xgb_numba) / score(xgboost),
    }
    cells = f"{ratios['fit']:.1f}", f"{ratios['prediction']:.1f}", f"{ratios['test metric']:.3f}"
    print_row(case.name, duration(fits["ours"]), *cells, case.params["eval_metric"])
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--shapes", nargs="*", default=["200kx30"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--budget", type=float, default=4, help="seconds before repeats stop")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_machine(options.threads)
    print_header("Table", "Our fit", "Fit", "Prediction", "Our metric over XGBoost's", "Metric")
    ratios = defaultdict(list)
    for case in TASKS[options.task](options.data, options.shapes):
        for name, ratio in compare(case, options).items():
            ratios[name].append(ratio)
    print(f"\n- fit: {summary(ratios['fit'])}\n- prediction: {summary(ratios['prediction'])}")
    print(f"- test metric: geometric mean {np.exp(np.log(ratios['test metric']).mean()):.3f}")


if __name__ == "__main__":
    main()
