"""Chooses the derived columns: it offers many to a short fit, and keeps those that gain most."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from xgb_numba.auto.columns import Columns, Recipe
from xgb_numba.auto.constraints import Constraints
from xgb_numba.auto.forests import total_gains
from xgb_numba.auto.joined_table import JoinedTable
from xgb_numba.boosting.local import LocalSource
from xgb_numba.boosting.source import Part
from xgb_numba.boosting.trainer import Trainer
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.nodes import Forest
from xgb_numba.objectives.record import Settings
from xgb_numba.tables.table import Table

# A column needs more distinct values than this to get a frequency, or to be paired as a number.
_MANY_VALUES = 12
_MAX_PAIRED_NUMBERS, _MAX_PAIRED_CATEGORICALS = 10, 6  # Those that gain most alone are paired.
_MAX_PAIRS_KEPT = 24
_MAX_LINEAR_SOURCES = 64
_SHORT_FIT_ROWS, _SHORT_FIT_TREES = 8000, 60
_SHORT_FIT = {
    "learning_rate": 0.2,
    "max_depth": 5,
    "max_bin": 64,
    "colsample_bytree": 0.5,
    "reg_lambda": 3.0,
    "monotone_constraints": None,
    "interaction_constraints": None,
}


def encode_categories(columns: Columns, constraints: Constraints) -> list[int]:
    """The positions of the inputs, with each categorical one replaced by means and counts."""
    schema, positions = columns.table.schema, []
    for feature in range(columns.n_inputs):
        n_categories = schema.n_categories.get(feature, 0)
        if n_categories <= 2 or constraints.signs[feature] or columns.table.is_sparse:
            positions.append(feature)
            continue
        positions += [columns.add(recipe) for recipe in _means(columns, (feature,))]
        if n_categories > _MANY_VALUES:
            positions.append(columns.add(Recipe("count", (feature,))))
    return sorted(positions)


def _means(columns: Columns, features: tuple[int, ...]) -> list[Recipe]:
    responses = range(columns.rows.responses.shape[1])
    return [Recipe("mean", features, response=response) for response in responses]


def can_combine(table: Table, settings: Settings) -> bool:
    """Combined columns would make a sparse table dense, and would break interaction constraints."""
    return not table.is_sparse and Constraints.of(settings, table).groups is None


def choose_combinations(
    columns: Columns, encoded: list[int], constraints: Constraints, settings: Settings
) -> list[Recipe]:
    """Chooses further columns, each of which combines several of the `encoded`."""
    sample = np.arange(min(columns.table.n_rows, _SHORT_FIT_ROWS))  # The rows are shuffled.
    table = columns.training_table(encoded).take(sample)
    targets = columns.rows.part.targets.take(sample)
    gains, early_margins = _short_fit(Part(table, targets), settings)
    ranked = [encoded[place] for place in np.argsort(-gains, kind="stable")]
    # A column that read a constrained one could undo its constraint.
    ranked = [position for position in ranked if not constraints.signs[columns.input_of(position)]]

    recipes = [*_number_pairs(columns, ranked), *_category_pairs(columns, ranked)]
    offered = [columns.fit(recipe)[1][sample] for recipe in recipes]
    chosen = []
    if recipes:
        table = JoinedTable(table, range(len(encoded)), offered)
        # From these margins on, a column gains little by repeating what its sources say alone.
        targets = dataclasses.replace(targets, base_margin=early_margins)
        gains = _short_fit(Part(table, targets), settings).gains[len(encoded) :]
        best = np.argsort(-gains, kind="stable")[:_MAX_PAIRS_KEPT]
        chosen = [recipes[place] for place in best if gains[place] > 0]
    return chosen + _linear_fits(columns, ranked, chosen)


def _linear_fits(columns: Columns, ranked: Sequence[int], pairs: Sequence[Recipe]) -> list[Recipe]:
    """One of the plain columns, and one that also reads the pairs, and so can follow a curve.

    Their sources are positions, so the `pairs` must be the next columns to be added.
    """
    categorical = columns.table.schema.n_categories
    numbers = [position for position in ranked if categorical.get(position, 0) <= 2]
    plain = tuple(sorted(numbers[:_MAX_LINEAR_SOURCES]))
    if len(plain) < 2:
        return []
    # A sum of two columns would tell a linear fit nothing new.
    added = {columns.add(recipe): recipe for recipe in pairs}
    curved = plain + tuple(position for position in added if added[position].kind != "sum")
    return [
        Recipe("linear", sources, response=response)
        for sources in dict.fromkeys([plain, curved])
        for response in range(columns.rows.responses.shape[1])
    ]


class _ShortFit(NamedTuple):
    gains: np.ndarray  # each column's total
    early_margins: np.ndarray  # (rows, outputs), after a sixth of the rounds


def _short_fit(part: Part, settings: Settings) -> _ShortFit:
    pool = ThreadPool(1)
    trainer = Trainer(LocalSource(part, [part], pool), {**settings, **_SHORT_FIT}, pool)
    n_rounds = max(_SHORT_FIT_TREES // trainer.n_outputs, 6)
    rate = trainer.settings["learning_rate"]
    rounds = [trainer.boost(rate) for _ in range(n_rounds // 6)]
    early_margins = trainer.shards.evaluation_margins()[0].copy()
    rounds += [trainer.boost(rate) for _ in range(n_rounds - len(rounds))]
    gains = total_gains(Forest.from_rounds(rounds), part.table.schema.n_features)
    return _ShortFit(gains, early_margins)


def _number_pairs(columns: Columns, ranked: Sequence[int]) -> Iterator[Recipe]:
    kinds = columns.table.schema.kinds
    finite: dict[int, np.ndarray] = {}  # a sample of each chosen column's finite values
    for position in ranked:
        if position < columns.n_inputs and kinds[position] != "category":
            values = columns.values(position)[:_SHORT_FIT_ROWS]
            values = values[np.isfinite(values)]
            if len(np.unique(values)) > _MANY_VALUES:
                finite[position] = values
        if len(finite) == _MAX_PAIRED_NUMBERS:
            break
    for pair in itertools.combinations(sorted(finite), 2):
        a, b = finite[pair[0]], finite[pair[1]]
        with np.errstate(all="ignore"):
            # Two digits do as well as more, and keep the column's name short.
            ratio = float(f"{a.std() / b.std():.2g}")
        if not 0 < ratio < np.inf:
            continue
        yield Recipe("sum", pair, ratio)
        yield Recipe("sum", pair, -ratio)
        if ratio != 1 and 1 / 3 < ratio < 3:
            yield Recipe("sum", pair, -1.0)
        if min(a.min(), b.min()) >= 0:
            yield Recipe("product", pair)
            yield Recipe("share", pair)


def _category_pairs(columns: Columns, ranked: Sequence[int]) -> Iterator[Recipe]:
    inputs = dict.fromkeys(map(columns.input_of, ranked))
    categorical = [feature for feature in inputs if feature in columns.table.schema.n_categories]
    for pair in itertools.combinations(sorted(categorical[:_MAX_PAIRED_CATEGORICALS]), 2):
        yield from _means(columns, pair)
