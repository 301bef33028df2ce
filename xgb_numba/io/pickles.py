"""What a pickle holds of a model: the header of a model file, and the forest's arrays as bytes.

No other library reads a pickle, so it need not pay for XGBoost's layout. It has only built-in
types, which outlive any change to this package's classes or to NumPy's.
"""

from typing import Any

import numpy as np

from xgb_numba.io.checks import check_model
from xgb_numba.io.extras import checksum, require_known_version
from xgb_numba.io.fields import get, require, require_offsets
from xgb_numba.io.header import read_header, write_header
from xgb_numba.io.stated import NODE_PAIRS
from xgb_numba.model.model import Model
from xgb_numba.model.nodes import NODE, Forest
from xgb_numba.tables.schema import MAX_FEATURES

# Version 1 has no state: it passes a UBJSON model file to `Booster`.
PICKLE_VERSION = 2

_INTEGER_ARRAYS = ("sets", "starts", "set_starts", "outputs", "round_starts")
_INT64 = np.dtype("<i8")


def pickled_state(model: Model) -> dict[str, Any]:
    forest = model.forest
    pairs = forest.nodes.view(_INT64).copy()
    pairs[NODE_PAIRS - 1 :: NODE_PAIRS] &= 0xFF  # the padding, so that equal models pickle alike
    parts = {"header": write_header(model, model.attributes), "nodes": pairs.tobytes()}
    for name in _INTEGER_ARRAYS:
        parts[name] = getattr(forest, name).astype(_INT64).tobytes()
    n_features = model.schema.n_features
    digest = _digest(parts, n_features)
    return {"version": PICKLE_VERSION, "n_features": n_features, "digest": digest} | parts


def unpickled_model(state: dict[str, Any]) -> Model:
    """Raises ValueError unless it is whole and consistent."""
    require_known_version(get(state, "version", int), PICKLE_VERSION, "pickle")
    parts = {name: get(state, name, bytes) for name in ("header", "nodes", *_INTEGER_ARRAYS)}
    n_features = get(state, "n_features", int)
    require(get(state, "digest", str) == _digest(parts, n_features), "the pickle is damaged")
    require(0 <= n_features <= MAX_FEATURES, f"it must have at most {MAX_FEATURES} features")
    arrays = {name: _array(parts[name], _INT64).copy() for name in _INTEGER_ARRAYS}
    forest = Forest(nodes=_array(parts["nodes"], NODE), **arrays)
    require_offsets(forest.starts, len(forest.nodes), "the starts of the trees")
    require(len(forest.starts) == forest.n_trees + 1, "each tree must have an output")
    require(forest.starts[:-1] < forest.starts[1:], "a tree has no nodes")
    require_offsets(forest.round_starts, forest.n_trees, "the starts of the rounds")
    model = read_header(parts["header"], forest, n_features)
    check_model(model)
    return model


def _digest(parts: dict[str, bytes], n_features: int) -> str:
    return checksum([b"%d" % n_features, *parts.values()])


def _array(data: bytes, dtype: np.dtype) -> np.ndarray:
    require(len(data) % dtype.itemsize == 0, "an array has a partial item")
    return np.frombuffer(data, dtype)
