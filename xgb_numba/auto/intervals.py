"""Conformal prediction intervals, whose width follows a small model of the size of the errors.

A held-out row's *score* is its absolute error over its *spread*, which that model predicts without
having seen the row. An interval is the prediction, give or take a quantile of the scores times the
new row's spread. So a poor model of the spread makes intervals wider, but they still cover.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.auto.rows import Rows
from xgb_numba.booster.booster import Booster
from xgb_numba.model.derived import DerivedTable
from xgb_numba.model.importance import feature_importances
from xgb_numba.model.model import Model
from xgb_numba.objectives import objective_of
from xgb_numba.objectives.links import LOG, LOGIT
from xgb_numba.sklearn.regressor import XGBRegressor
from xgb_numba.tables.table import Table

_MAX_FEATURES = 12
_MAX_SCORES = 1999
_FOLDS = 3
# The spread is raised to the one of these that gives the narrowest 90% intervals.
_POWERS = (0.0, 0.25, 0.5, 0.75, 1.0)
_LABEL_RANGES = {LOG.meaning: (0, np.inf), LOGIT.meaning: (0, 1)}
_SPREAD_MODEL: dict[str, Any] = {
    "objective": "reg:gamma",
    "n_estimators": 40,
    "learning_rate": 0.15,
    "max_depth": 4,
    "max_bin": 64,
    "min_child_samples": 25,
    "colsample_bynode": 0.5,
    "n_jobs": 1,
    "verbosity": 0,
}


class Intervals(NamedTuple):
    features: list[int]  # the inputs that `spread` reads, after the blend's margin
    spread: Booster
    power: float
    scores: np.ndarray  # ascending

    def around(
        self, model: Model, table: Table, margins: np.ndarray, coverage: float
    ) -> np.ndarray:
        """The lower and upper ends, as (rows, 2). `margins` are the model's, as (rows, 1)."""
        n_scores = len(self.scores)
        if (rank := _rank(coverage, n_scores)) > n_scores:
            raise ValueError(
                f"coverage={coverage:g} is more than this model's held-out rows can vouch for. "
                f"The most is {math.floor(1e4 * n_scores / (n_scores + 1)) / 1e4:g}."
            )
        inputs = table.inputs if isinstance(table, DerivedTable) else table
        spreads = self.spread.inplace_predict(_spread_inputs(inputs, self.features, margins))
        half_widths = self.scores[rank - 1] * spreads**self.power
        link = objective_of(model.params["objective"]).link
        ends = link.to_prediction(margins) + half_widths[:, None] * [-1, 1]
        return ends.clip(*_LABEL_RANGES.get(link.meaning, (-np.inf, np.inf)))


def _rank(coverage: float, n_scores: int) -> int:
    """A new score is as likely to fall in any of the n + 1 gaps between n others."""
    return max(math.ceil(round(coverage * (n_scores + 1), 9)), 1)


def _spread_inputs(table: Table, features: list[int], margins: np.ndarray) -> np.ndarray:
    return np.column_stack([margins, table.columns(np.array(features, np.intp)).T])


def calibrate(model: Model, rows: Rows, held: np.ndarray, margins: np.ndarray) -> Intervals:
    """`margins` are the blend's for the `held` rows, from trees that had not seen them."""
    part, link = rows.part.take(held), objective_of(model.params["objective"]).link
    errors = np.abs(part.targets.labels - link.to_prediction(margins))[:, 0]
    ranked = np.argsort(-feature_importances(model, "total_gain"), kind="stable")
    features = sorted(ranked[:_MAX_FEATURES].tolist())
    inputs = _spread_inputs(part.table, features, margins)
    # The gamma loss needs sizes above 0, and the floor keeps a few exact rows from counting much.
    sizes = errors / (errors.mean() or 1) + 0.05
    spreads = _out_of_fold_spreads(inputs, sizes, rows.group_numbers[held])

    def mean_width(power: float) -> float:
        return float(np.quantile(errors / spreads**power, 0.9) * np.mean(spreads**power))

    power = min(_POWERS, key=mean_width)
    scores = _thinned(np.sort(errors / spreads**power))
    return Intervals(features, _fit_spread(inputs, sizes), power, scores)


def _out_of_fold_spreads(inputs: np.ndarray, sizes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row's spread under a model of other groups, or 1 if there is only one group."""
    spreads = np.ones(len(sizes))
    distinct, numbers = np.unique(groups, return_inverse=True)
    if len(distinct) == 1:
        return spreads
    for fold in range(min(_FOLDS, len(distinct))):
        is_held = numbers % _FOLDS == fold
        booster = _fit_spread(inputs[~is_held], sizes[~is_held])
        spreads[is_held] = booster.inplace_predict(inputs[is_held])
    return spreads


def _fit_spread(inputs: np.ndarray, sizes: np.ndarray) -> Booster:
    return XGBRegressor(**_SPREAD_MODEL).fit(inputs, sizes).get_booster()


def _thinned(scores: np.ndarray) -> np.ndarray:
    """Few enough to store. A quantile of these is never below that of all."""
    if len(scores) <= _MAX_SCORES:
        return scores
    coverages = np.arange(1, _MAX_SCORES + 1) / (_MAX_SCORES + 1)
    return scores[[_rank(coverage, len(scores)) - 1 for coverage in coverages.tolist()]]
