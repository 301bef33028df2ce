"""A bar chart of feature importances."""

import os
from collections.abc import Mapping
from typing import Any

from xgb_numba.plotting.inputs import LITERAL, booster_of, new_axes, pyplot

_INCHES_PER_BAR = 0.22
_MAX_INCHES = 60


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

    `booster` is an estimator, a Booster, or a dict from names to scores. `importance_type` is one
    of `Booster.get_score`'s, by default "weight". `values_format` is such as "{v:.2f}". `height`
    and other keywords go to matplotlib's `barh`.
    """
    if max_num_features is not None and max_num_features < 1:
        raise ValueError(f"max_num_features must be at least 1, not {max_num_features}.")
    scores = _scores(booster, importance_type, fmap)
    names = sorted(scores, key=scores.__getitem__, reverse=True)[:max_num_features][::-1]
    values = [scores[name] for name in names]
    if ax is None:
        width, least = pyplot().rcParams["figure.figsize"]
        ax = new_axes((width, max(least, min(1 + _INCHES_PER_BAR * len(names), _MAX_INCHES))))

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
