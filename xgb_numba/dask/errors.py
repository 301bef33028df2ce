"""The failure that a cluster adds."""

from xgb_numba.booster.booster import Booster


class DataLostError(RuntimeError):
    """Rows were lost with a worker, and cannot be computed again.

    Attributes
    ----------
    booster : Booster or None
        The rounds that were finished, or None if training had not begun.
    """

    booster: Booster | None = None
