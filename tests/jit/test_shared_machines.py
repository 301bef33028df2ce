"""Threads, forks, workers, quotas, and a compile cache that others use too."""

import io
import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from numba.core.registry import cpu_target

import xgb_numba
from tests.generated import regression
from xgb_numba import XGBRegressor
from xgb_numba.jit import cache, threads

X, Y = regression(20_000)

# Compiles two versions of one kernel, and says how many had to be compiled.
PROGRAM = """
import numpy as np
from xgb_numba.binning.locate import locate
from xgb_numba.jit import cache
misses = []
cache._announce_compilation = lambda: misses.append(1)
found = [locate(np.array([0.5, 2.5], t), np.arange(3.0), 0, np.empty(2, int)) for t in "{order}"]
print(np.ravel(found).tolist(), len(misses))
"""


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


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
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


@pytest.mark.parametrize("is_terminal", [True, False])
def test_compiling_is_announced_once_and_only_at_a_terminal(is_terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    cache._announce_compilation.cache_clear()
    for name in ("never compiled", "nor this"):
        assert cache.KernelCache(name).load_overload((), cpu_target.target_context) is None
    assert stream.getvalue().count("compiling") == is_terminal


@pytest.fixture
def install(tmp_path):
    source = Path(xgb_numba.__file__).parent
    shutil.copytree(source, tmp_path / "xgb_numba", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "xgb_numba" / "__init__.py").write_text("")  # imports only what the program needs
    return tmp_path


def start(folder, order="fd", **environment):
    kept = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-c", PROGRAM.format(order=order)]
    return subprocess.Popen(
        command, cwd=folder, env=kept | environment, stdout=subprocess.PIPE, text=True
    )


def output(process):
    text = process.communicate(timeout=300)[0]
    assert process.returncode == 0
    return text.strip()


def test_cold_processes_fill_the_cache_at_once_and_an_upgrade_ignores_it(install):
    racers = [start(install, order) for order in ("fd", "df", "fd")]
    assert all(output(racer).startswith("[1, 3, 1, 3]") for racer in racers)
    assert output(start(install)) == "[1, 3, 1, 3] 0"
    # A helper in another file than the kernel's changes.
    maths = install / "xgb_numba" / "jit" / "maths.py"
    maths.write_text(maths.read_text("utf-8") + "\n# upgraded\n", "utf-8")
    assert output(start(install)) == "[1, 3, 1, 3] 2"


@pytest.mark.skipif(sys.platform != "linux", reason="sets the user's cache folder the Linux way")
def test_an_install_with_nowhere_to_write(install):
    # Files in the way stop even root from making the folders.
    (install / "xgb_numba" / "__pycache__").touch()
    (install / "home").touch()
    assert output(start(install, XDG_CACHE_HOME=str(install / "home"))) == "[1, 3, 1, 3] 2"
