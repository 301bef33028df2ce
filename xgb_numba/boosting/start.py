"""What a fit starts from: its intercept, and the other statistics that its objective asks for."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from xgb_numba.binning.sketch import Request, Summary, merge_each, sketch, summarise
from xgb_numba.boosting.source import Part, Source
from xgb_numba.boosting.survey import Survey, Weighting
from xgb_numba.jit.maths import exact_sum
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.model import Model
from xgb_numba.objectives import objective_of
from xgb_numba.objectives.record import Objective, Settings
from xgb_numba.objectives.targets import Targets

# Nothing is known of a loss of the user's, so it starts where XGBoost starts it.
_XGBOOSTS_BASE_SCORE = 0.5

Terms = Callable[[Targets], Iterable[np.ndarray]]


class Start(NamedTuple):
    """Each has a number for each output."""

    intercept: np.ndarray  # the margins before any tree, where there is no base margin
    offsets: np.ndarray  # what the leaves of the first round add on top of the base margins
    scales: np.ndarray  # the formula's `scale`, unless each round has its own


def find_start(
    source: Source,
    survey: Survey,
    settings: Settings,
    n_outputs: int,
    earlier: Model | None,
    has_own_gradients: bool,
) -> Start:
    objective, labels = objective_of(settings["objective"]), SourceLabels(source, survey)
    zeros, scales = np.zeros(n_outputs), np.ones(n_outputs)
    if objective.fixed_scale is not None and not has_own_gradients:
        scales = objective.fixed_scale(labels, settings)
    if earlier is not None:
        _check_continuation(earlier, settings, n_outputs)
    # Margins replace the intercept, in XGBoost too. So a constant must go into the first trees.
    has_first_round = earlier is None or settings["process_type"] == "update"
    offsets = zeros
    if survey.has_base_margin and has_first_round and objective.offset and not has_own_gradients:
        offsets = objective.offset(labels, settings)
    if earlier is not None:
        return Start(earlier.intercept, offsets, scales)
    if survey.has_base_margin:
        return Start(zeros, offsets, scales)
    if settings["base_score"] is not None:
        return Start(_given_intercept(settings["base_score"], objective, n_outputs), zeros, scales)
    if has_own_gradients:
        return Start(objective.link.from_base_score(zeros + _XGBOOSTS_BASE_SCORE), zeros, scales)
    return Start(objective.find_intercept(labels, settings), zeros, scales)


def _given_intercept(score: np.ndarray, objective: Objective, n_outputs: int) -> np.ndarray:
    if len(score) not in (1, n_outputs):
        raise ValueError(f"base_score has {len(score)} entries, for {n_outputs} outputs.")
    allowed = objective.link.base_scores
    if allowed is not None and not allowed.holds(score).all():
        raise ValueError(f"base_score must be {allowed.text} under {objective.name}.")
    return objective.link.from_base_score(np.broadcast_to(score, n_outputs).copy())


def _check_continuation(earlier: Model, settings: Settings, n_outputs: int) -> None:
    if earlier.n_outputs != n_outputs:
        raise ValueError(
            f"xgb_model has {earlier.n_outputs} outputs, but this fit has {n_outputs}."
        )
    before, now = earlier.params["objective"], settings["objective"]
    if objective_of(before).link.meaning != objective_of(now).link.meaning:
        raise ValueError(
            f"xgb_model was trained for {before}, whose margins mean something else under {now}."
        )


class SourceLabels:
    """The `TrainingLabels` of a source."""

    def __init__(self, source: Source, survey: Survey) -> None:
        self.source, self.weighting, self.n_targets = source, survey.weighting, survey.n_targets

    def means(self, terms: Terms) -> np.ndarray:
        sums = self.source.reduce(partial(_sum_terms, self.weighting, terms), _add_sums)
        return (sums[:-1] / sums[-1]).astype(np.float64)

    def summary(
        self, target: int, max_cells: int, too_coarse: Callable[[Summary], np.ndarray]
    ) -> Summary:
        def answer(requests: list[Request]) -> list[Summary]:
            function = partial(_summarise_labels, self.weighting, requests)
            return self.source.reduce(function, partial(merge_each, requests=requests))

        return sketch(answer, [Request(target, max_cells)], too_coarse)[0]


def _sum_terms(weighting: Weighting, terms: Terms, part: Part, _: ThreadPool) -> np.ndarray:
    """The exact weighted sum of each term, and last that of the weights."""
    weights = weighting.training_weights(part.targets)
    if weights is None:
        sums = [_unweighted_sum(term) for term in terms(part.targets)]
        return np.array([*sums, Fraction(part.table.n_rows)])
    sums = [exact_sum(term * weights) for term in terms(part.targets)]
    return np.array([*sums, exact_sum(weights)])


def _unweighted_sum(term: np.ndarray) -> Fraction:
    return Fraction(int(np.count_nonzero(term))) if term.dtype == bool else exact_sum(term)


def _add_sums(parts: list[np.ndarray]) -> np.ndarray:
    return np.sum(parts, axis=0)


def _summarise_labels(
    weighting: Weighting, requests: list[Request], part: Part, _: ThreadPool
) -> list[Summary]:
    labels, weights = part.targets.labels, weighting.whole_weights(part.targets)
    return [summarise(labels[:, request.feature].copy(), weights, request) for request in requests]
