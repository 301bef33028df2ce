"""One tree as a diagram: XGBoost's arguments, and what each node says."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from xgb_numba.model.dump import read_fmap
from xgb_numba.model.nodes import LEAF, Tree, unpack_set
from xgb_numba.model.thresholds import asks_if_missing, flip_points
from xgb_numba.plotting.inputs import booster_of, pyplot
from xgb_numba.tables.display import show_category, show_time
from xgb_numba.tables.schema import Schema

MAX_LEAVES = 512
_MAX_LEAVES_ACROSS = 16  # with more, a tree is too wide to read from the top down
_MAX_LABELS = 12
_LINE_LENGTH = 28
_SHAPES = {"box": "square", "rect": "square", "rectangle": "square", "ellipse": "ellipse"}


def plot_tree(
    booster: Any,
    *,
    fmap: str | os.PathLike[str] = "",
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
    """Draws tree `tree_idx` of an estimator or a Booster, and returns the axes.

    `rankdir` is "TB", "LR", "BT" or "RL": by default top to bottom, or left to right for a tree
    of many leaves. `with_stats` adds gain and cover. `max_depth` draws only the upper levels.
    The node parameters are Graphviz's `fillcolor`, `color`, `fontcolor`, `shape` and `style`.
    """
    pyplot()
    from xgb_numba.plotting.diagram import Box, draw_diagram

    model = booster_of(booster).model
    if rankdir not in (None, "TB", "LR", "BT", "RL"):
        raise ValueError(f"rankdir must be 'TB', 'LR', 'BT' or 'RL', not {rankdir!r}.")
    if max_depth is not None and max_depth < 0:
        raise ValueError(f"max_depth must not be negative, but it is {max_depth}.")
    schema = model.schema
    if fmap:
        schema = replace(schema, names=tuple(read_fmap(fmap, schema.n_features)))
    tree = model.forest.tree(_tree_index(tree_idx, num_trees, model.forest.n_trees))
    split_style = _node_style(condition_node_params, "#e3eefa")
    leaf_style = _node_style(leaf_node_params, "#fdf0dc")
    answers = {True: ("yes", yes_color or "#1f5fbf"), False: ("no", no_color or "#c23b22")}

    boxes: list[Box] = []
    pending = [(0, 0, -1, "", "")]
    for index, depth, parent, answer, color in pending:  # which grows
        node = tree.nodes[index]
        if node["feature"] == LEAF:
            text, style = f"leaf = {node['value']:.4g}", leaf_style
            text += f", cover = {node['cover']:.6g}" if with_stats else ""
        elif depth == max_depth:
            text, style = "…", split_style
        else:
            (text, yes_side), style = _question(tree, node, schema), split_style
            if with_stats:
                text += f"\ngain = {node['gain']:.4g}, cover = {node['cover']:.6g}"
            for side in (0, 1):
                word, edge_color = answers[side == yes_side]
                if side != node["default_left"] and not asks_if_missing(node):
                    word += ", missing"
                pending.append((node["left"] + side, depth + 1, len(boxes), word, edge_color))
        boxes.append(Box(text, style, depth, parent, answer, color))
        if len(pending) >= 2 * MAX_LEAVES:
            raise ValueError(
                f"This tree has more than {MAX_LEAVES} leaves, too many to draw. "
                "Pass max_depth=6, say, to see its upper levels."
            )
    is_small = len(boxes) < 2 * _MAX_LEAVES_ACROSS
    return draw_diagram(boxes, rankdir or ("TB" if is_small else "LR"), ax)


def _tree_index(tree_idx: int, num_trees: int | None, n_trees: int) -> int:
    if num_trees is not None:
        if tree_idx not in (0, num_trees):
            raise ValueError("num_trees and tree_idx name different trees. Pass only tree_idx.")
        warnings.warn("num_trees is deprecated; use tree_idx.", FutureWarning, stacklevel=3)
        tree_idx = num_trees
    if not -n_trees <= tree_idx < n_trees:
        raise ValueError(f"There is no tree {tree_idx}: the model has {n_trees}.")
    return tree_idx % n_trees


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


def _question(tree: Tree, node: Any, schema: Schema) -> tuple[str, int]:
    """A split's test, and the side that "yes" leads to: 0 for left, 1 for right."""
    feature, threshold = int(node["feature"]), float(node["threshold"])
    name, kind = schema.name(feature), schema.kinds[feature]
    if node["set_words"]:
        return _category_question(unpack_set(node, tree.sets), schema, feature)
    if asks_if_missing(node):
        return f"{name} is missing", 0
    if kind == "bool" and 0 < threshold <= 1:
        return f"{name} is True", 1
    if kind in ("instant", "duration"):
        return f"{name} < {show_time(schema, feature, threshold)}", 0
    return f"{name} < {_show_threshold(node)}", 0


def _show_threshold(node: Any) -> str:
    threshold = float(node["threshold"])
    if np.isnan(node["threshold32"]):  # the values on either side differ only in late digits
        return repr(threshold)
    if flip_points(np.array([node["threshold32"]]))[0] == threshold:  # It stands for a float32.
        threshold = float(str(node["threshold32"]))
    if 1e4 <= abs(threshold) < 1e15:
        return f"{threshold:.2f}".rstrip("0").rstrip(".")
    return f"{threshold:.7g}"


def _category_question(right: np.ndarray, schema: Schema, feature: int) -> tuple[str, int]:
    """Lists the side with fewer categories."""
    left = np.setdiff1d(np.arange(schema.n_categories[feature]), right)
    side = int(len(right) <= len(left) or len(left) == 0)
    codes = (left, right)[side]
    labels = [show_category(schema, feature, code) for code in codes[:_MAX_LABELS]]
    if len(codes) == 1:
        return f"{schema.name(feature)} = {labels[0]}", side
    if len(codes) > _MAX_LABELS:
        labels.append(f"… {len(codes) - _MAX_LABELS:,} more")
    # Lines break only between labels, so that each is drawn as it is.
    lines = [f"{schema.name(feature)} in {{{''.join(labels[:1])}"]
    for label in labels[1:]:
        if len(lines[-1]) + len(label) > _LINE_LENGTH:
            lines[-1] += ","
            lines.append(label)
        else:
            lines[-1] += f", {label}"
    return "\n".join(lines) + "}", side
