"""Workers that die in mid-fit, and tables that do not fit in their memory."""

import asyncio
import os
import signal

import numpy as np
import pandas as pd
import pytest

from tests.dask.cases import assert_nothing_left, assert_same_trees, da, lazy, local_client, table
from xgb_numba import XGBRegressor
from xgb_numba.dask import DaskXGBRegressor, DataLostError, cluster, relay, shards

dd = pytest.importorskip("dask.dataframe")


@pytest.fixture
def client():
    """A cluster for each test, since Dask does not always restart a worker that was killed."""
    with local_client(2) as client:
        yield client


def kill(client, worker):
    os.kill(client.run(os.getpid, workers=[worker])[worker], signal.SIGTERM)


def before_trip(monkeypatch, actions):
    """Runs each action once, just before the round trip of its number."""

    def exchange(client, contacts, number, calls):
        if action := actions.pop(number, None):
            action(contacts[-1].worker)
        return relay.exchange(client, contacts, number, calls)

    monkeypatch.setattr(shards, "exchange", exchange)


def test_killed_workers_do_not_change_the_model(client, monkeypatch):
    (X, y), (X2, y2) = table(), table(1500, seed=1)
    params = {
        "n_estimators": 4,
        "max_depth": 3,
        "subsample": 0.7,
        "colsample_bytree": 0.8,
        "tree_method": "approx",
        "max_bin": 32,
        "objective": "reg:quantileerror",
        "quantile_alpha": [0.3, 0.6],
    }

    def kill_for_good(worker):
        monkeypatch.setattr(shards, "RESTART_SECONDS", 0.2)  # the survivor takes the rows
        kill(client, worker)

    # A round takes 11 trips: one loss is deep in a round's second tree, and one at a round's end.
    actions = {20: lambda worker: kill(client, worker), 33: kill_for_good}
    before_trip(monkeypatch, actions)
    ours = DaskXGBRegressor(client=client, **params)
    ours.fit(lazy(X), lazy(y), eval_set=[(lazy(X2), lazy(y2))], verbose=False)
    theirs = XGBRegressor(**params).fit(X, y, eval_set=[(X2, y2)], verbose=False)
    assert not actions
    assert_same_trees(ours, theirs)
    scores = [model.evals_result()["validation_0"]["quantile"] for model in (ours, theirs)]
    np.testing.assert_allclose(*scores, rtol=1e-12)
    assert_nothing_left(client)


def test_rows_that_cannot_be_rebuilt_leave_the_model_so_far(client, monkeypatch):
    X, y = table()
    # Scattered data has no graph to be computed from.
    futures = [
        client.scatter(half, workers=[w])
        for half, w in zip(np.split(X, 2), client.nthreads(), strict=True)
    ]
    remote = da.concatenate([da.from_delayed(f, (1500, 5), float) for f in futures])
    monkeypatch.setattr(shards, "RESTART_SECONDS", 0.2)
    # Both go, since Dask may have copied either half to the other worker.
    workers = list(client.nthreads())
    before_trip(monkeypatch, {10: lambda _: [kill(client, worker) for worker in workers]})
    with pytest.raises(DataLostError, match="cannot be rebuilt") as caught:
        DaskXGBRegressor(client=client, max_depth=3).fit(remote, lazy(y))
    assert_same_trees(caught.value.booster, XGBRegressor(max_depth=3, n_estimators=2).fit(X, y))
    assert_nothing_left(client)


def test_a_cluster_with_no_workers_does_not_hang(monkeypatch):
    monkeypatch.setattr(cluster, "NO_WORKER_SECONDS", 0)
    with local_client(0) as client, pytest.raises(DataLostError, match="no workers"):
        DaskXGBRegressor(client=client).fit(*map(lazy, table()))


def test_the_floats_of_parquet_files_are_not_kept(client, tmp_path, monkeypatch):
    X, y = table(40_000, 20)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    for index in range(8):
        frame[index * 5000 : (index + 1) * 5000].to_parquet(tmp_path / f"{index}.parquet")
    held = []
    before_trip(monkeypatch, {1: lambda _: held.extend(client.run(stored_bytes).values())})
    remote = dd.read_parquet(tmp_path)
    ours = DaskXGBRegressor(client=client, n_estimators=2).fit(remote.drop(columns="y"), remote.y)
    assert_same_trees(ours, XGBRegressor(n_estimators=2).fit(frame.drop(columns="y"), y))
    assert held == [0, 0]


def stored_bytes(dask_worker):
    frames = [value for value in dask_worker.data.values() if isinstance(value, pd.DataFrame)]
    return sum(frame.memory_usage().sum() for frame in frames)


def test_a_worker_that_falls_silent_is_replaced(client, monkeypatch):
    """A machine that vanishes closes no connection. Only the scheduler gives up on it."""
    X, y = table()
    send, scheduler = relay._send_directly, client.cluster.scheduler
    silent = []

    async def send_or_hang(node, worker, message):
        if message["number"] == 6 and not silent:
            silent.append(worker)
            await scheduler.remove_worker(worker, close=False, stimulus_id="test")
            await asyncio.Event().wait()
        return await send(node, worker, message)

    monkeypatch.setattr(relay, "_send_directly", send_or_hang)
    monkeypatch.setattr(shards, "RESTART_SECONDS", 0)
    ours = DaskXGBRegressor(client=client, n_estimators=3).fit(lazy(X), lazy(y))
    assert silent
    assert_same_trees(ours, XGBRegressor(n_estimators=3).fit(X, y))
