"""What an objective is: one record holds all that the rest of the package needs to know of it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from xgb_numba.jit.decorators import inline
from xgb_numba.objectives.gradients import Differentiator, Formula
from xgb_numba.objectives.intercepts import TrainingLabels, label_means
from xgb_numba.objectives.links import IDENTITY, Link
from xgb_numba.parameter_checks import Parameter, real_number

# The checked value of every parameter, by name.
Settings = Mapping[str, Any]
# One number for each output, computed from all the training rows.
Statistic = Callable[[TrainingLabels, Settings], np.ndarray]

# It multiplies the weight of the rows whose label is 1.
SCALE_POS_WEIGHT = {"scale_pos_weight": Parameter(1.0, real_number(0, ends="(]"))}


class LabelRange(NamedTuple):
    text: str  # completes "needs labels that are"
    holds: Callable[[np.ndarray, Settings], np.ndarray]


NOT_NEGATIVE = LabelRange("at least 0", lambda y, _: y >= 0)
ZERO_OR_ONE = LabelRange("0 or 1", lambda y, _: (y == 0) | (y == 1))


class RoundScale(NamedTuple):
    """The formula's `scale` in each round: a weighted mean over the rows, raised to a power."""

    term: Formula  # gives a row's term, which is positive, in the place of its gradient
    power: int


@inline
def _root_residual(margin: float, label: float, constant: float, _: float) -> tuple[float, float]:
    return math.sqrt(abs(margin - label)), 1.0


# The square of the mean root is a size that outliers move little.
TYPICAL_RESIDUAL = RoundScale(_root_residual, power=2)


@dataclass(frozen=True)
class NewtonLeaves:
    """A leaf takes the Newton step that the split search found, or a correction of it.

    `correction` is an `@inline` function `(step, learning_rate, constant) -> step`.
    """

    correction: Callable[[float, float, float], float] | None = None


@dataclass(frozen=True)
class QuantileLeaves:
    """A leaf takes the weighted quantile of its residuals. The `constant` is the level."""


@dataclass(frozen=True)
class HuberLeaves:
    """A leaf takes the pseudo-Huber centre of its residuals. The `constant` is the slope."""


LeafRule = NewtonLeaves | QuantileLeaves | HuberLeaves


@dataclass(frozen=True, kw_only=True, eq=False)
class Objective:
    name: str
    gradients: Differentiator  # mostly `row_by_row(formula)`
    metric: str | Callable[[Settings], str]  # the default
    kind: Literal["regression", "binary", "multiclass", "ranking", "survival"] = "regression"
    link: Link = IDENTITY
    labels: LabelRange | None = None  # None allows any
    has_label_bounds: bool = False  # whether y is a lower and an upper bound
    needs_all_rows: bool = False  # whether a row's gradient depends on every other row
    has_hessians: bool = True  # Otherwise all are 1, which makes histograms quicker.
    leaves: LeafRule = field(default_factory=NewtonLeaves)

    # Its own parameters, of which one whose default is None must be given.
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    # The key under which XGBoost's model files hold those parameters. An objective that XGBoost
    # lacks needs none, since our own part of a file holds every parameter.
    file_block: str | None = None
    # The formula's `constant`: one number, or one for each output.
    constant: Callable[[Settings], Any] = lambda settings: 0.0
    # The number of outputs, where y has one column. Otherwise there is one for each column.
    outputs: Callable[[Settings], int] | None = None
    # Whether each output's gradients must see the new trees of the outputs before it.
    outputs_take_turns: bool = False

    # The margins to start from. The default is the labels' mean, through the link, so a loss that
    # estimates anything else should give its own.
    intercept: Statistic | None = None
    # The best constant on top of a `base_margin`, if boosting should start from one.
    offset: Statistic | None = None
    # The formula's `scale` is one of these, or else 1.
    fixed_scale: Statistic | None = None
    round_scale: RoundScale | None = None

    def find_intercept(self, labels: TrainingLabels, settings: Settings) -> np.ndarray:
        if self.intercept is None:
            return self.link.from_base_score(label_means(labels))
        return self.intercept(labels, settings)

    def count_outputs(self, settings: Settings, n_targets: int) -> int:
        if self.outputs is None:
            return n_targets
        if n_targets > 1 and not self.has_label_bounds:
            raise ValueError(f"{self.name} needs a y of one column.")
        return self.outputs(settings)

    def check_labels(
        self, labels: np.ndarray, settings: Settings, first_row: int = 0, name: str = "y"
    ) -> None:
        """`labels` is (rows, targets). `first_row` and `name` are for the error message."""
        if self.labels is None or (valid := self.labels.holds(labels, settings)).all():
            return
        row, target = np.argwhere(~valid)[0]
        raise ValueError(
            f"{self.name} needs labels that are {self.labels.text}, "
            f"but {name} holds {labels[row, target]:g} in row {first_row + row}."
        )
