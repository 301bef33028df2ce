"""Trees as text, JSON, Graphviz source or a data frame, in XGBoost's forms."""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from xgb_numba.model.model import Model
from xgb_numba.model.nodes import LEAF, Forest, children_by_answer
from xgb_numba.model.thresholds import shown_thresholds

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
# Graphviz reads backslash escapes and HTML entities inside a quoted label.
_DOT_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


@dataclass(slots=True)
class _Node:
    """What a dump says of a node, with its floats and sets already written out."""

    name: str | None  # the feature's, or None at a leaf
    number: str  # a leaf's value, or a threshold
    codes: str | None  # the categories for which the answer is yes, between commas
    left: int
    yes: int
    no: int
    missing: int
    stats: str


def dump_trees(
    model: Model, *, with_stats: bool = False, dump_format: str = "text", fmap: FeatureMap = ""
) -> list[str]:
    """A string for each tree. `fmap` is a file of feature names, to use instead of the model's."""
    if dump_format not in _FORMATS:
        raise ValueError(f"dump_format must be 'text', 'json' or 'dot', not {dump_format!r}.")
    write_tree, escape, stat_label = _FORMATS[dump_format]
    names = {feature: escape(name) for feature, name in _names(with_fmap(model, fmap)).items()}
    stats = _stats(model.forest, stat_label) if with_stats else None
    return [write_tree(nodes) for nodes in _describe(model.forest, names, stats)]


def trees_to_dataframe(model: Model, fmap: FeatureMap = "") -> Any:
    """A pandas frame with a row for each node. A leaf's "Gain" is its value."""
    import pandas as pd

    forest, rows = model.forest, []
    for tree, nodes in enumerate(_describe(forest, _names(with_fmap(model, fmap)), None)):
        output, stats = forest.outputs[tree], forest.tree(tree).nodes[["gain", "cover"]].tolist()
        for id_, (node, (gain, cover)) in enumerate(zip(nodes, stats, strict=True)):
            if node.name is None:
                cells = ["Leaf", None, None, None, None, float(node.number)]
            else:
                threshold = float(node.number) if node.codes is None else None
                links = [f"{tree}-{child}" for child in (node.yes, node.no, node.missing)]
                cells = [node.name, threshold, *links, gain]
            codes = None if node.codes is None else json.loads(f"[{node.codes}]")
            rows.append((tree, output, id_, f"{tree}-{id_}", *cells, cover, codes))
    return pd.DataFrame(rows, columns=list(_FRAME_TYPES), dtype=object).astype(_FRAME_TYPES)


def with_fmap(model: Model, fmap: FeatureMap) -> Model:
    """The model under the names in a feature map, if one is given."""
    if not fmap:
        return model
    names = tuple(_read_fmap(fmap, model.schema.n_features))
    return replace(model, schema=replace(model.schema, names=names))


def _read_fmap(path: FeatureMap, n_features: int) -> list[str]:
    names: list[str] = []
    for line in filter(str.strip, Path(path).expanduser().read_text("utf-8").split("\n")):
        words = line.split()
        if len(words) != 3 or words[0] != str(len(names)):
            raise ValueError(f"The feature map has {line!r} in place of '{len(names)} name type'.")
        names.append(words[1])
    if len(names) < n_features:
        raise ValueError(f"The feature map names {len(names)} of the {n_features} features.")
    return names[:n_features]


def _names(model: Model) -> dict[int, str]:
    """The names of the features that splits use."""
    used = model.forest.used_features().tolist()
    return {feature: model.schema.name(feature) for feature in used}


def _describe(
    forest: Forest, names: dict[int, str], stats: list[str] | None
) -> Iterator[list[_Node]]:
    """The nodes of each tree in turn."""
    nodes = forest.nodes
    yes, no, missing = children_by_answer(nodes, nodes["left"])
    numbers = np.where(nodes["feature"] == LEAF, nodes["value"], shown_thresholds(nodes))
    columns = (
        [names.get(feature) for feature in nodes["feature"].tolist()],
        _digits(numbers),
        _codes(forest),
        nodes["left"].tolist(),
        yes.tolist(),
        no.tolist(),
        missing.tolist(),
        stats or [""] * len(nodes),
    )
    for start, stop in pairwise(forest.starts.tolist()):
        yield list(map(_Node, *(column[start:stop] for column in columns), strict=True))


def _between_commas(numbers: np.ndarray) -> str:
    """With the fewest digits that read back. orjson is several times quicker than `repr`."""
    return orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY).decode().strip("[]")


def _digits(numbers: np.ndarray) -> list[str]:
    if len(numbers) == 0:
        return []
    return [text.removesuffix(".0") for text in _between_commas(np.nan_to_num(numbers)).split(",")]


def _codes(forest: Forest) -> list[str | None]:
    holders = np.flatnonzero(forest.nodes["set_words"])
    codes, starts = forest.list_sets(holders)
    by_node: list[str | None] = [None] * len(forest.nodes)
    for holder, (start, stop) in zip(holders.tolist(), pairwise(starts.tolist()), strict=True):
        by_node[holder] = _between_commas(codes[start:stop])
    return by_node


def _stats(forest: Forest, label: str) -> list[str]:
    """Each node's gain and cover as text. `label` leads each number, with {} for its name."""
    nodes, gain_label, cover_label = forest.nodes, label.format("gain"), label.format("cover")
    stats = [cover_label + cover for cover in _digits(nodes["cover"])]
    splits = forest.splits()
    for split, gain in zip(splits.tolist(), _digits(nodes["gain"][splits]), strict=True):
        stats[split] = gain_label + gain + stats[split]
    return stats


def _depth_first(nodes: list[_Node]) -> Iterator[tuple[int, int, _Node]]:
    """Each node, after its id and depth. A tree may be too deep for recursion."""
    pending = [(0, 0)]
    while pending:
        id_, depth = pending.pop()
        node = nodes[id_]
        yield id_, depth, node
        if node.name is not None:
            pending += (node.left + 1, depth + 1), (node.left, depth + 1)


def _question(node: _Node) -> str:
    if node.codes is None:
        return f"{node.name}<{node.number}"
    return f"{node.name}:{{{node.codes}}}"


def _text_tree(nodes: list[_Node]) -> str:
    lines = []
    for id_, depth, node in _depth_first(nodes):
        if node.name is None:
            text = f"leaf={node.number}"
        else:
            text = f"[{_question(node)}] yes={node.yes},no={node.no},missing={node.missing}"
        indent = "\t" * depth
        lines.append(f"{indent}{id_}:{text}{node.stats}\n")
    return "".join(lines)


def _json_tree(nodes: list[_Node]) -> str:
    parts, visits = [], list(_depth_first(nodes))
    next_depths = [depth for _, depth, _ in visits[1:]] + [0]
    for (id_, depth, node), next_depth in zip(visits, next_depths, strict=True):
        start = f'{"  " * depth}  {{ "nodeid": {id_}'
        if node.name is not None:
            condition = node.number if node.codes is None else f"[{node.codes.replace(',', ', ')}]"
            parts.append(
                f'{start}, "depth": {depth}, "split": {node.name}, "split_condition": {condition}, '
                f'"yes": {node.yes}, "no": {node.no}, "missing": {node.missing}{node.stats}, '
                '"children": [\n'
            )
            continue
        parts.append(f'{start}, "leaf": {node.number}{node.stats} }}')
        # This leaf ends every list of children that is deeper than the next node.
        for level in range(depth, next_depth, -1):
            parts.append(f"\n{'  ' * level}]}}")
        if next_depth > 0:
            parts.append(",\n")
    return "".join(parts)


def _dot_tree(nodes: list[_Node]) -> str:
    lines = ["digraph {", "    graph [ rankdir=TB ]"]
    for id_, _, node in _depth_first(nodes):
        text = f"leaf={node.number}" if node.name is None else _question(node)
        lines.append(f'\n    {id_} [ label="{text}{node.stats}" ]')
        if node.name is not None:
            lines += _dot_edge(id_, node, node.left), _dot_edge(id_, node, node.left + 1)
    return "\n".join(lines) + "\n}"


def _dot_edge(id_: int, node: _Node, child: int) -> str:
    answer = "yes" if child == node.yes else "no"
    if child == node.missing:
        return f'    {id_} -> {child} [label="{answer}, missing" color="#0000FF"]'
    return f'    {id_} -> {child} [label="{answer}" color="#FF0000"]'


def _printable(name: str) -> str:
    """A line break or a tab in a name must not pass for the dump's own."""
    return name if name.isprintable() else repr(name)[1:-1]


# For each format: how it writes a tree, how it escapes a name, and what leads a statistic.
_FORMATS: dict[str, tuple[Callable[[list[_Node]], str], Callable[[str], str], str]] = {
    "text": (_text_tree, _printable, ",{}="),
    "json": (_json_tree, json.dumps, ', "{}": '),
    "dot": (_dot_tree, lambda name: _printable(name).translate(_DOT_ESCAPES), "\n{}="),
}
