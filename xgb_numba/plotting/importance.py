"""A bar chart of feature importances."""

import os
from collections.abc import Mapping
from typing import Any

from xgb_numba.plotting.inputs import LITERAL, MAX_INCHES, booster_of, new_axes, pyplot

_INCHES_PER_BAR = 0.22


def plot_importance(
    booster: Any,
    ax: Any = None,
    *,
    height: float = 0.2,
    xlim: tuple[float, float] | None = None,
    ylim: tuple[float, float] | None = None,
    title: str | None = "Feature importance",
    xlabel: str | None = "Importance score",
    ylabel: str | None = "Features",
    fmap: str | os.PathLike[str] = "",
    importance_type: str | None = None,
    max_num_features: int | None = None,
    grid: bool = True,
    show_values: bool = True,
    values_format: str | None = None,
    **kwargs: Any,
) -> Any:
    """Draws a bar for each feature that the model uses, and returns the axes.

    Parameters
    ----------
    booster : estimator, Booster or dict
        A fitted model, or a score for each name.
    ax : matplotlib axes, optional
        Where to draw. By default, on a new figure.
    height : float
        The height of a bar.
    xlim, ylim : (float, float), optional
        The limits of the axes.
    title, xlabel, ylabel : str or None
        The captions. None leaves one out.
    fmap : path, optional
        A feature map, whose names are used in place of the model's.
    importance_type : str, default "weight"
        One of those of `Booster.get_score`.
    max_num_features : int, optional
        How many of the most important features to draw.
    grid, show_values : bool
        Whether to draw a grid, and to write each score beside its bar.
    values_format : str, optional
        How to write a score, such as ``"{v:.2f}"``.
    **kwargs
        Passed to matplotlib's ``barh``.
    """
    if max_num_features is not None and max_num_features < 1:
        raise ValueError(f"max_num_features must be at least 1, not {max_num_features}.")
    scores = _scores(booster, importance_type, fmap)
    names = sorted(scores, key=scores.__getitem__, reverse=True)[:max_num_features][::-1]
    values = [scores[name] for name in names]
    if ax is None:
        width, least = pyplot().rcParams["figure.figsize"]
        ax = new_axes((width, max(least, min(1 + _INCHES_PER_BAR * len(names), MAX_INCHES))))

    bars = ax.barh(range(len(names)), values, **({"align": "center", "height": height} | kwargs))
    if show_values:
        ax.bar_label(bars, [_show(value, values_format) for value in values], padding=3, **LITERAL)
    ax.set_yticks(range(len(names)), list(map(str, names)), **LITERAL)
    ax.margins(x=0.15)
    ax.set(xlim=xlim, ylim=(-1, len(names)) if ylim is None else ylim)
    for set_text, text in ((ax.set_title, title), (ax.set_xlabel, xlabel), (ax.set_ylabel, ylabel)):
        if text is not None:
            set_text(text)
    ax.grid(grid)
    ax.set_axisbelow(True)
    return ax


def _scores(source: Any, importance_type: str | None, fmap: Any) -> Mapping[Any, float]:
    if not isinstance(source, Mapping):
        kind = "weight" if importance_type is None else importance_type
        source = booster_of(source).get_score(importance_type=kind, fmap=fmap)
    elif importance_type is not None or fmap:
        raise ValueError("importance_type and fmap need a model; a dict is drawn as it is.")
    if not source:
        raise ValueError("There are no importances to plot: no tree has a split.")
    return source


def _show(value: float, values_format: str | None) -> str:
    if values_format is not None:
        return values_format.format(v=value)
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"
