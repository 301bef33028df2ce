"""Dart: each round is fitted without some of the earlier trees, which then make room for it.

A tree's weight is multiplied into its leaves, so the result is an ordinary forest.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.nodes import Forest, Tree
from xgb_numba.objectives.record import Settings
from xgb_numba.predict import RunningMargins
from xgb_numba.tables.table import Table


class _Rows:
    """A table's margins, and the share of them that comes from the dropped trees."""

    def __init__(self, table: Table, margins: np.ndarray, pool: ThreadPool) -> None:
        self.margins, self.dropped = margins, np.zeros_like(margins)
        self._adder = RunningMargins(table, self.dropped, pool)

    def drop(self, trees: Sequence[tuple[int, Tree]]) -> None:
        self.dropped.fill(0)
        self._adder.add(trees)
        self.margins -= self.dropped

    def restore(self, factor: float) -> None:
        self.dropped *= factor
        self.margins += self.dropped


class Dropout:
    def __init__(
        self,
        settings: Settings,
        forest: Forest,
        tables: Sequence[tuple[Table, np.ndarray]],
        pool: ThreadPool,
        group_size: int,
    ) -> None:
        """`forest` has the trees so far. `tables` pairs each table with its margins.

        So many neighbouring trees are dropped together: those that make up one with vector leaves.
        """
        self.settings, self._group_size = settings, group_size
        self._rows = [_Rows(table, margins, pool) for table, margins in tables]
        self._trees = [each for index in range(forest.n_rounds) for each in forest.round(index)]
        self._as_grown = forest
        self._new_rounds: list[Sequence[tuple[int, Tree]]] = []
        # What each tree's leaves have been multiplied by since it was grown, and in which rounds.
        self._factors = np.ones(forest.n_trees)
        self._shrinkings: list[tuple[int, np.ndarray, float]] = []
        # The weight with which each tree was grown. `sample_type="weighted"` reads it.
        self._first_weights = [1.0] * forest.n_trees
        self._n_rounds = forest.n_rounds

    def start_round(self, learning_rate: float) -> float:
        """Takes some trees out of the margins. Returns the weight of the round's new trees."""
        groups, size = self._choose_groups(), self._group_size
        self._dropped = (size * groups[:, None] + np.arange(size)).ravel()
        n_dropped = len(groups)
        if n_dropped == 0:
            self._factor = self._new_weight = 1.0
        elif self.settings["normalize_type"] == "forest":
            self._factor = self._new_weight = 1 / (1 + learning_rate)
        else:
            self._new_weight = 1 / (n_dropped + learning_rate)
            self._factor = n_dropped * self._new_weight
        if n_dropped:
            trees = [self._shrunk(index) for index in self._dropped.tolist()]
            for rows in self._rows:
                rows.drop(trees)
        return self._new_weight

    def end_round(self, trees: Sequence[tuple[int, Tree]]) -> None:
        """Puts the dropped trees back, smaller."""
        if len(self._dropped):
            for rows in self._rows:
                rows.restore(self._factor)
            self._factors[self._dropped] *= self._factor
            self._shrinkings.append((self._n_rounds, self._dropped, self._factor))
        self._trees += trees
        self._new_rounds.append(trees)
        self._factors = np.append(self._factors, np.ones(len(trees)))
        self._first_weights += [self._new_weight] * len(trees)
        self._n_rounds += 1

    def forest(self, n_rounds: int | None = None) -> Forest:
        """The model's trees as they stood after so many rounds, or else as they stand now."""
        self._as_grown = self._as_grown.followed_by(Forest.from_rounds(self._new_rounds))
        self._new_rounds = []
        forest, factors = self._as_grown, self._factors
        if n_rounds is not None:
            forest, factors = forest.select(range(n_rounds)), np.ones(len(factors))
            for round_number, dropped, factor in self._shrinkings:
                if round_number < n_rounds:
                    factors[dropped] *= factor
        by_node = np.repeat(factors[: forest.n_trees], np.diff(forest.starts))
        return dataclasses.replace(forest, nodes=_scaled(forest.nodes, by_node))

    def _choose_groups(self) -> np.ndarray:
        settings, n_groups = self.settings, len(self._trees) // self._group_size
        rng = np.random.default_rng([settings["random_state"] % 2**64, self._n_rounds])
        if n_groups == 0 or rng.random() < settings["skip_drop"]:
            return np.empty(0, np.intp)
        weights = np.ones(n_groups)
        if settings["sample_type"] == "weighted":
            weights = (self._factors * self._first_weights)[:: self._group_size][:n_groups]
        shares = weights / weights.sum()
        dropped = np.flatnonzero(rng.random(n_groups) < settings["rate_drop"] * n_groups * shares)
        if len(dropped) == 0 and settings["one_drop"]:
            return rng.choice(n_groups, 1, p=shares)
        return dropped

    def _shrunk(self, index: int) -> tuple[int, Tree]:
        output, tree = self._trees[index]
        return output, tree._replace(nodes=_scaled(tree.nodes, self._factors[index]))


def _scaled(nodes: np.ndarray, factors: np.ndarray | float) -> np.ndarray:
    # NumPy copies records field by field, and bytes many times sooner.
    scaled = nodes.view(np.uint8).copy().view(nodes.dtype)
    scaled["value"] *= factors
    return scaled
