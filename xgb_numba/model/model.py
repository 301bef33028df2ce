"""Everything that a model file holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from xgb_numba.model.derived import Derivation
from xgb_numba.model.nodes import Forest
from xgb_numba.tables.schema import Schema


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
    # A classifier's labels, in the order of their numbers. None if the labels were those numbers.
    classes: np.ndarray | None = None
    # Whether the training table was sparse, with 0 for its absent entries. XGBoost reads those as
    # missing, so its copy of such a model must send missing values the way that 0 goes.
    fitted_on_sparse: bool = False
    # Whether any training row had a missing value.
    fitted_with_missing: bool = False
    # Columns that are computed from the user's. They are the last of `schema`.
    derivation: Derivation | None = None

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)

    @cached_property
    def input_schema(self) -> Schema:
        """The columns that the user passes, where `schema` is all that the trees read."""
        return self.schema if self.derivation is None else self.derivation.input_schema(self.schema)

    def refuse_if_derived(self, action: str, advice: str = "") -> None:
        """For what works only on an ordinary forest. `action` completes "so it cannot"."""
        if self.derivation is not None:
            advice = advice or "Fit it with portable=True for that."
            raise ValueError(f"This model has derived columns, so it cannot {action}. {advice}")


def without_best(attributes: Mapping[str, str]) -> dict[str, str]:
    """The attributes, less those that early stopping sets."""
    best = ("best_iteration", "best_score")
    return {name: value for name, value in attributes.items() if name not in best}
