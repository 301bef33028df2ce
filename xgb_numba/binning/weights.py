"""From the user's weights to the whole numbers that the sketch adds up, whose sums are exact."""

import math
from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np

from xgb_numba.jit.maths import unit_for

# The weights are scaled up until their total is this share of the rows, or else this many rows.
_LEAST_MEAN_WEIGHT, _ENOUGH_WEIGHT = 0.1, 100


class WeightScale(NamedTuple):
    divisor: float  # of the user's weights
    whole_unit: float  # a power of two, in which the total weight is a whole number that fits

    @classmethod
    def of(cls, total: Fraction, heaviest: float, n_weighted: int) -> Self:
        """Beside λ = 1 and min_child_weight = 1, small weights would allow little or no model.

        So they are scaled up until the largest is 1, and further if that one outweighs all the
        rest. Whole weights never are, and so still equal repeated rows.
        """
        least_total = Fraction(min(_LEAST_MEAN_WEIGHT * n_weighted, _ENOUGH_WEIGHT))
        by_total = max(float(total / least_total), math.ulp(0))
        divisor = min(1.0, heaviest, by_total)
        return cls(divisor, unit_for(float(total / Fraction(divisor))))

    def whole_weights(self, weights: np.ndarray) -> np.ndarray:
        return np.ceil(weights / self.divisor / self.whole_unit)
