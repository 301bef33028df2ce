"""Test error against other libraries, over random splits: python -m benchmarks.accuracy

Each cell is our mean test RMSE over that library's, so lower is better for xgb_numba.
"""

import argparse
import statistics
from collections import defaultdict

import numpy as np

from benchmarks import tables
from benchmarks.libraries import OURS, PEERS, make, prepared
from benchmarks.timing import print_header, print_machine, print_row


def mean_error(library: str, data: tables.Data, options: argparse.Namespace) -> float:
    data, errors = data._replace(X=prepared(library, data.X)), []
    for seed in range(options.splits):
        training, test = data.split(seed)
        model = make(library, data.X, options.threads, method=options.method).fit(*training[1:])
        errors.append(np.sqrt(np.mean((model.predict(test.X) - test.y) ** 2)))
    return statistics.fmean(errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tables.add_arguments(parser, tables.SHAPES)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=["xgboost"])
    parser.add_argument("--method", choices=["hist", "approx", "exact"], default="hist")
    parser.add_argument("--splits", type=int, default=10)
    options = parser.parse_args()
    print_machine(options.threads)
    print_header("table", "our RMSE", *options.peers)
    ratios = defaultdict(list)
    for data in tables.chosen(options):
        if options.frames and data.X.select_dtypes("category").columns.empty:
            continue
        ours = mean_error(OURS, data, options)
        for peer in options.peers:
            ratios[peer].append(ours / mean_error(peer, data, options))
        print_row(data.name, f"{ours:.4g}", *(f"{ratios[peer][-1]:.3f}" for peer in options.peers))
    for name, pool in (("geometric mean", statistics.geometric_mean), ("worst", max)):
        print_row(name, "", *(f"{pool(ratios[peer]):.3f}" for peer in options.peers))


if __name__ == "__main__":
    main()
