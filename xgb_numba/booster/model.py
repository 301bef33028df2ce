"""Everything that a model file holds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from xgb_numba.data.schema import Schema
from xgb_numba.tree.nodes import Forest


@dataclass(frozen=True, eq=False)
class Model:
    forest: Forest
    schema: Schema
    # float64 (outputs,): the margin before any tree, on the scale of the link.
    intercept: np.ndarray
    # The parameters that the user set, under their scikit-learn names. Always has "objective":
    # one of XGBoost's names, or a function, whose link is the identity.
    params: dict[str, Any]
    # The value that counts as missing, beside NaN.
    missing: float = np.nan
    # XGBoost's rule for sparse input, which a model that it trained keeps.
    absent_is_missing: bool = False
    # The user's own strings, and "best_iteration" and "best_score" after early stopping.
    attributes: dict[str, str] = field(default_factory=dict)

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)
