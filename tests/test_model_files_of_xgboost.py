"""Models that XGBoost wrote predict what they always did."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.naive_predict import naive_margins
from xgb_numba.booster.files import decode

ARCHIVES = sorted(Path(__file__).with_name("models").glob("xgboost-*.zip"))


@pytest.mark.parametrize("encoding", ["json", "ubj"])
@pytest.mark.parametrize("path", ARCHIVES, ids=lambda path: path.stem)
def test_stored_models_of_each_version(path, encoding):
    with zipfile.ZipFile(path) as archive:
        expected = json.loads(archive.read("expected"))
        for name, margins in expected["margins"].items():
            model = decode(archive.read(f"{name}.{encoding}"))
            found = naive_margins(model, expected["X"]).squeeze()
            np.testing.assert_allclose(found, margins, rtol=1e-5, atol=1e-6, err_msg=name)
            assert model.forest.n_rounds == 3
            assert model.absent_is_missing
