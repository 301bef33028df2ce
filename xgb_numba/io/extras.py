"""What XGBoost's format has no place for, kept in four of its string attributes.

Both payloads are in Base64, which passes unchanged through XGBoost's own JSON reader and writer.
"""

import dataclasses
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import pybase64
from zlib_ng import zlib_ng

from xgb_numba.io.columns import Columns
from xgb_numba.io.fields import get, get_count, get_list, invalid, require
from xgb_numba.io.header import read_header, write_header
from xgb_numba.io.objective import read_numbers
from xgb_numba.io.patch import patched_forest, write_patch
from xgb_numba.io.tree_arrays import TreeArrays
from xgb_numba.model.model import Model

FORMAT_VERSION = 2

VERSION = "xgb_numba_version"
DIGEST = "xgb_numba_digest"  # "<of the standard fields>:<of the two payloads>"
HEADER = "xgb_numba_header"  # JSON: everything but the trees
TREES = "xgb_numba_trees"  # binary: what the standard arrays lose of the nodes, then the sets
RESERVED = (VERSION, DIGEST, HEADER, TREES)

# XGBoost's JSON reader misreads the escapes for these, and UTF-8 cannot hold lone surrogates.
_ILLEGIBLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")


def legible(text: str) -> str:
    """The text as the standard fields hold it. The header has the original."""
    return _ILLEGIBLE.sub(lambda found: f"U+{ord(found[0]):04X}", text)


def all_legible(texts: Sequence[str]) -> list[str]:
    return list(texts if "".join(texts).isprintable() else map(legible, texts))


def standard_digest(learner: dict[str, Any], columns: Columns) -> str:
    """Changes when XGBoost adds to, slices or edits a model, but not when it only saves it."""
    summary = [learner["objective"]["name"], get_list(learner, "feature_names", str, [])]
    arrays = [
        read_numbers(learner["learner_model_param"], "base_score"),
        *columns.trees.defining_bytes(),
        columns.trees.node_starts,
        columns.outputs,
        columns.round_starts,
        columns.scales,
    ]
    return checksum([json.dumps(summary).encode(), *arrays])


def checksum(parts: Iterable[Any]) -> str:
    """zlib-ng gives the CRC-32 that zlib does, in a quarter of the time."""
    crc = 0
    for part in parts:
        crc = zlib_ng.crc32(part, crc)
    return f"{crc:08x}"


def write_extras(model: Model, trees: TreeArrays, digest: str) -> dict[str, Any]:
    originals = {
        name: text for name, text in model.attributes.items() if _ILLEGIBLE.search(name + text)
    }
    return seal(write_header(model, originals), write_patch(model.forest, trees), digest)


def seal(header: bytes, trees: bytes, digest: str) -> dict[str, Any]:
    return {
        VERSION: str(FORMAT_VERSION),
        DIGEST: f"{digest}:{checksum([header, trees])}",
        HEADER: memoryview(pybase64.b64encode(header)),
        TREES: memoryview(pybase64.b64encode(trees)),
    }


def has_extras(attributes: dict[str, str]) -> bool:
    if not any(name in attributes for name in RESERVED):
        return False
    require_known_version(get_count(attributes, VERSION, 10**9), FORMAT_VERSION, "model file")
    return True


def require_known_version(version: int, latest: int, what: str) -> None:
    if version > latest:
        raise ValueError(
            f"This {what} has format version {version}, and this release of xgb_numba reads"
            f" up to version {latest}. Upgrade xgb_numba to load it."
        )


def are_current(attributes: dict[str, str], learner: dict[str, Any], columns: Columns) -> bool:
    """Whether the extras belong to these trees. XGBoost keeps attributes as it trains further."""
    return get(attributes, DIGEST, str).startswith(f"{standard_digest(learner, columns)}:")


def payloads(attributes: dict[str, str]) -> list[bytes]:
    """The header and the trees. Version 1 differs only in having them in hexadecimal."""
    try:
        texts = attributes[HEADER], attributes[TREES]
        if int(attributes[VERSION]) == 1:
            return [bytes.fromhex(text) for text in texts]
        return [pybase64.b64decode(text, validate=True) for text in texts]
    except (KeyError, ValueError):
        raise invalid("xgb_numba's attributes are incomplete") from None


def read_extras(
    attributes: dict[str, str], columns: Columns, objective: str, n_features: int, n_outputs: int
) -> Model:
    text, trees = payloads(attributes)
    is_intact = attributes[DIGEST].endswith(f":{checksum([text, trees])}")
    require(is_intact, "xgb_numba's attributes are damaged")
    model = read_header(text, patched_forest(trees, columns), n_features)
    require(model.params["objective"] == objective, "it names two objectives")
    require(model.n_outputs == n_outputs, "the intercept must have an entry for each output")
    replaced = {*RESERVED, *map(legible, model.attributes)}
    standard = {name: text for name, text in attributes.items() if name not in replaced}
    return dataclasses.replace(model, attributes=standard | model.attributes)
