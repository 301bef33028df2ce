"""A model as an ONNX graph: raw columns, then the trees, then the link. This imports onnx."""

from typing import Any

import numpy as np

from xgb_numba.export.onnx_derived import derive_features, inputs_behind
from xgb_numba.export.onnx_graph import Graph
from xgb_numba.export.onnx_inputs import input_names, read_features
from xgb_numba.export.onnx_outputs import add_outputs
from xgb_numba.io.for_xgboost import with_short_sets
from xgb_numba.model.model import Model
from xgb_numba.model.nodes import LEAF, Forest, children_by_answer

_BRANCH_LT, _BRANCH_MEMBER = 1, 6


def onnx_model(model: Model, dtype: Any) -> Any:
    """`dtype` is that of the numeric inputs."""
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}.")
    forest = with_short_sets(model.forest, model.schema)
    features = forest.used_features()
    if len(features) == 0:  # The graph still has to learn how many rows there are.
        features = np.zeros(1, np.int64)
    inputs = inputs_behind(model, features)
    graph = Graph(input_names(model.input_schema, inputs))
    values = read_features(graph, model, inputs, dtype)
    if model.derivation is not None:
        values = derive_features(graph, model, values, inputs, features)
    add_outputs(graph, model, _margins(graph, values, model, forest, features))
    return graph.model()


def _margins(graph: Graph, values: str, model: Model, forest: Forest, features: np.ndarray) -> str:
    """A tree that is a single leaf joins the intercept, since ONNX's trees start with a split."""
    roots = forest.nodes[forest.starts[:-1]]
    is_constant = roots["feature"] == LEAF
    constants = np.where(is_constant, roots["value"], 0)
    intercept = model.intercept + np.bincount(forest.outputs, constants, model.n_outputs)
    if is_constant.all():
        n_rows = graph.apply("Shape", values, end=1)
        return graph.apply("Expand", intercept, graph.apply("Concat", n_rows, [1], axis=0))
    attributes = _tree_attributes(forest, features, forest.starts[:-1][~is_constant])
    sums = graph.apply("TreeEnsemble", values, n_targets=model.n_outputs, **attributes)
    return graph.apply("Add", sums, intercept)


def _tree_attributes(forest: Forest, features: np.ndarray, roots: np.ndarray) -> dict[str, Any]:
    """ONNX lists splits and leaves apart, and each split names its child for true and for false."""
    is_leaf = forest.nodes["feature"] == LEAF
    splits, leaves = forest.splits(), np.flatnonzero(is_leaf)
    places = np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(~is_leaf)) - 1
    nodes = forest.nodes[splits]
    has_set = nodes["set_words"] > 0
    if_true, if_false, if_missing = children_by_answer(nodes, forest.left_children(splits))
    attributes = {
        "tree_roots": places[roots].tolist(),
        "nodes_featureids": np.searchsorted(features, nodes["feature"]).tolist(),
        "nodes_modes": np.where(has_set, _BRANCH_MEMBER, _BRANCH_LT).astype(np.uint8),
        "nodes_splits": nodes["threshold"],
        "nodes_missing_value_tracks_true": (if_missing == if_true).astype(int).tolist(),
        "nodes_truenodeids": places[if_true].tolist(),
        "nodes_trueleafs": is_leaf[if_true].astype(int).tolist(),
        "nodes_falsenodeids": places[if_false].tolist(),
        "nodes_falseleafs": is_leaf[if_false].astype(int).tolist(),
        "leaf_targetids": forest.outputs[forest.tree_of(leaves)].tolist(),
        "leaf_weights": forest.nodes["value"][leaves],
    }
    if has_set.any():
        attributes["membership_values"] = _members(forest, splits[has_set])
    return attributes


def _members(forest: Forest, splits: np.ndarray) -> np.ndarray:
    """Each set's codes, followed by NaN. An empty set gets -1, which no row holds."""
    codes, starts = forest.list_sets(splits)
    is_empty = np.diff(starts) == 0
    members = np.insert(codes.astype(np.float64), starts[:-1][is_empty], -1)
    return np.insert(members, starts[1:] + np.cumsum(is_empty), np.nan)
