"""Clusters and tables for the tests of training on Dask."""

import time
from contextlib import contextmanager

import numpy as np
import pytest

distributed = pytest.importorskip("distributed")

import dask.array as da  # noqa: E402


@contextmanager
def local_client(n_workers, threads=1, processes=True, idle_timeout=None):
    with (
        distributed.LocalCluster(
            n_workers=n_workers,
            threads_per_worker=threads,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False, "idle_timeout": idle_timeout},
            processes=processes,
            **({"host": "127.0.0.1"} if processes else {}),
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def table(n_rows=3000, n_features=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    y = X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2]) + rng.normal(size=n_rows) / 4
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, y


def lazy(array, rows=700):
    return da.from_array(array, chunks=(rows, *array.shape[1:]))


def assert_same_trees(ours, theirs):
    """To the bit."""
    first, second = (getattr(m, "get_booster", lambda m=m: m)().model for m in (ours, theirs))
    np.testing.assert_array_equal(first.intercept, second.intercept)
    assert first.schema == second.schema
    assert len(first.forest.nodes) > first.forest.n_trees
    assert first.forest.nodes.shape == second.forest.nodes.shape
    for field in first.forest.nodes.dtype.names:
        np.testing.assert_array_equal(first.forest.nodes[field], second.forest.nodes[field])
    np.testing.assert_array_equal(first.forest.sets, second.forest.sets)


def _leftovers(dask_worker):
    from xgb_numba.dask.relay import HOSTS

    return [*HOSTS, *(key for key in dask_worker.state.tasks if "xgb_numba" in str(key))]


def assert_nothing_left(client):
    """Dask releases keys in the background, so this looks for a while."""
    for _ in range(200):
        if not (left := [key for keys in client.run(_leftovers).values() for key in keys]):
            return
        time.sleep(0.05)
    raise AssertionError(left)
