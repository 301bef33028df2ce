"""The built-in objectives: what each computes, accepts, starts from and is scored by."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from xgb_numba.jit.decorators import task
from xgb_numba.objectives import gradients
from xgb_numba.objectives.gradients import gradient_task


class LabelRange(NamedTuple):
    text: str
    holds: Callable[[np.ndarray], np.ndarray]


class Scale(NamedTuple):
    """A number that the gradients of a round need: a weighted mean over rows, to some power."""

    terms: task
    power: int


@dataclass(frozen=True)
class Loss:
    differentiate: task
    metric: str
    start: Literal["mean", "log mean", "newton", "minimum", "quantile"] = "mean"
    labels: LabelRange | None = None
    scale: Scale | None = None
    parameter: str | None = None  # the name of the one that its formula takes
    has_hessians: bool = True  # or else they are all 1
    weighs_positives: bool = False  # whether scale_pos_weight applies


_RESIDUAL_SIZE = Scale(gradient_task(gradients.root_residual), 2)
_NOT_NEGATIVE = LabelRange("at least 0", lambda y: y >= 0)

LOSSES = {
    "reg:squarederror": Loss(
        gradient_task(gradients.squared), "rmse", has_hessians=False, weighs_positives=True
    ),
    "reg:squaredlogerror": Loss(
        gradient_task(gradients.squared_log),
        "rmsle",
        start="log mean",
        labels=LabelRange("above -1", lambda y: y > -1),
        scale=Scale(gradient_task(gradients.log_curvature), 1),
    ),
    "reg:logistic": Loss(
        gradient_task(gradients.logistic),
        "rmse",
        labels=LabelRange("from 0 to 1", lambda y: (y >= 0) & (y <= 1)),
        weighs_positives=True,
    ),
    "reg:pseudohubererror": Loss(
        gradient_task(gradients.pseudo_huber),
        "mphe",
        start="minimum",
        scale=_RESIDUAL_SIZE,
        parameter="huber_slope",
    ),
    "reg:absoluteerror": Loss(
        gradient_task(gradients.absolute), "mae", start="newton", scale=_RESIDUAL_SIZE
    ),
    "reg:quantileerror": Loss(
        gradient_task(gradients.quantile),
        "quantile",
        start="quantile",
        scale=_RESIDUAL_SIZE,
        parameter="quantile_alpha",
    ),
    "reg:expectileerror": Loss(
        gradient_task(gradients.expectile), "expectile", start="newton", parameter="expectile_alpha"
    ),
    "count:poisson": Loss(
        gradient_task(gradients.poisson),
        "poisson-nloglik",
        labels=_NOT_NEGATIVE,
        parameter="max_delta_step",
    ),
    "reg:gamma": Loss(
        gradient_task(gradients.gamma),
        "gamma-deviance",
        labels=LabelRange("above 0", lambda y: y > 0),
        weighs_positives=True,
    ),
    "reg:tweedie": Loss(
        gradient_task(gradients.tweedie),
        "tweedie-nloglik",
        labels=_NOT_NEGATIVE,
        parameter="tweedie_variance_power",
    ),
}

# For a function of the user's, which fills the gradients itself.
_OWN = Loss(gradients.measure, "rmse")


def loss_of(objective: Any) -> Loss:
    return _OWN if callable(objective) else LOSSES[objective]


def check_labels(objective: Any, labels: np.ndarray, first_row: int, name: str = "y") -> None:
    """`labels` is (targets, rows)."""
    allowed = loss_of(objective).labels
    if allowed is not None and not (good := allowed.holds(labels)).all():
        row, target = np.argwhere(~good.T)[0]
        raise ValueError(
            f"{objective} needs labels that are {allowed.text}, "
            f"but {name} holds {labels[target, row]:g} in row {first_row + row}."
        )
