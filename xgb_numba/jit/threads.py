"""Threads that share out the tasks of a job without returning to Python.

Handing work to a thread through Python costs about 70 µs, as long as a whole level of a mid-sized
tree. So worker threads live inside compiled code. They spin for a moment after each job, when the
next reaches them in under a microsecond, and then sleep. Python's `threading` does not know of
them, so gevent cannot turn them into greenlets that would never yield.

Each thread starts on its own contiguous share of the tasks, which keeps the same rows in the
same core's cache from job to job, and then takes what others have left. The caller waits only
for tasks that have been started, so a worker that is asleep or short of a core holds nobody up.

A call borrows idle workers, or starts its own, so concurrent calls share nothing. No more workers
are kept idle than there are cores.
"""

import ctypes
import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self

import joblib
import numpy as np

from xgb_numba.jit.buffers import CACHE_LINE, Ints, aligned_zeros
from xgb_numba.jit.decorators import RUNS_AS_PYTHON, helper, inline, kernel, task
from xgb_numba.jit.intrinsics import atomic_add, atomic_load, atomic_store
from xgb_numba.jit.structs import Struct
from xgb_numba.jit.thread_intrinsics import (
    acquire_lock,
    call_task,
    free_lock,
    new_lock,
    pause,
    release_lock,
    require_finished,
    yield_core,
)

# Threads meet on a *board*, which is an array of words. Words that different threads write lie a
# cache line apart.
_LINE = CACHE_LINE // 8
_FUNCTION, _STATE, _N_THREADS, _MUST_STOP, _N_STOPPED, _HAS_FAILED = range(6)
_N_FINISHED = _LINE
# Then each thread has a line of its own, with these two words.
_SHARE = 2 * _LINE  # (the end of its share of the tasks << 32) | its next task
_SLEEPS_ON = _SHARE + 1  # the lock that wakes it, or 0 while it is awake

_SPINS_BEFORE_YIELDING = 256
_SPINS_BEFORE_SLEEPING = 2048  # about half a millisecond
_WAIT_FOR_LOCK = 1  # CPython's WAIT_LOCK

_cores = 0


def _core_count() -> int:
    global _cores
    _cores = _cores or joblib.cpu_count()  # which knows affinity and container quotas
    return _cores


def thread_count(n_jobs: int | None) -> int:
    """The threads for `n_jobs`: never more than the cores, as waiting threads would spin."""
    cores = _core_count()
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, cores)
    # joblib and Dask set this in their workers, to each one's share of the machine.
    share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return min(int(share), cores) if share.isdecimal() and int(share) > 0 else cores


# ---- Running a job


@inline
def _next_task(share: int) -> int:
    return share & 0xFFFFFFFF


@inline
def _has_task(share: int) -> bool:
    return _next_task(share) < share >> 32


@helper
def _work(board: Ints, thread: int) -> None:
    """Takes tasks from the thread's own share, and then from the others'."""
    n_finished = 0
    for turn in range(board[_N_THREADS]):
        word = _SHARE + _LINE * ((thread + turn) % board[_N_THREADS])
        while _has_task(atomic_load(board, word)):
            share = atomic_add(board, word, 1)
            if _has_task(share):
                # The job is read after the claim, as it cannot end while one of its tasks is held.
                if not call_task(board[_FUNCTION], board[_STATE], _next_task(share), thread):
                    board[_HAS_FAILED] = 1
                n_finished += 1
    atomic_add(board, _N_FINISHED, n_finished)


@inline
def _wait(spins: int) -> int:
    if spins < _SPINS_BEFORE_YIELDING:
        pause()
    else:
        yield_core()
    return spins + 1


@inline
def _wake(board: Ints, thread: int) -> None:
    lock = atomic_load(board, _SLEEPS_ON + _LINE * thread)
    if lock:
        atomic_store(board, _SLEEPS_ON + _LINE * thread, 0)
        release_lock(lock)


@helper
def run_tasks(board: Ints, function: int, state: int, count: int) -> None:
    """Runs a task for each index below `count`, and returns when all are done."""
    n_threads = board[_N_THREADS]
    if n_threads == 1 or count == 1:
        for index in range(count):
            require_finished(call_task(function, state, index, 0))
        return
    board[_FUNCTION], board[_STATE], board[_HAS_FAILED] = function, state, 0
    atomic_store(board, _N_FINISHED, 0)
    for thread in range(n_threads):
        start, stop = count * thread // n_threads, count * (thread + 1) // n_threads
        atomic_store(board, _SHARE + _LINE * thread, stop << 32 | start)
        # A worker that falls asleep just after this misses the job, and is woken for the next.
        _wake(board, thread)
    _work(board, 0)
    spins = 0
    while atomic_load(board, _N_FINISHED) < count:
        spins = _wait(spins)
    require_finished(not board[_HAS_FAILED])


_run = kernel(run_tasks)


# ---- The life of a worker


class _Worker(Struct):
    board: Ints
    thread: int


@task
def _serve(worker: _Worker, _index: int, _thread: int) -> None:
    """A worker thread's whole life. The system starts it with the first argument alone."""
    board, thread, lock = worker.board, worker.thread, new_lock()
    acquire_lock(lock, _WAIT_FOR_LOCK)
    spins = 0
    while not atomic_load(board, _MUST_STOP):
        if _has_task(atomic_load(board, _SHARE + _LINE * thread)):
            _work(board, thread)
            spins = 0
        spins = _wait(spins)
        if spins == _SPINS_BEFORE_SLEEPING:
            atomic_store(board, _SLEEPS_ON + _LINE * thread, lock)
            acquire_lock(lock, _WAIT_FOR_LOCK)  # it is held, so this sleeps until `_wake`
            spins = 0
    release_lock(lock)
    free_lock(lock)
    atomic_add(board, _N_STOPPED, 1)


@kernel
def _stop_workers(board: Ints) -> None:
    """Returns when no worker will touch the board again."""
    atomic_store(board, _MUST_STOP, 1)
    while atomic_load(board, _N_STOPPED) < board[_N_THREADS] - 1:
        for thread in range(board[_N_THREADS]):
            _wake(board, thread)
        yield_core()


def _c_api(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_start_thread = _c_api("PyThread_start_new_thread", ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
_add_reference = _c_api("Py_IncRef", None, ctypes.py_object)
_drop_reference = _c_api("Py_DecRef", None, ctypes.py_object)


class _WorkerGroup:
    """A board and its running workers. The thread that borrows the group is its thread 0."""

    def __init__(self, size: int) -> None:
        self.size, self.process = size, os.getpid()
        self.board = aligned_zeros(_SHARE + _LINE * size, np.int64)
        self.board[_N_THREADS] = 1
        self.workers = [_Worker(board=self.board, thread=thread) for thread in range(1, size)]
        # Workers read this memory until they are stopped, even while the interpreter shuts down.
        _add_reference(self)
        for worker in [] if RUNS_AS_PYTHON else self.workers:
            if _start_thread(_serve.address(worker), worker.address) == -1:
                break  # the system allows no more threads, so those that exist do the work
            self.board[_N_THREADS] += 1

    def stop(self) -> None:
        _stop_workers(self.board)
        _drop_reference(self)


# Idle groups, the most recently used last. Each step on a deque is atomic, so it needs no lock.
_idle_groups: deque[_WorkerGroup] = deque()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle_groups.clear)  # threads do not survive a fork


def _borrow_group(size: int) -> _WorkerGroup:
    for group in reversed(_idle_groups.copy()):
        if group.size == size:
            with suppress(ValueError):  # another thread has just taken it
                _idle_groups.remove(group)
                return group
    return _WorkerGroup(size)


def _return_group(group: _WorkerGroup) -> None:
    if group.process != os.getpid():  # it was borrowed before a fork, so it has no workers here
        return
    _idle_groups.append(group)
    while sum(len(idle.workers) for idle in _idle_groups.copy()) > _core_count():
        with suppress(IndexError):  # another thread has just taken the last
            _idle_groups.popleft().stop()


# One thread only reads its board, so all pools of that size share one.
_BOARD_FOR_ONE = _WorkerGroup(1).board


class ThreadPool:
    """The caller and its workers. As a context manager, it hands them back at the end."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._group = _borrow_group(size) if size > 1 else None
        self.board = self._group.board if self._group else _BOARD_FOR_ONE
        self._run = _run.specialised(self.board, 0, 0, 0)

    def run(self, function: task, state: Struct, count: int) -> None:
        """Calls `function(state, index, thread)` for each index below `count`."""
        self._run(self.board, function.address(state), state.address, count)

    def map[T](self, function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """For Python functions that spend their time without the GIL, such as NumPy's sort."""
        items = list(items)
        if self.size == 1 or len(items) < 2:
            return [function(item) for item in items]
        with ThreadPoolExecutor(self.size) as executor:
            return list(executor.map(function, items))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        del self.board  # so that a later use fails, and cannot disturb the next borrower
        if self._group:
            _return_group(self._group)
