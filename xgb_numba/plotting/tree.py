"""One tree drawn with matplotlib, from XGBoost's arguments."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from xgb_numba.model.dump import FeatureMap
from xgb_numba.plotting.inputs import pyplot
from xgb_numba.plotting.tree_text import chosen_tree, tree_captions

MAX_LEAVES = 512
_MAX_LEAVES_ACROSS = 16  # with more, a tree is too wide to read from the top down
_SHAPES = {"box": "square", "rect": "square", "rectangle": "square", "ellipse": "ellipse"}


def plot_tree(
    booster: Any,
    *,
    fmap: FeatureMap = "",
    num_trees: int | None = None,
    rankdir: str | None = None,
    ax: Any = None,
    with_stats: bool = False,
    tree_idx: int = 0,
    max_depth: int | None = None,
    yes_color: str | None = None,
    no_color: str | None = None,
    condition_node_params: Mapping[str, str] | None = None,
    leaf_node_params: Mapping[str, str] | None = None,
) -> Any:
    """Draws one tree with matplotlib, and returns the axes.

    Parameters
    ----------
    booster : estimator or Booster
        A fitted model.
    fmap : path, optional
        A feature map, whose names are used in place of the model's.
    num_trees : int, optional
        The deprecated name of `tree_idx`.
    rankdir : {"TB", "LR", "BT", "RL"}, optional
        The direction from the root to the leaves. By default it is top to bottom, or left to
        right for a tree of many leaves.
    ax : matplotlib axes, optional
        Where to draw. By default, on a new figure of the tree's size.
    with_stats : bool
        Whether to show each node's gain and cover.
    tree_idx : int
        Which tree to draw.
    max_depth : int, optional
        How many levels of splits to draw.
    yes_color, no_color : str, optional
        The colours of the edges.
    condition_node_params, leaf_node_params : dict, optional
        Graphviz's ``fillcolor``, ``color``, ``fontcolor``, ``shape`` and ``style``, for the
        splits and for the leaves.
    """
    pyplot()  # If matplotlib is absent, this says how to install it.
    from xgb_numba.plotting.diagram import Box, draw_diagram

    if rankdir not in (None, "TB", "LR", "BT", "RL"):
        raise ValueError(f"rankdir must be 'TB', 'LR', 'BT' or 'RL', not {rankdir!r}.")
    if max_depth is not None and max_depth < 0:
        raise ValueError(f"max_depth must not be negative, but it is {max_depth}.")
    tree, schema = chosen_tree(booster, fmap, tree_idx, num_trees)
    captions = list(islice(tree_captions(tree, schema, with_stats, max_depth), 2 * MAX_LEAVES))
    if len(captions) == 2 * MAX_LEAVES:
        raise ValueError(
            f"This tree has more than {MAX_LEAVES} leaves, too many to draw. "
            "Pass max_depth=6, say, to see its upper levels."
        )
    split_style = _node_style(condition_node_params, "#e3eefa")
    leaf_style = _node_style(leaf_node_params, "#fdf0dc")
    boxes = []
    for caption in captions:
        style = leaf_style if caption.is_leaf else split_style
        color = caption.edge_color(yes_color, no_color)
        boxes.append(Box(caption.text, style, caption.depth, caption.parent, caption.answer, color))
    is_small = len(boxes) < 2 * _MAX_LEAVES_ACROSS
    return draw_diagram(boxes, rankdir or ("TB" if is_small else "LR"), ax)


def _node_style(params: Mapping[str, str] | None, fill: str) -> dict[str, Any]:
    """Graphviz's node attributes as matplotlib's text properties."""
    given = {"fillcolor": fill, "color": "0.45", "fontcolor": "black"}
    given |= {"shape": "box", "style": "filled,rounded"}
    if unknown := sorted((params or {}).keys() - given.keys()):
        raise ValueError(f"Node parameters may be {sorted(given)}, not {unknown}.")
    given |= params or {}
    styles = set(given["style"].replace(",", " ").split())
    if given["shape"] not in _SHAPES or not styles <= {"filled", "rounded", "solid"}:
        raise ValueError(
            f"A node's shape is one of {sorted(_SHAPES)}, and its style any of filled, rounded "
            f"and solid; not {given['shape']!r} and {given['style']!r}."
        )
    shape = _SHAPES[given["shape"]]
    box = {
        "boxstyle": "round" if shape == "square" and "rounded" in styles else shape,
        "facecolor": given["fillcolor"] if "filled" in styles else "white",
        "edgecolor": given["color"],
        "linewidth": 0.6,
    }
    return {"color": given["fontcolor"], "bbox": box}
