"""Refuses labels, weights and margins that are changed in the middle of a fit.

A fit reads them once, and its bins and intercept depend on them. So a later change could only be
ignored, or reach a part of the fit.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from xgb_numba.callback import History, TrainingCallback
from xgb_numba.dmatrix import DMatrix
from xgb_numba.training.inputs import Inputs

# The name of some values in an error message, and a function that gives them as they now are.
Watch = tuple[str, Callable[[], Any]]

_MATRIX_FIELDS = ("labels", "weights", "base_margin", "lower_bounds", "upper_bounds", "queries")


class UnchangedTargets(TrainingCallback):
    """It must be the last callback, to see what the others have done."""

    def __init__(self, watches: Iterable[Watch]) -> None:
        self._watches = [(name, current, np.array(current())) for name, current in watches]

    def before_iteration(self, model: Any, epoch: int, evals_log: History) -> bool:
        for name, current, original in self._watches:
            if not np.array_equal(current(), original):
                raise ValueError(
                    f"The {name} changed during training, which reads them only once. To change "
                    "them between rounds, train in stages and pass each model on as xgb_model."
                )
        return False


def has_users_callback(callbacks: Sequence[Any]) -> bool:
    """The built-in callbacks change no rows, so they need not pay for the comparison."""
    return any(type(each).__module__ != TrainingCallback.__module__ for each in callbacks)


def guard_matrices(matrices: Iterable[DMatrix]) -> UnchangedTargets:
    return UnchangedTargets(
        (f"DMatrix's {field}", partial(getattr, data, field))
        for data in dict.fromkeys(matrices)
        for field in _MATRIX_FIELDS
    )


def guard_inputs(sets: Iterable[Inputs]) -> UnchangedTargets:
    """Text labels are not watched, since comparing them would take as long as a round."""
    return UnchangedTargets(
        (name, partial(np.asarray, values))
        for _, y, weights, base_margin, *_ in sets
        for name, values in (("labels", y), ("weights", weights), ("base margins", base_margin))
        if np.asarray(values).dtype.kind in "biuf"
    )
