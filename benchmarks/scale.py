"""Time and peak memory of large fits, each in its own process: python -m benchmarks.scale

Memory is the peak resident size beyond the input, as Linux reports it.
"""

import argparse
import multiprocessing
import re
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import tables
from benchmarks.libraries import OURS, make
from benchmarks.timing import duration, print_header, print_machine, print_row

FORMS = {
    "float32": lambda X: X,
    "float64": lambda X: X.astype(np.float64),
    "fortran": np.asfortranarray,
    "pandas": pd.DataFrame,
}


def resident(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def measure(library: str, shape: str, options: argparse.Namespace) -> tuple[float, int, int]:
    _, X, y = tables.generate(shape)
    X = FORMS[options.form](X)
    model = make(library, X, options.threads, options.depth, trees=1)
    model.fit(X[:10_000], y[:10_000]).set_params(n_estimators=options.trees)  # loads the code
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = resident("VmRSS"), time.perf_counter()
    model.fit(X, y)
    allowance = int(2.5 * X.shape[0] * X.shape[1]) + 48 * len(y) + 64 * 10**6
    return time.perf_counter() - start, resident("VmHWM") - before, allowance


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=["1Mx100", "10Mx100"])
    parser.add_argument("--libraries", nargs="+", default=[OURS, "xgboost"])
    parser.add_argument("--form", choices=FORMS, default="float32")
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--depth", type=int, default=6)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    print_machine(options.threads)
    print_header("table", "library", "fit", "peak MB", "2.5 B a cell + 48 B a row + 64 MB")
    for shape in options.shapes:
        for library in options.libraries:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                seconds, peak, allowance = pool.apply(measure, (library, shape, options))
            print_row(shape, library, duration(seconds), peak // 10**6, allowance // 10**6)


if __name__ == "__main__":
    main()
