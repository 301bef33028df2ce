"""Losses for labels from 0 to 1: shares, and two classes."""

import dataclasses

import numpy as np

from xgb_numba.jit.decorators import inline
from xgb_numba.jit.intrinsics import select
from xgb_numba.jit.maths import clamp, exp, log
from xgb_numba.objectives.gradients import row_by_row
from xgb_numba.objectives.intercepts import label_means, small_label_boost
from xgb_numba.objectives.links import LOGIT, Link, logit, sigmoid
from xgb_numba.objectives.record import (
    SCALE_POS_WEIGHT,
    ZERO_OR_ONE,
    LabelRange,
    NewtonLeaves,
    Objective,
)

LEAST_HESSIAN = 1e-16  # XGBoost's

# At the default learning rate, leaves of 8 or more can swing a group from side to side for ever.
_SAFE_LEAF = 7.0


@inline
def _logistic(margin: float, label: float, constant: float, scale: float) -> tuple[float, float]:
    probability = 1 / (1 + exp(-margin))
    hessian = max(probability * (1 - probability), LEAST_HESSIAN)
    return (probability - label) * scale, hessian * scale


@inline
def logistic_step(step: float, learning_rate: float, constant: float) -> float:
    """From a probability near 0 or 1, Newton's step is about e to the power of the right one."""
    most = max(_SAFE_LEAF, log(1 + abs(step))) / max(learning_rate, 1e-9)
    return clamp(step, -most, most)


REG_LOGISTIC = Objective(
    name="reg:logistic",
    gradients=row_by_row(_logistic),
    metric="rmse",
    link=LOGIT,
    labels=LabelRange("from 0 to 1", lambda y, _: (y >= 0) & (y <= 1)),
    leaves=NewtonLeaves(logistic_step),
    parameters=SCALE_POS_WEIGHT,
    file_block="reg_loss_param",
    fixed_scale=lambda labels, _: small_label_boost(labels),
)

BINARY_LOGISTIC = dataclasses.replace(
    REG_LOGISTIC, name="binary:logistic", kind="binary", metric="logloss"
)

BINARY_LOGITRAW = dataclasses.replace(
    BINARY_LOGISTIC,
    name="binary:logitraw",
    link=Link(LOGIT.meaning, to_probabilities=sigmoid),
    intercept=lambda labels, _: logit(label_means(labels)),
)


@inline
def _hinge(margin: float, label: float, constant: float, scale: float) -> tuple[float, float]:
    sign = 2 * label - 1
    is_short = margin * sign < 1
    return select(is_short, -sign, 0.0), select(is_short, 1.0, LEAST_HESSIAN)


BINARY_HINGE = Objective(
    name="binary:hinge",
    kind="binary",
    gradients=row_by_row(_hinge),
    metric="error",
    link=Link("hinge score", lambda margins: (margins > 0).astype(np.float64)),
    labels=ZERO_OR_ONE,
    intercept=lambda labels, _: (label_means(labels) > 0.5).astype(np.float64),  # as in XGBoost
)
