"""Times fitting on a local Dask cluster: python -m benchmarks.dask_cluster

The table is persisted on the workers first. One machine has as many threads as the cluster.
Sketching and binning are included; compilation is not.
"""

import argparse
import logging
import pickle
import statistics
import time
from functools import partial
from typing import Any
from unittest import mock

import dask.array as da
import distributed
import numpy as np
import xgboost.dask

from benchmarks import tables
from benchmarks.timing import duration, interleave, print_header, print_machine, print_row
from xgb_numba import XGBRegressor
from xgb_numba.dask import DaskXGBRegressor, relay, shards

_PARTITIONS_PER_WORKER = 2


def spread(client: Any, values: np.ndarray) -> Any:
    """As a Dask array whose blocks lie evenly on the workers."""
    workers = sorted(client.nthreads()) * _PARTITIONS_PER_WORKER
    blocks = np.array_split(values, len(workers))
    futures = [client.scatter(b, workers=[w]) for b, w in zip(blocks, workers, strict=True)]
    pairs = zip(futures, blocks, strict=True)
    return da.concatenate([da.from_delayed(f, b.shape, b.dtype) for f, b in pairs])


def traffic(model: DaskXGBRegressor, X: Any, y: Any) -> tuple[float, float, float]:
    """A tree's round trips, and the bytes that go to each shard and come from it."""
    sizes = []

    def exchange(client: Any, contacts: Any, number: int, calls: Any) -> relay.Reply:
        reply = relay.exchange(client, contacts, number, calls)
        sizes.append((1, len(pickle.dumps(calls)), len(pickle.dumps(reply))))
        return reply

    with mock.patch.object(shards, "exchange", exchange):
        model.fit(X, y)
    return tuple(np.sum(sizes, axis=0) / model.n_estimators)


def compare(client: Any, data: tables.Data, options: argparse.Namespace) -> None:
    X, y = spread(client, data.X), spread(client, data.y)
    params = {"n_estimators": options.trees, "max_depth": options.depth}
    models = {
        "ours": DaskXGBRegressor(**params),
        "xgboost": xgboost.dask.DaskXGBRegressor(**params),
        "local": XGBRegressor(**params, n_jobs=options.workers * options.threads),
    }
    n_trips, sent, received = traffic(DaskXGBRegressor(**params).set_params(n_estimators=5), X, y)
    for name in ("local", "xgboost"):
        warm = type(models[name])(n_estimators=2)
        warm.fit(*((data.X[:50_000], data.y[:50_000]) if name == "local" else (X, y)))
    jobs = {
        name: partial(model.fit, *((data.X, data.y) if name == "local" else (X, y)))
        for name, model in models.items()
    }
    seconds = interleave(jobs, options.repeats, budget=np.inf)

    test = tables.generate(f"20kx{data.name.partition('x')[2]}", seed=1)
    ours, theirs, local = (model.get_booster().inplace_predict(test.X) for model in models.values())
    np.testing.assert_allclose(ours, local, rtol=0, atol=1e-6 * data.y.std())
    print_row(
        data.name,
        duration(seconds["ours"]),
        duration(seconds["xgboost"]),
        f"{seconds['xgboost'] / seconds['ours']:.2f}",
        f"{np.linalg.norm(theirs - test.y) / np.linalg.norm(ours - test.y):.3f}",
        f"{seconds['ours'] / seconds['local']:.2f}",
        f"{n_trips:.1f}",
        f"{sent / 1e3:.1f} kB",
        f"{received / 1e6:.2f} MB",
    )


class _Idler:
    def call(self) -> None:
        pass


def compare_transports(client: Any) -> None:
    """The median time to call every worker and hear back, with nothing to do."""
    workers = list(client.nthreads())
    actors = [client.submit(_Idler, actor=True, workers=[w], pure=False).result() for w in workers]
    rng = np.random.default_rng(0)
    trips: list[float] = []

    def exchange(*arguments: Any) -> relay.Reply:
        start = time.perf_counter()
        reply = relay.exchange(*arguments)
        trips.append(time.perf_counter() - start)
        return reply

    X, y = spread(client, rng.random((100, 1))), spread(client, rng.random(100))
    with mock.patch.object(shards, "exchange", exchange):
        DaskXGBRegressor(max_depth=1).fit(X, y)
    jobs = {
        "tasks": lambda: client.gather(
            [client.submit(int, workers=[worker], pure=False) for worker in workers]
        ),
        "actors": lambda: [call.result() for call in [actor.call() for actor in actors]],
        "Client.run": lambda: client.run(int),
    }
    seconds = interleave(jobs, calls=10) | {"xgb_numba": statistics.median(trips)}
    print("\nA round trip: " + ", ".join(f"{name} {duration(s)}" for name, s in seconds.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="*", default=["1Mx25", "4Mx50"])
    for name, default in (("workers", 2), ("threads", 1), ("trees", 100), ("depth", 6)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    logging.disable(logging.INFO)
    with distributed.Client(
        n_workers=options.workers,
        threads_per_worker=options.threads,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=None,
    ) as client:
        print_machine(options.threads)
        print_header(
            *("table", "our fit", "xgboost.dask", "times faster", "its RMSE over ours"),
            *("our time over one machine's", "trips a tree", "sent", "received"),
        )
        for shape in options.shapes:
            compare(client, tables.generate(shape), options)
        compare_transports(client)


if __name__ == "__main__":
    main()
