"""Where a fit's time goes: python -m benchmarks.phases --shapes 1Mx50 --threads 1

The grower's steps are run one by one from Python, which adds about 3 µs to each.
"""

import argparse
import json
import time
from collections import Counter
from unittest import mock

import numpy as np

from benchmarks import tables
from benchmarks.libraries import OURS, make
from benchmarks.timing import duration, print_header, print_machine, print_row
from xgb_numba.boosting import local, shard, trainer
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tree.rows.partition import SEGMENTS_PER_SLICE
from xgb_numba.tree.steps import ONCE, PER_BUILD

# Phases that run on one thread, however many there are.
SERIAL = ("start_tree", "read_tallies", "choose_splits", "finish_tree", "Python and the rest")


def profile(model, data):
    """Seconds by phase, and the number of histogram cells that were added to."""
    seconds, cells = Counter(), Counter()

    def timed(function, name=None):
        def wrapper(*args):
            start = time.perf_counter()
            result = function(*args)
            seconds[name or args[1].function.__name__] += time.perf_counter() - start
            return result

        return wrapper

    def grow(shards):
        rows, messages = shards.shard.rows, shards.shard.rows.messages

        def run(steps):
            for step in steps.steps:
                per = messages.n_builds if step.per == PER_BUILD else messages.n_pairs
                count = step.n_tasks * (1 if step.per == ONCE else per)
                rows.pool.run(step.function, step.state, count)

        before, loop, after = shards._runners["both"].steps
        run(before)
        while messages.n_pairs:
            built = messages.builds["node"][: messages.n_builds].copy()
            run(loop)
            start = time.perf_counter()
            spans = rows.partition.spans.reshape(-1, rows.partition.max_nodes)[
                ::SEGMENTS_PER_SLICE, built
            ]
            cells["rows"] += int(np.sum(spans["stop"] - spans["start"]))
            cells["counting"] += time.perf_counter() - start
        run(after)

    with (
        mock.patch.object(local, "_longest_series", return_value=0),
        mock.patch.object(local.LocalShards, "grow_whole_tree", grow),
        mock.patch.object(ThreadPool, "run", timed(ThreadPool.run)),
        mock.patch.object(trainer, "find_layout", timed(trainer.find_layout, "sketch")),
        mock.patch.object(shard, "bin_table", timed(shard.bin_table, "binning")),
    ):
        start = time.perf_counter()
        model.fit(data.X, data.y)
        total = time.perf_counter() - start - cells["counting"]
    seconds[SERIAL[-1]] = total - seconds.total()
    return seconds, cells["rows"] * data.X.shape[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    tables.add_arguments(parser, ["1Mx50"])
    parser.add_argument("--params", type=json.loads, default={}, help="more parameters, as JSON")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    print_machine(options.threads)
    for data in tables.chosen(options):
        model = make(OURS, data.X, options.threads).set_params(**options.params)
        runs = [profile(model, data) for _ in range(options.repeats)]
        seconds = Counter({name: min(run[name] for run, _ in runs) for name in runs[0][0]})
        total, n_cells = seconds.total(), runs[0][1]
        print_header(f"{data.name}: {duration(total)}", "time", "share")
        for name, spent in seconds.most_common():
            if spent > total / 200:
                print_row(name, duration(spent), f"{spent / total:.1%}")
        building = sum(spent for name, spent in seconds.items() if name.startswith("build_"))
        print(
            f"\n{1e9 * building * options.threads / n_cells:.2f} ns a cell on each thread; "
            f"serial share {sum(seconds[name] for name in SERIAL) / total:.1%}\n"
        )


if __name__ == "__main__":
    main()
