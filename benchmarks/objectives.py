"""Each objective's test loss and fit time beside XGBoost's: python -m benchmarks.objectives

Losses are ours over the peer's, and times are the peer's over ours. Each is a geometric mean over
the tables whose labels the objective accepts.
"""

import argparse
import itertools
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics

from benchmarks import tables
from benchmarks.libraries import OURS, make
from benchmarks.timing import print_header, print_machine, print_row

LEVELS = np.array([0.1, 0.5, 0.9])


def squared_log(y: np.ndarray, p: np.ndarray) -> float:
    return metrics.root_mean_squared_log_error(y, np.maximum(p, 0))


def pseudo_huber(y: np.ndarray, p: np.ndarray) -> float:
    return np.mean(np.hypot(1, y - p) - 1)


def tilted(y: np.ndarray, p: np.ndarray, levels: Any, power: int) -> float:
    """The pinball loss for a power of 1, and the expectile loss for 2."""
    shortfall = y[:, None] - p.reshape(len(y), -1)
    return np.mean(np.where(shortfall > 0, levels, 1 - levels) * np.abs(shortfall) ** power)


def not_negative(y: np.ndarray) -> np.ndarray | None:
    return y if y.min() >= 0 else None


class Case(NamedTuple):
    objective: str
    loss: Callable[[np.ndarray, np.ndarray], float]
    # The labels to fit, or None to skip the table. Some are scaled so that XGBoost converges.
    labels: Callable[[np.ndarray], np.ndarray | None] = np.asarray
    params: dict[str, Any] | None = None
    in_lightgbm: dict[str, Any] | None = None


def at_levels(name: str, levels: Any, power: int) -> Case:
    is_in_lightgbm = name == "quantile" and np.ndim(levels) == 0
    return Case(
        f"reg:{name}error",
        partial(tilted, levels=levels, power=power),
        params={f"{name}_alpha": levels},
        in_lightgbm={"objective": "quantile", "alpha": levels} if is_in_lightgbm else None,
    )


CASES = [
    Case("reg:squarederror", metrics.root_mean_squared_error),
    Case("reg:squaredlogerror", squared_log, lambda y: not_negative(y / y.std())),
    Case("reg:logistic", metrics.root_mean_squared_error, lambda y: (y - y.min()) / np.ptp(y)),
    Case("reg:pseudohubererror", pseudo_huber, lambda y: (y - np.median(y)) / y.std()),
    Case("reg:absoluteerror", metrics.mean_absolute_error, in_lightgbm={"objective": "l1"}),
    *(at_levels("quantile", levels, 1) for levels in (0.1, 0.9, LEVELS)),
    *(at_levels("expectile", levels, 2) for levels in (0.9, LEVELS)),
    Case("count:poisson", metrics.mean_poisson_deviance, not_negative),
    Case("reg:gamma", metrics.mean_gamma_deviance, lambda y: y if y.min() > 0 else None),
    Case("reg:tweedie", partial(metrics.mean_tweedie_deviance, power=1.5), not_negative),
]


def run(
    library: str, case: Case, data: tables.Data, split: int, options: Any
) -> tuple[float, float]:
    """The test loss, and the seconds that the fit took."""
    training, test = data.split(split)
    params = {"objective": case.objective, **(case.params or {})}
    model = make(library, data.X, options.threads).set_params(learning_rate=options.rate)
    model.set_params(**(case.in_lightgbm if library == "lightgbm" else params))
    rows = np.random.default_rng(0).permutation(len(training.y))[: options.rows]
    X, y = training.X[rows], training.y[rows]
    if library == OURS:  # This compiles whatever the table needs.
        model.set_params(n_estimators=2).fit(X, y).set_params(n_estimators=100)
    start = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    return case.loss(test.y, model.predict(test.X).astype(np.float64)), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tables.add_arguments(parser, [])
    parser.add_argument("--rate", type=float, default=0.1)
    parser.add_argument("--rows", type=int, default=20_000, help="the most to fit of a table")
    parser.add_argument("--objective", default="", help="only those whose name holds this")
    parser.add_argument("--splits", type=int, default=1, help="random ones, of each table")
    options = parser.parse_args()
    print_machine(options.threads)
    print_header("Objective", "Tables", "Loss over XGBoost's", "over LightGBM's", "Times faster")
    all_data = list(tables.chosen(options))
    for case in CASES:
        if options.objective not in case.objective:
            continue
        ratios = defaultdict(list)
        for data, split in itertools.product(all_data, range(options.splits)):
            if (y := case.labels(data.y)) is None:
                continue
            loss, seconds = run(OURS, case, data._replace(y=y), split, options)
            their_loss, their_seconds = run("xgboost", case, data._replace(y=y), split, options)
            ratios["xgboost"].append(loss / their_loss)
            ratios["speed"].append(their_seconds / seconds)
            if case.in_lightgbm:
                ratios["lightgbm"].append(loss / run("lightgbm", case, data, split, options)[0])
        means = {name: statistics.geometric_mean(values) for name, values in ratios.items()}
        print_row(
            f"`{case.objective}`" + "".join(f" at {at}" for at in (case.params or {}).values()),
            len(ratios["speed"]) // options.splits,
            f"{means['xgboost']:.3f}",
            f"{means['lightgbm']:.3f}" if case.in_lightgbm else "",
            f"{means['speed']:.1f}",
        )


if __name__ == "__main__":
    main()
