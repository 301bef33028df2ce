"""Arrays that live in a file, so that the system can take their memory back at any time."""

import mmap
import os
import tempfile
from functools import partial
from typing import Any

import numpy as np

from xgb_numba.tables.table import Allocate

_BYTES_PER_WRITE = 2**22


def on_disk(cache_prefix: str | os.PathLike[str] | None) -> Allocate:
    return partial(_zeros_in_file, _folder_of(cache_prefix))


def _folder_of(cache_prefix: str | os.PathLike[str] | None) -> str:
    """The folder that a prefix names or lies in. Without a prefix, the system's temporary one."""
    if cache_prefix is None:
        return tempfile.gettempdir()
    path = os.path.abspath(os.path.expanduser(cache_prefix))
    is_folder = os.path.isdir(path) or os.fspath(cache_prefix).endswith(("/", os.sep))
    folder = path if is_folder else os.path.dirname(path)
    if not os.path.isdir(folder):
        raise FileNotFoundError(f"cache_prefix needs the folder {folder}, which does not exist.")
    return folder


def _zeros_in_file(folder: str, size: int, dtype: Any) -> np.ndarray:
    """Zeros in a file that has no name. It goes with the array, however the process ends."""
    n_bytes = max(size * np.dtype(dtype).itemsize, 1)  # An empty file cannot be mapped.
    zeros = memoryview(bytes(min(n_bytes, _BYTES_PER_WRITE)))
    try:
        with tempfile.TemporaryFile(prefix="xgb_numba-", dir=folder) as file:
            # Writing claims the space. Were the file only given a length, a full disk would
            # show later, as a bus error that kills the process.
            for start in range(0, n_bytes, len(zeros)):
                file.write(zeros[: n_bytes - start])
            file.flush()
            mapping = mmap.mmap(file.fileno(), n_bytes)
    except OSError as error:
        raise OSError(
            error.errno,
            f"{error.strerror}: {n_bytes / 1e6:,.1f} MB could not be written in {folder}. Make "
            "room there, or give the iterator a cache_prefix in another folder.",
        ) from error
    return np.frombuffer(mapping, dtype, size)
