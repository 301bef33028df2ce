"""Makes `import xgboost` give xgb_numba, so that programs and libraries need no change at all.

There are three ways to turn it on, and it is off unless one of them is used::

    python -m xgb_numba.accel script.py     # or: python -m xgb_numba.accel -m module
    %load_ext xgb_numba.accel               # in a notebook
    xgb_numba.accel.install()               # before anything imports xgboost

The folder `importable` holds a small package named `xgboost`, and `install` puts that folder on
`sys.path`. The workers of joblib, multiprocessing and a local Dask cluster start with their
parent's `sys.path`, so they find the same package.
"""

import importlib
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import xgb_numba

__all__ = ["install", "is_installed"]

_IMPORTABLE = str(Path(__file__).with_name("importable"))


def install() -> None:
    """Makes `import xgboost` give xgb_numba, in this process and in the workers that it starts.

    XGBoost need not be installed. Calling this again does nothing.

    Raises
    ------
    RuntimeError
        If the real XGBoost has been imported already, since some code would go on using it.
    """
    imported = sys.modules.get("xgboost")
    if imported is not None and not getattr(imported, "is_xgb_numba", False):
        raise RuntimeError(
            "XGBoost has been imported already, perhaps by another library. Turn on "
            "xgb_numba.accel before any other import, and in a notebook restart the kernel first."
        )
    if not is_installed():
        # Scripts expect the first entry to be their own folder, so it stays first if it can.
        first_has_xgboost = PathFinder.find_spec("xgboost", sys.path[:1]) is not None
        sys.path.insert(0 if first_has_xgboost else 1, _IMPORTABLE)
        _retire_joblib_workers()
    importlib.import_module("xgboost")


def is_installed() -> bool:
    """Whether `import xgboost` gives xgb_numba in this process."""
    return _IMPORTABLE in sys.path


def _retire_joblib_workers() -> None:
    """joblib keeps its workers between calls, and those that it has now lack the new path."""
    # The public way to the executor would start one if there were none.
    module = sys.modules.get("joblib.externals.loky.reusable_executor")
    if (executor := getattr(module, "_executor", None)) is not None:
        executor.shutdown(wait=True)


def load_ipython_extension(ipython: Any) -> None:
    """IPython calls this for `%load_ext xgb_numba.accel`."""
    install()


def estimator_class(name: str) -> type:
    """The estimator of that name, as `xgboost` has it if that is on. Stored pickles call this."""
    return getattr(importlib.import_module("xgboost") if is_installed() else xgb_numba, name)
