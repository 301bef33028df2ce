"""The user's constraints, carried over to the columns that a member is fitted on."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from xgb_numba.boosting.constraints import make_rules
from xgb_numba.objectives.record import Settings
from xgb_numba.tables.table import Table


class Constraints(NamedTuple):
    signs: np.ndarray  # for each input: -1, 0 or 1
    groups: np.ndarray | None  # (groups, inputs): 1 for those that may share a path in a tree

    @classmethod
    def of(cls, settings: Settings, table: Table) -> Self:
        rules = make_rules(settings, table.schema, table.n_rows)
        return cls(rules.monotone, rules.groups)

    def settings_for(self, inputs: Sequence[int]) -> dict[str, Any]:
        """For columns that each follow the constraints of that input."""
        groups = np.empty(0) if self.groups is None else self.groups[:, inputs]
        return {
            "monotone_constraints": self.signs[inputs] if self.signs.any() else None,
            "interaction_constraints": [np.flatnonzero(group).tolist() for group in groups],
        }
