"""What a drawing of a tree says at each node and edge, whichever library draws it."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.model.dump import FeatureMap, with_fmap
from xgb_numba.model.nodes import LEAF, Tree, unpack_set
from xgb_numba.model.thresholds import asks_if_missing, flip_points
from xgb_numba.plotting.inputs import booster_of
from xgb_numba.tables.display import show_category, show_time
from xgb_numba.tables.schema import TEMPORAL_KINDS, Schema

_YES_COLOR, _NO_COLOR = "#1f5fbf", "#c23b22"
_MAX_LABELS = 12
_LINE_LENGTH = 28


class Caption(NamedTuple):
    """A node. A list of them has parents before children, and siblings in order."""

    text: str
    is_leaf: bool
    depth: int
    parent: int  # -1 for the root
    answer: str  # on the edge from the parent: "yes" or "no", perhaps with ", missing"

    def edge_color(self, yes_color: str | None, no_color: str | None) -> str:
        if self.answer.startswith("yes"):
            return yes_color or _YES_COLOR
        return no_color or _NO_COLOR


def chosen_tree(
    booster: Any, fmap: FeatureMap, tree_idx: int, num_trees: int | None
) -> tuple[Tree, Schema]:
    model = with_fmap(booster_of(booster).model, fmap)
    schema, n_trees = model.schema, model.forest.n_trees
    if num_trees is not None:
        if tree_idx not in (0, num_trees):
            raise ValueError("num_trees and tree_idx name different trees. Pass only tree_idx.")
        warnings.warn("num_trees is deprecated; use tree_idx.", FutureWarning, stacklevel=3)
        tree_idx = num_trees
    if not -n_trees <= tree_idx < n_trees:
        raise ValueError(f"There is no tree {tree_idx}: the model has {n_trees}.")
    return model.forest.tree(tree_idx % n_trees), schema


def tree_captions(
    tree: Tree, schema: Schema, with_stats: bool, max_depth: int | None = None
) -> Iterator[Caption]:
    pending = [(0, 0, -1, "")]
    for position, (index, depth, parent, answer) in enumerate(pending):  # The list grows.
        node = tree.nodes[index]
        if node["feature"] == LEAF:
            text = f"leaf = {node['value']:.4g}"
            if with_stats:
                text += f", cover = {node['cover']:.6g}"
        elif depth == max_depth:
            text = "…"
        else:
            text, yes_side = _question(tree, node, schema)
            if with_stats:
                text += f"\ngain = {node['gain']:.4g}, cover = {node['cover']:.6g}"
            missing_side = 0 if node["default_left"] else 1
            for side in (0, 1):
                word = "yes" if side == yes_side else "no"
                if side == missing_side and not asks_if_missing(node):
                    word += ", missing"
                pending.append((node["left"] + side, depth + 1, position, word))
        yield Caption(text, node["feature"] == LEAF, depth, parent, answer)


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
    if kind in TEMPORAL_KINDS:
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
    codes, side = (left, 0) if 0 < len(left) < len(right) else (right, 1)
    labels = [show_category(schema, feature, code) for code in codes[:_MAX_LABELS]]
    if len(codes) == 1:
        return f"{schema.name(feature)} = {labels[0]}", side
    if len(codes) > _MAX_LABELS:
        labels.append(f"… {len(codes) - _MAX_LABELS:,} more")
    return _wrapped(f"{schema.name(feature)} in {{", labels) + "}", side


def _wrapped(opening: str, labels: list[str]) -> str:
    """Lines break only between labels, so that each is drawn as it is."""
    lines = [opening + labels[0] if labels else opening]
    for label in labels[1:]:
        if len(lines[-1]) + len(label) > _LINE_LENGTH:
            lines[-1] += ","
            lines.append(label)
        else:
            lines[-1] += f", {label}"
    return "\n".join(lines)
