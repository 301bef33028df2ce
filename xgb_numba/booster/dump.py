"""Trees as text, JSON, Graphviz source or a data frame, in XGBoost's forms."""

import json
import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.booster.files.thresholds import flip_points
from xgb_numba.booster.model import Model
from xgb_numba.tree.nodes import LEAF, Tree, unpack_set

FeatureMap = str | os.PathLike[str]

_FRAME_TYPES = {
    "Tree": "Int64",
    "Target": "Int64",
    "Node": "Int64",
    "ID": "string",
    "Feature": "string",
    "Split": "Float64",
    "Yes": "string",
    "No": "string",
    "Missing": "string",
    "Gain": "Float64",
    "Cover": "Float64",
    "Category": "object",
}


class _Leaf(NamedTuple):
    value: float
    cover: float


class _Split(NamedTuple):
    name: str
    threshold: float
    codes: list[int] | None  # of a categorical split: the codes that answer yes
    yes: int
    no: int
    missing: int
    gain: float
    cover: float

    @property
    def children(self) -> list[int]:
        return sorted((self.yes, self.no))


_Nodes = list[_Leaf | _Split]


def dump_trees(
    model: Model, *, with_stats: bool = False, dump_format: str = "text", fmap: FeatureMap = ""
) -> list[str]:
    """A string for each tree. `fmap` is a file of feature names, to use instead of the model's."""
    writers = {"text": _as_text, "json": _as_json, "dot": _as_dot}
    if dump_format not in writers:
        raise ValueError(f"dump_format must be 'text', 'json' or 'dot', not {dump_format!r}.")
    return [writers[dump_format](nodes, with_stats) for nodes in _describe_trees(model, fmap)]


def trees_to_dataframe(model: Model, fmap: FeatureMap = "") -> Any:
    """A pandas frame with a row for each node. A leaf's "Gain" is its value."""
    import pandas as pd

    rows = []
    for tree, nodes in enumerate(_describe_trees(model, fmap)):
        output = int(model.forest.outputs[tree])
        for index, node in enumerate(nodes):
            rows.append((tree, output, index, f"{tree}-{index}", *_frame_cells(tree, node)))
    return pd.DataFrame(rows, columns=list(_FRAME_TYPES), dtype=object).astype(_FRAME_TYPES)


def _frame_cells(tree: int, node: _Leaf | _Split) -> tuple[Any, ...]:
    if isinstance(node, _Leaf):
        return "Leaf", None, None, None, None, node.value, node.cover, None
    links = (f"{tree}-{child}" for child in (node.yes, node.no, node.missing))
    threshold = node.threshold if node.codes is None else None
    return node.name, threshold, *links, node.gain, node.cover, node.codes


def _describe_trees(model: Model, fmap: FeatureMap) -> Iterator[_Nodes]:
    name = read_fmap(fmap, model.schema.n_features).__getitem__ if fmap else model.schema.name
    return (_describe(model.forest.tree(index), name) for index in range(model.forest.n_trees))


def read_fmap(path: FeatureMap, n_features: int) -> list[str]:
    names: list[str] = []
    for line in filter(str.strip, Path(path).expanduser().read_text("utf-8").split("\n")):
        words = line.split()
        if len(words) != 3 or words[0] != str(len(names)):
            raise ValueError(f"The feature map has {line!r} in place of '{len(names)} name type'.")
        names.append(words[1])
    if len(names) < n_features:
        raise ValueError(f"The feature map names {len(names)} of the {n_features} features.")
    return names


def _describe(tree: Tree, name: Callable[[int], str]) -> _Nodes:
    table = tree.nodes
    # A threshold that came from XGBoost is shown as the float32 that XGBoost chose.
    is_xgboost = flip_points(table["threshold32"]) == table["threshold"]
    thresholds = np.where(is_xgboost, table["threshold32"], table["threshold"]).tolist()
    fields = table[["feature", "left", "value", "gain", "cover", "set_words", "default_left"]]
    nodes: _Nodes = []
    for index, (feature, left, value, gain, cover, words, default_left) in enumerate(
        fields.tolist()
    ):
        if feature == LEAF:
            nodes.append(_Leaf(value, cover))
            continue
        codes = unpack_set(table[index], tree.sets).tolist() if words else None
        yes, no = (left + 1, left) if words else (left, left + 1)
        missing = left if default_left else left + 1
        nodes.append(_Split(name(feature), thresholds[index], codes, yes, no, missing, gain, cover))
    return nodes


def _depth_first(nodes: _Nodes) -> Iterator[tuple[int, int, _Leaf | _Split]]:
    """Each node's index and depth, and the node. No recursion: a tree may be very deep."""
    pending = [(0, 0)]
    while pending:
        index, depth = pending.pop()
        node = nodes[index]
        yield index, depth, node
        if isinstance(node, _Split):
            pending += [(child, depth + 1) for child in reversed(node.children)]


def _number(value: float) -> str:
    """The fewest digits that read back as the same float64."""
    return repr(value).removesuffix(".0")


def _json_number(value: float) -> str:
    return _number(value) if math.isfinite(value) else json.dumps(value)


def _stats(node: _Leaf | _Split, with_stats: bool) -> list[tuple[str, float]]:
    gain = [("gain", node.gain)] if isinstance(node, _Split) else []
    return [*gain, ("cover", node.cover)] if with_stats else []


def _label(node: _Leaf | _Split) -> str:
    if isinstance(node, _Leaf):
        return f"leaf={_number(node.value)}"
    # A line break or a tab in a name must not pass for the dump's own.
    name = node.name if node.name.isprintable() else repr(node.name)[1:-1]
    if node.codes is None:
        return f"{name}<{_number(node.threshold)}"
    return f"{name}:{{{','.join(map(str, node.codes))}}}"


def _as_text(nodes: _Nodes, with_stats: bool) -> str:
    lines = []
    for index, depth, node in _depth_first(nodes):
        text = _label(node)
        if isinstance(node, _Split):
            text = f"[{text}] yes={node.yes},no={node.no},missing={node.missing}"
        stats = "".join(f",{key}={_number(value)}" for key, value in _stats(node, with_stats))
        lines.append("\t" * depth + f"{index}:{text}{stats}\n")
    return "".join(lines)


def _as_json(nodes: _Nodes, with_stats: bool) -> str:
    parts = []
    open_depth = 0  # the number of "children" lists not yet closed
    for index, depth, node in _depth_first(nodes):
        parts.append(_close_json(open_depth, depth))
        # A right child follows its sibling, and a left child its parent's opening bracket.
        if depth > 0:
            parts.append("\n" if parts[-2].endswith("[") else ",\n")
        stats = "".join(f', "{key}": {_json_number(x)}' for key, x in _stats(node, with_stats))
        if isinstance(node, _Leaf):
            body = f'"leaf": {_json_number(node.value)}{stats} }}'
        else:
            condition = _json_number(node.threshold) if node.codes is None else str(node.codes)
            body = (
                f'"depth": {depth}, "split": {json.dumps(node.name)}, '
                f'"split_condition": {condition}, "yes": {node.yes}, "no": {node.no}, '
                f'"missing": {node.missing}{stats}, "children": ['
            )
        parts.append(f'{"  " * (depth + 1)}{{ "nodeid": {index}, {body}')
        open_depth = depth + isinstance(node, _Split)
    return "".join(parts) + _close_json(open_depth, 0)


def _close_json(open_depth: int, depth: int) -> str:
    return "".join(f"\n{'  ' * level}]}}" for level in range(open_depth, depth, -1))


def _as_dot(nodes: _Nodes, with_stats: bool) -> str:
    # Graphviz reads backslash escapes and HTML entities inside a quoted label.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    blocks = ["digraph {\n    graph [ rankdir=TB ]\n"]
    for index, _, node in _depth_first(nodes):
        stats = "".join(f"\n{key}={_number(value)}" for key, value in _stats(node, with_stats))
        block = f'    {index} [ label="{_label(node).translate(escapes)}{stats}" ]\n'
        if isinstance(node, _Split):
            block += "".join(_dot_edge(index, node, child) for child in node.children)
        blocks.append(block)
    return "\n".join(blocks) + "}"


def _dot_edge(index: int, node: _Split, child: int) -> str:
    answer = "yes" if child == node.yes else "no"
    missing, colour = (", missing", "#0000FF") if child == node.missing else ("", "#FF0000")
    return f'    {index} -> {child} [label="{answer}{missing}" color="{colour}"]\n'
