"""A pickle restores what a model file does, and is checked as one is."""

import pickle
import pickletools
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.io.test_model_files import assert_same, in_xgboost
from tests.io.test_model_files_damaged import assert_refused_or_sound, fuzz, overwrite
from tests.random_models import random_model
from xgb_numba import Booster
from xgb_numba.io import decode, encode, pickles
from xgb_numba.model.nodes import NODE

STATE = pickles.pickled_state(random_model(n_splits=2, n_outputs=2))
PARTS = [name for name, part in STATE.items() if isinstance(part, bytes)]


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("n_rounds", [0, 3])
def test_a_pickle_restores_what_a_file_does(n_rounds, protocol):
    params = {"objective": lambda y, margin: (margin - y, 1), "max_depth": np.int64(3)}
    model = random_model(n_rounds=n_rounds, n_outputs=2, params=params)
    model = replace(model, missing=-9.0, absent_is_missing=True, attributes={"\b": "é\ud800"})
    found = pickle.loads(pickle.dumps(Booster(model_file=model), protocol)).model
    assert_same(found, decode(encode(model, "ubj", warn=False)))
    assert found.forest.nodes.flags.aligned


def test_a_pickle_also_keeps_what_json_cannot_hold():
    params = {"n_jobs": 2, "eval_metric": [np.mean], "random_state": np.random.RandomState(3)}
    model = replace(random_model(params=params), classes=np.array([Decimal(1), Decimal(2)]))
    found = pickle.loads(pickle.dumps(Booster(model_file=model))).model
    assert (found.params["n_jobs"], found.params["eval_metric"]) == (2, [np.mean])
    assert found.params["random_state"].random() == np.random.RandomState(3).random()
    assert repr(found.classes) == repr(model.classes)
    with pytest.raises(ValueError, match="class labels"):
        encode(model, "ubj")


def test_a_booster_with_no_model_keeps_its_parameters():
    booster = pickle.loads(pickle.dumps(Booster({"max_depth": 2})))
    booster.load_model(random_model())
    assert booster.params["max_depth"] == 2


def test_skops_round_trips():
    skops = pytest.importorskip("skops.io")
    model = random_model()
    stored = skops.dumps(Booster(model_file=model))
    assert_same(skops.loads(stored, trusted=["xgb_numba.booster.booster.Booster"]).model, model)


def test_a_pickle_names_no_class_but_the_booster():
    steps = pickletools.genops(pickle.dumps(Booster(model_file=random_model()), 3))
    named = [argument for step, argument, _ in steps if step.name == "GLOBAL"]
    assert named == ["xgb_numba.booster.booster Booster"]


def test_padding_is_left_out():
    model = random_model(n_splits=2, n_outputs=2)
    padded = np.frombuffer(bytearray(model.forest.nodes.tobytes()), NODE)
    padded.view(np.uint8).reshape(-1, NODE.itemsize)[:, 65:] = 255
    assert (
        pickles.pickled_state(replace(model, forest=replace(model.forest, nodes=padded))) == STATE
    )


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"version": 4}, "pickle has format version 4.*Upgrade"),
        ({"n_features": 5}, "damaged"),
        ({"nodes": STATE["nodes"][:-1] + b"\1"}, "damaged"),
        ({"sets": None}, "wrong type"),
    ],
)
def test_a_pickle_from_the_future_or_damaged(change, reason):
    with pytest.raises(ValueError, match=reason):
        pickles.unpickled_model(STATE | change)


@fuzz
@given(st.sampled_from(PARTS), st.sampled_from([0, 0, 0, 1, 8, 72]), st.data())
def test_any_change_under_a_matching_digest(name, n_cut, data):
    parts = {part: STATE[part] for part in PARTS}
    parts[name] = parts[name][:-n_cut] if n_cut else overwrite(parts[name], data)
    state = STATE | parts | {"digest": pickles._digest(parts, STATE["n_features"])}
    assert_refused_or_sound(state, pickles.unpickled_model)


def test_the_state_of_a_pickle_of_xgboosts_loads():
    theirs = in_xgboost(model := random_model(), "ubj")
    booster = Booster.__new__(Booster)
    booster.__setstate__(theirs.__getstate__())
    assert_same(booster.model, model)
