"""The objectives, one record each, and the metrics that score predictions.

To add an objective, write its `Objective` in a module of this folder and list it here.
"""

from typing import Any

from xgb_numba.objectives import (
    aft,
    binary,
    cox,
    expectiles,
    log_link,
    multiclass,
    ranking,
    robust,
    squared,
)
from xgb_numba.objectives.gradients import BlockByBlock, total_outputs
from xgb_numba.objectives.record import Objective

OBJECTIVES = {
    objective.name: objective
    for objective in (
        squared.SQUARED_ERROR,
        squared.SQUARED_LOG_ERROR,
        binary.REG_LOGISTIC,
        robust.PSEUDO_HUBER_ERROR,
        robust.ABSOLUTE_ERROR,
        robust.QUANTILE_ERROR,
        expectiles.EXPECTILE_ERROR,
        log_link.POISSON,
        log_link.GAMMA,
        log_link.TWEEDIE,
        binary.BINARY_LOGISTIC,
        binary.BINARY_LOGITRAW,
        binary.BINARY_HINGE,
        multiclass.SOFTPROB,
        multiclass.SOFTMAX,
        aft.AFT,
        cox.COX,
        ranking.NDCG,
        ranking.MAP,
        ranking.PAIRWISE,
    )
}

# A function of the user's fills the gradients itself. Its model is stored as one of squared error.
_USERS_FUNCTION = Objective(
    name=squared.SQUARED_ERROR.name, gradients=BlockByBlock(total_outputs), metric="rmse"
)


def objective_of(parameter: Any) -> Objective:
    """From the value of the `objective` parameter: a name, or a function."""
    return _USERS_FUNCTION if callable(parameter) else OBJECTIVES[parameter]
