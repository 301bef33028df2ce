"""Times fitting and prediction against XGBoost and its peers: python -m benchmarks.compare

Each cell is how many times faster xgb_numba is, with that library's test RMSE over ours in
brackets. Binning and sorting are included; compilation is not.
"""

import argparse
from collections import defaultdict
from functools import partial

import numpy as np

from benchmarks import tables
from benchmarks.libraries import OURS, PEERS, make, prepared
from benchmarks.timing import duration, interleave, print_header, print_machine, print_row, summary

_MAX_PREDICTED_ROWS = 250_000


def compare(data: tables.Data, depth: int, options: argparse.Namespace) -> dict[str, float]:
    names, threads = [OURS, *options.peers], options.threads
    labels = tables.counts if options.poisson else np.asarray
    loss = {"objective": "count:poisson"} if options.poisson else {}
    training, test = data.split()
    if data.name in options.shapes:  # the named shape is what is fitted
        training, test = data, tables.generate(f"20kx{data.name.partition('x')[2]}", seed=1)
    training, test = (part._replace(y=labels(part.y)) for part in (training, test))
    models = {
        name: make(name, data.X, threads, depth, options.method, options.trees) for name in names
    }
    for model in models.values():
        model.set_params(**loss)
    rows = {name: prepared(name, training.X) for name in names}
    warm = make(OURS, data.X, threads, depth, options.method, trees=2).set_params(**loss)
    warm.fit(training.X[:300_000], training.y[:300_000])

    jobs = {name: partial(models[name].fit, rows[name], training.y) for name in names}
    fit = interleave(jobs, options.repeats, options.budget)
    errors = {
        name: np.sqrt(np.mean((model.predict(prepared(name, test.X)) - test.y) ** 2))
        for name, model in models.items()
    }
    for size in (*[_MAX_PREDICTED_ROWS] * 4, 1):  # compiles what repeated calls need
        models[OURS].predict(rows[OURS][:size])
    batch, one = (
        interleave(
            {n: partial(models[n].predict, rows[n][:size]) for n in (OURS, "xgboost")},
            repeats=7,
            budget=options.budget / 2,
            calls=100 if size == 1 else max(200_000 // len(training.y), 1),
        )
        for size in (_MAX_PREDICTED_ROWS, 1)
    )
    ratios = {name: fit[name] / fit[OURS] for name in options.peers}
    cells = [f"{ratios[name]:.1f} ({errors[name] / errors[OURS]:.3f})" for name in options.peers]
    ratios["fastest peer"] = min(ratios.values())
    ratios["batch prediction"] = batch["xgboost"] / batch[OURS]
    ratios["one-row prediction"] = one["xgboost"] / one[OURS]
    predictions = (f"{ratios[name]:.1f}" for name in ("batch prediction", "one-row prediction"))
    print_row(data.name, depth, duration(fit[OURS]), f"{errors[OURS]:.4g}", *cells, *predictions)
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tables.add_arguments(parser, tables.SHAPES)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--method", choices=["hist", "approx", "exact"], default="hist")
    parser.add_argument("--poisson", action="store_true", help="fit counts, whose hessians vary")
    parser.add_argument("--depths", nargs="+", type=int, default=[6])
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument(
        "--budget", type=float, default=10, help="seconds after which not to repeat"
    )
    options = parser.parse_args()
    # Only XGBoost and hessboost have the other methods, and this name for the loss.
    is_common = options.method == "hist" and not options.poisson
    peers = [peer for peer in options.peers if is_common or peer == "hessboost"]
    options.peers = list(dict.fromkeys(["xgboost", *peers]))

    print_machine(options.threads)
    print_header("table", "depth", "our fit", "our RMSE", *options.peers, "predict", "one row")
    ratios = defaultdict(list)
    for data in tables.chosen(options):
        for depth in options.depths:
            for name, ratio in compare(data, depth, options).items():
                ratios[name].append(ratio)
    print()
    for name, values in ratios.items():
        print(f"- {name}: {summary(values)}")


if __name__ == "__main__":
    main()
