"""Files and pickles of each format version must always load. Never regenerate them."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.predict.naive_predict import naive_margins
from xgb_numba import XGBClassifier, XGBRegressor
from xgb_numba.io import load

MODELS = Path(__file__).parent.with_name("models")


def stored_model(name):
    if not name.endswith(".pkl"):
        return load(MODELS / name)
    found = pickle.loads((MODELS / name).read_bytes())
    if isinstance(found, XGBRegressor):
        assert (found.max_depth, found.missing, found.n_jobs) == (4, -999, 1)
        return found.get_booster().model
    assert found.model.params.pop("n_jobs") == 1
    return found.model


KINDS = (".json", ".ubj", "-booster.pkl", "-estimator.pkl")


@pytest.mark.parametrize("name", [version + kind for version in "123" for kind in KINDS])
def test_each_holds_the_same_model(name):
    model = stored_model(f"format-{name}")
    exact = load(MODELS / "format-1.ubj").forest.nodes
    assert model.forest.nodes.tobytes() == exact.tobytes()
    expected = json.loads((MODELS / "format-1-expected.json").read_text())
    assert naive_margins(model, expected["X"]).tolist() == expected["margins"]
    assert (model.missing, model.absent_is_missing) == (-999, False)
    assert model.attributes == {"best_iteration": "1", "best_score": "0.25"}
    assert model.schema.kinds == ("float", "category", "category", "instant")
    assert model.schema.names == ("a[0]<1", "wörd", "number", "when")
    assert model.schema.labels == {1: ("z", "é", "a", "中文", "ab"), 2: tuple(range(200, -10, -3))}
    assert model.schema.time_zones == {3: "Asia/Tokyo"}
    np.testing.assert_equal(
        model.params,
        {
            "objective": "reg:quantileerror",
            "quantile_alpha": np.array([0.1, 0.9]),
            "max_depth": np.int64(4),
            "monotone_constraints": {"when": 1},
            "interaction_constraints": ((0, 1), (2, 3)),
        },
    )


@pytest.mark.parametrize("suffix", ["json", "ubj", "pkl"])
def test_each_holds_the_same_classifier(suffix):
    path, model = MODELS / f"format-3-classifier.{suffix}", XGBClassifier()
    if suffix == "pkl":
        model = pickle.loads(path.read_bytes())
    else:
        model.load_model(path)
    expected = json.loads((MODELS / "format-3-classifier-expected.json").read_text())
    X = pd.DataFrame(expected["X"])
    assert model.predict(X, output_margin=True).tolist() == expected["margins"]
    assert model.predict(X).tolist() == expected["labels"]
    assert (model.classes_.tolist(), model.max_depth) == (["cat", "dog", "中文"], 3)
    assert model.get_booster().model.schema.ordered == {2}
