"""Model files: XGBoost's JSON and UBJSON. `docs/model-files.md` describes the format."""

import json
import os
import re
from pathlib import Path

import numpy as np

from xgb_numba.booster.files import ubjson
from xgb_numba.booster.files.checks import check_model
from xgb_numba.booster.files.fields import MAX_BYTES, require
from xgb_numba.booster.files.read_model import read_model
from xgb_numba.booster.model import Model


def decode(data: bytes | bytearray | memoryview) -> Model:
    """The model in a file's bytes. Raises ValueError unless it is whole and consistent."""
    view = memoryview(data)
    require(view.nbytes <= MAX_BYTES, f"it is larger than {MAX_BYTES} bytes")
    contents = data if isinstance(data, bytes) else view.tobytes()
    document = json.loads(contents) if re.match(rb'\s*\{\s*"', contents) else ubjson.loads(contents)
    with np.errstate(all="ignore"):
        model = read_model(document)
        check_model(model)
    return model


def load(path: str | os.PathLike[str]) -> Model:
    return decode(Path(path).expanduser().read_bytes())
