"""Machine code on disk.

Numba's own cache notices edits only in a kernel's own file, needs a writable folder, and lets two
processes that compile at once corrupt its index. Here there is no index. A folder's name is a
digest of the versions and of this layer's source, and a file's name is a digest of the kernel's
code, its argument types and the CPU. So nothing goes stale.

A file is a SHA-256 checksum followed by an object file. One that is damaged, or that another
process is still writing, fails the check and is compiled again.
"""

import contextlib
import functools
import hashlib
import importlib.resources
import os
import sys
import time
from importlib.resources.abc import Traversable
from pathlib import Path

import llvmlite
import numba
import platformdirs

from xgb_numba._version import __version__

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_UNUSED_SECONDS = 30 * 24 * 3600  # after which another version's folder is deleted
_SOURCES = importlib.resources.files(__package__)  # which also works inside a zip file


def _digest_of_build() -> str:
    versions = __version__, sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
    config = numba.config
    settings = config.BOUNDSCHECK, config.OPT, config.LOOP_VECTORIZE, config.SLP_VECTORIZE
    digest = hashlib.sha256(repr((versions, object.__basicsize__, settings)).encode())
    for source in sorted(_SOURCES.iterdir(), key=lambda source: source.name):
        if source.name.endswith((".py", ".pyc")):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:20]


# The sources are read now, because an upgrade may have replaced them by the time of the first fit.
FOLDER_NAME = f"xgb_numba-{_digest_of_build()}"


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
    return _read(_SOURCES / "precompiled" / FOLDER_NAME / f"{key}.kernel", key)


def write(key: str, code: bytes) -> None:
    """Stores nothing if no folder is writable."""
    for folder in _folders():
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
