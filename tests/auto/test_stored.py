"""A stored model with derived columns and intervals must always load. Never regenerate it."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from xgb_numba import XGBAutoRegressor

MODELS = Path(__file__).parent.with_name("models")


@pytest.mark.parametrize("suffix", ["ubj", "pkl"])
def test_each_holds_the_same_model(suffix):
    path, model = MODELS / f"format-3-auto.{suffix}", XGBAutoRegressor()
    if suffix == "pkl":
        model = pickle.loads(path.read_bytes())
    else:
        model.load_model(path)
    expected = json.loads((MODELS / "format-3-auto-expected.json").read_text())
    X = pd.DataFrame(expected["X"])
    assert model.predict(X).tolist() == expected["predictions"]
    assert model.report_.derived_columns == expected["derived_columns"]
    # The widths go through exp and a power, whose last bit varies between machines.
    np.testing.assert_allclose(model.predict_interval(X), expected["intervals"], rtol=1e-12)
