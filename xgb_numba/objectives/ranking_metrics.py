"""Metrics of the order within each query. Each is a weighted mean over the queries."""

import re
from typing import NamedTuple

import numpy as np

from xgb_numba.objectives.targets import Targets
from xgb_numba.parameter_checks import refusal

MAX_EXPONENTIAL_LABEL = 31  # XGBoost's


class Cutoff(NamedTuple):
    top: int = 32  # how many of a query's first rows count; this is XGBoost's default
    empty_score: float = 1.0  # for a query that has no relevant row


def read_cutoff(name: str, text: str) -> Cutoff:
    """From "10", or from "10-" or "-", with which a query that has no relevant row scores 0."""
    if not re.fullmatch(r"([1-9]\d{0,8})?-?", text) or not text:
        raise refusal(name, text, "a whole number above 0")
    top = int(text.removesuffix("-") or Cutoff().top)
    return Cutoff(top, empty_score=0.0 if text.endswith("-") else 1.0)


def gains_of(labels: np.ndarray, is_exponential: bool) -> np.ndarray:
    if labels.min() < 0 or (is_exponential and labels.max() > MAX_EXPONENTIAL_LABEL):
        raise ValueError(
            f"NDCG needs labels that are at least 0, and at most {MAX_EXPONENTIAL_LABEL} unless "
            f"ndcg_exp_gain=False, but they go from {labels.min():g} to {labels.max():g}."
        )
    return np.exp2(labels) - 1 if is_exponential else labels


def discounts_by_rank(n_ranks: int) -> np.ndarray:
    return 1 / np.log2(2 + np.arange(n_ranks))


def discounted_gains(
    targets: Targets, gains: np.ndarray, scores: np.ndarray, top: int
) -> np.ndarray:
    """Each query's DCG, when its rows are ordered by these scores."""
    queries, discounts = targets.by_query, discounts_by_rank(targets.by_query.longest)
    discounts[top:] = 0
    return queries.sums(gains[queries.ranked(scores)] * discounts[queries.ranks()])


def ndcg(targets: Targets, scores: np.ndarray, cutoff: Cutoff, is_exponential: bool) -> float:
    labels, top = targets.labels[:, 0], cutoff.top
    gains = targets.remembered(("gains", is_exponential), lambda: gains_of(labels, is_exponential))
    best = targets.remembered(
        ("ideal gains", is_exponential, top), lambda: discounted_gains(targets, gains, gains, top)
    )
    return _mean_ratio(targets, discounted_gains(targets, gains, scores[:, 0], top), best, cutoff)


def mean_average_precision(targets: Targets, scores: np.ndarray, cutoff: Cutoff) -> float:
    queries, ranks, hits = targets.by_query, targets.by_query.ranks(), _hits(targets, scores, "map")
    n_hits = queries.sums(hits)
    hits_so_far = np.cumsum(hits) - np.repeat(np.cumsum(n_hits) - n_hits, queries.sizes)
    precisions = queries.sums(hits * hits_so_far / (ranks + 1) * (ranks < cutoff.top))
    return _mean_ratio(targets, precisions, np.minimum(n_hits, cutoff.top), cutoff)


def precision(targets: Targets, scores: np.ndarray, cutoff: Cutoff) -> float:
    queries = targets.by_query
    n_hits = queries.sums(_hits(targets, scores, "pre") * (queries.ranks() < cutoff.top))
    return _mean_ratio(targets, n_hits, np.minimum(queries.sizes, cutoff.top), cutoff)


def _hits(targets: Targets, scores: np.ndarray, name: str) -> np.ndarray:
    labels = targets.labels[:, 0]
    if not ((labels == 0) | (labels == 1)).all():
        raise ValueError(f"The metric {name} needs labels that are 0 or 1. For grades, use ndcg.")
    return labels[targets.by_query.ranked(scores[:, 0])]


def _mean_ratio(targets: Targets, found: np.ndarray, best: np.ndarray, cutoff: Cutoff) -> float:
    ratios = np.divide(found, best, out=np.full(len(best), cutoff.empty_score), where=best > 0)
    return float(np.average(ratios, weights=targets.query_weights))
