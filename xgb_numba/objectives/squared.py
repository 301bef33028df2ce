"""Squared error, on the labels and on their logarithms."""

import numpy as np

from xgb_numba.jit.decorators import inline
from xgb_numba.jit.intrinsics import select
from xgb_numba.jit.maths import log
from xgb_numba.objectives.gradients import row_by_row
from xgb_numba.objectives.intercepts import TrainingLabels
from xgb_numba.objectives.links import EPS, Link, ScoreRange
from xgb_numba.objectives.record import (
    SCALE_POS_WEIGHT,
    LabelRange,
    Objective,
    RoundScale,
    Settings,
)


@inline
def _squared(margin: float, label: float, constant: float, scale: float) -> tuple[float, float]:
    return margin - label, 1.0


SQUARED_ERROR = Objective(
    name="reg:squarederror",
    gradients=row_by_row(_squared),
    metric="rmse",
    has_hessians=False,
    parameters=SCALE_POS_WEIGHT,
    file_block="reg_loss_param",
)

# However large its label, a row's hessian is at least this share of the mean one.
_LEAST_HESSIAN = 0.05


@inline
def _shifted(margin: float, label: float) -> float:
    """margin + 1, kept away from the pole that one overshooting leaf could reach."""
    return max(margin + 1, 0.1 * min(label + 1, 1.0))


@inline
def _secant(shifted: float, label: float) -> float:
    """The residual of the logarithms over the relative residual. It is 1 where they vanish."""
    ratio = (label + 1) / shifted
    return select(abs(ratio - 1) > 1e-6, log(ratio) / (ratio - 1), 1.0)


@inline
def _log_curvature(margin: float, label: float, constant: float, _: float) -> tuple[float, float]:
    """The gradient over the residual, which serves as the hessian. The true one can be negative."""
    shifted = _shifted(margin, label)
    return _secant(shifted, label) / (shifted * shifted), 1.0


@inline
def _squared_log(margin: float, label: float, _: float, mean_hessian: float) -> tuple[float, float]:
    """A step is at most a weighted mean of residuals, so it cannot overshoot every label.

    Both are divided by the mean hessian, so that λ and min_child_weight keep their meaning. A
    row's share depends on its margin and not on its label, so the floor moves no minimum.
    """
    shifted = _shifted(margin, label)
    share = max(1 / (shifted * shifted * mean_hessian), _LEAST_HESSIAN)
    secant = _secant(shifted, label)
    return (shifted - (label + 1)) * secant * share, max(secant * share, _LEAST_HESSIAN)


def _mean_of_logs(labels: TrainingLabels, _: Settings) -> np.ndarray:
    return np.expm1(labels.means(lambda targets: np.log1p(targets.labels.T)))


def _above_minus_one(margins: np.ndarray) -> np.ndarray:
    """A new row can reach leaves whose sum no training row had, and which lies below the pole."""
    return np.where(margins <= -1, EPS - 1, margins)


SQUARED_LOG_ERROR = Objective(
    name="reg:squaredlogerror",
    gradients=row_by_row(_squared_log),
    metric="rmsle",
    link=Link(
        "value", _above_minus_one, base_scores=ScoreRange("above -1", lambda score: score > -1)
    ),
    labels=LabelRange("above -1", lambda y, _: y > -1),
    intercept=_mean_of_logs,
    round_scale=RoundScale(_log_curvature, power=1),
)
