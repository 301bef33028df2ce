"""What compiled code takes on trust, checked once for every model that is loaded."""

from typing import Any

import numpy as np

from xgb_numba.io.fields import NO_FAULT, require, require_no_fault, require_offsets
from xgb_numba.jit.buffers import Ints, Records
from xgb_numba.jit.decorators import inline, kernel
from xgb_numba.jit.intrinsics import select
from xgb_numba.model.model import Model
from xgb_numba.model.nodes import LEAF
from xgb_numba.tables.schema import MAX_CATEGORIES, Schema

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
_FEATURE, _ORDER, _CHILD, _PARENTS, _SET, _KIND, _LEAF, _THRESHOLD, _DEFAULT = range(len(_REASONS))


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
    fault = _find_fault(
        forest.nodes, forest.starts, forest.set_starts, model.schema.code_limits, n_parents
    )
    require_no_fault(fault, _REASONS)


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
def _find_fault(
    nodes: Records, starts: Ints, set_starts: Ints, code_limits: Ints, n_parents: Ints
) -> int:
    """Children follow their parent and all but roots have one parent, so all are reachable."""
    for tree in range(len(starts) - 1):
        root, stop = starts[tree], starts[tree + 1]
        n_parents[root] = 1
        for index in range(root, stop):
            node = nodes[index]
            # Leaves and splits come in no order, so a branch between them would be mispredicted.
            # A leaf stands in for its own children.
            is_split = node.feature != LEAF
            left = select(is_split, root + node.left, index)
            right = left + is_split
            if left - is_split < index:
                return _ORDER
            if right >= stop:
                return _CHILD
            if n_parents[index] != 1:
                return _PARENTS
            fault = _fault_of(node, set_starts[tree + 1] - set_starts[tree], code_limits)
            if fault != NO_FAULT:
                return fault
            n_parents[left] += 1
            n_parents[right] += 1
    return NO_FAULT


@inline
def _fault_of(node: Any, n_set_words: int, code_limits: Ints) -> int:
    if not LEAF <= node.feature < len(code_limits):
        return _FEATURE
    if node.set_words != 0:
        if node.set_words < 0 or not 0 <= node.set_start <= n_set_words - node.set_words:
            return _SET
        if node.feature == LEAF or code_limits[node.feature] < 0:
            return _KIND
    if not abs(node.value) < np.inf:
        return _LEAF
    if node.threshold != node.threshold and node.feature != LEAF:
        return _THRESHOLD
    return _DEFAULT if node.default_left > 1 else NO_FAULT
