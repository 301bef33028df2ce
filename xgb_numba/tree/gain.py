"""The leaf weight and the gain, from the sums G of gradients and H of hessians.

A leaf of weight v changes the loss by about G v + (H + λ) v² / 2 + α |v|. A node's score is minus
twice that, and a split's gain is its children's scores less its own, as in XGBoost.
"""

import math

from xgb_numba.jit.decorators import inline
from xgb_numba.jit.intrinsics import select
from xgb_numba.jit.maths import clamp
from xgb_numba.jit.structs import Struct


class Penalties(Struct):
    reg_lambda: float
    reg_alpha: float
    gamma: float
    min_child_weight: float
    min_child_samples: int  # 0 where none is asked for, since rows may then go uncounted
    # This bounds the root's leaf weight. Monotone constraints tighten the bounds further down.
    max_delta_step: float


@inline
def leaf_weight(G: float, H: float, lower: float, upper: float, penalties: Penalties) -> float:
    """The weight between `lower` and `upper` that lowers the loss most: the Newton step."""
    beyond_alpha = abs(G) - penalties.reg_alpha
    shrunk = math.copysign(select(beyond_alpha > 0, beyond_alpha, 0.0), -G)
    step = shrunk / (H + penalties.reg_lambda)
    return clamp(select(H > 0, step, 0.0), lower, upper)


@inline
def score(G: float, H: float, weight: float, penalties: Penalties) -> float:
    """Twice the fall in loss from a leaf of this weight."""
    curvature = (H + penalties.reg_lambda) * weight * weight
    return -(2 * G * weight + curvature + 2 * penalties.reg_alpha * abs(weight))


@inline
def unconstrained_scores(G1: float, H1: float, G2: float, H2: float, penalties: Penalties) -> float:
    """Two scores with no α and no bounds, G² / (H + λ) each, added with a single division."""
    denominator1 = H1 + penalties.reg_lambda
    denominator2 = H2 + penalties.reg_lambda
    return (G1 * G1 * denominator2 + G2 * G2 * denominator1) / (denominator1 * denominator2)
