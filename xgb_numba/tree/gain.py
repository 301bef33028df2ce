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
    min_child_samples: int
    # The step limit is the root's bounds, which monotone constraints then narrow.
    max_delta_step: float


@inline
def leaf_weight(G: float, H: float, lower: float, upper: float, penalties: Penalties) -> float:
    shrunk = abs(G) - penalties.reg_alpha
    step = math.copysign(select(shrunk > 0, shrunk, 0.0), -G) / (H + penalties.reg_lambda)
    return clamp(select(H > 0, step, 0.0), lower, upper)


@inline
def score(G: float, H: float, weight: float, penalties: Penalties) -> float:
    curvature = (H + penalties.reg_lambda) * weight * weight
    return -(2 * G * weight + curvature + 2 * penalties.reg_alpha * abs(weight))


@inline
def free_scores(G1: float, H1: float, G2: float, H2: float, penalties: Penalties) -> float:
    """Two scores with no α and no bounds, G² / (H + λ) each, added with a single division."""
    H1, H2 = H1 + penalties.reg_lambda, H2 + penalties.reg_lambda
    return (G1 * G1 * H2 + G2 * G2 * H1) / (H1 * H2)
