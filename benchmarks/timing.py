"""Interleaved timing, and the tables that report it."""

import platform
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import version
from typing import Any

import joblib
import llvmlite.binding
import xgboost

_SETTLE_SECONDS = 0.02  # for the last runner's idle threads to stop spinning


def interleave(
    jobs: Mapping[str, Callable[[], Any]], repeats: int = 5, budget: float = 10, calls: int = 1
) -> dict[str, float]:
    """Each job's median seconds a call. They take turns, so a busy machine slows them alike.

    Turns stop early once `budget` seconds are spent.
    """
    times: dict[str, list[float]] = {name: [] for name in jobs}
    deadline = time.perf_counter() + budget
    for _ in range(repeats):
        for name, job in jobs.items():
            time.sleep(_SETTLE_SECONDS)
            start = time.perf_counter()
            for _ in range(calls):
                job()
            times[name].append((time.perf_counter() - start) / calls)
        if time.perf_counter() > deadline:
            break
    return {name: statistics.median(each) for name, each in times.items()}


def print_machine(threads: int) -> None:
    print(
        f"{platform.machine()} {llvmlite.binding.get_host_cpu_name()}, {joblib.cpu_count()} cores, "
        f"{threads} threads each; XGBoost {xgboost.__version__}, Numba {version('numba')}\n"
    )


def print_row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print("|" + "---|" * len(cells))


def summary(ratios: Iterable[float]) -> str:
    values = list(ratios)
    return f"geometric mean {statistics.geometric_mean(values):.2f}, worst {min(values):.2f}"


def duration(seconds: float) -> str:
    unit, size = next(u for u in (("s", 1), ("ms", 1e-3), ("µs", 0)) if seconds >= u[1])
    return f"{seconds / (size or 1e-6):.3g} {unit}".replace("1e+03", "1000")
