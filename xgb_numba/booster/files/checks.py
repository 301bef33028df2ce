"""What compiled code takes on trust, checked once for every model that is loaded."""

import numpy as np

from xgb_numba.booster.files.fields import require, require_offsets
from xgb_numba.booster.model import Model
from xgb_numba.data.schema import MAX_CATEGORIES, Schema
from xgb_numba.tree.nodes import LEAF, Forest


def check_model(model: Model) -> None:
    forest = model.forest
    require(np.isfinite(model.intercept), "the intercept is not finite")
    require(
        (forest.outputs >= 0) & (forest.outputs < model.n_outputs),
        "a tree adds to an output that the model lacks",
    )
    _check_schema(model.schema)
    feature = forest.nodes["feature"].copy()
    require(
        (feature >= LEAF) & (feature < model.schema.n_features),
        "a split uses a feature that the model lacks",
    )
    splits = np.flatnonzero(feature != LEAF)
    _check_shape(forest, splits)
    _check_sets(forest, model.schema)
    require(np.isfinite(forest.nodes["value"]), "a leaf is not finite")
    require(~np.isnan(forest.nodes["threshold"][splits]), "a threshold is NaN")
    require(forest.nodes["default_left"] <= 1, "'default_left' must be 0 or 1")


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


def _check_shape(forest: Forest, splits: np.ndarray) -> None:
    """Children follow their parent and all but roots have one parent, so all are reachable."""
    starts = forest.starts
    per_tree = np.diff(np.searchsorted(splits, starts))
    left = np.repeat(starts[:-1], per_tree) + forest.nodes["left"][splits]
    require(left > splits, "a child comes before its parent")
    require(left + 1 < np.repeat(starts[1:], per_tree), "a child lies outside its tree")
    claims = np.bincount(np.concatenate([starts[:-1], left, left + 1]), minlength=starts[-1])
    require(claims == 1, "a node has no parent, or several")


def _check_sets(forest: Forest, schema: Schema) -> None:
    require(len(forest.set_starts) == forest.n_trees + 1, "each tree must have its sets")
    require_offsets(forest.set_starts, len(forest.sets), "the starts of the sets")
    holders = np.flatnonzero(forest.nodes["set_words"])
    start, size = forest.nodes["set_start"][holders], forest.nodes["set_words"][holders]
    room = np.diff(forest.set_starts)[np.searchsorted(forest.starts, holders, side="right") - 1]
    require((start >= 0) & (size > 0) & (start <= room - size), "a set lies outside its tree")
    require(
        np.isin(forest.nodes["feature"][holders], list(schema.n_categories)),
        "a categorical split uses a feature that is not categorical",
    )
