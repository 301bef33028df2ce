"""Workers that die in mid-fit, and tables that do not fit in their memory."""

import asyncio
import contextlib
import os
import signal
import time

import numpy as np
import pandas as pd
import pytest

from tests.dask.cases import assert_nothing_left, assert_same_trees, da, lazy, local_client, table
from xgb_numba import XGBRegressor
from xgb_numba.callback import LearningRateScheduler
from xgb_numba.dask import DaskXGBRegressor, DataLostError, cluster, placement, relay, shards

dd = pytest.importorskip("dask.dataframe")
Status = pytest.importorskip("distributed.core").Status
PeriodicCallback = pytest.importorskip("tornado.ioloop").PeriodicCallback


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


def test_a_fit_in_one_process_outlasts_the_schedulers_idle_timeout(monkeypatch):
    monkeypatch.setattr(cluster, "BUSY_SECONDS", 0.1)
    X, y = table()
    slow = LearningRateScheduler(lambda epoch: time.sleep(0.6) or 0.3)
    with local_client(2, processes=False, idle_timeout="1h") as client:
        ours = DaskXGBRegressor(client=client, n_estimators=3, callbacks=[slow])
        scheduler = client.cluster.scheduler
        before_trip(monkeypatch, {1: lambda _: setattr(scheduler, "idle_timeout", 0.6)})
        with ticking(client, scheduler.check_idle):
            ours.fit(lazy(X), lazy(y))
            assert scheduler.status.name == "running"
    assert_same_trees(ours, XGBRegressor(n_estimators=3).fit(X, y))


def ticking(client, function):
    """Calls the function often, in the cluster's thread, for the length of a `with` block."""
    ticks, stack = PeriodicCallback(function, 50), contextlib.ExitStack()
    client.loop.add_callback(ticks.start)
    stack.callback(client.loop.add_callback, ticks.stop)
    return stack


def pause(client, worker):
    """As a worker does when its memory is nearly full."""

    async def set_status():
        worker.memory_manager.memory_pause_fraction = False  # or it would resume by itself
        worker.status = Status.paused

    client.sync(set_status)


@pytest.mark.parametrize(
    "moment", ["before the fit", "among its tasks", "as shards are made", "in a round"]
)
def test_a_paused_worker_does_not_stop_a_fit(moment, monkeypatch):
    monkeypatch.setattr(cluster, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(cluster, "POLL_SECONDS", 0.1)
    X, y = table()
    with local_client(2, processes=False) as client:
        worker = client.cluster.workers[0]
        if moment == "before the fit":
            pause(client, worker)
        elif moment == "among its tasks":
            get = client.get
            monkeypatch.setattr(
                client, "get", lambda *a, **k: (get(*a, **k), pause(client, worker))[0]
            )
        elif moment == "in a round":
            before_trip(monkeypatch, {3: lambda _: pause(client, worker)})
        else:
            balance = placement.balance
            monkeypatch.setattr(
                placement, "balance", lambda *a: pause(client, worker) or balance(*a)
            )
        ours = DaskXGBRegressor(client=client, n_estimators=2).fit(lazy(X, 100), lazy(y))
    assert_same_trees(ours, XGBRegressor(n_estimators=2).fit(X, y))


def test_a_cluster_whose_workers_all_stay_paused_does_not_hang(monkeypatch):
    monkeypatch.setattr(cluster, "NO_WORKER_SECONDS", 0)
    with local_client(1, processes=False) as client:
        pause(client, client.cluster.workers[0])
        with pytest.raises(DataLostError, match="only paused workers"):
            DaskXGBRegressor(client=client).fit(*map(lazy, table()))


def test_rows_that_are_rebuilt_in_another_order_keep_their_labels(monkeypatch):
    """As after a shuffle. Nothing has to die for this: a shard that does not answer is lost."""
    X, y = table(1400)
    rows = lazy(np.c_[X, y > 0]).map_blocks(
        lambda block: np.random.default_rng().permutation(block)
    )
    monkeypatch.setattr(shards, "RESTART_SECONDS", 0)
    before_trip(monkeypatch, {12: lambda _: relay.HOSTS.popitem()})
    params = {"n_estimators": 3, "max_depth": 3, "eval_metric": "auc"}
    with local_client(2, processes=False) as client:
        ours = DaskXGBRegressor(client=client, **params)
        ours.fit(rows[:, :5], rows[:, 5], eval_set=[(rows[:, :5], rows[:, 5])], verbose=False)
    theirs = XGBRegressor(**params).fit(X, y > 0, eval_set=[(X, y > 0)], verbose=False)
    assert ours.evals_result() == theirs.evals_result()
