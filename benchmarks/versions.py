"""This checkout against another: python -m benchmarks.versions OTHER_CHECKOUT

Each runs in a process of its own, and the two take turns. Each cell is how many times faster this
checkout is.
"""

import argparse
import json
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from benchmarks import tables
from benchmarks.timing import duration, interleave, print_header, print_machine, print_row, summary

_PREDICTED_ROWS, _WARMING_ROWS = 100_000, 500_000
_LABELS = {"count:poisson": tables.counts, "reg:logistic": lambda y: 1 / (1 + tables.positive(y))}

_state: dict[str, Any] = {}  # of each checkout's process


def use_checkout(path: Path) -> None:
    sys.path.insert(0, str(path))


def prepare(data: tables.Data, params: dict[str, Any]) -> None:
    from xgb_numba import XGBRegressor

    y = _LABELS[params["objective"]](data.y) if params.get("objective") in _LABELS else data.y
    _state.update(model=XGBRegressor(**params), X=data.X, y=y)
    XGBRegressor(**params | {"n_estimators": 2}).fit(data.X, y)  # This compiles the kernels.


def fit() -> None:
    _state["model"].fit(_state["X"], _state["y"])


def predict() -> None:
    _state["model"].predict(_state["X"][:_PREDICTED_ROWS])


def prepare_prediction() -> None:
    """A model plans its quickest routes only once it has predicted many rows."""
    for _ in range(_WARMING_ROWS // min(len(_state["y"]), _PREDICTED_ROWS)):
        predict()


def call(process: ProcessPoolExecutor, *task: Any) -> None:
    process.submit(*task).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    tables.add_arguments(parser, ["1kx5", "20kx10", "700kx37"])
    parser.add_argument("--params", type=json.loads, default={}, help="more parameters, as JSON")
    parser.add_argument("--budget", type=float, default=3, help="seconds before repeats stop")
    options = parser.parse_args()
    params = {"learning_rate": 0.1, "n_jobs": options.threads} | options.params
    checkouts = {"this": Path(__file__).parents[1], "other": options.other}
    processes = {
        name: ProcessPoolExecutor(1, get_context("spawn"), use_checkout, (path.resolve(),))
        for name, path in checkouts.items()
    }

    def median_times(task: Any, repeats: int) -> dict[str, float]:
        jobs = {name: partial(call, process, task) for name, process in processes.items()}
        return interleave(jobs, repeats, options.budget)

    print_machine(options.threads)
    print_header("table", "our fit", "fit", "predict")
    gains = []
    for data in tables.chosen(options):
        for process in processes.values():
            call(process, prepare, data, params)
        fits = median_times(fit, 9)
        for process in processes.values():
            call(process, prepare_prediction)
        predictions = median_times(predict, 21)
        gains.append([times["other"] / times["this"] for times in (fits, predictions)])
        print_row(data.name, duration(fits["this"]), *(f"{gain:.2f}" for gain in gains[-1]))
    for name, column in zip(("fit", "predict"), zip(*gains, strict=True), strict=True):
        print(f"- {name}: {summary(column)}")


if __name__ == "__main__":
    main()
