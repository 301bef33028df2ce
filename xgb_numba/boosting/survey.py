"""What training learns of all the rows before it starts: their weights and their cuts."""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.binning.layout import Layout, lay_out, sketch_columns
from xgb_numba.binning.sketch import Request, Summary, merge_each, summarise_table
from xgb_numba.boosting.source import Part, Source
from xgb_numba.jit.maths import exact_sum, unit_for
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.objectives.losses import check_labels, loss_of


class WeightSummary(NamedTuple):
    weight: Fraction
    heaviest: float
    n_weighted: int  # rows whose weight is not 0
    n_targets: int
    has_base_margin: bool

    @property
    def counts_rows(self) -> bool:
        """Whether every weight is 0 or 1."""
        return self.heaviest == 1 and self.weight == self.n_weighted


class Weighting(NamedTuple):
    """From the user's weights to those that training uses."""

    factor: float
    positives: float  # scale_pos_weight
    sketch_unit: float

    def of(self, part: Part) -> np.ndarray | None:
        weights = part.weights
        if weights is not None and self.factor != 1:
            weights = weights * self.factor
        if self.positives != 1:
            boost = np.where(part.labels[:, 0] == 1, self.positives, 1.0)
            weights = boost if weights is None else weights * boost
        return weights

    def whole(self, part: Part) -> np.ndarray | None:
        """As whole numbers, whose sums are exact."""
        return None if part.weights is None else np.ceil(part.weights / self.sketch_unit)


def _count(objective: Any, part: Part, _: ThreadPool) -> WeightSummary:
    check_labels(objective, part.labels.T, part.first_row)
    rest = part.labels.shape[1], part.base_margin is not None
    if (weights := part.weights) is None:
        return WeightSummary(Fraction(len(part.labels)), 1.0, len(part.labels), *rest)
    return WeightSummary(
        exact_sum(weights), weights.max(initial=0), int(np.count_nonzero(weights)), *rest
    )


def _merge_summaries(parts: list[WeightSummary]) -> WeightSummary:
    weights, heaviest, n_weighted, n_targets, has_base_margin = zip(*parts, strict=True)
    return WeightSummary(
        sum(weights, Fraction()), max(heaviest), sum(n_weighted), n_targets[0], has_base_margin[0]
    )


def summarise_weights(
    source: Source, settings: Mapping[str, Any]
) -> tuple[WeightSummary, Weighting]:
    weight_summary = source.reduce(partial(_count, settings["objective"]), _merge_summaries)
    if not weight_summary.n_weighted:
        raise ValueError(
            "sample_weight is zero for every row; at least one weight must be above it."
        )
    # Beside λ = 1 and min_child_weight = 1, weights this small would allow no model at all.
    is_tiny = weight_summary.weight <= 2 or weight_summary.heaviest < 0.01
    positives = (
        settings["scale_pos_weight"] if loss_of(settings["objective"]).weighs_positives else 1
    )
    if positives != 1 and weight_summary.n_targets > 1:
        raise ValueError("scale_pos_weight needs a y of one column.")
    factor = float(weight_summary.n_weighted / weight_summary.weight) if is_tiny else 1.0
    return weight_summary, Weighting(
        factor, positives, unit_for(math.frexp(weight_summary.weight)[1])
    )


def _summarise_features(
    weighting: Weighting, requests: list[Request], part: Part, pool: ThreadPool
) -> list[Summary]:
    return summarise_table(part.table, weighting.whole(part), requests, pool)


def answerer(
    source: Source, function: Any, weighting: Weighting
) -> Callable[[list[Request]], list[Summary]]:
    return lambda requests: source.reduce(
        partial(function, weighting, requests), partial(merge_each, requests=requests)
    )


def find_layout(source: Source, weighting: Weighting, max_bin: int | None) -> Layout:
    """With no `max_bin`, the layout for `exact`."""
    if (layout := source.cache.get(max_bin)) is None:
        answer = answerer(source, _summarise_features, weighting)
        n_features = source.schema.n_features
        columns = []
        for start in range(0, n_features, source.features_at_once):
            features = range(start, min(start + source.features_at_once, n_features))
            columns += sketch_columns(answer, features, source.schema, max_bin, source.n_rows)
        layout = lay_out(columns, source.schema, source.n_rows, source.fill, exact=max_bin is None)
        source.cache.clear()  # a search over max_bin should not keep every set of bins
        source.cache[max_bin] = layout
    return layout
