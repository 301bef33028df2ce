"""Cox's proportional hazards. A label is the time of an event, or minus a time of censoring.

The loss is Breslow's: at each event, every row whose time is no earlier is at risk. Rows with equal
times are treated alike, and a weight counts in the sets at risk as well as in the events.
"""

from collections.abc import Callable

import numpy as np

from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import kernel
from xgb_numba.jit.maths import exp
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.objectives.binary import LEAST_HESSIAN, logistic_step
from xgb_numba.objectives.gradients import Derivatives, total_outputs
from xgb_numba.objectives.links import LOG
from xgb_numba.objectives.record import NewtonLeaves, Objective, Settings
from xgb_numba.objectives.targets import Targets


@kernel
def _differentiate(
    job: Derivatives, rows: Ints, time_starts: Ints, events: Floats, at_risk: Floats, highest: float
) -> None:
    """`rows` are in order of time. `events` has the weight of the events at each distinct time."""
    for row in range(job.n_rows):  # `gradients` holds the hazards until the last loop.
        job.gradients[row] = exp(job.margins[row] - highest)
    total = 0.0
    for time in range(len(events) - 1, -1, -1):
        for position in range(time_starts[time], time_starts[time + 1]):
            row = rows[position]
            total += job.gradients[row] * (job.weights[row] if job.has_weights else 1.0)
        at_risk[time] = total
    exposure, squares = 0.0, 0.0
    for time in range(len(events)):
        if events[time] > 0:
            per_hazard = 1 / max(at_risk[time], 1e-150)
            exposure += events[time] * per_hazard
            squares += events[time] * per_hazard * per_hazard
        for position in range(time_starts[time], time_starts[time + 1]):
            row = rows[position]
            hazard = job.gradients[row]
            job.gradients[row] = hazard * exposure - (1.0 if job.labels[row] > 0 else 0.0)
            job.hessians[row] = max(hazard * (exposure - hazard * squares), LEAST_HESSIAN)


def _by_time(labels: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """The rows in order of time, where each distinct time starts, and its weight of events."""
    rows = np.abs(labels).argsort(kind="stable")
    starts = np.unique(np.abs(labels[rows]), return_index=True)[1]
    events = (labels > 0) * (1.0 if weights is None else weights)
    return rows, np.append(starts, len(rows)), np.add.reduceat(events[rows], starts)


def _prepare(job: Derivatives, _: Targets, __: Settings, pool: ThreadPool) -> Callable[[], None]:
    rows, time_starts, events = _by_time(job.labels[0], job.weights if job.has_weights else None)
    at_risk = np.empty(len(events))

    def differentiate() -> None:
        _differentiate(job, rows, time_starts, events, at_risk, float(job.margins.max()))
        pool.run(total_outputs, job, len(job.totals))

    return differentiate


def cox_nloglik(targets: Targets, predicted: np.ndarray) -> float:
    """The mean over events of minus the log of each one's share of the hazard at risk."""
    labels, hazards = targets.labels[:, 0], predicted[:, 0]
    weights = np.ones(len(labels)) if targets.weights is None else targets.weights
    rows, time_starts, events = targets.remembered("times", lambda: _by_time(labels, weights))
    at_risk = np.cumsum((weights * hazards)[rows[::-1]])[::-1][time_starts[:-1]]
    with np.errstate(all="ignore"):
        own = np.sum(weights * np.log(hazards), where=labels > 0)
        return float((np.sum(events * np.log(at_risk), where=events > 0) - own) / events.sum())


COX = Objective(
    name="survival:cox",
    kind="survival",
    gradients=_prepare,
    metric="cox-nloglik",
    link=LOG,
    leaves=NewtonLeaves(logistic_step),
    outputs=lambda _: 1,
    needs_all_rows=True,
    intercept=lambda labels, _: np.zeros(1),  # Only ratios between hazards matter.
)
