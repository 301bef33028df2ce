"""What XGBoost's format has no place for, kept in four of its string attributes.

Both payloads are hexadecimal, which passes unchanged through XGBoost's own JSON reader and writer.
"""

import contextlib
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, get_args

import numpy as np
from zlib_ng import zlib_ng

from xgb_numba.booster.files import json_text
from xgb_numba.booster.files.columns import Columns
from xgb_numba.booster.files.fields import get, get_array, get_count, get_list, invalid, require
from xgb_numba.booster.files.hexadecimal import from_hex, to_hex
from xgb_numba.booster.files.objective import objective_name, read_numbers
from xgb_numba.booster.files.patch import patched_forest, write_patch
from xgb_numba.booster.files.tree_arrays import TreeArrays
from xgb_numba.booster.files.values import tagged, untagged
from xgb_numba.booster.model import Model
from xgb_numba.data.schema import Kind, Schema

FORMAT_VERSION = 1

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
    return _digest([json.dumps(summary).encode(), *arrays])


def _digest(parts: Iterable[Any]) -> str:
    """zlib-ng gives the CRC-32 that zlib does, in a quarter of the time."""
    checksum = 0
    for part in parts:
        checksum = zlib_ng.crc32(part, checksum)
    return f"{checksum:08x}"


def write_extras(model: Model, trees: TreeArrays, digest: str) -> dict[str, Any]:
    return seal(json.dumps(_header(model)).encode(), write_patch(model.forest, trees), digest)


def seal(header: bytes, trees: bytes, digest: str) -> dict[str, Any]:
    return {
        VERSION: str(FORMAT_VERSION),
        DIGEST: f"{digest}:{_digest([header, trees])}",
        HEADER: to_hex(header),
        TREES: to_hex(trees),
    }


def _header(model: Model) -> dict[str, Any]:
    schema = model.schema
    params = {}
    for name, value in model.params.items():
        # A thread count belongs to the machine, not to the model.
        if name not in ("n_jobs", "nthread"):
            with contextlib.suppress(TypeError):
                params[name] = tagged(value)
    params["objective"] = objective_name(model.params["objective"])
    kinds = {index: kind for index, kind in enumerate(schema.kinds) if kind != "float"}
    return {
        "intercept": model.intercept.tolist(),
        "params": params,
        "missing": float(model.missing),
        "absent_is_missing": bool(model.absent_is_missing),
        "names": schema.names,
        "kinds": kinds,
        "n_categories": {int(index): int(count) for index, count in schema.n_categories.items()},
        "labels": {int(index): labels for index, labels in schema.labels.items()},
        "time_zones": {int(index): zone for index, zone in schema.time_zones.items()},
        "blank": sorted(map(int, schema.blank)),
        "attributes": {
            name: text
            for name, text in model.attributes.items()
            if _ILLEGIBLE.search(name) or _ILLEGIBLE.search(text)
        },
    }


def has_extras(attributes: dict[str, str]) -> bool:
    if not any(name in attributes for name in RESERVED):
        return False
    version = get_count(attributes, VERSION, 10**9)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model file has format version {version}, and this release of xgb_numba reads"
            f" up to version {FORMAT_VERSION}. Upgrade xgb_numba to load it."
        )
    return True


def are_current(attributes: dict[str, str], learner: dict[str, Any], columns: Columns) -> bool:
    """Whether the extras belong to these trees. XGBoost keeps attributes as it trains further."""
    return get(attributes, DIGEST, str).startswith(f"{standard_digest(learner, columns)}:")


def read_extras(
    attributes: dict[str, str], columns: Columns, objective: str, n_features: int, n_outputs: int
) -> Model:
    try:
        text, trees = (from_hex(attributes[name]) for name in (HEADER, TREES))
    except (KeyError, ValueError):
        raise invalid("xgb_numba's attributes are incomplete") from None
    is_intact = attributes[DIGEST].endswith(f":{_digest([text, trees])}")
    require(is_intact, "xgb_numba's attributes are damaged")
    header = json_text.loads_exactly(bytes(text))
    require(isinstance(header, dict), "the header is not an object")

    params = {name: untagged(value) for name, value in get(header, "params", dict).items()}
    require(get(params, "objective", str) == objective, "it names two objectives")
    intercept = get_array(header, "intercept", np.float64).copy()
    require(len(intercept) == n_outputs, "the intercept must have an entry for each output")
    originals = get(header, "attributes", dict)
    require(all(isinstance(text, str) for text in originals.values()), "attributes must be text")
    replaced = {*RESERVED, *map(legible, originals)}
    return Model(
        forest=patched_forest(trees, columns),
        schema=_read_schema(header, n_features),
        intercept=intercept,
        params=params,
        missing=get(header, "missing", float),
        absent_is_missing=get(header, "absent_is_missing", bool),
        attributes={name: attributes[name] for name in attributes if name not in replaced}
        | originals,
    )


def _read_schema(header: dict[str, Any], n_features: int) -> Schema:
    def by_feature(name: str, kind: type) -> dict[int, Any]:
        block = get(header, name, dict)
        in_range = all(key.isdecimal() and len(key) < 20 and int(key) < n_features for key in block)
        require(in_range, f"{name!r} lists a feature that the model lacks")
        return {int(key): get(block, key, kind) for key in block}

    kinds: list[Kind] = ["float"] * n_features
    for feature, kind in by_feature("kinds", str).items():
        require(kind in get_args(Kind), "a feature has an unknown kind")
        kinds[feature] = kind
    labels = {feature: tuple(own) for feature, own in by_feature("labels", list).items()}
    for own in labels.values():
        require(set(map(type, own)) <= {str, int, float, bool}, "a label has the wrong type")
    return Schema(
        kinds=tuple(kinds),
        names=None if header.get("names") is None else tuple(get_list(header, "names", str)),
        n_categories=by_feature("n_categories", int),
        labels=labels,
        time_zones=by_feature("time_zones", str),
        blank=frozenset(get_list(header, "blank", int)),
    )
