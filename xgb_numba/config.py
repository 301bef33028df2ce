"""Defaults for every fit and prediction in this thread, as in `xgboost.config`."""

import contextlib
from collections.abc import Iterator
from typing import Any

from xgb_numba.parameters import CONFIGURED, checked

_PARAMETER_OF = {"verbosity": "verbosity", "nthread": "n_jobs"}


def set_config(**settings: Any) -> None:
    """Takes `verbosity` and `nthread`. A model's own parameter wins over either."""
    for name in settings.keys() - _PARAMETER_OF.keys():
        raise ValueError(f"{name!r} is not a setting of xgb_numba, only verbosity and nthread.")
    changes = {_PARAMETER_OF[k]: checked(_PARAMETER_OF[k], v) for k, v in settings.items()}
    CONFIGURED.set(CONFIGURED.get({}) | changes)


def get_config() -> dict[str, Any]:
    return {name: checked(parameter, None) or 0 for name, parameter in _PARAMETER_OF.items()}


@contextlib.contextmanager
def config_context(**settings: Any) -> Iterator[None]:
    """`set_config` for the length of a `with` block."""
    before = get_config()
    set_config(**settings)
    try:
        yield
    finally:
        set_config(**before)
