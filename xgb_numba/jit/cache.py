"""Machine code on disk.

Numba's own cache notices edits only in a kernel's own file, needs a writable folder, and lets two
processes that compile at once corrupt its index. Here there is no index. A folder's name is a
digest of the versions and of this layer's source, and a file's name is a digest of the kernel's
code, its argument types and the CPU. So nothing goes stale.

A file is a SHA-256 checksum followed by an object file. One that is damaged, or that another
process is still writing, fails the check and is compiled again.

A wheel brings one more folder, which was filled when it was built. That code serves every version
of Python, so its keys leave out the bytecode, and its folder's name covers the whole package.
"""

import contextlib
import functools
import hashlib
import importlib.resources
import os
import time
from collections.abc import Iterator
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs

from xgb_numba._version import __version__
from xgb_numba.jit.buffers import ARRAY_DATA_OFFSET

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_UNUSED_SECONDS = 30 * 24 * 3600  # after which another version's folder is deleted
_PACKAGE = importlib.resources.files("xgb_numba")  # which also works inside a zip file


def _sources_in(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")):
            yield entry.read_bytes()
        elif entry.name not in ("__pycache__", "precompiled") and entry.is_dir():
            yield from _sources_in(entry)


def _folder_name(sources: Traversable) -> str:
    versions = __version__, numba.__version__, llvmlite.__version__
    config = numba.config
    settings = config.BOUNDSCHECK, config.OPT, config.LOOP_VECTORIZE, config.SLP_VECTORIZE
    digest = hashlib.sha256(repr((versions, ARRAY_DATA_OFFSET, settings)).encode())
    for source in _sources_in(sources):
        digest.update(source)
    return f"xgb_numba-{digest.hexdigest()[:20]}"


def _find_wheel_folder() -> Any:
    root = Path(WHEEL_BEING_BUILT) if WHEEL_BEING_BUILT else _PACKAGE / "jit" / "precompiled"
    return root / _folder_name(_PACKAGE) if root.is_dir() else None


# The build of a wheel sets this to the folder in which it collects code.
WHEEL_BEING_BUILT = os.environ.get("XGB_NUMBA_WHEEL_FOLDER")

# The sources are read now, because an upgrade may have replaced them by the time of the first fit.
FOLDER_NAME = _folder_name(_PACKAGE / "jit")
WHEEL_FOLDER = _find_wheel_folder()


def _folders() -> list[Path]:
    """Code is read from any of these, and written to the first that allows it."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, FOLDER_NAME)]
    in_package = Path(__file__).parents[1] / "__pycache__"
    of_user = platformdirs.user_cache_path("xgb_numba", appauthor=False)
    return [in_package / FOLDER_NAME, of_user / FOLDER_NAME]


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def _read(file: Traversable, key: str) -> bytes | None:
    try:
        contents = file.read_bytes()
    except OSError:
        return None
    checksum, code = contents[:_CHECKSUM_BYTES], contents[_CHECKSUM_BYTES:]
    return code if checksum == _checksum(key, code) else None


def read(key: str) -> bytes | None:
    """The object file that was stored under this key, if an undamaged one exists."""
    for folder in _folders():
        if code := _read(folder / f"{key}.kernel", key):
            _mark_as_used(folder)
            return code
    return None


def read_from_wheel(key: str) -> bytes | None:
    """Like `read`, for the code that was compiled when the wheel was built."""
    return _read(WHEEL_FOLDER / f"{key}.kernel", key)


def write(key: str, code: bytes) -> None:
    """Stores nothing if no folder is writable."""
    for folder in [WHEEL_FOLDER] if WHEEL_BEING_BUILT else _folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{key}.kernel").write_bytes(_checksum(key, code) + code)
            _delete_unused_siblings(folder)
            return


@functools.cache
def _mark_as_used(folder: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(folder)


@functools.cache
def _delete_unused_siblings(folder: Path) -> None:
    """Deletes the kernels of other versions that no process has used for a month."""
    for sibling in folder.parent.glob("xgb_numba-*"):
        with contextlib.suppress(OSError):
            if sibling != folder and time.time() - sibling.stat().st_mtime > _UNUSED_SECONDS:
                for file in sibling.glob("*.kernel"):
                    file.unlink()
                sibling.rmdir()
