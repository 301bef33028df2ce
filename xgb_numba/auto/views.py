"""Some training rows under each view. Members share the columns and bins that they can."""

import threading
import zlib

import numpy as np

from xgb_numba.auto.candidates import choose_combinations, encode_categories
from xgb_numba.auto.columns import Columns, Recipe
from xgb_numba.auto.constraints import Constraints
from xgb_numba.auto.lineup import Member, View
from xgb_numba.auto.rows import Rows
from xgb_numba.boosting.local import LocalSource
from xgb_numba.boosting.source import Part
from xgb_numba.boosting.trainer import Trainer
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.objectives.metrics import chosen_metrics
from xgb_numba.objectives.record import Settings

_MAX_NATIVE_CATEGORIES = 255


class Views:
    def __init__(self, fitted: Rows, held: Part | None, settings: Settings) -> None:
        """The `held` rows have no part in choosing or fitting the columns."""
        self.columns, self.held, self.settings = Columns(fitted), held, settings
        self._constraints = Constraints.of(settings, fitted.part.table)
        self._encoded = encode_categories(self.columns, self._constraints)
        # These are chosen when a member first needs them, unless they have been set by then.
        self.combinations: list[Recipe] | None = None
        self._parts: dict[tuple[int, ...], tuple[Part, list[Part]]] = {}
        self._lock = threading.Lock()

    def trainer(self, member: Member, pool: ThreadPool) -> tuple[Trainer, list[int]]:
        """Also gives the positions of the columns that it is fitted on."""
        with self._lock:  # The first trainer of a view makes the bins that the others wait for.
            positions = self._positions(member.view)
            inputs = [self.columns.input_of(position) for position in positions]
            constraints = self._constraints.settings_for(inputs)
            # Members that drew the same rows would make more of the same errors.
            seed = self.settings["random_state"] + zlib.crc32(member.name.encode())
            settings = {**self.settings, **member.params, **constraints, "random_state": seed}
            source = LocalSource(*self._parts_of(positions, settings["max_bin"]), pool)
            return Trainer(source, settings, pool, chosen_metrics(settings)), positions

    def _positions(self, view: View) -> list[int]:
        if view == "encoded":
            return self._encoded
        if view == "native":
            counts = self.columns.table.schema.code_limits
            return np.flatnonzero(counts <= _MAX_NATIVE_CATEGORIES).tolist() or self._encoded
        if self.combinations is None:
            self.combinations = choose_combinations(
                self.columns, self._encoded, self._constraints, self.settings
            )
        return sorted([*self._encoded, *map(self.columns.add, self.combinations)])

    def _parts_of(self, positions: list[int], max_bin: int) -> tuple[Part, list[Part]]:
        """The rows to fit, and those to evaluate. The first keeps its bins."""
        columns, held = self.columns, self.held
        if (key := (max_bin, *positions)) not in self._parts:
            fitted = Part(columns.training_table(positions), columns.rows.part.targets)
            watched = [Part(columns.new_table(held.table, positions), held.targets)] if held else []
            self._parts[key] = fitted, watched
        return self._parts[key]
