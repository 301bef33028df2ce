"""The constant that boosting starts from. Its sums are exact, so no order of rows shows in it."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from xgb_numba.binning.sketch import Request, Summary, sketch, summarise
from xgb_numba.boosting.source import Part, Source
from xgb_numba.boosting.survey import Weighting, WeightSummary, answerer
from xgb_numba.jit.maths import exact_sum
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.objectives.links import link_of
from xgb_numba.objectives.losses import loss_of

_QUANTILE_CELLS = 4096


def _summarise_labels(
    weighting: Weighting, requests: list[Request], part: Part, _: ThreadPool
) -> list[Summary]:
    return [
        summarise(part.labels[:, asked.feature].copy(), weighting.whole(part), asked)
        for asked in requests
    ]


def _sum_terms(
    weighting: Weighting, terms: Callable[..., Any], part: Part, _: ThreadPool
) -> np.ndarray:
    weights = weighting.of(part)
    columns = [c if weights is None else c * weights for c in terms(part.labels.T)]
    total = Fraction(len(part.labels)) if weights is None else exact_sum(weights)
    return np.array([*map(exact_sum, columns), total])


def _means(source: Source, weighting: Weighting, terms: Callable[..., Any]) -> np.ndarray:
    """The weighted mean of each row of `terms(labels)`, where labels is (targets, rows)."""
    sums = source.reduce(partial(_sum_terms, weighting, terms), lambda parts: np.sum(parts, axis=0))
    return (sums[:-1] / sums[-1]).astype(np.float64)


def _quantiles(source: Source, weighting: Weighting, levels: np.ndarray) -> np.ndarray:
    def cells_at_levels(summary: Summary) -> np.ndarray:
        reached = np.cumsum(summary.weights)
        return np.searchsorted(reached, levels * reached[-1])

    [summary] = sketch(
        answerer(source, _summarise_labels, weighting),
        [Request(0, max(_QUANTILE_CELLS, 16 * len(levels)))],
        lambda summary: np.isin(np.arange(len(summary.lows)), cells_at_levels(summary)),
    )
    return summary.lows[cells_at_levels(summary)]


def _root_residuals(centre: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.sqrt(np.abs(labels - centre[:, None]))


def _pulls(
    centre: np.ndarray, width: np.ndarray | None, levels: Any, labels: np.ndarray
) -> np.ndarray:
    """Each row's pull on the centre, and its share in the weighted mean that is a Newton step."""
    residuals = labels - centre[:, None]
    if width is None:
        shares = np.where(residuals > 0, levels[:, None], 1 - levels[:, None])
    else:
        shares = 1 / np.sqrt(1 + np.square(residuals / width[:, None]))
    return np.concatenate([residuals * shares, shares])


def _step(
    source: Source, weighting: Weighting, centre: np.ndarray, width: Any, levels: Any
) -> np.ndarray:
    pull, share = np.split(_means(source, weighting, partial(_pulls, centre, width, levels)), 2)
    return pull / np.maximum(share, 1e-300)


def _best_constant(
    source: Source, weighting: Weighting, settings: Mapping[str, Any], n_outputs: int
) -> np.ndarray:
    loss = loss_of(settings["objective"])
    if loss.start == "quantile":
        return _quantiles(source, weighting, settings["quantile_alpha"])
    if loss.start == "log mean":
        return np.expm1(_means(source, weighting, np.log1p))
    if loss.start == "minimum":
        return _huber_centre(source, weighting, settings["huber_slope"], n_outputs)
    centre = _means(source, weighting, np.asarray)
    if loss.start == "mean":
        return centre
    if loss.parameter == "expectile_alpha":
        levels = settings[loss.parameter]
        return np.maximum.accumulate(centre + _step(source, weighting, centre, None, levels))
    width = _means(source, weighting, partial(_root_residuals, centre)) ** 2
    return centre + _step(source, weighting, centre, np.where(width > 0, width, 1), None)


def _huber_centre(source: Source, weighting: Weighting, slope: float, n_targets: int) -> np.ndarray:
    """The minimum of the pseudo-Huber loss over a fine summary of each target."""
    requests = [Request(target, _QUANTILE_CELLS) for target in range(n_targets)]
    answer = answerer(source, _summarise_labels, weighting)
    summaries = sketch(answer, requests, lambda s: 256 * s.weights > s.weights.sum())
    return np.array([_balance_point(summary, slope) for summary in summaries])


def _balance_point(summary: Summary, slope: float) -> float:
    from scipy import optimize  # which takes a third of a second to import

    values = summary.lows / 2 + summary.highs / 2

    def pull(centre: float) -> float:
        return float(np.sum(summary.weights * (values - centre) / np.hypot(slope, values - centre)))

    return optimize.brentq(pull, values[0], values[-1], xtol=slope * 1e-9, disp=False)


def find_intercept(
    source: Source,
    weight_summary: WeightSummary,
    weighting: Weighting,
    settings: Mapping[str, Any],
    n_outputs: int,
) -> np.ndarray:
    """The margin before any tree."""
    objective, score = settings["objective"], settings["base_score"]
    link = link_of(objective)
    if weight_summary.has_base_margin:
        return np.zeros(n_outputs)  # the trees will be fitted to those margins and nothing else
    if score is None:
        return link.to_margin(_best_constant(source, weighting, settings, n_outputs))
    if len(score) not in (1, n_outputs):
        raise ValueError(f"base_score has {len(score)} entries, for {n_outputs} outputs.")
    allowed = loss_of(objective).labels
    if allowed is not None and not allowed.holds(score).all():
        raise ValueError(f"base_score must be {allowed.text} under {objective}.")
    return link.to_margin(np.broadcast_to(score, n_outputs).copy())
