"""Threads that share out the tasks of a job without returning to Python.

Waking a thread through Python costs about 70 µs, as long as a whole level of a mid-sized tree.
So helper threads wait inside compiled code, and a job reaches them in under a microsecond.
Each thread starts on its own contiguous share of the tasks, which keeps the same rows in the
same core's cache from job to job, and then takes what others have left. The caller waits only
for tasks that have been started, so a helper that is asleep or short of a core holds nobody up.

A team belongs to one call and ends with it. Nothing is global, so forks and concurrent calls
need no care.
"""

import _thread
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Self, TypeVar

import joblib
import numpy as np

from xgb_numba.runtime.buffers import Ints, aligned_zeros
from xgb_numba.runtime.compile import helper, inline, kernel, task
from xgb_numba.runtime.intrinsics import (
    atomic_add,
    atomic_load,
    atomic_store,
    call_task,
    pause,
    yield_core,
)
from xgb_numba.runtime.structs import Struct

T = TypeVar("T")

# The board is an array of words. Those that different threads write lie a cache line apart.
_LINE = 8
_FUNCTION, _STATE, _THREADS, _PATIENCE = range(4)
_FINISHED = _LINE
_SHARES = 2 * _LINE  # a line for each thread: (end of its share << 32) | its next task

_SPINS_BEFORE_YIELDING = 256
_SPINS_BEFORE_SLEEPING = 2048  # about half a millisecond
_FOREVER = 1 << 62

_cores = 0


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
    _work(board, 0)
    spins = 0
    while atomic_load(board, _FINISHED) < count:
        spins = _wait(spins)


@inline
def keep_awake(board: Ints, awake: bool) -> None:
    """Only Python can wake a helper, so a kernel that runs many jobs keeps them from sleeping."""
    atomic_store(board, _PATIENCE, _FOREVER if awake else _SPINS_BEFORE_SLEEPING)


@kernel
def _run(board: Ints, function: int, state: int, count: int) -> None:
    run_tasks(board, function, state, count)


@kernel
def _serve(board: Ints, thread: int) -> None:
    spins = 0
    while spins < atomic_load(board, _PATIENCE):
        if _has_task(atomic_load(board, _SHARES + _LINE * thread)):
            _work(board, thread)
            spins = 0
        spins = _wait(spins)


class _Helper:
    """A bare thread: `threading.Thread.start` would wait 100 µs for it to be running."""

    def __init__(self, serve: Callable[[], None], board: np.ndarray) -> None:
        self._asleep, self._running = _thread.allocate_lock(), _thread.allocate_lock()
        self._running.acquire()
        _thread.start_new_thread(self._work, (serve, board))

    def _work(self, serve: Callable[[], None], board: np.ndarray) -> None:
        try:
            while self._asleep.acquire() and board[_PATIENCE]:
                serve()
        finally:
            self._running.release()

    def wake(self) -> None:
        if self._asleep.locked():
            self._asleep.release()

    def finish(self) -> None:
        # Until it ends: it may be about to take the lock, and so miss a single call.
        self.wake()
        while not self._running.acquire(timeout=0.001):
            self.wake()


class Team:
    """Use as a context manager. Threads start with the first job that can use them."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.board = aligned_zeros(_SHARES + _LINE * size, np.int64)
        self.board[_THREADS] = size
        self.board[_PATIENCE] = _SPINS_BEFORE_SLEEPING
        self._run = _run.specialised(self.board, 0, 0, 0)
        self._helpers: list[_Helper] = []

    def run(self, function: task, state: Struct, count: int) -> None:
        """Calls `function(state, index, thread)` for each index below `count`."""
        address = function.address(state)
        if count > 1:
            self.wake()
        self._run(self.board, address, state.address, count)

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """For Python functions that spend their time without the GIL, such as NumPy's sort."""
        items = list(items)
        if self.size == 1 or len(items) < 2:
            return [function(item) for item in items]
        with ThreadPoolExecutor(self.size) as pool:
            return list(pool.map(function, items))

    def wake(self) -> None:
        for thread in range(len(self._helpers) + 1, self.size):
            serve = partial(_serve.specialised(self.board, thread), self.board, thread)
            self._helpers.append(_Helper(serve, self.board))
        for member in self._helpers:
            member.wake()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.board[_PATIENCE] = 0
        for member in self._helpers:
            member.finish()
