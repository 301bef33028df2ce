"""The "cats" block, in which XGBoost 3.1 and later keep the labels of categories."""

import warnings
from itertools import pairwise
from typing import Any

import numpy as np

from xgb_numba.io.fields import get, get_array, get_list, invalid, require, require_offsets
from xgb_numba.model.nodes import offsets
from xgb_numba.tables.schema import Schema

_INTEGER_TYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], start=9))
_INT64 = 15
# XGBoost orders strings by signed bytes; flipping the top bit gives Python the same order.
_SIGNED_ORDER = bytes(byte ^ 0x80 for byte in range(256))


def read_labels(
    model: dict[str, Any], n_features: int, version: list[int]
) -> dict[int, tuple[Any, ...]]:
    entries = get_list(get(model, "cats", dict, {}), "enc", dict, [])
    require(len(entries) in (0, n_features), "'enc' must have an entry for each feature")
    found: dict[int, tuple[Any, ...]] = {}
    for feature, entry in enumerate(entries):
        values = get_array(entry, "values", np.int64)
        if "offsets" not in entry:
            found[feature] = _read_integers(entry, values)
        elif version < [3, 4] and (values < 0).any():
            # Those releases measured labels in characters and then cut their bytes to that length.
            warnings.warn(
                f"XGBoost before 3.4 garbled the non-ASCII category labels of feature {feature}."
                " Its codes will be used as they are, so declare its categories as in training.",
                stacklevel=2,
            )
        else:
            found[feature] = _read_strings(entry, values)
    return {feature: labels for feature, labels in found.items() if labels}


def _read_integers(entry: dict[str, Any], values: np.ndarray) -> tuple[int, ...]:
    require(get(entry, "type", int) in _INTEGER_TYPES, "category labels have an unknown type")
    # Unsigned labels are stored as the signed numbers with the same bits.
    return tuple(values.astype(_INTEGER_TYPES[entry["type"]]).tolist())


def _read_strings(entry: dict[str, Any], values: np.ndarray) -> tuple[str, ...]:
    starts = get_array(entry, "offsets", np.int64)
    if len(starts) == 0:
        return ()
    require_offsets(starts, len(values), "the offsets of category labels")
    text = values.astype(np.uint8).tobytes()
    try:
        return tuple(text[start:stop].decode() for start, stop in pairwise(starts.tolist()))
    except UnicodeDecodeError:
        raise invalid("a category label is not UTF-8") from None


def write_labels(schema: Schema) -> dict[str, Any]:
    """The block for the labels that XGBoost can hold: all strings, or all 64-bit integers."""
    written = {feature: _write_entry(labels) for feature, labels in schema.labels.items()}
    features, segments = [], []
    if any(order for _, order in written.values()):
        blank = _write_entry(())
        features = [written.get(index, blank) for index in range(schema.n_features)]
        segments = offsets([len(order) for _, order in features]).tolist()
    return {
        "enc": [entry for entry, _ in features],
        "feature_segments": np.array(segments, np.int32),
        "sorted_idx": np.array([code for _, order in features for code in order], np.int32),
    }


def _write_entry(labels: tuple[Any, ...]) -> tuple[dict[str, Any], list[int]]:
    """A feature's entry in "enc", and its codes in the order of their labels."""
    entry: dict[str, Any]
    keys: list[Any]
    if labels and all(isinstance(label, str) for label in labels):
        texts = [label.encode(errors="backslashreplace") for label in labels]
        starts = offsets([len(text) for text in texts]).astype(np.int32)
        entry = {"offsets": starts, "values": np.frombuffer(b"".join(texts), np.int8)}
        keys = [text.translate(_SIGNED_ORDER) for text in texts]
    elif labels and all(type(label) is int and -(2**63) <= label < 2**63 for label in labels):
        entry, keys = {"type": _INT64, "values": np.array(labels, np.int64)}, list(labels)
    else:
        entry, keys = {"offsets": np.empty(0, np.int32), "values": np.empty(0, np.int8)}, []
    return entry, sorted(range(len(keys)), key=keys.__getitem__)
