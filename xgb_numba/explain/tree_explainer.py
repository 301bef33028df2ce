"""A model as the dictionary that `shap.TreeExplainer` accepts.

shap reads a table as bare floats, and knows one kind of split: NaN goes to a default child, and
`x <= cut` goes left.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.explain.prepared import left_share
from xgb_numba.model.model import Model
from xgb_numba.model.nodes import LEAF, NODE
from xgb_numba.tables.schema import CONTENTS, NUMERIC_KINDS
from xgb_numba.tables.values import is_marker

_MAX_NODES = 2**15 - 1  # with background data, shap numbers a tree's nodes in 16 bits
_LEAST_SHARE = 1e-12  # shap divides by every node's weight
# These are shap's names for the losses that `model_output="log_loss"` can explain.
_LOSSES = {
    "reg:squarederror": "squared_error",
    "reg:logistic": "binary_crossentropy",
    "binary:logistic": "binary_crossentropy",
    "binary:logitraw": "binary_crossentropy",
}
_USE_EXPLAIN = "Use model.explain(X), which returns a shap.Explanation."


class _SingleOffset(np.ndarray):
    """One output's intercept, which shap wants as an array and adds to its expected value.

    That sum must stay a number, as it does with XGBoost's models, and as shap's plots need.
    """

    __array_ufunc__ = None  # type: ignore[assignment]

    def __radd__(self, other: Any) -> Any:
        return other + self.item()


def shap_model(
    model: Model, *, background: bool = False, tree_limit: int | None = None
) -> dict[str, Any]:
    """Make a new one for each explainer, since shap writes to its arrays.

    An explainer with background data rounds cuts to the nearest float32, which sends a value that
    equals a threshold the wrong way. `background` gives cuts that this rounding leaves alone.
    `tree_limit` keeps only that many trees.
    """
    model.refuse_if_derived("be read by shap.TreeExplainer", _USE_EXPLAIN)
    forest, schema, loss = model.forest, model.schema, _LOSSES.get(model.params["objective"])
    for feature in forest.used_features().tolist():
        if schema.kinds[feature] not in NUMERIC_KINDS:
            raise ValueError(
                f"The model splits on column {schema.name(feature)!r}, which holds "
                f"{CONTENTS[schema.kinds[feature]]}, and shap.TreeExplainer would misread it. "
                + _USE_EXPLAIN
            )
    too_fine = np.isnan(forest.nodes["threshold32"]) & (forest.nodes["feature"] != LEAF)
    if background and too_fine.any():
        raise ValueError(
            f"Column {schema.name(forest.nodes['feature'][too_fine][0])!r} needs float64, and with "
            f"background data shap.TreeExplainer compares in float32. {_USE_EXPLAIN}"
        )
    trees = [(forest.tree(index).nodes, forest.outputs[index]) for index in range(forest.n_trees)]
    if tree_limit is not None and tree_limit >= 0:  # To shap, a negative limit is none.
        trees = trees[:tree_limit]
    if not trees:  # shap needs at least one.
        lone_leaf = np.zeros(1, NODE)
        lone_leaf["feature"] = LEAF
        trees = [(lone_leaf, 0)]
    is_single = model.n_outputs == 1
    return {
        "trees": [_shap_tree(nodes, output, model, background) for nodes, output in trees],
        "base_offset": model.intercept.copy().view(_SingleOffset if is_single else np.ndarray),
        "input_dtype": np.float64,
        "internal_dtype": np.float64,
        "tree_output": "log_odds" if loss == "binary_crossentropy" else "raw_value",
        "objective": loss,
    }


class _Node(NamedTuple):
    """A node of shap's tree, which copies one of ours."""

    source: int
    weight: float
    # Features that are not missing in any row that gets here.
    present: frozenset[int] = frozenset()
    # In place of the source's own threshold.
    threshold: float | None = None


def _shap_tree(nodes: np.ndarray, output: int, model: Model, background: bool) -> dict[str, Any]:
    copies, lefts, thresholds, default_left = _copy_nodes(
        nodes, "threshold32" if background else "threshold", model.missing
    )
    sources = nodes[[copy.source for copy in copies]]
    is_leaf = sources["feature"] == LEAF
    values = np.zeros((len(copies), model.n_outputs))
    values[is_leaf, output] = sources["value"][is_leaf]
    # No cut sends -inf right as a threshold of -inf does, so those splits swap their children.
    swapped = thresholds == -np.inf
    cuts = _largest_below(thresholds, np.float32 if background else np.float64)
    return {
        "children_left": np.where(is_leaf, -1, lefts + swapped),
        "children_right": np.where(is_leaf, -1, lefts + ~swapped),
        "children_default": np.where(is_leaf, -1, lefts + ~default_left),
        "features": np.maximum(sources["feature"], 0),  # shap looks a leaf's feature up too
        "thresholds": np.where(swapped | np.isnan(thresholds), np.inf, cuts),
        "values": values,
        "node_sample_weight": np.array([copy.weight for copy in copies]),
    }


def _largest_below(values: Any, dtype: type[np.floating]) -> Any:
    """The largest number of `dtype` below each value, as float64."""
    with np.errstate(over="ignore"):
        rounded = np.asarray(values).astype(dtype)
        lower = np.nextafter(rounded, dtype(-np.inf))
    return np.where(rounded < np.asarray(values), rounded, lower).astype(np.float64)


def _copy_nodes(
    nodes: np.ndarray, threshold_field: str, missing: float
) -> tuple[list[_Node], Any, Any, Any]:
    """The copies, and for each its left child, threshold and default direction.

    Where `missing` lies on the other side of a threshold from NaN, the values in ascending order
    go left, right, left and right. That takes a split above two copies of the node. Each copy has
    half its weight, so the expected values, and hence the SHAP values, do not change.
    """
    fields = nodes[["feature", "left", threshold_field, "default_left"]].tolist()
    covers = nodes["cover"].tolist()
    copies, splits = [_Node(0, 1.0)], []
    for copy in copies:  # The list grows as the loop runs.
        feature, left, threshold, default_left = fields[copy.source]
        present, first_child = copy.present, len(copies)
        if feature == LEAF:
            splits.append((-1, 0.0, False))
            continue
        goes_astray = missing >= threshold if default_left else missing < threshold
        if goes_astray and feature not in present and copy.threshold is None:
            low, threshold, high = _thresholds_around(missing, threshold)
            default_left = not default_left  # towards the copy that `missing` reaches
            children = [_Node(copy.source, copy.weight / 2, present, t) for t in (low, high)]
        else:
            threshold = threshold if copy.threshold is None else copy.threshold
            share = left_share(covers[left], covers[left + 1])
            children = [
                _Node(left, copy.weight * max(share, _LEAST_SHARE), present),
                _Node(left + 1, copy.weight * max(1 - share, _LEAST_SHARE), present),
            ]
        if is_marker(missing):
            # No missing value reaches the child that is not the default.
            other = 1 if default_left else 0
            children[other] = children[other]._replace(present=present | {feature})
        copies += children
        splits.append((first_child, threshold, bool(default_left)))
        if len(copies) > max(_MAX_NODES, len(nodes)):
            raise ValueError(
                f"shap.TreeExplainer knows no missing value but NaN, and these trees are too deep "
                f"to spell out missing={missing:g}. {_USE_EXPLAIN}"
            )
    lefts, thresholds, defaults = map(np.array, zip(*splits, strict=True))
    return copies, lefts, thresholds, defaults


def _thresholds_around(missing: float, threshold: float) -> tuple[float, float, float]:
    """In ascending order: `threshold`, and two that enclose `missing`. NaN is above everything.

    They lie just above float32 numbers, since the rows, or shap's cuts, may have been rounded.
    """
    with np.errstate(over="ignore"):
        rounded = float(np.float32(missing))
    below = float(_largest_below(rounded, np.float32))
    top = rounded if rounded >= missing else -float(_largest_below(-missing, np.float32))
    start = min(math.nextafter(below, math.inf), missing)
    stop = math.nextafter(top, math.inf) if top < math.inf else math.nan
    if missing < threshold:
        return start, stop, max(threshold, stop)
    return min(threshold, start), start, stop
