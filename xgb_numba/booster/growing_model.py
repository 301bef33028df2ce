"""A model that may still gain rounds, and predicts from any range of them."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from xgb_numba.booster.inference import Inference
from xgb_numba.booster.margin_cache import MarginCache, Margins, rows_key
from xgb_numba.model.model import Model
from xgb_numba.model.nodes import Forest, Tree
from xgb_numba.tables.targets import read_margins

Round = Sequence[tuple[int, Tree]]  # each tree, after the output that it adds to


class GrowingModel:
    """New rounds wait in a list, since joining each to the forest would take quadratic time."""

    def __init__(self, model: Model) -> None:
        self.base = model  # all of the model but the rounds that wait
        self.n_rounds = model.forest.n_rounds
        self._waiting: list[Round] = []
        self._inference: tuple[range, Inference] | None = None
        self._margin_cache = MarginCache()

    def add_round(self, trees: Round) -> None:
        self._waiting.append(trees)
        self.n_rounds += 1

    def replace_forest(self, forest: Forest) -> None:
        self.change(forest=forest)
        self.n_rounds, self._waiting, self._margin_cache = forest.n_rounds, [], MarginCache()

    def change(self, **fields: Any) -> None:
        self.base, self._inference = dataclasses.replace(self.base, **fields), None
        if "schema" in fields:
            self._margin_cache = MarginCache()

    def whole(self) -> Model:
        if self._waiting:
            self.change(forest=self.base.forest.followed_by(Forest.from_rounds(self._waiting)))
            self._waiting = []
        return self.base

    def part(self, rounds: range) -> Model:
        """This takes time in proportion to those rounds, however many others there are."""
        if rounds == range(self.n_rounds):
            return self.whole()
        joined, n_joined = self.base.forest, self.base.forest.n_rounds
        chosen = [joined.round(i) if i < n_joined else self._waiting[i - n_joined] for i in rounds]
        return dataclasses.replace(self.base, forest=Forest.from_rounds(chosen))

    def inference(self, rounds: range) -> Inference:
        latest = self._inference  # This is read once, since other threads may replace it.
        if latest is None or latest[0] != rounds:
            latest = self._inference = rounds, Inference(self.part(rounds))
        return latest[1]

    def remembered_margins(
        self, data: Any, stop: int, base_margin: Any, n_jobs: int | None, **reading: Any
    ) -> np.ndarray:
        """After `stop` rounds. Rows that were predicted before walk only the trees added since."""
        table = Inference(self.base).read(data, **reading)
        start = read_margins(base_margin, table.n_rows, self.base.n_outputs)
        key = rows_key(data, table, start)
        known, rounds = self._margin_cache.take(key), range(stop)
        if known is not None and known.n_rounds <= stop:
            start, rounds = known.values, range(known.n_rounds, stop)
        margins = self.inference(rounds).predict(table, start, n_jobs, as_margin=True)
        self._margin_cache.put(key, Margins(stop, margins.copy()))
        return margins
