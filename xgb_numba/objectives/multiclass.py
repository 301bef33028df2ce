"""Several classes: an output for each, whose margins give probabilities through the softmax."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from xgb_numba.jit.buffers import Floats
from xgb_numba.jit.decorators import helper, task
from xgb_numba.jit.maths import exp
from xgb_numba.jit.structs import Struct
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.objectives.binary import LEAST_HESSIAN, logistic_step
from xgb_numba.objectives.gradients import BLOCK_ROWS, Derivatives, block_of, total_block
from xgb_numba.objectives.intercepts import TrainingLabels
from xgb_numba.objectives.links import EPS, Link
from xgb_numba.objectives.record import LabelRange, NewtonLeaves, Objective, Settings
from xgb_numba.objectives.targets import Targets
from xgb_numba.parameter_checks import Parameter, whole_number

MAX_CLASSES = 2**16


def softmax(margins: np.ndarray) -> np.ndarray:
    powers = margins - margins.max(axis=-1, keepdims=True)
    np.exp(powers, out=powers)
    powers /= powers.sum(axis=-1, keepdims=True)
    return powers


def _likeliest(margins: np.ndarray) -> np.ndarray:
    return margins.argmax(axis=-1, keepdims=True).astype(np.float64)


class _Softmax(Struct):
    derivatives: Derivatives
    highest: Floats  # (threads, BLOCK_ROWS): each row's highest margin
    sums: Floats  # (threads, BLOCK_ROWS): the sum of each row's powers


@helper
def _raise_to_powers(job: Derivatives, block: int, highest: Floats, sums: Floats) -> None:
    """Leaves exp(margin - highest) in the gradients, and each row's sum of those in `sums`."""
    first_margins = block_of(job, job.margins, 0, block)
    for row in range(len(first_margins)):
        highest[row], sums[row] = first_margins[row], 0.0
    for output in range(1, len(job.scales)):
        margins = block_of(job, job.margins, output, block)
        for row in range(len(margins)):
            highest[row] = max(highest[row], margins[row])
    for output in range(len(job.scales)):
        margins = block_of(job, job.margins, output, block)
        powers = block_of(job, job.gradients, output, block)
        for row in range(len(margins)):
            power = exp(margins[row] - highest[row])
            powers[row] = power
            sums[row] += power


@task
def _differentiate(state: _Softmax, block: int, thread: int) -> None:
    job, sums = state.derivatives, state.sums[thread * BLOCK_ROWS :]
    _raise_to_powers(job, block, state.highest[thread * BLOCK_ROWS :], sums)
    labels = block_of(job, job.labels, 0, block)
    for output in range(len(job.scales)):
        gradients = block_of(job, job.gradients, output, block)
        hessians = block_of(job, job.hessians, output, block)
        for row in range(len(labels)):
            probability = gradients[row] / sums[row]
            gradients[row] = probability - (1.0 if labels[row] == output else 0.0)
            # Every class moves in the same round, so XGBoost doubles the hessian to halve the step.
            hessians[row] = max(2 * probability * (1 - probability), LEAST_HESSIAN)
        total_block(job, output, block)


def _prepare(job: Derivatives, _: Targets, __: Settings, pool: ThreadPool) -> Callable[[], None]:
    highest, sums = np.empty((2, pool.size, BLOCK_ROWS))
    state = _Softmax(derivatives=job, highest=highest, sums=sums)
    return functools.partial(pool.run, _differentiate, state, len(job.totals))


def _log_shares(labels: TrainingLabels, settings: Settings) -> np.ndarray:
    classes = range(settings["num_class"])
    shares = labels.means(lambda targets: (targets.labels[:, 0] == each for each in classes))
    logs = np.log(shares + EPS)
    return logs - logs.mean()


def _is_a_class(labels: np.ndarray, settings: Settings) -> np.ndarray:
    return (labels >= 0) & (labels < settings["num_class"]) & (labels == np.floor(labels))


SOFTPROB = Objective(
    name="multi:softprob",
    kind="multiclass",
    gradients=_prepare,
    metric="mlogloss",
    link=Link("class score", softmax),
    labels=LabelRange("whole numbers from 0 to num_class - 1", _is_a_class),
    leaves=NewtonLeaves(logistic_step),
    parameters={"num_class": Parameter(None, whole_number(1, MAX_CLASSES))},
    file_block="softmax_multiclass_param",
    outputs=lambda settings: settings["num_class"],
    intercept=_log_shares,
)

SOFTMAX = dataclasses.replace(
    SOFTPROB, name="multi:softmax", link=Link("class score", _likeliest, to_probabilities=softmax)
)
