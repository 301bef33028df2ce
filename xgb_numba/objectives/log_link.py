"""Poisson, gamma and Tweedie loss, which estimate the mean through its logarithm.

Their curvature changes by a factor of e with each unit of margin, so a Newton step is a good guide
only near the minimum. For these losses the step also shows exactly where a leaf's minimum lies,
and each one's correction uses that.
"""

import math
from collections.abc import Iterator

import numpy as np

from xgb_numba.jit.decorators import inline
from xgb_numba.jit.maths import clamp, exp, log
from xgb_numba.objectives.gradients import row_by_row
from xgb_numba.objectives.intercepts import TrainingLabels, small_label_boost
from xgb_numba.objectives.links import LOG
from xgb_numba.objectives.record import (
    NOT_NEGATIVE,
    SCALE_POS_WEIGHT,
    LabelRange,
    NewtonLeaves,
    Objective,
)
from xgb_numba.objectives.targets import Targets
from xgb_numba.parameter_checks import Parameter, real_number

_TINY = 1e-9  # A leaf whose labels are all 0 has no minimum, and counts as having this ratio.
_MOST_OVERSHOOT = 1.0  # how far a leaf's value may pass its minimum
_MOST_SHORTFALL = 4.0  # how far a damped Poisson step may fall short of it


@inline
def _leaf_minimum(step: float, power: float) -> float:
    """Where the Tweedie loss of a leaf is least, given its Newton step."""
    return log(max(1 + (2 - power) * step, _TINY) / max(1 - (power - 1) * step, _TINY))


@inline
def _without_overshoot(step: float, learning_rate: float, minimum: float) -> float:
    most = (abs(minimum) + _MOST_OVERSHOOT) / max(learning_rate, _TINY)
    return clamp(step, -most, most)


def _best_offset(labels: TrainingLabels, power: float) -> np.ndarray:
    """The constant that minimises the Tweedie loss when it is added to the base margins."""

    def terms(targets: Targets) -> Iterator[np.ndarray]:
        assert targets.base_margin is not None
        margins = np.clip(targets.base_margin.T, -200, 200)  # so that no term overflows
        yield from targets.labels.T * np.exp((1 - power) * margins)
        yield from np.exp((2 - power) * margins)

    observed, expected = np.split(labels.means(terms), 2)
    return LOG.from_base_score(observed / expected)


@inline
def _poisson(margin: float, label: float, damping: float, scale: float) -> tuple[float, float]:
    """`damping` is exp(max_delta_step), by which XGBoost enlarges the hessian."""
    mean = exp(margin)
    return (mean - label) * scale, mean * damping * scale


@inline
def _poisson_step(step: float, learning_rate: float, damping: float) -> float:
    """However far above its labels a leaf is, XGBoost's step down is less than 1 / damping."""
    minimum = _leaf_minimum(step * damping, 1.0)
    if minimum < 0:
        step = min(step, minimum + _MOST_SHORTFALL)
    return _without_overshoot(step, learning_rate, minimum)


POISSON = Objective(
    name="count:poisson",
    gradients=row_by_row(_poisson),
    metric="poisson-nloglik",
    link=LOG,
    labels=NOT_NEGATIVE,
    leaves=NewtonLeaves(_poisson_step),
    parameters={"max_delta_step": Parameter(0.7, real_number(0))},
    file_block="poisson_regression_param",
    constant=lambda settings: math.exp(min(settings["max_delta_step"], 100)),
    offset=lambda labels, _: _best_offset(labels, 1.0),
    fixed_scale=lambda labels, _: small_label_boost(labels),
)


@inline
def _gamma(margin: float, label: float, constant: float, scale: float) -> tuple[float, float]:
    """The true hessian is `ratio`, which vanishes for labels far below the prediction.

    No split could then set such rows apart. Its mean with the expected hessian, 1, never vanishes.
    """
    ratio = label * exp(-margin)
    return 1 - ratio, (1 + ratio) / 2


@inline
def _gamma_step(step: float, learning_rate: float, constant: float) -> float:
    """The leaf's minimum: the logarithm of its mean ratio, as if λ more rows had a ratio of 1."""
    return _leaf_minimum(step, 1.5)


GAMMA = Objective(
    name="reg:gamma",
    gradients=row_by_row(_gamma),
    metric="gamma-deviance",
    link=LOG,
    labels=LabelRange("above 0", lambda y, _: y > 0),
    leaves=NewtonLeaves(_gamma_step),
    parameters=SCALE_POS_WEIGHT,
    file_block="reg_loss_param",
    offset=lambda labels, _: _best_offset(labels, 2.0),
)


@inline
def _tweedie(margin: float, label: float, power: float, scale: float) -> tuple[float, float]:
    rising, falling = exp((2 - power) * margin), label * exp((1 - power) * margin)
    return (rising - falling) * scale, ((2 - power) * rising + (power - 1) * falling) * scale


@inline
def _tweedie_step(step: float, learning_rate: float, power: float) -> float:
    return _without_overshoot(step, learning_rate, _leaf_minimum(step, power))


_POWER = "tweedie_variance_power"

TWEEDIE = Objective(
    name="reg:tweedie",
    gradients=row_by_row(_tweedie),
    metric="tweedie-nloglik",
    link=LOG,
    labels=NOT_NEGATIVE,
    leaves=NewtonLeaves(_tweedie_step),
    parameters={_POWER: Parameter(1.5, real_number(1, 2, "[)"))},
    file_block="tweedie_regression_param",
    constant=lambda settings: settings[_POWER],
    offset=lambda labels, settings: _best_offset(labels, settings[_POWER]),
    fixed_scale=lambda labels, settings: small_label_boost(labels) ** (2 - settings[_POWER]),
)
