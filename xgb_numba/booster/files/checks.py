"""What compiled code takes on trust, checked once for every model that is loaded."""

from typing import Any

import numpy as np

from xgb_numba.booster.files.fields import require, require_no_faults, require_offsets
from xgb_numba.booster.model import Model
from xgb_numba.data.schema import MAX_CATEGORIES, Schema
from xgb_numba.runtime.buffers import Ints, Records
from xgb_numba.runtime.compile import inline, kernel
from xgb_numba.runtime.intrinsics import select
from xgb_numba.tree.nodes import LEAF

_REASONS = (
    "a split uses a feature that the model lacks",
    "a child comes before its parent",
    "a child lies outside its tree",
    "a node has no parent, or several",
    "a set lies outside its tree",
    "a categorical split uses a feature that is not categorical",
    "a leaf is not finite",
    "a threshold is NaN",
    "'default_left' must be 0 or 1",
)
_FEATURE, _ORDER, _CHILD, _PARENTS, _SET, _KIND, _LEAF, _THRESHOLD, _DEFAULT = (
    1 << bit for bit in range(len(_REASONS))
)


def check_model(model: Model) -> None:
    forest = model.forest
    require(np.isfinite(model.intercept), "the intercept is not finite")
    require(
        (forest.outputs >= 0) & (forest.outputs < model.n_outputs),
        "a tree adds to an output that the model lacks",
    )
    _check_schema(model.schema)
    require(len(forest.set_starts) == forest.n_trees + 1, "each tree must have its sets")
    require_offsets(forest.set_starts, len(forest.sets), "the starts of the sets")
    n_parents = np.zeros(len(forest.nodes), np.int32)
    faults = _find_faults(
        forest.nodes, forest.starts, forest.set_starts, model.schema.code_limits, n_parents
    )
    require_no_faults(faults, _REASONS)


def _check_schema(schema: Schema) -> None:
    if schema.names is not None:
        require(len(schema.names) == schema.n_features, "there must be a name for each feature")
        require(len(set(schema.names)) == schema.n_features, "feature names repeat")
    for feature, count in schema.n_categories.items():
        is_category = 0 <= feature < schema.n_features and schema.kinds[feature] == "category"
        require(is_category, f"feature {feature} has categories but is not categorical")
        require(0 <= count <= MAX_CATEGORIES, f"a feature has over {MAX_CATEGORIES} categories")
    require(
        len(schema.n_categories) == schema.kinds.count("category"),
        "a categorical feature has no count of categories",
    )
    for feature, labels in schema.labels.items():
        require(
            len(labels) == len(set(labels)) == schema.n_categories.get(feature),
            f"feature {feature} must have a distinct label for each category",
        )


@kernel
def _find_faults(
    nodes: Records, starts: Ints, set_starts: Ints, code_limits: Ints, n_parents: Ints
) -> int:
    """Children follow their parent and all but roots have one parent, so all are reachable."""
    faults = 0
    for tree in range(len(starts) - 1):
        root, stop = starts[tree], starts[tree + 1]
        n_parents[root] = 1
        for index in range(root, stop):
            node = nodes[index]
            # Leaves and splits come in no order, so a branch between them would be mispredicted.
            is_split, left = node.feature != LEAF, root + node.left
            faults |= _FEATURE * ((node.feature < LEAF) | (node.feature >= len(code_limits)))
            faults |= _ORDER * (is_split & (left <= index))
            faults |= _CHILD * (is_split & (left + 1 >= stop))
            faults |= _PARENTS * (n_parents[index] != 1)
            faults |= _LEAF * (not abs(node.value) < np.inf)
            faults |= _THRESHOLD * (is_split & (node.threshold != node.threshold))
            faults |= _DEFAULT * (node.default_left > 1)
            if node.set_words != 0:
                faults |= _set_faults(node, set_starts[tree + 1] - set_starts[tree], code_limits)
            has_children = is_split & (left > index) & (left + 1 < stop)
            n_parents[select(has_children, left, index)] += 1
            n_parents[select(has_children, left + 1, index)] += 1
    return faults


@inline
def _set_faults(node: Any, n_words: int, code_limits: Ints) -> int:
    if node.set_words < 0 or not 0 <= node.set_start <= n_words - node.set_words:
        return _SET
    return 0 if 0 <= node.feature < len(code_limits) and code_limits[node.feature] >= 0 else _KIND
