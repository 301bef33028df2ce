"""Trees as text, JSON, Graphviz source or a data frame, in XGBoost's forms."""

import json
import os
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson

from xgb_numba.booster.files.thresholds import flip_points
from xgb_numba.booster.model import Model
from xgb_numba.runtime.buffers import Ints
from xgb_numba.runtime.compile import kernel
from xgb_numba.tree.nodes import LEAF, Forest, unpack_set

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


class _Nodes(NamedTuple):
    """What is shown of a forest's nodes, with an entry for each in every array."""

    tree: np.ndarray
    id: np.ndarray  # within its tree
    feature: np.ndarray
    number: np.ndarray  # a split's threshold or a leaf's value
    codes: np.ndarray  # of a categorical split, a list of the codes that answer yes; else None
    yes: np.ndarray
    no: np.ndarray
    missing: np.ndarray
    gain: np.ndarray
    cover: np.ndarray


def dump_trees(
    model: Model, *, with_stats: bool = False, dump_format: str = "text", fmap: FeatureMap = ""
) -> list[str]:
    """A string for each tree. `fmap` is a file of feature names, to use instead of the model's."""
    writers = {"text": _as_text, "json": _as_json, "dot": _as_dot}
    if dump_format not in writers:
        raise ValueError(f"dump_format must be 'text', 'json' or 'dot', not {dump_format!r}.")
    nodes = _describe(model.forest)
    order, depths = _depth_first(model.forest)
    nodes = _Nodes(*(column[order] for column in nodes))
    texts = list(writers[dump_format](nodes, depths, _names(model, fmap), with_stats))
    return ["".join(texts[start:stop]) for start, stop in pairwise(model.forest.starts.tolist())]


def trees_to_dataframe(model: Model, fmap: FeatureMap = "") -> Any:
    """A pandas frame with a row for each node. A leaf's "Gain" is its value."""
    import pandas as pd

    nodes, names, outputs = _describe(model.forest), _names(model, fmap), model.forest.outputs
    rows = []
    for tree, id_, feature, number, codes, *children, gain, cover in _rows(*nodes):
        if feature == LEAF:
            cells = ["Leaf", None, None, None, None, number]
        else:
            links = (f"{tree}-{child}" for child in children)
            cells = [names[feature], number if codes is None else None, *links, gain]
        rows.append((tree, int(outputs[tree]), id_, f"{tree}-{id_}", *cells, cover, codes))
    return pd.DataFrame(rows, columns=list(_FRAME_TYPES), dtype=object).astype(_FRAME_TYPES)


def _names(model: Model, fmap: FeatureMap) -> dict[int, str]:
    """Of the features that splits use."""
    name = read_fmap(fmap, model.schema.n_features).__getitem__ if fmap else model.schema.name
    used = set(np.unique(model.forest.nodes["feature"]).tolist()) - {LEAF}
    return {feature: name(feature) for feature in used}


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


def _describe(forest: Forest) -> _Nodes:
    table, left = forest.nodes, forest.nodes["left"]
    tree = np.repeat(np.arange(forest.n_trees), np.diff(forest.starts))
    # A threshold that came from XGBoost is shown as the float32 that XGBoost chose.
    is_xgboost = flip_points(table["threshold32"]) == table["threshold"]
    thresholds = np.where(is_xgboost, table["threshold32"], table["threshold"])
    has_set = table["set_words"] > 0
    codes = np.full(len(table), None)
    for index in np.flatnonzero(has_set):
        codes[index] = unpack_set(table[index], forest.tree(tree[index]).sets).tolist()
    return _Nodes(
        tree=tree,
        id=np.arange(len(table)) - forest.starts[tree],
        feature=table["feature"],
        number=np.where(table["feature"] == LEAF, table["value"], thresholds),
        codes=codes,
        yes=left + has_set,
        no=left + ~has_set,
        missing=left + (table["default_left"] == 0),
        gain=table["gain"],
        cover=table["cover"],
    )


def _depth_first(forest: Forest) -> tuple[np.ndarray, list[int]]:
    """The nodes in a dump's order, and their depths. No recursion: a tree may be very deep."""
    roots = np.repeat(forest.starts[:-1], np.diff(forest.starts))
    lefts = np.where(forest.nodes["feature"] == LEAF, 0, roots + forest.nodes["left"])
    order, depths, pending = np.empty((3, len(lefts)), np.int64)
    _visit(forest.starts, lefts, order, depths, pending)
    return order, depths[order].tolist()


@kernel
def _visit(starts: Ints, lefts: Ints, order: Ints, depths: Ints, pending: Ints) -> None:
    for tree in range(len(starts) - 1):
        root = starts[tree]
        pending[root], depths[root] = root, 0
        top = root  # each tree has its own stretch of `pending` for a stack
        for position in range(root, starts[tree + 1]):
            index = pending[top]
            order[position] = index
            left = lefts[index]
            if left > 0:
                depths[left] = depths[left + 1] = depths[index] + 1
                pending[top], pending[top + 1] = left + 1, left
            top += 1 if left > 0 else -1


def _rows(*columns: np.ndarray | list[Any]) -> Iterator[tuple[Any, ...]]:
    lists = (column if isinstance(column, list) else column.tolist() for column in columns)
    return zip(*lists, strict=True)


def _digits(values: np.ndarray, spell: Callable[[float], str] = repr) -> list[str]:
    """The fewest that read back as the same float64. `spell` writes what is not finite."""
    listed = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY).decode()[1:-1]
    texts = f"{listed},".replace(".0,", ",").split(",")[: len(values)]
    for index in np.flatnonzero(~np.isfinite(values)):
        texts[index] = spell(float(values[index]))
    return texts


def _stats(
    nodes: _Nodes, with_stats: bool, form: str, spell: Callable[[float], str] = repr
) -> list[str]:
    """Each node's gain and cover. `form` is what comes before each, with {} for its name."""
    if not with_stats:
        return [""] * len(nodes.id)
    before_gain, before_cover = form.format("gain"), form.format("cover")
    rows = _rows(nodes.feature, _digits(nodes.gain, spell), _digits(nodes.cover, spell))
    return [
        f"{before_cover}{cover}" if feature == LEAF else f"{before_gain}{gain}{before_cover}{cover}"
        for feature, gain, cover in rows
    ]


def _labels(nodes: _Nodes, names: dict[int, str], escapes: dict[int, str]) -> Iterator[str]:
    # A line break or a tab in a name must not pass for the dump's own.
    names = {
        feature: (name if name.isprintable() else repr(name)[1:-1]).translate(escapes)
        for feature, name in names.items()
    }
    for feature, number, codes in _rows(nodes.feature, _digits(nodes.number), nodes.codes):
        if feature == LEAF:
            yield f"leaf={number}"
        elif codes is None:
            yield f"{names[feature]}<{number}"
        else:
            yield f"{names[feature]}:{{{','.join(map(str, codes))}}}"


def _as_text(
    nodes: _Nodes, depths: list[int], names: dict[int, str], with_stats: bool
) -> Iterator[str]:
    labels, all_stats = list(_labels(nodes, names, {})), _stats(nodes, with_stats, ",{}=")
    for id_, feature, yes, no, missing, depth, label, stats in _rows(
        nodes.id, nodes.feature, nodes.yes, nodes.no, nodes.missing, depths, labels, all_stats
    ):
        indent = "\t" * depth
        if feature == LEAF:
            yield f"{indent}{id_}:{label}{stats}\n"
        else:
            yield f"{indent}{id_}:[{label}] yes={yes},no={no},missing={missing}{stats}\n"


def _as_json(
    nodes: _Nodes, depths: list[int], names: dict[int, str], with_stats: bool
) -> Iterator[str]:
    quoted = {feature: json.dumps(name) for feature, name in names.items()}
    numbers = _digits(nodes.number, json.dumps)
    all_stats = _stats(nodes, with_stats, ', "{}": ', json.dumps)
    shown = nodes.id, nodes.feature, numbers, nodes.codes, nodes.yes, nodes.no, nodes.missing
    for id_, feature, number, codes, yes, no, missing, stats, depth, next_depth in _rows(
        *shown, all_stats, depths, [*depths, 0][1:]
    ):
        start = f'{"  " * (depth + 1)}{{ "nodeid": {id_}'
        if feature == LEAF:
            yield f'{start}, "leaf": {number}{stats} }}{_after_json_leaf(depth, next_depth)}'
        else:
            yield (
                f'{start}, "depth": {depth}, "split": {quoted[feature]}, '
                f'"split_condition": {number if codes is None else codes}, '
                f'"yes": {yes}, "no": {no}, "missing": {missing}{stats}, "children": [\n'
            )


def _after_json_leaf(depth: int, next_depth: int) -> str:
    """Closes the lists of children that a leaf ends. A next depth of 0 is another tree's root."""
    text = ""
    for level in range(depth, next_depth, -1):
        text += f"\n{'  ' * level}]}}"
    return f"{text},\n" if next_depth else text


def _as_dot(
    nodes: _Nodes, depths: list[int], names: dict[int, str], with_stats: bool
) -> Iterator[str]:
    labels = list(_labels(nodes, names, _DOT_ESCAPES))
    shown = nodes.id, nodes.feature, nodes.yes, nodes.no, nodes.missing
    for id_, feature, yes, no, missing, label, stats, next_depth in _rows(
        *shown, labels, _stats(nodes, with_stats, "\n{}="), [*depths, 0][1:]
    ):
        text = "digraph {\n    graph [ rankdir=TB ]\n" if id_ == 0 else ""
        text += f'\n    {id_} [ label="{label}{stats}" ]\n'
        if feature != LEAF:
            for child in (yes, no) if yes < no else (no, yes):
                answer = "yes" if child == yes else "no"
                note, colour = (", missing", "#0000FF") if child == missing else ("", "#FF0000")
                text += f'    {id_} -> {child} [label="{answer}{note}" color="{colour}"]\n'
        yield text if next_depth else text + "}"
