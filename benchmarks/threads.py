"""How many times faster xgb_numba is with threads than with one: python -m benchmarks.threads"""

import argparse
from functools import partial

from benchmarks import tables
from benchmarks.libraries import OURS, make
from benchmarks.timing import interleave, print_header, print_machine, print_row

SHAPES = ["1kx5", "5kx10", "10kx5", "1kx50", "20kx10", "200kx30", "1Mx50"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tables.add_arguments(parser, SHAPES)
    parser.add_argument("--method", choices=["hist", "approx", "exact"], default="hist")
    parser.add_argument("--depths", nargs="+", type=int, default=[3, 6, 10])
    parser.add_argument("--budget", type=float, default=2, help="seconds to repeat a case for")
    options = parser.parse_args()
    print_machine(options.threads)
    print_header("table", "depth", "fit", "predict")
    for data in tables.chosen(options):
        for depth in options.depths:
            model = partial(make, OURS, data.X, depth=depth, method=options.method)
            models = [model(threads) for threads in (1, options.threads)]
            warm = model(options.threads, trees=2).fit(data.X, data.y)
            for _ in range(4):  # compiles what repeated calls need
                warm.predict(data.X)
            gains = []
            for method, arguments in (("fit", data[1:]), ("predict", [data.X])):
                jobs = {m.n_jobs: partial(getattr(m, method), *arguments) for m in models}
                times = interleave(jobs, repeats=21, budget=options.budget)
                gains.append(f"{times[1] / times[options.threads]:.2f}")
            print_row(data.name, depth, *gains)


if __name__ == "__main__":
    main()
