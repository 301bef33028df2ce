"""From a model to the document that either encoding stores."""

from typing import Any

from xgb_numba.io.derivation import DERIVED_BOOSTER
from xgb_numba.io.for_xgboost import XGBoostCopy
from xgb_numba.io.header import write_header
from xgb_numba.io.labels import write_labels
from xgb_numba.io.objective import output_counts, write_objective
from xgb_numba.io.own_attributes import RESERVED, add_own_attributes, legible, trees_checksum
from xgb_numba.io.stored_nodes import write_patch
from xgb_numba.io.tree_arrays import TreeArrays, write_trees
from xgb_numba.io.write_forest import forest_arrays
from xgb_numba.model.model import Model
from xgb_numba.parameters import checked
from xgb_numba.tables.schema import type_names

# The release of XGBoost whose format this is.
XGBOOST_VERSION = [3, 4, 1]


def write_model(model: Model, copy: XGBoostCopy) -> dict[str, Any]:
    schema, attributes = model.schema, model.attributes
    if taken := attributes.keys() & RESERVED:
        raise ValueError(f"The attribute name {min(taken)!r} is reserved for the model file's use.")
    trees = forest_arrays(copy.forest, schema, model.n_outputs)
    trees.require_within_limits()
    is_typed = schema.names is not None or set(schema.kinds) != {"float"}
    booster = "gbtree" if model.derivation is None else DERIVED_BOOSTER
    # XGBoost sorts these keys and we do not, which is how a reader knows who saved a file last.
    learner = {
        "feature_names": [legible(name) for name in schema.names or ()],
        "feature_types": type_names(schema) if is_typed else [],
        "learner_model_param": _settings(model, copy.base_score),
        "objective": write_objective(model.params),
        "attributes": {legible(name): legible(text) for name, text in attributes.items()},
        "gradient_booster": {"name": booster, "model": _tree_block(model, trees)},
    }
    document = {"learner": learner, "version": XGBOOST_VERSION}
    illegible = {
        name: text for name, text in attributes.items() if legible(name + text) != name + text
    }
    add_own_attributes(
        document,
        write_header(model, illegible),
        write_patch(model.forest, trees),
        trees_checksum(learner, schema.names, trees, trees.n_trees),
    )
    return document


def _settings(model: Model, base_score: str) -> dict[str, str]:
    # With no trees and this flag, XGBoost 3.1 and later apply the link to the intercept twice.
    is_estimated = model.params.get("base_score") is None and model.forest.n_trees > 0
    return {
        "base_score": base_score,
        "boost_from_average": str(int(is_estimated)),
        "num_feature": str(model.schema.n_features),
        **output_counts(model),
    }


def _tree_block(model: Model, trees: TreeArrays) -> dict[str, Any]:
    n_parallel = checked("num_parallel_tree", model.params.get("num_parallel_tree"))
    return {
        "cats": write_labels(model.schema),
        "gbtree_model_param": {
            "num_parallel_tree": str(n_parallel),
            "num_trees": str(trees.n_trees),
        },
        "iteration_indptr": trees.round_starts.tolist(),
        "tree_info": trees.outputs.tolist(),
        "trees": write_trees(trees, model.schema.n_features),
    }
