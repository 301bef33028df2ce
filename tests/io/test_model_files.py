"""Our own files: exact for us, and readable by XGBoost and treelite."""

import json
import os
import warnings
from dataclasses import replace

import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import regression_cases
from tests.predict.naive_predict import naive_margins
from tests.random_models import SCHEMA, random_model, random_rows
from xgb_numba.io import decode, encode, load, save
from xgb_numba.model.nodes import NODE
from xgb_numba.objectives import objective_of
from xgb_numba.tables.schema import Schema

NUMERIC = Schema(("float",) * 3)
CODES = replace(SCHEMA, names=None, labels={})
ALPHAS = {"quantile_alpha": np.array([0.1, 0.9]), "expectile_alpha": (0.1, 0.9)}

both_encodings = pytest.mark.parametrize("encoding", ["json", "ubj"])
quickly = settings(derandomize=True, deadline=None, max_examples=40)


def assert_same(found, model):
    for name in NODE.names:
        assert found.forest.nodes[name].tobytes() == model.forest.nodes[name].tobytes(), name
    for name in ("sets", "starts", "set_starts", "outputs", "round_starts"):
        arrays = getattr(found.forest, name), getattr(model.forest, name)
        np.testing.assert_array_equal(*arrays, strict=True)
    assert found.intercept.tobytes() == model.intercept.tobytes()
    assert found.attributes == model.attributes
    # Unlike ==, repr tells 1 from 1.0 and True, and finds NaN equal to itself.
    flags = "fitted_on_sparse", "fitted_with_missing"
    for name in ("schema", "params", "missing", "absent_is_missing", "classes", *flags):
        assert repr(getattr(found, name)) == repr(getattr(model, name))


def with_nodes(model, **fields):
    nodes = model.forest.nodes.copy()
    for name, values in fields.items():
        nodes[name] = values
    return replace(model, forest=replace(model.forest, nodes=nodes))


def in_xgboost(model, encoding):
    return xgboost.Booster({"nthread": 1}, model_file=bytearray(encode(model, encoding)))


def predictions(model, X):
    return (
        objective_of(model.params["objective"])
        .link.to_prediction(naive_margins(model, X))
        .squeeze()
    )


def assert_close(found, expected):
    np.testing.assert_allclose(np.squeeze(found), expected, rtol=1e-5, atol=1e-5)


@both_encodings
@pytest.mark.parametrize(("n_rounds", "n_splits"), [(0, 0), (2, 0), (4, 30)])
def test_trees_round_trip(encoding, n_rounds, n_splits):
    model = random_model(n_rounds=n_rounds, n_splits=n_splits, n_outputs=2)
    assert_same(decode(memoryview(encode(model, encoding, warn=False))), model)


@both_encodings
def test_row_20_missing_and_parameters_are_restored(encoding):
    params = {
        "max_depth": np.int64(3),
        "learning_rate": np.float32(0.1),
        "gamma": float("inf"),
        "base_score": [0.1, float("nan")],
        "monotone_constraints": {"wörd": 1, 0: -1},
        "interaction_constraints": ((0, 1), ["a"]),
        "feature_weights": np.array([1, 2.5, 3, 4], np.float32),
        "max_delta_step": None,
        "feature_types": {"c"},
        "enable_categorical": True,
    }
    model = replace(random_model(params=params), missing=-999.0, absent_is_missing=True)
    model = replace(model, fitted_with_missing=True)
    unsaved = {"n_jobs": 4, "callbacks": [print], "random_state": np.random.default_rng(0)}
    assert_same(decode(encode(replace(model, params=model.params | unsaved), encoding)), model)


@both_encodings
def test_names_from_a_numpy_array(encoding):
    names = tuple(np.array([f"name {index}" for index in range(9)]))
    model = random_model(schema=Schema(("float",) * 9, names))
    assert decode(encode(model, encoding)).schema.names == names


def test_a_custom_objective_is_stored_as_squared_error():
    model = random_model(params={"objective": lambda y, margin: (margin - y, 1)})
    assert decode(encode(model, "ubj")).params == {"objective": "reg:squarederror"}


ANY_TEXT = st.text(
    st.characters(exclude_categories=()) | st.sampled_from('\\u"\b\ud800'), max_size=6
)
LABELS = ANY_TEXT | st.integers() | st.floats(allow_nan=False) | st.booleans()


@both_encodings
@quickly
@given(
    names=st.lists(ANY_TEXT, min_size=6, max_size=6, unique=True),
    labels=st.lists(LABELS, max_size=4, unique=True) | st.lists(ANY_TEXT, unique=True),
    attributes=st.dictionaries(ANY_TEXT, ANY_TEXT, max_size=3),
)
def test_any_schema_and_attributes_round_trip(encoding, names, labels, attributes):
    kinds = ("float", "int", "bool", "instant", "duration", "category")
    zones, blank = {3: "Asia/Tokyo"}, frozenset({1})
    schema = Schema(kinds, tuple(names), {5: len(labels)}, {5: tuple(labels)}, zones, blank)
    schema = replace(schema, ordered=frozenset({5}), zoneless=frozenset({3}))
    model = replace(random_model(schema=schema, n_rounds=1), attributes=attributes)
    assert_same(decode(encode(model, encoding)), model)
    assert in_xgboost(model, encoding).num_boosted_rounds() == 1


@both_encodings
@quickly
@given(st.floats(allow_nan=False, allow_infinity=False) | st.just(7.038531e-26))
def test_any_finite_number_round_trips(encoding, number):
    model = with_nodes(random_model(n_rounds=1), value=number, gain=number, cover=number)
    model = replace(model, intercept=np.array([number]))
    assert_same(decode(encode(model, encoding, warn=False)), model)


@both_encodings
def test_the_float32_that_float64_parsing_misreads_round_trips(encoding):
    model = with_nodes(random_model(), value=np.uint32(0x15AE43FD).view(np.float32))
    assert_same(decode(encode(model, encoding)), model)


@both_encodings
def test_xgboost_reads_gains_beyond_float32(encoding):
    model = with_nodes(random_model(schema=NUMERIC), gain=1e43, cover=1e40)
    X = random_rows(NUMERIC)
    assert_close(in_xgboost(model, encoding).inplace_predict(X), predictions(model, X))


def test_saving_names_the_column_that_float32_cannot_split():
    model = random_model()
    nodes = model.forest.nodes
    model = with_nodes(model, threshold32=np.where(nodes["feature"] == 0, np.nan, 1))
    with pytest.warns(UserWarning, match=r"splits in 'a\[0\]<1'\."):
        document = json.loads(encode(model, "json"))
    trees = document["learner"]["gradient_booster"]["model"]["trees"]
    written = np.concatenate([tree["split_conditions"] for tree in trees], dtype=np.float32)
    inexact = nodes["feature"] == 0
    assert (written[inexact] == nodes["threshold"][inexact].astype(np.float32)).all()
    with warnings.catch_warnings(action="error"):
        assert_same(decode(encode(model, "ubj", warn=False)), model)


def test_saving_warns_of_leaves_beyond_float32():
    with pytest.warns(UserWarning, match="cannot hold the model's value 1e"):
        encode(with_nodes(random_model(), value=1e40), "ubj")


@both_encodings
@pytest.mark.parametrize(
    "objective", sorted({params["objective"] for params in regression_cases.OBJECTIVES.values()})
)
def test_xgboost_and_treelite_predict_the_same(encoding, objective):
    model = random_model(schema=CODES, n_outputs=2, params={"objective": objective} | ALPHAS)
    model = replace(model, intercept=np.array([0.6, -0.3]))
    X = random_rows(CODES)
    booster = in_xgboost(model, encoding)
    # XGBoost sorts quantiles from 3.4, and treelite does not.
    order = np.sort if objective == "reg:quantileerror" else np.asarray
    assert_close(order(booster.inplace_predict(X)), predictions(model, X))
    if objective != "reg:expectileerror":
        treelite = pytest.importorskip("treelite")
        data = encode(model, encoding)
        if encoding == "json":
            loaded = treelite.frontend.from_xgboost_json(data.decode())
        else:
            loaded = treelite.frontend.from_xgboost_ubjson(data)
        found = treelite.gtil.predict(loaded, X.astype(np.float32), nthread=1).squeeze()
        assert_close(order(found), predictions(model, X))


@both_encodings
def test_xgboost_predicts_the_same_on_a_frame(encoding, tmp_path):
    pd = pytest.importorskip("pandas")
    model, X = random_model(n_splits=20), random_rows(SCHEMA)
    frame = pd.DataFrame(X, columns=SCHEMA.names)
    for feature, labels in SCHEMA.labels.items():
        column = pd.Categorical.from_codes(np.nan_to_num(X[:, feature], nan=-1).astype(int), labels)
        frame[SCHEMA.names[feature]] = column.reorder_categories(sorted(labels))
    save(model, tmp_path / f"model.{encoding}")
    regressor = xgboost.XGBRegressor(n_jobs=1)
    regressor.load_model(tmp_path / f"model.{encoding}")
    assert_close(regressor.predict(frame), predictions(model, X))
    assert_close(regressor.predict(X), predictions(model, X))


@both_encodings
def test_a_file_that_xgboost_only_saved_again_is_still_exact(encoding):
    model = replace(random_model(n_outputs=2), missing=-999.0)
    booster = in_xgboost(model, encoding)
    booster.set_attr(note="seen")
    assert_same(decode(booster.save_raw(encoding)), replace(model, attributes={"note": "seen"}))


@both_encodings
@pytest.mark.filterwarnings("error")
def test_a_file_that_xgboost_trained_further_keeps_missing_and_its_columns(encoding):
    kinds, labels = ("instant", "category", "float"), {1: (0.5, 1.5, 2.5)}
    schema = Schema(kinds, ("when", "size\b", "x"), {1: 3}, labels, {0: "Asia/Tokyo"})
    saved = random_model(schema=schema, params={"max_depth": 2})
    saved = replace(saved, missing=-999.0, attributes={"best_iteration": "1", "best_score": "2"})
    start, X = in_xgboost(saved, encoding), random_rows(schema)
    columns = {"feature_names": start.feature_names, "feature_types": start.feature_types}
    matrix = xgboost.DMatrix(X, np.arange(len(X)), nthread=1, enable_categorical=True, **columns)
    booster = xgboost.train({"nthread": 1}, matrix, 2, xgb_model=start)
    model = decode(booster.save_raw(encoding))
    assert (model.forest.n_rounds, model.absent_is_missing, model.attributes) == (5, True, {})
    assert (model.schema, model.missing, model.params["max_depth"]) == (schema, -999, 2)
    assert_close(booster.predict(matrix), predictions(model, X))


def test_a_file_whose_trees_xgboost_changed_loads_with_a_warning():
    sliced = in_xgboost(replace(random_model(schema=NUMERIC), missing=-999.0), "ubj")[1:]
    with pytest.warns(UserWarning, match="do not match the checksum"):
        model = decode(sliced.save_raw())
    assert (model.forest.n_rounds, model.missing) == (2, -999)


def test_an_edited_file_loads_only_without_our_attributes():
    document = json.loads(encode(random_model(schema=NUMERIC, n_rounds=1, n_splits=0), "json"))
    assert decode(json.dumps(document, indent=2).encode()).forest.n_trees == 1
    document["learner"]["gradient_booster"]["model"]["trees"][0]["split_conditions"] = [8.0]
    with pytest.raises(ValueError, match=r"checksum.*delete the attributes"):
        decode(json.dumps(document).encode())
    document["learner"]["attributes"] = {}
    assert decode(json.dumps(document).encode()).forest.nodes["value"] == [8]


@both_encodings
@pytest.mark.parametrize(
    "classes",
    [
        np.array(["no", "yes é"]),
        np.array(["no", "yes"], object),
        np.array([False, True]),
        np.array([3, 2**64 - 1], np.uint64),
        np.array([-1, 1], np.int8),
        np.array([0.1, 2.0], np.float32),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]"),
    ],
    ids=lambda classes: classes.dtype.name,
)
def test_class_labels_keep_their_type(encoding, classes):
    model = replace(random_model(), classes=classes)
    assert_same(decode(encode(model, encoding)), model)


def test_a_series_among_the_parameters_is_restored():
    pd = pytest.importorskip("pandas")
    model = random_model(params={"monotone_constraints": pd.Series({"number": -1})})
    assert_same(decode(encode(model, "ubj")), model)


def test_the_suffix_chooses_the_encoding(tmp_path):
    model = random_model()
    save(model, tmp_path / "a.JSON")
    with pytest.warns(UserWarning, match="as UBJSON"):
        save(model, str(tmp_path / "a.model"))
    assert (tmp_path / "a.JSON").read_bytes() == encode(model, "json")
    assert (tmp_path / "a.model").read_bytes() == encode(model, "ubj")
    assert_same(load(tmp_path / "a.model"), model)
    with pytest.raises(ValueError, match="'json' or 'ubj'"):
        encode(model, "deprecated")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    path, model = tmp_path / "model.ubj", random_model()
    save(model, path)
    with pytest.raises(ValueError, match="reserved"):
        save(replace(model, attributes={"xgb_numba_version": "7"}), path)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        save(random_model(seed=1), path)
    assert list(tmp_path.iterdir()) == [path]
    assert_same(load(path), model)
