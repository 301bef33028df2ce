"""A table generated in batches, with its bins on disk: python -m benchmarks.external_memory

Each library runs in its own process. Memory is the peak of what Linux cannot page out without
swap: the process's anonymous and shared pages, and its page tables. It includes Python itself and
the batch in hand. The time spent generating batches is shown apart from the libraries' own.
"""

import argparse
import importlib
import multiprocessing
import os
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

LIBRARIES = ["xgb_numba", "xgboost"]
SECONDS_PER_SAMPLE = 0.01


class Result(NamedTuple):
    n_passes: int
    generating: float  # This and the next two are seconds.
    building: float
    training: float
    test_score: float


def clock_for(options: argparse.Namespace) -> Callable[[], float]:
    return time.process_time if options.cpu_time else time.perf_counter


def generate(seed: int, n_rows: int, options: argparse.Namespace) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, options.features), np.float32)
    X *= 4  # in place, so that a batch takes its memory only once
    X -= 2
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3:10].sum(axis=1) / 3
    y += rng.standard_normal(n_rows, np.float32)
    return X, (y > 0 if options.objective.startswith("binary") else y)


def make_iterator(xgb: Any, n_rows: int, folder: str, options: argparse.Namespace) -> Any:
    clock = clock_for(options)

    class Generated(xgb.DataIter):
        n_passes, seconds, start = 0, 0.0, 0

        def reset(self) -> None:
            self.start = 0

        def next(self, input_data: Any) -> bool:
            if self.start >= n_rows:
                return False
            began = clock()
            X, y = generate(1 + self.start, min(options.batch_rows, n_rows - self.start), options)
            self.seconds += clock() - began
            self.n_passes += self.start == 0
            self.start += len(y)
            input_data(data=X, label=y)
            return True

    return Generated(cache_prefix=None if options.in_memory else os.path.join(folder, "cache"))


def fit(library: str, n_rows: int, n_rounds: int, options: argparse.Namespace) -> Result:
    xgb, clock = importlib.import_module(library), clock_for(options)
    matrix = xgb.QuantileDMatrix if options.in_memory else xgb.ExtMemQuantileDMatrix
    params = {"objective": options.objective, "max_depth": options.depth, "verbosity": 0}
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        batches = make_iterator(xgb, n_rows, folder, options)
        began = clock()
        dtrain = matrix(batches, nthread=options.threads)
        built = clock()
        booster = xgb.train(params | {"nthread": options.threads}, dtrain, n_rounds)
        trained = clock()
        del dtrain
    X, y = generate(0, 100_000, options)
    rmse = float(np.sqrt(np.mean((booster.inplace_predict(X) - y) ** 2)))
    building = built - began - batches.seconds
    return Result(batches.n_passes, batches.seconds, building, trained - built, rmse)


def unpageable_bytes(process_id: int) -> int:
    status = Path(f"/proc/{process_id}/status").read_text()
    return 1024 * sum(map(int, re.findall(r"(?:RssAnon|RssShmem|VmPTE):\s+(\d+)", status)))


def measure(library: str, options: argparse.Namespace) -> tuple[Result, int]:
    context = multiprocessing.get_context("spawn")
    with context.Pool(1) as pool:
        pool.apply(fit, (library, 20_000, 2, options))  # fills the compile cache
    with context.Pool(1) as pool:
        process_id, peak = pool.apply(os.getpid), 0
        job = pool.apply_async(fit, (library, options.rows, options.rounds, options))
        while not job.ready():
            peak = max(peak, unpageable_bytes(process_id))
            job.wait(SECONDS_PER_SAMPLE)
        return job.get(), peak


def main() -> None:
    # The measured processes import this module, and must load no library but their own.
    from benchmarks.timing import duration, print_header, print_machine, print_row

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000_000)
    parser.add_argument("--features", type=int, default=100)
    parser.add_argument("--batch-rows", type=int, default=250_000)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--depth", type=int, default=6)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--objective", default="reg:squarederror")
    parser.add_argument("--libraries", nargs="+", default=LIBRARIES, choices=LIBRARIES)
    parser.add_argument("--folder", help="for the bins; by default the temporary one")
    parser.add_argument("--in-memory", action="store_true", help="use QuantileDMatrix")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread of a busy machine")
    options = parser.parse_args()
    print_machine(options.threads)
    print(f"48 bytes a row and 500 MB come to {48 * options.rows // 10**6 + 500:,} MB.\n")
    times = "generating", "building", "training", "building + training"
    print_header("library", "passes", *times, "peak MB", "test RMSE")
    for library in options.libraries:
        result, peak = measure(library, options)
        own = result.building, result.training
        shown = map(duration, (result.generating, *own, sum(own)))
        print_row(library, result.n_passes, *shown, peak // 10**6, f"{result.test_score:.4f}")


if __name__ == "__main__":
    main()
