"""Machine code on disk.

Numba's own cache notices edits only in a kernel's own file, needs a writable folder, and lets
two processes that compile at once corrupt its index. Here a file's name is a digest of all that
the code depends on, so there is no index, nothing goes stale, and racing writers write the same.
"""

import contextlib
import functools
import hashlib
import pickle
import sys
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import compiler, config, serialize
from numba.core.caching import NullCache
from numba.misc.appdirs import user_cache_dir

from xgb_numba.atomic_write import write_atomically

_PACKAGE = Path(__file__).parents[1]


@functools.cache
def _build_digest() -> str:
    versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
    digest = hashlib.sha256(repr((versions, config.BOUNDSCHECK, config.OPT)).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:20]


def _folders() -> list[Path]:
    """Code is read from any of these, and written to the first that allows it."""
    roots = [_PACKAGE / "__pycache__", Path(user_cache_dir("xgb_numba", appauthor=False))]
    if config.CACHE_DIR:
        roots = [Path(config.CACHE_DIR)]
    return [root / f"xgb_numba-{_build_digest()}" for root in roots]


@functools.cache
def _announce_compilation() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("xgb_numba: compiling for this machine; later runs reuse it.", file=sys.stderr)


class KernelCache(NullCache):
    """The cache of one function, in the form that a Numba dispatcher calls."""

    def __init__(self, name: str) -> None:
        self.name = name

    def _paths(self, argument_types: Any, codegen: Any) -> list[Path]:
        key = repr((self.name, tuple(argument_types), codegen.magic_tuple()))
        file = hashlib.sha256(key.encode()).hexdigest()[:32] + ".kernel"
        return [folder / file for folder in _folders()]

    def load_overload(self, argument_types: Any, context: Any) -> Any:
        for path in self._paths(argument_types, context.codegen()):
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
                return compiler.CompileResult._rebuild(context, *pickle.loads(path.read_bytes()))
        _announce_compilation()
        return None

    def save_overload(self, argument_types: Any, compiled: Any) -> None:
        for path in self._paths(argument_types, compiled.codegen):
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, serialize.dumps(compiled._reduce()))
                return
