"""Threads, forks, signals, workers and quotas."""

import gc
import io
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numba
import numpy as np
import pytest

from tests.generated import regression
from tests.jit import scenarios
from xgb_numba import XGBRegressor
from xgb_numba.jit import cache, compiler, threads
from xgb_numba.jit.decorators import kernel

X, Y = regression(20_000)

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    ran = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=240
    )
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.splitlines()


def fit_and_predict(seed):
    return XGBRegressor(n_estimators=15, subsample=0.8, random_state=seed).fit(X, Y).predict(X)


def test_concurrent_fits_and_predictions():
    expected = [fit_and_predict(seed) for seed in range(4)]
    model = XGBRegressor(n_estimators=15).fit(X, Y)
    ranges = [(0, 1 + turn % 15) for turn in range(40)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(fit_and_predict, range(4))), expected)
        together = list(pool.map(lambda rounds: model.predict(X, iteration_range=rounds), ranges))
    np.testing.assert_array_equal(together, [model.predict(X, iteration_range=r) for r in ranges])


@needs_fork
def test_a_child_forked_after_a_fit():
    expected = fit_and_predict(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fit_and_predict, [0]).get(120), expected)


def test_joblib_workers_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    n_workers = max(joblib.cpu_count(), 2)
    counts = joblib.Parallel(n_workers)(joblib.delayed(threads.thread_count)(n) for n in (None, -1))
    assert counts == [1, 1]


def test_a_cpu_quota_limits_threads(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads, "_cores", 0)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 3)
    assert [threads.thread_count(n) for n in (None, -1, 2, 64)] == [3, 3, 2, 3]


def test_under_gevent():
    pytest.importorskip("gevent")
    expected = fit_and_predict(0).sum()
    program = (
        "from gevent import monkey; monkey.patch_all();"
        "from tests.jit.test_processes import fit_and_predict, threads;"
        "threads._cores = 2; print(fit_and_predict(0).sum())"
    )
    assert python("-c", program, OMP_NUM_THREADS="2") == [str(expected)]


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads the Linux way")
def test_idle_workers_are_no_more_than_the_cores(monkeypatch):
    monkeypatch.setattr(threads, "_cores", 6)
    n_before = len(os.listdir("/proc/self/task"))
    for size in (2, 3, 4, 5, 6, 2, 6):
        with threads.ThreadPool(size), threads.ThreadPool(size):
            pass
    assert sum(len(group.workers) for group in threads._idle_groups) <= 6
    deadline = time.monotonic() + 60  # a worker that has stopped takes a moment to vanish
    while len(os.listdir("/proc/self/task")) > n_before + 6:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_with_the_jit_disabled_kernels_give_the_same_models():
    names = ["fortran_float32_with_weights_and_sampling", "frame_with_categories"]
    as_python = python("-m", "tests.jit.scenarios", *names, NUMBA_DISABLE_JIT="1")
    assert as_python == [scenarios.report(name) for name in names]


# ---- While compiling


@pytest.fixture
def adding(monkeypatch):
    """Makes a kernel that adds a number, and that has never been compiled."""
    monkeypatch.setattr(cache, "_folders", list)
    monkeypatch.setattr(compiler, "_addresses", {})
    return lambda number: kernel(lambda x: x + number)


def during_compilation(monkeypatch, action):
    translate = compiler.route.translate

    def act_and_translate(*arguments):
        monkeypatch.setattr(compiler.route, "translate", translate)
        action()
        return translate(*arguments)

    monkeypatch.setattr(compiler.route, "translate", act_and_translate)


def child_can_compile(adding):
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(adding(2)(5)))
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode == 7


@needs_fork
def test_a_child_forked_while_another_thread_compiles(adding, monkeypatch):
    has_started = threading.Event()
    during_compilation(monkeypatch, lambda: (has_started.set(), time.sleep(0.3)))
    with ThreadPoolExecutor(1) as executor:
        result = executor.submit(adding(1), 1)
        has_started.wait()
        assert child_can_compile(adding)
    assert result.result() == 2


@needs_fork
@pytest.mark.skipif(not compiler.route.LOCKS_HELD_OVER_FORK, reason="Numba's lock is private")
def test_a_child_forked_while_numba_compiles_the_users_function(adding):
    has_started = threading.Event()

    def slow_to_compile():
        pass

    @numba.extending.overload(slow_to_compile)
    def _():
        has_started.set()
        time.sleep(0.3)
        return lambda: 1

    with ThreadPoolExecutor(1) as executor:
        result = executor.submit(numba.njit(lambda: slow_to_compile()))
        has_started.wait()
        assert child_can_compile(adding)
    assert result.result() == 1


def test_ctrl_c_arrives_once_the_kernel_is_compiled(adding, monkeypatch):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        during_compilation(monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
        add_one = adding(1)
        with pytest.raises(KeyboardInterrupt):
            add_one(1)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)
    during_compilation(monkeypatch, lambda: pytest.fail("The first compilation was lost."))
    assert add_one(1) == 2


def test_debug_logging_gets_nothing_from_numba_unless_asked(adding, caplog):
    caplog.set_level(logging.DEBUG)
    assert adding(1)(1) == 2
    assert not caplog.records
    assert logging.getLogger("numba").level == logging.NOTSET
    caplog.set_level(logging.DEBUG, "numba")
    assert adding(2)(1) == 3
    assert caplog.records


@pytest.mark.parametrize("collects", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was(collects, adding):
    (gc.enable if collects else gc.disable)()
    try:
        assert adding(1)(1) == 2
        assert gc.isenabled() == collects
    finally:
        gc.enable()


@pytest.mark.parametrize("is_terminal", [True, False])
def test_compiling_is_announced_once_and_only_at_a_terminal(is_terminal, adding, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    compiler._announce_compilation.cache_clear()
    assert (adding(1)(1), adding(2)(1)) == (2, 3)
    assert stream.getvalue().count("compiling") == is_terminal
