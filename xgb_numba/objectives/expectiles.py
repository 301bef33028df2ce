"""Expectiles. In XGBoost's models, each level after the first is the one before plus a gap.

The gap is the softplus of that output's margin, so levels never cross. Here each output follows
the residuals of its own level alone, once the outputs before it have had their turn in the round.
"""

import numpy as np

from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.intrinsics import select
from xgb_numba.jit.maths import exp, log
from xgb_numba.objectives.gradients import BlockByBlock, Derivatives, block_of, total_block
from xgb_numba.objectives.intercepts import TrainingLabels, label_means
from xgb_numba.objectives.links import EPS, Link
from xgb_numba.objectives.record import TYPICAL_RESIDUAL, Objective, Settings
from xgb_numba.objectives.targets import Targets
from xgb_numba.parameter_checks import Parameter, level_list

# The softplus bends only near 0, so residuals that are typically larger than this are all alike.
_LARGEST_SIZE = 0.5
_CLOSED_GAP = 0.01  # A gap counts as closed below this share of the residuals' size.


def _to_expectiles(margins: np.ndarray) -> np.ndarray:
    gaps = EPS + np.logaddexp(0, margins)
    gaps[..., 0] = margins[..., 0]
    return np.cumsum(gaps, axis=-1)


def _to_margins(expectiles: np.ndarray) -> np.ndarray:
    gaps = np.maximum(np.diff(expectiles, axis=-1) - EPS, EPS)
    return np.concatenate([expectiles[..., :1], gaps + np.log(-np.expm1(-gaps))], axis=-1)


@inline
def _gap(margin: float) -> float:
    return EPS + max(margin, 0.0) + log(1 + exp(-abs(margin)))


@inline
def _share(residual: float, level: float) -> float:
    return select(residual >= 0, 1 - level, level)


@helper
def _differentiate_first(job: Derivatives, block: int) -> None:
    margins, labels = block_of(job, job.margins, 0, block), block_of(job, job.labels, 0, block)
    gradients = block_of(job, job.gradients, 0, block)
    hessians = block_of(job, job.hessians, 0, block)
    level = job.constants[0]
    for row in range(len(labels)):
        residual = margins[row] - labels[row]
        share = _share(residual, level)
        gradients[row], hessians[row] = share * residual, share


@helper
def _differentiate_gap(job: Derivatives, output: int, block: int) -> None:
    labels, margins = block_of(job, job.labels, 0, block), block_of(job, job.margins, output, block)
    gradients = block_of(job, job.gradients, output, block)
    hessians = block_of(job, job.hessians, output, block)
    # Until the last loop, `gradients` holds the level below.
    first_margins = block_of(job, job.margins, 0, block)
    for row in range(len(labels)):
        gradients[row] = first_margins[row]
    for lower in range(1, output):
        lower_margins = block_of(job, job.margins, lower, block)
        for row in range(len(labels)):
            gradients[row] += _gap(lower_margins[row])

    level, size = job.constants[output], min(job.scales[0] + EPS, _LARGEST_SIZE)
    closed_margin = log(_CLOSED_GAP * size)
    for row in range(len(labels)):
        gap = _gap(margins[row])
        residual = gradients[row] + gap - labels[row]
        # The softplus is this steep once the gap has grown by a typical residual. Dividing by that
        # slope turns a residual into a change of margin that does not overshoot.
        slope = 1 - exp(-(gap + size))
        # Below a closed gap the softplus is flat, and a margin could sink there beyond recall.
        # Counting its depth as part of the residual brings it back as quickly as it went.
        change = residual / slope + min(margins[row] - closed_margin, 0.0)
        share = _share(change, level)
        gradients[row], hessians[row] = share * change, share


@task
def _differentiate(job: Derivatives, block: int, thread: int) -> None:
    if job.output == 0:
        _differentiate_first(job, block)
    else:
        _differentiate_gap(job, job.output, block)
    total_block(job, job.output, block)


def _one_step_from_the_mean(labels: TrainingLabels, settings: Settings) -> np.ndarray:
    """XGBoost's intercept."""
    mean, levels = label_means(labels), settings["expectile_alpha"][:, None]

    def pulls_and_shares(targets: Targets) -> np.ndarray:
        residuals = targets.labels.T - mean
        shares = np.where(residuals > 0, levels, 1 - levels)
        return np.concatenate([residuals * shares, shares])

    pulls, shares = np.split(labels.means(pulls_and_shares), 2)
    return _to_margins(np.maximum.accumulate(mean + pulls / np.maximum(shares, 1e-300)))


EXPECTILE_ERROR = Objective(
    name="reg:expectileerror",
    gradients=BlockByBlock(_differentiate),
    metric="expectile",
    link=Link("expectile gap", _to_expectiles, _to_expectiles, _to_margins),
    parameters={"expectile_alpha": Parameter(None, level_list)},
    file_block="expectile_loss_param",
    constant=lambda settings: settings["expectile_alpha"],
    outputs=lambda settings: len(settings["expectile_alpha"]),
    outputs_take_turns=True,
    intercept=_one_step_from_the_mean,
    round_scale=TYPICAL_RESIDUAL,
)
