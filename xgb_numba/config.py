"""Defaults for every fit and prediction in this thread, as in `xgboost.config`."""

import contextlib
from collections.abc import Iterator
from typing import Any

from xgb_numba.parameters import CONFIGURED, checked

_PARAMETER_OF = {"verbosity": "verbosity", "nthread": "n_jobs"}


def set_config(**settings: Any) -> None:
    """Sets defaults for every fit and prediction in this thread. A model's own parameters win.

    Parameters
    ----------
    **settings
        ``verbosity``, from 0 to 3, and ``nthread``, the number of threads or 0 for all the cores.
    """
    for name in settings:
        if name not in _PARAMETER_OF:
            raise ValueError(f"{name!r} is not a setting of xgb_numba, only verbosity and nthread.")
    given = {_PARAMETER_OF[name]: value for name, value in settings.items()}
    changes = {parameter: checked(parameter, value) for parameter, value in given.items()}
    CONFIGURED.set(CONFIGURED.get({}) | changes)


def get_config() -> dict[str, Any]:
    """Gives the defaults that hold in this thread.

    Returns
    -------
    dict
        The ``verbosity`` and the ``nthread``.
    """
    return {name: checked(parameter, None) or 0 for name, parameter in _PARAMETER_OF.items()}


@contextlib.contextmanager
def config_context(**settings: Any) -> Iterator[None]:
    """Sets defaults for the length of a `with` block.

    Parameters
    ----------
    **settings
        As for `set_config`.

    Examples
    --------
    >>> with config_context(nthread=1):
    ...     get_config()
    {'verbosity': 1, 'nthread': 1}
    """
    before = get_config()
    set_config(**settings)
    try:
        yield
    finally:
        set_config(**before)
