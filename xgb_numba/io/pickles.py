"""What a pickle holds of a model: the header of a model file, and the forest's arrays as bytes.

No other library reads a pickle, so it need not pay for XGBoost's layout. The model is held in
built-in types, which outlive any change to this package's classes or to NumPy's.
"""

import dataclasses
import pickle
from typing import Any

import numpy as np

from xgb_numba.io.checks import check_model
from xgb_numba.io.fields import get, require, require_known_version, require_offsets
from xgb_numba.io.header import left_out_params, parse_header, read_header, write_header
from xgb_numba.io.own_attributes import checksum
from xgb_numba.io.stored_nodes import STORED_NODE, from_stored, to_stored
from xgb_numba.io.tagged_json import storable
from xgb_numba.model.model import Model
from xgb_numba.model.nodes import Forest
from xgb_numba.tables.schema import MAX_FEATURES

# Version 1 has no state: it passes a UBJSON model file to `Booster`.
PICKLE_VERSION = 3

_INTEGER_ARRAYS = ("sets", "starts", "set_starts", "outputs", "round_starts")
_INT64 = np.dtype("<i8")


def pickled_state(model: Model) -> dict[str, Any]:
    """Parameters and class labels that JSON cannot hold are left for `pickle` itself to store."""
    params = {name: value for name, value in left_out_params(model).items() if _pickles(value)}
    state: dict[str, Any] = {"version": PICKLE_VERSION, "params": params}
    if model.classes is not None and not storable(model.classes.tolist()):
        state["classes"] = model.classes
        model = dataclasses.replace(model, classes=None)
    forest, n_features = model.forest, model.schema.n_features
    parts = {
        "header": write_header(model, model.attributes),
        "nodes": to_stored(forest.nodes).tobytes(),
        **{name: getattr(forest, name).astype(_INT64).tobytes() for name in _INTEGER_ARRAYS},
    }
    return state | {"n_features": n_features, "digest": _digest(parts, n_features)} | parts


def _pickles(value: Any) -> bool:
    """A lambda among the parameters must not stop a model from being stored."""
    try:
        pickle.dumps(value)
    except pickle.PicklingError, AttributeError, TypeError:
        return False
    return True


def unpickled_model(state: dict[str, Any]) -> Model:
    """Raises ValueError unless it is whole and consistent."""
    require_known_version(get(state, "version", int), PICKLE_VERSION, "pickle")
    parts = {name: get(state, name, bytes) for name in ("header", "nodes", *_INTEGER_ARRAYS)}
    n_features = get(state, "n_features", int)
    require(get(state, "digest", str) == _digest(parts, n_features), "the pickle is damaged")
    require(0 <= n_features <= MAX_FEATURES, f"it must have at most {MAX_FEATURES} features")
    arrays = {name: _array(parts[name], _INT64).copy() for name in _INTEGER_ARRAYS}
    forest = Forest(nodes=from_stored(_array(parts["nodes"], STORED_NODE)), **arrays)
    require_offsets(forest.starts, len(forest.nodes), "the starts of the trees")
    require(len(forest.starts) == forest.n_trees + 1, "each tree must have an output")
    require(forest.starts[:-1] < forest.starts[1:], "a tree has no nodes")
    require_offsets(forest.round_starts, forest.n_trees, "the starts of the rounds")
    model = read_header(parse_header(parts["header"]), forest, n_features)
    check_model(model)
    params = model.params | get(state, "params", dict, {})
    return dataclasses.replace(model, params=params, classes=state.get("classes", model.classes))


def _digest(parts: dict[str, bytes], n_features: int) -> str:
    return checksum([b"%d" % n_features, *parts.values()])


def _array(data: bytes, dtype: np.dtype) -> np.ndarray:
    require(len(data) % dtype.itemsize == 0, "an array has a partial item")
    return np.frombuffer(data, dtype)
