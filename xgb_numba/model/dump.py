"""Trees as text, JSON, Graphviz source or a data frame, in XGBoost's forms."""

import json
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from xgb_numba.jit.buffers import Floats, Records
from xgb_numba.jit.decorators import kernel
from xgb_numba.model.dump_templates import (
    CLOSINGS,
    CODES,
    DEPTH,
    ID,
    LEFT,
    NAME,
    NUMBER,
    RIGHT,
    SPACED_CODES,
    SPACES,
    TABS,
    Words,
    fill_templates,
    node_templates,
    shown_number,
)
from xgb_numba.model.model import Model
from xgb_numba.model.nodes import LEAF, offsets, unpack_set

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


def dump_trees(
    model: Model, *, with_stats: bool = False, dump_format: str = "text", fmap: FeatureMap = ""
) -> list[str]:
    """A string for each tree. `fmap` is a file of feature names, to use instead of the model's."""
    if dump_format not in _FORMS:
        raise ValueError(f"dump_format must be 'text', 'json' or 'dot', not {dump_format!r}.")
    with_stats, (templates, escape) = bool(with_stats), _FORMS[dump_format]
    names = _name_words({feature: escape(name) for feature, name in _names(model, fmap).items()})
    spell: Callable[[float], str] = json.dumps if dump_format == "json" else repr
    trees = fill_templates(model.forest, templates(with_stats), names, with_stats, spell)
    if dump_format == "dot":
        return [f"digraph {{\n    graph [ rankdir=TB ]\n{tree}}}" for tree in trees]
    return trees


def trees_to_dataframe(model: Model, fmap: FeatureMap = "") -> Any:
    """A pandas frame with a row for each node. A leaf's "Gain" is its value."""
    import pandas as pd

    forest, names, rows = model.forest, _names(model, fmap), []
    for tree, output in enumerate(forest.outputs.tolist()):
        nodes, sets = forest.tree(tree)
        numbers = shown_numbers(nodes)
        fields = nodes[["feature", "left", "set_words", "default_left", "gain", "cover"]].tolist()
        for id_, (node, number) in enumerate(zip(fields, numbers.tolist(), strict=True)):
            feature, left, has_set, default_left, gain, cover = node
            codes = unpack_set(nodes[id_], sets).tolist() if has_set else None
            if feature == LEAF:
                cells = ["Leaf", None, None, None, None, number]
            else:
                links = _links(f"{tree}-{left}", f"{tree}-{left + 1}", has_set, default_left)
                cells = [names[feature], None if has_set else number, *links, gain]
            rows.append((tree, output, id_, f"{tree}-{id_}", *cells, cover, codes))
    return pd.DataFrame(rows, columns=list(_FRAME_TYPES), dtype=object).astype(_FRAME_TYPES)


def shown_numbers(nodes: np.ndarray) -> np.ndarray:
    numbers = np.empty(len(nodes))
    _show_numbers(nodes, numbers)
    return numbers


@kernel
def _show_numbers(nodes: Records, numbers: Floats) -> None:
    for index in range(len(nodes)):
        numbers[index] = shown_number(nodes[index])


def _names(model: Model, fmap: FeatureMap) -> dict[int, str]:
    """Of the features that splits use, in their order."""
    name = read_fmap(fmap, model.schema.n_features).__getitem__ if fmap else model.schema.name
    (used,) = np.bincount(model.forest.nodes["feature"] - LEAF)[1:].nonzero()
    return {feature: name(feature) for feature in used.tolist()}


def _name_words(names: dict[int, str]) -> Words:
    """A word for each feature up to the last that has a name."""
    texts = list(map(str.encode, names.values()))
    sizes = np.zeros(max(names, default=0) + 1, np.int64)
    sizes[list(names)] = list(map(len, texts))
    return Words(np.frombuffer(b"".join(texts), np.uint8), offsets(sizes))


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


def _links(left: str, right: str, has_set: bool, default_left: bool) -> tuple[str, str, str]:
    """The children for yes, no and missing. A category that is in the set goes right."""
    missing = left if default_left else right
    return (right, left, missing) if has_set else (left, right, missing)


def _stats(with_stats: bool, before: str) -> tuple[str, str]:
    """What is added to a leaf and to a split. `before` leads each number, with {} for its name."""
    gain, cover = (before.format(name) + NUMBER if with_stats else "" for name in ("gain", "cover"))
    return cover, gain + cover


def _question(has_set: bool) -> str:
    return f"{NAME}:{{{CODES}}}" if has_set else f"{NAME}<{NUMBER}"


@cache
def _text_templates(with_stats: bool) -> Words:
    leaf_stats, stats = _stats(with_stats, ",{}=")

    def split(has_set: bool, default_left: bool) -> str:
        yes, no, missing = _links(LEFT, RIGHT, has_set, default_left)
        return f"{TABS}{ID}:[{_question(has_set)}] yes={yes},no={no},missing={missing}{stats}\n"

    return node_templates(f"{TABS}{ID}:leaf={NUMBER}{leaf_stats}\n", split)


@cache
def _json_templates(with_stats: bool) -> Words:
    leaf_stats, stats = _stats(with_stats, ', "{}": ')
    start = f'  {SPACES}{{ "nodeid": {ID}'

    def split(has_set: bool, default_left: bool) -> str:
        yes, no, missing = _links(LEFT, RIGHT, has_set, default_left)
        condition = f"[{SPACED_CODES}]" if has_set else NUMBER
        return (
            f'{start}, "depth": {DEPTH}, "split": {NAME}, "split_condition": {condition}, '
            f'"yes": {yes}, "no": {no}, "missing": {missing}{stats}, "children": [\n'
        )

    return node_templates(f'{start}, "leaf": {NUMBER}{leaf_stats} }}{CLOSINGS}', split)


@cache
def _dot_templates(with_stats: bool) -> Words:
    leaf_stats, stats = _stats(with_stats, "\n{}=")

    def split(has_set: bool, default_left: bool) -> str:
        yes, _, missing = _links(LEFT, RIGHT, has_set, default_left)
        text = f'\n    {ID} [ label="{_question(has_set)}{stats}" ]\n'
        for child in (LEFT, RIGHT):
            answer = "yes" if child == yes else "no"
            note, colour = (", missing", "#0000FF") if child == missing else ("", "#FF0000")
            text += f'    {ID} -> {child} [label="{answer}{note}" color="{colour}"]\n'
        return text

    return node_templates(f'\n    {ID} [ label="leaf={NUMBER}{leaf_stats}" ]\n', split)


def _printable(name: str) -> str:
    """A line break or a tab in a name must not pass for the dump's own."""
    return name if name.isprintable() else repr(name)[1:-1]


# Each format's templates, and how it escapes a name.
_FORMS: dict[str, tuple[Callable[[bool], Words], Callable[[str], str]]] = {
    "text": (_text_templates, _printable),
    "json": (_json_templates, json.dumps),
    "dot": (_dot_templates, lambda name: _printable(name).translate(_DOT_ESCAPES)),
}
