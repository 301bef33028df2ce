"""What XGBoost's format has no place for, kept in four of its string attributes.

Both payloads are in Base64, which passes unchanged through XGBoost's own JSON reader and writer.
XGBoost keeps attributes as it changes a model, so checksums say whether they still apply.
"""

import base64
import json
import re
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import orjson

from xgb_numba.io.fields import get, get_count, invalid, require, require_known_version
from xgb_numba.io.objective import read_numbers
from xgb_numba.io.tree_arrays import ARRAYS, TreeArrays, tree_block

FORMAT_VERSION = 3

VERSION = "xgb_numba_version"
DIGEST = "xgb_numba_digest"  # checksums of the trees, the payloads and the rest, between colons
HEADER = "xgb_numba_header"  # everything but the trees: see `header.py`
TREES = "xgb_numba_trees"  # what XGBoost's arrays lose of the trees: see `stored_nodes.py`
RESERVED = (VERSION, DIGEST, HEADER, TREES)

# XGBoost's JSON reader misreads the escapes for these, and UTF-8 cannot hold lone surrogates.
_ILLEGIBLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")


class OwnAttributes(NamedTuple):
    version: int
    header: bytes
    patch: bytes
    trees_checksum: str
    rest_checksum: str | None  # None before version 3


def legible(text: str) -> str:
    """The text as XGBoost's fields hold it. The header has the original."""
    return _ILLEGIBLE.sub(lambda found: f"U+{ord(found[0]):04X}", text)


def checksum(parts: Iterable[Any]) -> str:
    crc = 0
    for part in parts:
        crc = zlib.crc32(part, crc)
    return f"{crc:08x}"


def trees_checksum(learner: dict[str, Any], names: Any, trees: TreeArrays, n_trees: int) -> str:
    """Of the first `n_trees`. It stays the same when XGBoost saves them, or adds others."""
    scores = read_numbers(learner["learner_model_param"], "base_score")
    summary = json.dumps([learner["objective"]["name"], [legible(name) for name in names or ()]])
    return checksum(
        [
            summary.encode(),
            # XGBoost 3.1 and later repeat a single intercept for each output as they save it.
            np.resize(scores, trees.n_outputs) if len(scores) == 1 else scores,
            *(trees[name][: trees.starts(name)[n_trees]] for name in ARRAYS),
            trees.node_starts[: n_trees + 1],
            trees.outputs[:n_trees],
            trees.round_starts[trees.round_starts <= n_trees],
            trees.scales[:n_trees],
        ]
    )


def rest_checksum(document: dict[str, Any]) -> str:
    """Of all in a document but ARRAYS and the digest. It is the same in either encoding."""
    learner = document["learner"]
    booster = learner["gradient_booster"]
    block = tree_block(booster)
    parts = [
        _without(document, ["learner"]),
        _without(learner, ["attributes", "gradient_booster"]),
        _without(learner["attributes"], [DIGEST]),
        _without(booster, ["model"]),
        _without(block, ["trees"]),
        [_without(tree, ARRAYS) for tree in block["trees"]],
    ]
    try:
        return checksum([orjson.dumps(parts, np.ndarray.tolist, orjson.OPT_SORT_KEYS)])
    except TypeError:
        raise invalid("it holds a value that xgb_numba never writes") from None


def _without(block: dict[str, Any], names: Any) -> dict[str, Any]:
    return {name: value for name, value in block.items() if name not in names}


def add_own_attributes(
    document: dict[str, Any], header: bytes, patch: bytes, of_trees: str
) -> None:
    """This comes last, since one of the checksums covers the rest of the document."""
    attributes = document["learner"]["attributes"]
    attributes[VERSION] = str(FORMAT_VERSION)
    attributes[HEADER] = base64.b64encode(header).decode()
    attributes[TREES] = base64.b64encode(patch).decode()
    attributes[DIGEST] = f"{of_trees}:{checksum([header, patch])}:{rest_checksum(document)}"


def read_own_attributes(attributes: dict[str, str]) -> OwnAttributes | None:
    """None for a file that has none of them."""
    if not any(name in attributes for name in RESERVED):
        return None
    version = get_count(attributes, VERSION, 10**9)
    require_known_version(version, FORMAT_VERSION, "model file")
    texts = get(attributes, HEADER, str), get(attributes, TREES, str)
    try:
        if version == 1:
            header, patch = map(bytes.fromhex, texts)
        else:
            header, patch = (base64.b64decode(text, validate=True) for text in texts)
    except ValueError:
        raise invalid("xgb_numba's attributes are damaged") from None
    checksums = get(attributes, DIGEST, str).split(":")
    is_whole = version > 0 and len(checksums) == (3 if version >= 3 else 2)
    is_intact = is_whole and checksums[1] == checksum([header, patch])
    require(is_intact, "xgb_numba's attributes are damaged")
    of_rest = checksums[2] if version >= 3 else None
    return OwnAttributes(version, header, patch, checksums[0], of_rest)
