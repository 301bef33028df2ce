"""Model files: XGBoost's JSON and UBJSON. `docs/model-files.md` describes the format."""

import os
import re
import warnings
from pathlib import Path

import numpy as np

from xgb_numba.atomic_write import write_atomically
from xgb_numba.io import json_text, ubjson
from xgb_numba.io.checks import check_model
from xgb_numba.io.fields import MAX_BYTES, require
from xgb_numba.io.for_xgboost import copy_for_xgboost
from xgb_numba.io.read_model import read_model
from xgb_numba.io.write_model import write_model
from xgb_numba.model.model import Model

_JSON_START = re.compile(rb'\s*\{\s*"')


def encode(
    model: Model, format: str, *, warn: bool = True, reads_intercept_lists: bool = False
) -> bytearray:
    """The bytes of a "json" or "ubj" file. With `warn`, says what XGBoost would misread."""
    if format not in ("json", "ubj"):
        raise ValueError(f"The format must be 'json' or 'ubj', not {format!r}.")
    # A file that could not be loaded must not replace one that can.
    check_model(model)
    copy = copy_for_xgboost(model, reads_intercept_lists=reads_intercept_lists)
    contents = (json_text if format == "json" else ubjson).dumps(write_model(model, copy))
    _check_size(len(contents))
    # XGBoost refuses a file with derived columns, and so cannot misread it.
    if warn and copy.misreadings and model.derivation is None:
        reasons = " ".join(copy.misreadings)
        warnings.warn(
            f"XGBoost would misread this file. {reasons} xgb_numba loads it exactly.", stacklevel=3
        )
    return bytearray(contents)


def decode(data: bytes | bytearray | memoryview) -> Model:
    """The model in a file's bytes. Raises ValueError unless it is whole and consistent."""
    _check_size(memoryview(data).nbytes)
    contents = bytes(data)
    if _JSON_START.match(contents):
        document = json_text.loads(contents)
    elif contents.startswith(b"{"):
        document = ubjson.loads(contents)
    else:
        raise ValueError(
            "Not a model file in JSON or UBJSON. If it is in XGBoost's legacy binary format,"
            " load it in XGBoost 3.0 or earlier and save it under a name that ends in '.json'."
        )
    # The numbers are not yet known to be finite.
    with np.errstate(all="ignore"):
        model = read_model(document)
    check_model(model)
    return model


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """As JSON if the name ends in ".json", and otherwise as UBJSON."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".json", ".ubj"):
        warnings.warn(
            f"Saving {os.fspath(path)!r} as UBJSON. End the name in '.ubj' or '.json' to choose.",
            stacklevel=3,
        )
    write_atomically(path, encode(model, "json" if suffix == ".json" else "ubj"))


class NoModelFileError(FileNotFoundError, ValueError):
    """Programs written for XGBoost catch `XGBoostError` here, which is our `ValueError`."""


def load(path: str | os.PathLike[str]) -> Model:
    """The contents decide the encoding, whatever the name."""
    source = Path(path).expanduser()
    try:
        _check_size(source.stat().st_size)
    except FileNotFoundError as error:
        raise NoModelFileError(error.errno, error.strerror, error.filename) from None
    return decode(source.read_bytes())


def _check_size(n_bytes: int) -> None:
    require(n_bytes <= MAX_BYTES, f"it is larger than {MAX_BYTES} bytes")
