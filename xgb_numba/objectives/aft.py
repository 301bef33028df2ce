"""Accelerated failure time: the log of the time is the margin plus σ times a standard variable.

A row's label is two bounds on its time. They are equal for a time that was seen. The upper one is
infinite if the row is right-censored, and the lower one is 0 if it is left-censored.
"""

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np

from xgb_numba.jit.buffers import Floats
from xgb_numba.jit.decorators import inline, task
from xgb_numba.jit.intrinsics import select
from xgb_numba.jit.maths import clamp, exp
from xgb_numba.jit.structs import Struct
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.objectives.binary import LEAST_HESSIAN, logistic_step
from xgb_numba.objectives.gradients import Derivatives, block_of, total_block
from xgb_numba.objectives.intercepts import TrainingLabels
from xgb_numba.objectives.links import LOG
from xgb_numba.objectives.record import LabelRange, NewtonLeaves, Objective, Settings
from xgb_numba.objectives.targets import Targets
from xgb_numba.parameter_checks import Parameter, one_of, real_number

_LARGEST_DERIVATIVE = 15.0  # XGBoost's limit on gradients and hessians
# Far out in a tail the hessian vanishes, and min_child_weight would forbid the split that such rows
# need. So a row's hessian is raised until its own Newton step is at most this many times σ.
_LONGEST_STEP = 100.0
_NARROW = 1e-5  # Bounds that are closer than this, in units of σ, are as good as a seen time.
_LEAST_LIKELIHOOD = 1e-12  # XGBoost's, in the metric

# A distribution takes z, and gives: the probabilities below and above it, each accurate in its own
# tail; the density; and the first and second derivatives of the density's logarithm.
Values = tuple[float, float, float, float, float]

# The normal tail over the density, times 4 + |z|, as a polynomial in t = 8 / (4 + |z|) - 1, from
# the highest power down. It is a Chebyshev fit, good to 10 digits.
# A call to erfc would keep the loop from being vectorised.
_MILLS_RATIO = (
    7.98169654777507e-06,
    -5.79201213504533e-07,
    -7.90383816826481e-05,
    -2.60157602719354e-06,
    5.72788966803980e-04,
    3.33064554568884e-04,
    -4.08530697799986e-03,
    -8.72193908614429e-03,
    1.88999294466100e-02,
    1.51391708703441e-01,
    4.67541010389074e-01,
    9.70409557978609e-01,
    1.52377090956805e00,
    1.89321906327848e00,
)


@inline
def _normal(z: float) -> Values:
    density = exp(-z * z / 2) / math.sqrt(2 * math.pi)
    t, ratio = 8 / (4 + abs(z)) - 1, 0.0
    for power in range(len(_MILLS_RATIO)):
        ratio = ratio * t + _MILLS_RATIO[power]
    tail = density * ratio / (4 + abs(z))
    return select(z < 0, tail, 1 - tail), select(z < 0, 1 - tail, tail), density, -z, -1.0


@inline
def _logistic(z: float) -> Values:
    odds = exp(z)
    above = 1 / (1 + odds)
    below = odds * above
    return below, above, below * above, above - below, -2 * below * above


@inline
def _extreme(z: float) -> Values:
    hazard = exp(z)
    above = exp(-hazard)
    below = select(hazard < 1e-4, hazard * (1 - hazard / 2), 1 - above)
    return below, above, hazard * above, 1 - hazard, -hazard


# Each distribution, with the z beyond which its upper tail would be too small for a float.
_DISTRIBUTIONS = {
    "normal": (_normal, 25.0),
    "logistic": (_logistic, 25.0),
    "extreme": (_extreme, 5.0),
}
_LOWEST_Z = -25.0


class _Aft(Struct):
    derivatives: Derivatives
    log_lower: Floats
    log_upper: Floats
    highest_z: float


@functools.cache
def _task_for(distribution: Callable[[float], Values]) -> task:
    def differentiate(state: _Aft, block: int, thread: int) -> None:
        job, highest_z = state.derivatives, state.highest_z
        margins, per_sigma = block_of(job, job.margins, 0, block), 1 / job.constants[0]
        log_lower = block_of(job, state.log_lower, 0, block)
        log_upper = block_of(job, state.log_upper, 0, block)
        gradients = block_of(job, job.gradients, 0, block)
        hessians = block_of(job, job.hessians, 0, block)
        for row in range(len(margins)):
            low = (log_lower[row] - margins[row]) * per_sigma
            high = (log_upper[row] - margins[row]) * per_sigma
            # A range far out in a tail is moved in, where it can still be computed.
            shift = max(low - highest_z, 0.0) + min(high - _LOWEST_Z, 0.0)
            # Its other end, which may be infinite, is cut off a little further out.
            low, high = max(low - shift, 1.4 * _LOWEST_Z), min(high - shift, 1.3 * highest_z)
            below_low, above_low, density_low, slope_low, bend = distribution(low)
            below_high, above_high, density_high, slope_high, _ = distribution(high)
            chance = select(low > 0, above_low - above_high, below_high - below_low)
            slope = (density_high - density_low) / chance
            curvature = (
                slope * slope - (density_high * slope_high - density_low * slope_low) / chance
            )
            is_seen = high - low < _NARROW
            gradient = select(is_seen, slope_low, slope) * per_sigma
            hessian = select(is_seen, -bend, curvature) * per_sigma * per_sigma
            hessian = max(hessian, abs(gradient) * per_sigma / _LONGEST_STEP)
            gradients[row] = clamp(gradient, -_LARGEST_DERIVATIVE, _LARGEST_DERIVATIVE)
            hessians[row] = clamp(hessian, LEAST_HESSIAN, _LARGEST_DERIVATIVE)
        total_block(job, 0, block)

    return task(differentiate)


def _log_bounds(targets: Targets) -> np.ndarray:
    """(2, rows). A lower bound of 0 or of minus infinity gives minus infinity."""
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(targets.labels.T, 0), order="C")


def _prepare(
    job: Derivatives, targets: Targets, settings: Settings, pool: ThreadPool
) -> Callable[[], None]:
    distribution, highest_z = _DISTRIBUTIONS[settings["aft_loss_distribution"]]
    log_lower, log_upper = _log_bounds(targets)
    state = _Aft(derivatives=job, log_lower=log_lower, log_upper=log_upper, highest_z=highest_z)
    return functools.partial(pool.run, _task_for(distribution), state, len(job.totals))


@inline
def _aft_step(step: float, learning_rate: float, sigma: float) -> float:
    """The logistic and extreme losses flatten out as the logistic objective's does, over σ."""
    return sigma * logistic_step(step / sigma, learning_rate, 0.0)


def _mean_log_bound(labels: TrainingLabels, _: Settings) -> np.ndarray:
    def terms(targets: Targets) -> Iterator[np.ndarray]:
        logs = _log_bounds(targets)
        yield np.sum(logs, axis=0, where=np.isfinite(logs))
        yield np.isfinite(logs).sum(axis=0, dtype=np.float64)

    total, count = labels.means(terms)
    return np.array([total / count if count else 0.0])


def _are_times(bounds: np.ndarray, _: Settings) -> np.ndarray:
    lower, upper = bounds.T
    return np.column_stack([(lower == -np.inf) | ((lower >= 0) & (lower < np.inf)), upper > 0])


def aft_nloglik(targets: Targets, predicted: np.ndarray, name: str, sigma: float) -> np.ndarray:
    from scipy import stats  # It is slow to import.

    law = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}[name]
    low, high = (_log_bounds(targets) - np.log(predicted[:, 0])) / sigma
    is_seen = targets.labels[:, 0] == targets.labels[:, 1]
    likelihoods = np.empty(len(low))
    likelihoods[is_seen] = law.pdf(low[is_seen]) / (sigma * targets.labels[is_seen, 0])
    likelihoods[~is_seen] = law.cdf(high[~is_seen]) - law.cdf(low[~is_seen])
    return -np.log(np.maximum(likelihoods, _LEAST_LIKELIHOOD))[:, None]


def interval_accuracy(targets: Targets, predicted: np.ndarray) -> np.ndarray:
    return 1.0 * ((targets.labels[:, :1] <= predicted) & (predicted <= targets.labels[:, 1:]))


AFT = Objective(
    name="survival:aft",
    kind="survival",
    gradients=_prepare,
    metric="aft-nloglik",
    link=LOG,
    labels=LabelRange("times above 0, or a lower bound of 0", _are_times),
    has_label_bounds=True,
    leaves=NewtonLeaves(_aft_step),
    parameters={
        "aft_loss_distribution": Parameter("normal", one_of(*_DISTRIBUTIONS)),
        "aft_loss_distribution_scale": Parameter(1.0, real_number(0, ends="(]")),
    },
    file_block="aft_loss_param",
    constant=lambda settings: settings["aft_loss_distribution_scale"],
    outputs=lambda _: 1,
    intercept=_mean_log_bound,
)
