"""Fits derived columns to some training rows."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from xgb_numba.auto.joined_table import JoinedTable
from xgb_numba.auto.ridge import fit_ridge
from xgb_numba.auto.rows import Rows
from xgb_numba.model.derived import DerivedColumn, Lookup, Operation, Pair, lookup_keys
from xgb_numba.tables.table import Table

# A category's mean is pulled towards the overall mean, as if by this many more rows.
_PRIOR_ROWS = 3.0
# With this few categories, a row's own label is too small a part of its category's mean to leak.
_FEW_CATEGORIES = 12
_INNER_FOLDS = 5


class Recipe(NamedTuple):
    """What a derived column is, before it is fitted to any rows."""

    kind: Operation | Literal["mean", "count", "linear"]
    sources: tuple[int, ...]
    factor: float = 1.0  # of a `Pair`
    response: int = 0  # the column of `Rows.responses` that a mean or a linear fit estimates


class Columns:
    """The columns of some training rows: the table's own, and after them any that are added."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.table = rows, rows.part.table
        self.n_inputs = self.table.schema.n_features
        self.recipes: list[Recipe] = []
        self.derived: list[DerivedColumn] = []
        self._training_values: list[np.ndarray] = []

    def add(self, recipe: Recipe) -> int:
        """The position of that column, which is fitted unless it is already here."""
        if recipe not in self.recipes:
            column, values = self.fit(recipe)
            self.recipes.append(recipe)
            self.derived.append(column)
            self._training_values.append(values)
        return self.n_inputs + self.recipes.index(recipe)

    def add_from(self, other: Columns, position: int) -> int:
        """The position here of a column of `other`. It is fitted again, after its sources."""
        if position < self.n_inputs:
            return position
        recipe = other.recipes[position - self.n_inputs]
        sources = tuple(self.add_from(other, source) for source in recipe.sources)
        return self.add(recipe._replace(sources=sources))

    def input_of(self, position: int) -> int:
        """The input that a column is, or the first that it is made from."""
        if position < self.n_inputs:
            return position
        return self.input_of(self.recipes[position - self.n_inputs].sources[0])

    def values(self, position: int) -> np.ndarray:
        if position < self.n_inputs:
            return _input_column(self.table, position)
        return self._training_values[position - self.n_inputs]

    def training_table(self, positions: Sequence[int]) -> Table:
        """Those columns, which must be in ascending order."""
        return self._joined(self.table, positions, self._training_values)

    def new_table(self, table: Table, positions: Sequence[int]) -> Table:
        """The same columns for other rows, as the finished model would compute them."""
        computed: list[np.ndarray] = []
        for column in self.derived:
            sources = [
                _input_column(table, source)
                if source < self.n_inputs
                else computed[source - self.n_inputs]
                for source in column.sources
            ]
            computed.append(column.compute(sources))
        return self._joined(table, positions, computed)

    def _joined(self, table: Table, positions: Sequence[int], derived: list[np.ndarray]) -> Table:
        if list(positions) == list(range(self.n_inputs)):
            return table
        kept = [position for position in positions if position < self.n_inputs]
        further = [derived[position - self.n_inputs] for position in positions[len(kept) :]]
        return JoinedTable(table, kept, further)

    def fit(self, recipe: Recipe) -> tuple[DerivedColumn, np.ndarray]:
        """The column as a model stores it, and the values that trees should learn it from."""
        sources = [self.values(source) for source in recipe.sources]
        column: DerivedColumn
        if recipe.kind == "mean":
            return _category_means(recipe, lookup_keys(sources), self.rows)
        if recipe.kind == "count":
            return _category_counts(recipe, lookup_keys(sources))
        if recipe.kind == "linear":
            responses = self.rows.responses[:, recipe.response]
            column = fit_ridge(recipe.sources, sources, responses, self.rows.weights)
        else:
            column = Pair(recipe.sources, recipe.kind, recipe.factor)
        return column, column.compute(sources)


def _input_column(table: Table, feature: int) -> np.ndarray:
    return table.columns(np.array([feature]))[0].astype(np.float64, copy=False)


def _category_counts(recipe: Recipe, keys: np.ndarray) -> tuple[Lookup, np.ndarray]:
    distinct, categories, counts = np.unique(keys, return_inverse=True, return_counts=True)
    shares = counts / len(keys)
    return Lookup(recipe.sources, distinct, shares, 0.0), shares[categories]


def _category_means(recipe: Recipe, keys: np.ndarray, rows: Rows) -> tuple[Lookup, np.ndarray]:
    """A training row gets the mean of the other inner folds, which has not seen its label."""
    distinct, categories = np.unique(keys, return_inverse=True)
    responses, weights = rows.responses[:, recipe.response], rows.weights
    prior = float(np.average(responses, weights=weights))
    cells = categories, rows.group_numbers % _INNER_FOLDS

    def sum_by_cell(terms: np.ndarray) -> np.ndarray:
        shape = len(distinct), _INNER_FOLDS
        sums = np.bincount(np.ravel_multi_index(cells, shape), terms, shape[0] * shape[1])
        return sums.reshape(shape)

    def smoothed(excess: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return prior + excess / (weight + _PRIOR_ROWS)

    excess, weight = sum_by_cell((responses - prior) * weights), sum_by_cell(weights)
    all_excess, all_weight = excess.sum(axis=1), weight.sum(axis=1)
    lookup = Lookup(recipe.sources, distinct, smoothed(all_excess, all_weight), prior)
    if len(distinct) <= _FEW_CATEGORIES:
        return lookup, lookup.values[categories]
    return lookup, smoothed(all_excess[:, None] - excess, all_weight[:, None] - weight)[cells]
