"""Threads that share out the tasks of a job without returning to Python.

Handing work to a thread through Python costs about 70 µs, as long as a whole level of a mid-sized
tree. So helper threads live inside compiled code. They spin for a moment after each job, when the
next reaches them in under a microsecond, and then sleep.

Each thread starts on its own contiguous share of the tasks, which keeps the same rows in the
same core's cache from job to job, and then takes what others have left. The caller waits only
for tasks that have been started, so a helper that is asleep or short of a core holds nobody up.

A call borrows idle helpers, or starts its own, so concurrent calls share nothing.
"""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

import joblib
import numpy as np

from xgb_numba.jit.buffers import Ints, aligned_zeros
from xgb_numba.jit.decorators import helper, inline, kernel, task
from xgb_numba.jit.intrinsics import (
    acquire_lock,
    atomic_add,
    atomic_load,
    atomic_store,
    call_task,
    new_lock,
    pause,
    release_lock,
    yield_core,
)
from xgb_numba.jit.structs import Struct

T = TypeVar("T")

# The board is an array of words. Those that different threads write lie a cache line apart.
_LINE = 8
_FUNCTION, _STATE, _THREADS = range(3)
_FINISHED = _LINE
_SHARES = 2 * _LINE  # a line for each thread: (end of its share << 32) | its next task
_SLEEPS_ON = _SHARES + 1  # and the lock that wakes it, or 0

_SPINS_BEFORE_YIELDING = 256
_SPINS_BEFORE_SLEEPING = 2048  # about half a millisecond

_cores = 0
_idle_boards: defaultdict[int, list[np.ndarray]] = defaultdict(list)  # by their number of threads
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle_boards.clear)  # threads do not survive a fork


def thread_count(n_jobs: int | None) -> int:
    """The threads for `n_jobs`: never more than the cores, as waiting threads would spin."""
    global _cores
    _cores = _cores or joblib.cpu_count()  # which knows affinity and container quotas
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, _cores)
    # joblib and Dask set this in their workers, to each one's share of the machine.
    share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return min(int(share), _cores) if share.isdecimal() and int(share) > 0 else _cores


@inline
def _has_task(share: int) -> bool:
    return (share & 0xFFFFFFFF) < (share >> 32)


@helper
def _work(board: Ints, thread: int) -> None:
    finished = 0
    for turn in range(board[_THREADS]):
        word = _SHARES + _LINE * ((thread + turn) % board[_THREADS])
        while _has_task(atomic_load(board, word)):
            share = atomic_add(board, word, 1)
            if _has_task(share):
                # Read after the claim: a job cannot end while one of its tasks is held.
                call_task(board[_FUNCTION], board[_STATE], share & 0xFFFFFFFF, thread)
                finished += 1
    atomic_add(board, _FINISHED, finished)


@inline
def _wait(spins: int) -> int:
    if spins < _SPINS_BEFORE_YIELDING:
        pause()
    else:
        yield_core()
    return spins + 1


@helper
def run_tasks(board: Ints, function: int, state: int, count: int) -> None:
    """Runs a task for each index below `count`, and returns when all are done."""
    threads = board[_THREADS]
    if threads == 1 or count == 1:
        for index in range(count):
            call_task(function, state, index, 0)
        return
    board[_FUNCTION], board[_STATE] = function, state
    atomic_store(board, _FINISHED, 0)
    for thread in range(threads):
        start, stop = count * thread // threads, count * (thread + 1) // threads
        atomic_store(board, _SHARES + _LINE * thread, stop << 32 | start)
        # A helper that falls asleep just after this look misses the job, and is woken for the next.
        lock = atomic_load(board, _SLEEPS_ON + _LINE * thread)
        if lock:
            atomic_store(board, _SLEEPS_ON + _LINE * thread, 0)
            release_lock(lock)
    _work(board, 0)
    spins = 0
    while atomic_load(board, _FINISHED) < count:
        spins = _wait(spins)


@kernel
def _run(board: Ints, function: int, state: int, count: int) -> None:
    run_tasks(board, function, state, count)


@kernel
def _serve(board: Ints, thread: int) -> None:
    lock = new_lock()
    while acquire_lock(lock):  # at once the first time; after that, when a job releases it
        spins = 0
        while spins < _SPINS_BEFORE_SLEEPING:
            if _has_task(atomic_load(board, _SHARES + _LINE * thread)):
                _work(board, thread)
                spins = 0
            spins = _wait(spins)
        atomic_store(board, _SLEEPS_ON + _LINE * thread, lock)


def _new_board(size: int) -> np.ndarray:
    board = aligned_zeros(_SHARES + _LINE * size, np.int64)
    board[_THREADS] = size
    for thread in range(1, size):
        serve = _serve.specialised(board, thread)
        threading.Thread(target=serve, args=(board, thread), name="xgb_numba", daemon=True).start()
    return board


class ThreadPool:
    """The caller and its helpers. As a context manager, it hands them back at the end."""

    def __init__(self, size: int) -> None:
        self.size = size
        try:
            self.board = _idle_boards[size].pop()
        except IndexError:
            self.board = _new_board(size)
        self._run = _run.specialised(self.board, 0, 0, 0)

    def run(self, function: task, state: Struct, count: int) -> None:
        """Calls `function(state, index, thread)` for each index below `count`."""
        self._run(self.board, function.address(state), state.address, count)

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """For Python functions that spend their time without the GIL, such as NumPy's sort."""
        items = list(items)
        if self.size == 1 or len(items) < 2:
            return [function(item) for item in items]
        with ThreadPoolExecutor(self.size) as executor:
            return list(executor.map(function, items))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        _idle_boards[self.size].append(vars(self).pop("board"))
