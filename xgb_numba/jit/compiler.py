"""Finds a function's machine code in the cache, or compiles it, and loads it."""

import contextlib
import functools
import gc
import hashlib
import importlib
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numba

from xgb_numba.jit import cache, machine_code
from xgb_numba.jit.fingerprint import fingerprint

# Add a version once `.ci/numba-versions` has passed with it.
TESTED_NUMBA_VERSIONS = {"0.68"}


def choose_route(numba_version: str) -> str:
    """The name of the module that translates Python to IR."""
    is_tested = ".".join(numba_version.split(".")[:2]) in TESTED_NUMBA_VERSIONS
    if is_tested and os.environ.get("XGB_NUMBA_PUBLIC_ROUTE") != "1":
        return "numba_private"
    return "numba_public"


route = importlib.import_module(f"xgb_numba.jit.{choose_route(numba.__version__)}")

_lock = threading.RLock()  # held while code is compiled or loaded
_addresses: dict[str, int] = {}  # of the loaded functions, by their keys

# A child that was forked during another thread's compilation would inherit locks that nobody
# releases, so a fork waits for them. Python takes them in the reverse of this order.
if hasattr(os, "register_at_fork"):
    for _each in (*route.LOCKS_HELD_OVER_FORK, _lock):
        os.register_at_fork(
            before=_each.acquire, after_in_parent=_each.release, after_in_child=_each.release
        )


def address_of_code(
    function: Any, argument_types: tuple[Any, ...], make_modules: Callable[..., Any]
) -> int:
    """`make_modules` is one of the two functions of `entry_points` that give a function's IR."""

    def key_for(target: machine_code.Target, in_wheel: bool) -> str:
        """A key names both a file and the one visible function in it."""
        code = fingerprint(function, with_bytecode=not in_wheel)
        facts = route.__name__, make_modules.__name__, code, argument_types, target
        return "k" + hashlib.sha256(repr(facts).encode()).hexdigest()[:32]

    with _lock, _postponing_ctrl_c():
        own_key = key_for(machine_code.own_target(), in_wheel=bool(cache.WHEEL_BEING_BUILT))
        if own_key in _addresses:
            return _addresses[own_key]
        key, code = _find_stored(key_for) or (own_key, None)
        if code is None:
            with _compiling_quietly():
                modules, entry = make_modules(function, argument_types, route.translate)
                code = machine_code.make_object_file(modules, entry, symbol=key)
            cache.write(key, code)
        _register_runtime_symbols()
        _addresses[own_key] = machine_code.load(code, symbol=key)
        return _addresses[own_key]


def _find_stored(key_for: Callable[..., str]) -> tuple[str, bytes] | None:
    """The key and the code that suit this machine best, from the wheel or from the cache."""
    for target in machine_code.runnable_targets():
        if cache.WHEEL_FOLDER is not None:
            key = key_for(target, in_wheel=True)
            if code := cache.read_from_wheel(key):
                return key, code
        if not cache.WHEEL_BEING_BUILT:
            key = key_for(target, in_wheel=False)
            if code := cache.read(key):
                return key, code
    return None


@functools.cache
def _register_runtime_symbols() -> None:
    with _without_numba_logs():
        route.register_runtime_symbols()


@functools.cache
def _announce_compilation() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("xgb_numba: compiling for this machine; later runs reuse it.", file=sys.stderr)


@contextlib.contextmanager
def _compiling_quietly() -> Iterator[None]:
    _announce_compilation()
    # Compiling makes millions of objects. Searching them for garbage would add a tenth to its time.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        with _without_numba_logs():
            yield
    finally:
        if was_collecting:
            gc.enable()


@contextlib.contextmanager
def _without_numba_logs() -> Iterator[None]:
    """Numba logs every instruction at DEBUG. Only a user who set its own logger wants that."""
    logger = logging.getLogger("numba")
    level = logger.level
    logger.setLevel(level or logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextlib.contextmanager
def _postponing_ctrl_c() -> Iterator[None]:
    """Delivers Ctrl-C after the block, which takes a second or two at most.

    An exception in the middle of Numba's work can leave its tables half filled for good.
    """
    handler = signal.getsignal(signal.SIGINT)
    received: list[Any] = []
    is_postponed = False
    if callable(handler):
        # Only the main thread can set a handler, and only it is ever interrupted.
        with contextlib.suppress(ValueError):
            signal.signal(signal.SIGINT, lambda *arguments: received.append(arguments))
            is_postponed = True
    try:
        yield
    finally:
        if is_postponed and callable(handler):
            signal.signal(signal.SIGINT, handler)
            if received:
                handler(*received[0])
