"""Losses that grow in a straight line: absolute error, quantiles and pseudo-Huber.

They have little or no curvature, so a Newton step says nothing of how far to go. Their gradients
only choose the splits, and a leaf rule then finds each leaf's value from its residuals.
"""

import math
from collections.abc import Callable

import numpy as np

from xgb_numba.binning.sketch import Summary
from xgb_numba.jit.decorators import inline
from xgb_numba.jit.intrinsics import select
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.objectives.gradients import Derivatives, row_by_row
from xgb_numba.objectives.intercepts import QUANTILE_CELLS, TrainingLabels, label_quantiles
from xgb_numba.objectives.links import Link
from xgb_numba.objectives.record import (
    TYPICAL_RESIDUAL,
    HuberLeaves,
    Objective,
    QuantileLeaves,
    Settings,
)
from xgb_numba.objectives.targets import Targets
from xgb_numba.parameter_checks import Parameter, level_list, real_number

_SOFT_WIDTH = 2.0  # in typical residuals
_ROUNDS_PER_SHARP_ONE = 4


@inline
def _pinball(margin: float, label: float, level: float, scale: float) -> tuple[float, float]:
    """The loss's slope. With a `scale`, it fades to 0 for the rows that are near their label."""
    nearness = abs(margin - label) / (_SOFT_WIDTH * scale)
    fade = select(nearness < 1, math.sqrt(nearness * math.sqrt(nearness)), 1.0)
    return select(margin >= label, 1 - level, -level) * fade, 1.0


def _soft_and_sharp_rounds(
    job: Derivatives, targets: Targets, settings: Settings, pool: ThreadPool
) -> Callable[[], None]:
    """Most rounds soften the slope, and some do not, because either alone can stall.

    The true slope is the same for all rows above their margins, so it cannot part two groups that
    are both above. The soft slope can, and it chooses better splits. But it does not average to 0
    at the quantile, so it can go on choosing splits whose leaves have nothing left to add.
    """
    run = row_by_row(_pinball)(job, targets, settings, pool)

    def differentiate() -> None:
        if (job.round + 1) % _ROUNDS_PER_SHARP_ONE == 0:
            job.scales[:] = 0  # With no scale, no row is near its label.
        run()

    return differentiate


def _medians(labels: TrainingLabels, _: Settings) -> np.ndarray:
    half = np.array([0.5])
    return np.concatenate([label_quantiles(labels, each, half) for each in range(labels.n_targets)])


ABSOLUTE_ERROR = Objective(
    name="reg:absoluteerror",
    gradients=_soft_and_sharp_rounds,
    metric="mae",
    has_hessians=False,
    leaves=QuantileLeaves(),
    round_scale=TYPICAL_RESIDUAL,
    constant=lambda _: 0.5,
    intercept=_medians,
)

QUANTILE_ERROR = Objective(
    name="reg:quantileerror",
    gradients=_soft_and_sharp_rounds,
    metric="quantile",
    link=Link("quantile", lambda margins: np.sort(margins, axis=-1)),
    has_hessians=False,
    leaves=QuantileLeaves(),
    round_scale=TYPICAL_RESIDUAL,
    parameters={"quantile_alpha": Parameter(None, level_list)},
    file_block="quantile_loss_param",
    constant=lambda settings: settings["quantile_alpha"],
    outputs=lambda settings: len(settings["quantile_alpha"]),
    intercept=lambda labels, settings: label_quantiles(labels, 0, settings["quantile_alpha"]),
)


@inline
def _pseudo_huber(margin: float, label: float, slope: float, scale: float) -> tuple[float, float]:
    residual = margin - label
    return residual * slope / math.sqrt(slope * slope + residual * residual), 1.0


def _huber_centres(labels: TrainingLabels, settings: Settings) -> np.ndarray:
    """The minimum of the loss over a fine summary of each target."""

    def is_heavy(summary: Summary) -> np.ndarray:
        return 256 * summary.weights > summary.weights.sum()

    summaries = [labels.summary(each, QUANTILE_CELLS, is_heavy) for each in range(labels.n_targets)]
    return np.array([_balance_point(summary, settings["huber_slope"]) for summary in summaries])


def _balance_point(summary: Summary, slope: float) -> float:
    from scipy import optimize  # It takes a third of a second to import.

    values = summary.lows / 2 + summary.highs / 2

    def pull(centre: float) -> float:
        return float(np.sum(summary.weights * (values - centre) / np.hypot(slope, values - centre)))

    tolerance = 1e-9 * min(slope, values[-1] - values[0] or slope)
    return optimize.brentq(pull, values[0], values[-1], xtol=tolerance, disp=False)


PSEUDO_HUBER_ERROR = Objective(
    name="reg:pseudohubererror",
    gradients=row_by_row(_pseudo_huber),
    metric="mphe",
    has_hessians=False,
    leaves=HuberLeaves(),
    parameters={"huber_slope": Parameter(1.0, real_number(0, ends="(]"))},
    file_block="pseudo_huber_param",
    constant=lambda settings: settings["huber_slope"],
    intercept=_huber_centres,
)
