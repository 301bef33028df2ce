"""Evaluation scores against the boosting round."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from xgb_numba.callback import is_maximised
from xgb_numba.plotting.inputs import LITERAL, booster_of, new_axes

History = Mapping[str, Mapping[str, Sequence[float]]]


def plot_learning_curve(
    model_or_history: Any,
    ax: Any = None,
    *,
    history: History | None = None,
    metric: str | None = None,
    maximize: bool | None = None,
    title: str | None = "Learning curve",
    grid: bool = True,
    **kwargs: Any,
) -> Any:
    """Draws a metric for each evaluation set, marks the best round, and returns the axes.

    The best round is the one that early stopping chose, or else where the last set scores best.

    Parameters
    ----------
    model_or_history : estimator, Booster or dict
        An estimator fitted with ``eval_set``, a dict like its ``evals_result()``, or a Booster.
    ax : matplotlib axes, optional
        Where to draw. By default, on a new figure.
    history : dict, optional
        The scores of a Booster, which keeps none itself.
    metric : str, optional
        The metric to draw. By default, the last.
    maximize : bool, optional
        Whether a higher score is better. By default, that follows from the metric's name.
    title : str or None
        The caption. None leaves it out.
    grid : bool
        Whether to draw a grid.
    **kwargs
        Passed to matplotlib's ``plot``.
    """
    booster, history = _booster_and_history(model_or_history, history)
    metric, curves = _curves(history, metric)
    maximize = is_maximised(metric) if maximize is None else maximize
    watched = list(curves.values())[-1]
    first, best = _first_and_best_rounds(booster, history, watched, maximize)

    ax = new_axes() if ax is None else ax
    lines = [ax.plot(first + np.arange(len(s)), s, **kwargs)[0] for s in curves.values()]
    names = list(map(str, curves))
    if best is not None:
        score = watched[best - first]
        lines.append(ax.axvline(best, color="0.4", linestyle="--", linewidth=1))
        names.append(f"best round {best}: {score:.5g}")
        ax.plot(best, score, "o", color=lines[-2].get_color())
    for text in ax.legend(lines, names).get_texts():
        text.set(**LITERAL)
    ax.set_xlabel("Round")
    ax.set_ylabel(metric, **LITERAL)
    ax.locator_params(axis="x", integer=True)
    if title is not None:
        ax.set_title(title)
    ax.grid(grid)
    return ax


def _booster_and_history(source: Any, history: History | None) -> tuple[Any, History]:
    if isinstance(source, Mapping):
        if history is not None:
            raise ValueError("Two histories were given. Pass one, or a model and a history.")
        return None, source
    booster = booster_of(source)
    if history is not None:
        return booster, history
    if booster is source:
        raise ValueError("A Booster keeps no scores. Pass its evals_result as history=.")
    return booster, source.evals_result()


def _curves(history: History, metric: str | None) -> tuple[str, dict[str, np.ndarray]]:
    if not all(isinstance(scores, Mapping) for scores in history.values()):
        raise TypeError("A history has the form {set name: {metric name: [score of each round]}}.")
    metrics = [name for scores in history.values() for name in scores if len(scores[name])]
    if not metrics:
        raise ValueError("There are no scores to plot. Fit with an eval_set.")
    metric = metrics[-1] if metric is None else metric
    if metric not in metrics:
        raise ValueError(f"No metric {metric!r} was recorded, only {sorted(set(metrics))}.")
    return metric, {
        name: np.asarray(scores[metric], float)
        for name, scores in history.items()
        if metric in scores
    }


def _first_and_best_rounds(
    booster: Any, history: History, watched: np.ndarray, maximize: bool
) -> tuple[int, int | None]:
    """The history of a model that was trained further starts after the rounds it already had."""
    first = 0 if booster is None else max(booster.model.forest.n_rounds - len(watched), 0)
    if booster is not None and booster.attr("best_iteration") is not None:
        best = int(booster.attr("best_iteration"))
        # Rounds after the best may have been dropped, which makes the count of rounds too
        # low. The place of the best score in the history then shows where the history starts.
        best_score = float(booster.attr("best_score") or "nan")
        for scores in (list(s) for metrics in history.values() for s in metrics.values()):
            if best_score in scores[: best + 1]:
                first = best - scores.index(best_score)
        if first <= best < first + len(watched):
            return first, best
    if not np.isfinite(watched).any():
        return first, None
    losses = np.where(np.isfinite(watched), -watched if maximize else watched, np.inf)
    return first, first + int(np.argmin(losses))
