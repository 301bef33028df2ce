"""What compiled code takes on trust, checked for every model that is saved or loaded."""

import numpy as np

from xgb_numba.io.derivation import check_derivation
from xgb_numba.io.fields import require, require_offsets
from xgb_numba.model.model import Model
from xgb_numba.model.nodes import LEAF, Forest
from xgb_numba.tables.schema import MAX_CATEGORIES, Schema


def check_model(model: Model) -> None:
    forest = model.forest
    require(np.isfinite(model.intercept), "the intercept is not finite")
    require(
        (forest.outputs >= 0) & (forest.outputs < model.n_outputs),
        "a tree adds to an output that the model lacks",
    )
    _check_schema(model.schema)
    if model.derivation is not None:
        check_derivation(model.derivation, model.schema)
    _check_fields(forest.nodes, model.schema)
    _check_links(forest)
    _check_sets(forest, model.schema)


def _check_fields(nodes: np.ndarray, schema: Schema) -> None:
    feature = nodes["feature"]
    is_known = (feature >= LEAF) & (feature < schema.n_features)
    require(is_known, "a split uses a feature that the model lacks")
    require(np.isfinite(nodes["value"]), "a leaf is not finite")
    require((feature == LEAF) | ~np.isnan(nodes["threshold"]), "a threshold is NaN")
    require(nodes["default_left"] <= 1, "'default_left' must be 0 or 1")


def _check_links(forest: Forest) -> None:
    """Children follow their parent and all but roots have one parent, so all are reachable."""
    splits = forest.splits()
    left = forest.left_children(splits)
    require(left > splits, "a child comes before its parent")
    require(left + 1 < forest.starts[forest.tree_of(splits) + 1], "a child lies outside its tree")
    entered = np.concatenate([forest.starts[:-1], left, left + 1])
    n_entries = np.bincount(entered, minlength=len(forest.nodes))
    require(n_entries == 1, "a node has no parent, or several")


def _check_sets(forest: Forest, schema: Schema) -> None:
    require(len(forest.set_starts) == forest.n_trees + 1, "each tree must have its sets")
    require_offsets(forest.set_starts, len(forest.sets), "the starts of the sets")
    holders = np.flatnonzero(forest.nodes["set_words"])
    start, size = forest.nodes["set_start"][holders], forest.nodes["set_words"][holders]
    n_in_tree = np.diff(forest.set_starts)[forest.tree_of(holders)]
    require((size > 0) & (start >= 0) & (start <= n_in_tree - size), "a set lies outside its tree")
    require(
        np.isin(forest.nodes["feature"][holders], list(schema.n_categories)),
        "a categorical split uses a feature that is not categorical",
    )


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
