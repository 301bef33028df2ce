"""Lays out and draws a tree of text boxes. Importing this module imports matplotlib.

Lengths are in points at the full font size. *Along* is the direction from the root to the
leaves, and *across* the other.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from xgb_numba.plotting.inputs import LITERAL, MAX_INCHES, new_axes

_FONT_SIZE = 9
_ANSWER_SIZE = 7
_ANSWER_WIDTH = 46  # of the longest
_PADDING = 7  # of a box around its text, on both sides together
_GAP_ACROSS = 4
_GAP_DOWN, _GAP_SIDEWAYS = 30, 58  # between levels: room for an edge's answer
_MAX_ZOOM = 1.6


class Box(NamedTuple):
    """A node. The list of them has parents before children, and siblings in order."""

    text: str
    style: dict[str, Any]
    depth: int
    parent: int  # -1 for the root
    answer: str  # on the edge from the parent
    color: str  # of that edge


class _FittedText(Text):
    """Text that keeps its size in data units, so it fits however the axes are resized."""

    def __init__(self, at: Any, text: str, size: float, **style: Any) -> None:
        super().__init__(at[0], at[1], text, fontsize=size, **style, **LITERAL)
        self.full_size = size
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        origin, corner = self.get_transform().transform([(0, 0), (1, 1)])
        zoom = np.abs(corner - origin).min() / renderer.points_to_pixels(1)
        self.set_fontsize(max(self.full_size * min(zoom, _MAX_ZOOM), 1))
        super().draw(renderer)


def draw_diagram(boxes: Sequence[Box], rankdir: str, ax: Any) -> Any:
    sideways = rankdir in ("LR", "RL")
    to_xy = slice(None, None, 1 if sideways else -1)  # from (along, across), and back
    sizes = np.array([_size(box) for box in boxes])[:, to_xy]
    if not sideways:
        sizes[:, 1] = np.maximum(sizes[:, 1], _ANSWER_WIDTH)
    gap = _GAP_SIDEWAYS if sideways else _GAP_DOWN
    level_starts, along = _along(boxes, sizes[:, 0], gap)
    across = _across(boxes, sizes[:, 1])
    centres = np.column_stack([along, across])
    width, height = ((centres + sizes / 2).max(axis=0) + _GAP_ACROSS)[to_xy]
    if ax is None:
        inches = np.maximum([width / 72, height / 72], 1)
        ax = new_axes(tuple(0.1 + inches * min(1, MAX_INCHES / inches.max())))

    # Each edge leaves its parent, runs across, and turns into its child.
    edges = []
    for index, box in enumerate(boxes):
        centre = centres[index][to_xy]
        ax.add_artist(
            _FittedText(centre, box.text, _FONT_SIZE, ha="center", va="center", **box.style)
        )
        if box.parent < 0:
            continue
        turn = level_starts[index] - gap * 0.85
        corners = [centres[box.parent], (turn, across[box.parent]), (turn, across[index])]
        edges.append(np.array([*corners, centres[index]])[:, to_xy])
        at = np.array([turn + gap * 0.42, across[index]])[to_xy]
        backing = {"facecolor": "white", "edgecolor": "none", "boxstyle": "square,pad=0.1"}
        style = {"color": box.color, "bbox": backing, "ha": "center", "va": "center"}
        ax.add_artist(_FittedText(at, box.answer, _ANSWER_SIZE, **style))
    colors = [box.color for box in boxes[1:]]
    ax.add_collection(LineCollection(edges, colors=colors, linewidths=0.8, zorder=1))
    x_limits, y_limits = (-_GAP_ACROSS, width), (height, -_GAP_ACROSS)
    ax.set_xlim(x_limits[::-1] if rankdir == "RL" else x_limits)
    ax.set_ylim(y_limits[::-1] if rankdir == "BT" else y_limits)
    ax.set_axis_off()
    return ax


def _size(box: Box) -> tuple[float, float]:
    font, lines = FontProperties(size=_FONT_SIZE), box.text.split("\n")
    width = max(text_to_path.get_text_width_height_descent(s, font, False)[0] for s in lines)
    # An ellipse passes through the corners of the text's rectangle. The rest allows for hinting.
    scale = 1.05 * (2**0.5 if box.style["bbox"]["boxstyle"] == "ellipse" else 1)
    return scale * (width + _PADDING), scale * (1.2 * _FONT_SIZE * len(lines) + _PADDING)


def _along(boxes: Sequence[Box], sizes: np.ndarray, gap: float) -> tuple[np.ndarray, np.ndarray]:
    """For each box, where its level starts and the level's centre."""
    depths = [box.depth for box in boxes]
    levels = np.zeros(max(depths) + 1)
    np.maximum.at(levels, depths, sizes)
    starts = np.cumsum(levels + gap) - gap - levels
    return starts[depths], (starts + levels / 2)[depths]


def _across(boxes: Sequence[Box], sizes: np.ndarray) -> np.ndarray:
    """Gives each subtree a band of its own, so no two boxes overlap."""
    children: list[list[int]] = [[] for _ in boxes]
    for index, box in enumerate(boxes[1:], 1):
        children[box.parent].append(index)
    bands, starts = sizes + _GAP_ACROSS, np.zeros(len(boxes))
    for index in reversed(range(len(boxes))):
        bands[index] = max(bands[index], bands[children[index]].sum())
    for index, members in enumerate(children):
        margin = (bands[index] - bands[members].sum()) / 2
        starts[members] = starts[index] + margin + np.cumsum(bands[members]) - bands[members]
    centres = starts + bands / 2
    for index in reversed(range(len(boxes))):
        if children[index]:
            slack = (bands[index] - sizes[index] - _GAP_ACROSS) / 2
            between = centres[children[index]].mean()
            centres[index] += np.clip(between - centres[index], -slack, slack)
    return centres
