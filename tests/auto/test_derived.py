"""Models with derived columns: their arithmetic, files, pickles, SHAP values and ONNX graphs."""

import dataclasses
import json
import math
import pickle

import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.auto import cases
from xgb_numba import Booster, DMatrix, XGBAutoRegressor, XGBRegressor, train
from xgb_numba.io.derivation import check_derivation
from xgb_numba.model.derived import KEY_BASE, Derivation, Linear, Lookup, Pair


def naive_value(column, row):
    values = [np.float64(row[source]) for source in column.sources]
    if isinstance(column, Pair):
        a, b = values[0], values[1] * column.factor
        with np.errstate(all="ignore"):
            return {"sum": a + b, "product": a * b, "share": a / (a + b)}[column.operation]
    if isinstance(column, Linear):
        total = column.intercept
        for index, value in enumerate(values):
            clipped = min(max(value, column.lows[index]), column.highs[index])
            total += column.weights[index] * (column.fills[index] if math.isnan(value) else clipped)
        return total
    digits = [0 if math.isnan(code) else code + 1 for code in values]
    key = digits[0] if len(digits) == 1 else digits[0] * KEY_BASE + digits[1]
    return dict(zip(column.keys, column.values, strict=True)).get(key, column.default)


def test_the_shared_model_has_every_kind_of_column():
    columns = cases.regressor().get_booster().model.derivation.columns
    assert {type(column) for column in columns} == {Pair, Linear, Lookup}
    assert {len(column.sources) for column in columns if isinstance(column, Lookup)} == {1, 2}
    names = cases.regressor().report_.derived_columns
    assert {"width * depth", "mean y by shop", "mean y by day and shift"} <= set(names)


def test_columns_equal_their_naive_twins():
    inference = cases.regressor().get_booster().inference()
    table = inference.read(cases.awkward_rows())
    rows = table.inputs.block(0, table.n_rows).tolist()
    for row in rows:
        for column in inference.model.derivation.columns:
            row.append(naive_value(column, row))
    np.testing.assert_array_equal(table.block(0, table.n_rows), rows)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 59), min_size=1, max_size=40))
def test_a_prediction_does_not_depend_on_the_other_rows(chosen):
    model, X = cases.regressor(), cases.awkward_rows()
    np.testing.assert_array_equal(model.predict(X.iloc[chosen]), model.predict(X)[chosen])


def test_the_model_takes_the_users_columns_in_any_usual_form():
    model, X = cases.regressor(), cases.awkward_rows()
    expected, booster = model.predict(X), model.get_booster()
    assert model.feature_names_in_.tolist() == booster.feature_names == list(X)
    assert model.n_features_in_ == len(booster.feature_types) == 6
    np.testing.assert_array_equal(model.predict(X[X.columns[::-1]]), expected)
    np.testing.assert_array_equal(booster.predict(DMatrix(X)), expected)
    np.testing.assert_array_equal(model.predict(X.iloc[9].to_dict()), expected[9:10])
    assert model.predict(X.iloc[:0]).shape == (0,)


@pytest.mark.parametrize("suffix", [".json", ".ubj"])
def test_files_hold_all_of_it_and_xgboost_refuses_them(tmp_path, suffix):
    model, X, path = cases.regressor(), cases.awkward_rows(), tmp_path / f"model{suffix}"
    model.save_model(path)
    loaded, ordinary = XGBAutoRegressor(), XGBRegressor()
    loaded.load_model(path)
    ordinary.load_model(path)
    np.testing.assert_array_equal(ordinary.predict(X), model.predict(X))
    np.testing.assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
    assert loaded.report_ == model.report_
    with pytest.raises(xgboost.core.XGBoostError, match="xgb_numba_derived_columns"):
        xgboost.Booster(model_file=path)


def test_a_pickle_holds_all_of_it():
    model, X = cases.regressor(), cases.awkward_rows()
    loaded = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))


def test_a_file_without_its_derived_columns_is_refused():
    document = json.loads(cases.regressor().get_booster().save_raw("json"))
    document["learner"]["attributes"] = {}
    with pytest.raises(ValueError, match="lost the attributes"):
        Booster(model_file=json.dumps(document).encode())


@pytest.mark.parametrize(
    "column",
    [
        Pair((0, 99), "sum", 1.0),
        Pair((0, -1), "sum", 1.0),
        Pair((0,), "sum", 1.0),
        Pair((0, 1), "power", 1.0),
        Linear((0, 1), *np.ones((4, 1)), 0.0),
        Lookup((0,), np.ones(1), np.ones(1), 0.0),
        Lookup((3,), np.ones(0), np.ones(0), 0.0),
        Lookup((3,), np.array([2.0, 1.0]), np.ones(2), 0.0),
    ],
)
def test_malformed_columns_are_refused(column):
    model = cases.regressor().get_booster().model
    derivation = Derivation((*model.derivation.columns[:-1], column), True)
    with pytest.raises(ValueError, match="derived column"):
        check_derivation(derivation, model.schema)
    with pytest.raises(ValueError, match="derived column"):
        Booster(model_file=dataclasses.replace(model, derivation=derivation)).save_raw()


def test_shap_values_add_up_under_readable_names():
    pytest.importorskip("shap")
    model, X = cases.regressor(), cases.awkward_rows()
    explanation = model.explain(X)
    assert explanation.feature_names == [*X, *model.report_.derived_columns]
    np.testing.assert_allclose(
        explanation.values.sum(1) + explanation.base_values, model.predict(X)
    )
    assert "width * depth" in "".join(model.get_booster().get_dump())


def test_importances_credit_the_users_columns():
    importances = cases.regressor().feature_importances_
    assert importances.shape == (6,)
    assert importances.sum() == pytest.approx(1)
    assert importances.min() > 0
    derivation = Derivation((Pair((0, 1), "sum", 1.0), Pair((1, 2), "sum", 1.0)), True)
    assert derivation.credit_inputs(np.array([1.0, 0, 2, 4])).tolist() == [3, 4]


def test_an_array_stays_nameless_and_its_derived_columns_are_named():
    X, y = cases.numbers()
    model = XGBAutoRegressor(cv=2).fit(X, y)
    assert "f0 - f1" in model.report_.derived_columns
    assert not hasattr(model, "feature_names_in_")
    assert Booster(model_file=model.get_booster().save_raw()).feature_names is None


def test_a_derived_name_never_repeats_one_of_the_users():
    X, y = cases.frame(200)
    model = XGBAutoRegressor(cv=2).fit(X.rename(columns={"age": "mean y by shop"}), y)
    assert "mean y by shop (2)" in model.report_.derived_columns


@pytest.mark.parametrize("fitted", [cases.regressor, cases.classifier])
@pytest.mark.parametrize("portable", [False, True])
def test_onnx_predicts_the_same(fitted, portable):
    runtime = pytest.importorskip("onnxruntime")
    model, X = fitted(portable), cases.awkward_rows()
    session = runtime.InferenceSession(model.to_onnx().SerializeToString())
    X = X.fillna(dict.fromkeys(["shop", "day", "shift"], ""))
    inputs = {each.name: X[[each.name]].to_numpy() for each in session.get_inputs()}
    expected = getattr(model, "predict_proba", model.predict)(X)
    found = session.run(None, inputs)[-1].reshape(expected.shape)
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_what_needs_an_ordinary_forest_is_refused():
    model, (X, y) = cases.regressor(), cases.frame(50)
    booster = model.get_booster().copy()
    for action in (
        model.to_xgboost,
        model.to_shap,
        booster.to_xgboost,
        lambda: booster.update(DMatrix(X, y), 0),
        lambda: train({}, DMatrix(X, y), 1, xgb_model=booster),
        lambda: XGBRegressor().fit(X, y, xgb_model=model),
        lambda: setattr(booster, "feature_names", list("abcdef")),
    ):
        with pytest.raises(ValueError, match="has derived columns"):
            action()


def test_a_portable_model_predicts_the_same_in_xgboost(tmp_path):
    model, (X, _) = cases.regressor(portable=True), cases.frame(seed=2)
    assert model.get_booster().model.derivation is None
    model.save_model(tmp_path / "model.json")
    theirs = xgboost.XGBRegressor(enable_categorical=True)
    theirs.load_model(tmp_path / "model.json")
    X = X.astype(dict.fromkeys(["shop", "day", "shift"], "category"))
    np.testing.assert_allclose(theirs.predict(X), model.predict(X), atol=1e-4)
    np.testing.assert_allclose(model.to_xgboost().predict(X), model.predict(X), atol=1e-4)


def test_category_sets_send_rows_where_the_lookups_did():
    """Under interaction constraints the only derived columns are lookups, portable or not."""
    X, y = cases.frame(300)
    X["weekend"] = np.where(X.day == "thu", "yes", "no")  # Two categories are split as they are.
    groups = [list(X)]
    lookups, sets = (
        XGBAutoRegressor(portable=portable, interaction_constraints=groups, cv=2).fit(X, y)
        for portable in (False, True)
    )
    assert lookups.report_.derived_columns
    rows = cases.awkward_rows().assign(weekend=["yes", "no", None] * 20)
    np.testing.assert_array_equal(sets.predict(rows), lookups.predict(rows))
