"""What a fit learns of all its rows before it starts: their labels, weights and cuts."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.binning.choose import choose_layout
from xgb_numba.binning.layout import Layout
from xgb_numba.binning.weights import WeightScale
from xgb_numba.boosting.source import Part, Source
from xgb_numba.jit.maths import exact_sum
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.objectives import objective_of
from xgb_numba.objectives.record import Settings
from xgb_numba.objectives.targets import Targets

# Labels that are all smaller than this would have gains, which are squares, too small for a float.
SMALLEST_LABEL_SCALE = 1e-100


class Weighting(NamedTuple):
    """From the user's weights to those that training uses."""

    divisor: float
    positives: float  # scale_pos_weight
    whole_unit: float  # a power of two, in which the total weight is a whole number that fits

    def training_weights(self, targets: Targets) -> np.ndarray | None:
        """A new array, which no callback can reach. None if all are 1."""
        weights = None if targets.weights is None else targets.weights / self.divisor
        if self.positives != 1:
            boost = np.where(targets.labels[:, 0] == 1, self.positives, 1.0)
            weights = boost if weights is None else weights * boost
        return weights

    def whole_weights(self, targets: Targets) -> np.ndarray | None:
        """As whole numbers, whose sums are exact. scale_pos_weight has no part in them."""
        if targets.weights is None:
            return None
        return WeightScale(self.divisor, self.whole_unit).whole_weights(targets.weights)


class Survey(NamedTuple):
    weighting: Weighting
    n_weighted: int  # the rows whose weight is not 0
    has_unit_weights: bool  # whether every training weight is 0 or 1
    n_targets: int
    has_base_margin: bool


class _Tally(NamedTuple):
    """What some of the rows hold."""

    total_weight: Fraction
    heaviest: float
    n_weighted: int
    largest_labels: np.ndarray  # for each target, in size
    has_base_margin: bool


def _tally_part(objective: Any, parameters: Settings, part: Part, _: ThreadPool) -> _Tally:
    labels, weights = part.targets.labels, part.targets.weights
    objective_of(objective).check_labels(labels, parameters, part.first_row)
    largest = np.maximum(labels.max(axis=0), -labels.min(axis=0))
    has_base_margin = part.targets.base_margin is not None
    if weights is None:
        return _Tally(Fraction(len(labels)), 1.0, len(labels), largest, has_base_margin)
    n_weighted = int(np.count_nonzero(weights))
    return _Tally(exact_sum(weights), float(weights.max()), n_weighted, largest, has_base_margin)


def _merge_tallies(parts: list[_Tally]) -> _Tally:
    return _Tally(
        sum((part.total_weight for part in parts), Fraction()),
        max(part.heaviest for part in parts),
        sum(part.n_weighted for part in parts),
        np.max([part.largest_labels for part in parts], axis=0),
        parts[0].has_base_margin,
    )


def objective_parameters(settings: Settings) -> dict[str, Any]:
    """Those that the objective reads. The other settings may be large, or refuse to be pickled."""
    names = "random_state", *objective_of(settings["objective"]).parameters
    return {name: settings[name] for name in names}


def survey_rows(source: Source, settings: Settings) -> Survey:
    parameters = objective_parameters(settings)
    tally = source.reduce(partial(_tally_part, settings["objective"], parameters), _merge_tallies)
    _check_tally(tally)
    positives, n_targets = parameters.get("scale_pos_weight", 1), len(tally.largest_labels)
    divisor, whole_unit = WeightScale.of(tally.total_weight, tally.heaviest, tally.n_weighted)
    total = tally.total_weight / Fraction(divisor)
    if positives != 1 and n_targets > 1:
        raise ValueError("scale_pos_weight needs a y of one column.")
    return Survey(
        weighting=Weighting(divisor, positives, whole_unit),
        n_weighted=tally.n_weighted,
        has_unit_weights=tally.heaviest == divisor and total == tally.n_weighted and positives == 1,
        n_targets=n_targets,
        has_base_margin=tally.has_base_margin,
    )


def _check_tally(tally: _Tally) -> None:
    if not tally.n_weighted:
        raise ValueError(
            "sample_weight is zero for every row; at least one weight must be above it."
        )
    for largest in tally.largest_labels.tolist():
        if 0 < largest < SMALLEST_LABEL_SCALE:
            raise ValueError(
                f"y is too small to learn from: its largest value is {largest:g} in size, and the "
                f"limit is {SMALLEST_LABEL_SCALE:g}. Multiply it by a constant."
            )


def _on_table(
    weighting: Weighting, function: Callable[..., Any], part: Part, pool: ThreadPool
) -> Any:
    return function(part.table, weighting.whole_weights(part.targets), pool)


def find_layout(source: Source, weighting: Weighting, max_bin: int | None) -> Layout:
    """With no `max_bin`, the layout for `exact`."""

    def reduce_tables(function: Callable[..., Any], combine: Callable[[list[Any]], Any]) -> Any:
        return source.reduce(partial(_on_table, weighting, function), combine)

    if (layout := source.cache.get(max_bin)) is None:
        layout = choose_layout(reduce_tables, source, max_bin)
        source.cache.clear()  # A search over max_bin should not keep every set of bins.
        source.cache[max_bin] = layout
    return layout
