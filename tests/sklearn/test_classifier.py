"""`XGBClassifier` and `XGBRFClassifier`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.metrics import get_scorer, log_loss, roc_auc_score
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import check_estimator

from tests.regression_cases import xgboost_3_4
from xgb_numba import DMatrix, XGBClassifier, XGBRegressor, XGBRFClassifier, cv, train

rng = np.random.default_rng(0)
X = rng.integers(8, size=(900, 4)).astype(float)
SCORE = X[:, 0] - X[:, 1] + 2 * rng.normal(size=len(X))
TWO, THREE = (SCORE > 2).astype(int), np.digitize(SCORE, [-1, 3])
SEVERAL = np.c_[SCORE > 0, X[:, 2] + SCORE > 5, X[:, 3] > 3].astype(int)
WEIGHTS = rng.integers(1, 4, len(X)).astype(float)


def fit(y, fit_options=None, **params):
    model = XGBClassifier(**{"n_estimators": 5, "max_depth": 3} | params)
    return model.fit(X, y, **fit_options or {})


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "model",
    # Sampled rows would not make a weight of 2 the same as a row that is repeated.
    [XGBClassifier(n_estimators=10), XGBRFClassifier(n_estimators=3, subsample=1)],
)
def test_scikit_learns_checks(model):
    unpassed = {r["check_name"] for r in check_estimator(model) if r["status"] != "passed"}
    assert unpassed <= {"check_array_api_input"}  # which scikit-learn skips unless asked


@pytest.mark.parametrize(
    ("y", "params"),
    [
        (TWO, {}),
        (TWO, {"scale_pos_weight": 3, "base_score": 0.5}),
        (TWO, {"objective": "binary:hinge"}),
        (TWO, {"objective": "multi:softprob", "num_class": 2}),
        (THREE, {}),
        (THREE, {"objective": "multi:softmax"}),
        (SEVERAL, {}),
    ],
)
def test_training_probabilities_are_xgboosts(y, params):
    params = {"n_estimators": 10, "max_depth": 3, "n_jobs": 1} | params
    ours = XGBClassifier(**params).fit(X, y, sample_weight=WEIGHTS)
    theirs = xgboost_3_4().XGBClassifier(**params).fit(X, y, sample_weight=WEIGHTS)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    ("y", "objective"),
    [
        *((TWO, name) for name in ("binary:logistic", "binary:logitraw", "reg:logistic")),
        *((y, name) for y in (TWO, THREE) for name in ("multi:softprob", "multi:softmax")),
    ],
)
def test_classes_probabilities_and_margins_agree(y, objective):
    model = fit(y, objective=objective)
    probabilities, margins = model.predict_proba(X), model.decision_function(X)
    assert_array_equal(model.predict(X), probabilities.argmax(axis=1))
    if y is TWO:
        assert_allclose(probabilities, np.c_[expit(-margins), expit(margins)])
    else:
        assert_allclose(probabilities, softmax(margins, axis=1))
    assert_array_equal([model.predict_proba([row])[0] for row in X[:50]], probabilities[:50])
    assert model.predict_proba(X[:0]).shape == (0, model.n_classes_)


LABELS = {
    "text": np.array(["ant", "bee", "cat"])[THREE],
    "list": [["ant", "bee", "cat"][code] for code in THREE],
    "flags": TWO.astype(bool),
    "signs": 2 * TWO - 1,
    "gaps": np.array([3.0, 10.0, 2.0**40])[THREE],
    "category": pd.Series(pd.Categorical.from_codes(THREE, ["a", "b", "c", "unused"])),
    "column": pd.DataFrame({"kind": np.array(["no", "yes"])[TWO]}),
}


@pytest.mark.parametrize("name", LABELS)
def test_any_labels_survive_files_and_pickles(name, tmp_path):
    y = LABELS[name]
    classes, codes = np.unique(np.ravel(y), return_inverse=True)
    model = fit(y, {"eval_set": [(X, y)], "verbose": False})
    expected = classes[fit(codes).predict(X)]
    copies = [model, pickle.loads(pickle.dumps(model))]
    for path in tmp_path / "model.json", tmp_path / "model.ubj":
        model.save_model(path)
        copies.append(XGBClassifier())
        copies[-1].load_model(path)
    for each in copies:
        assert each.classes_.tolist() == classes.tolist()
        assert each.predict(X).tolist() == expected.tolist()
        assert each.predict(X).dtype == model.classes_.dtype


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.lists(st.text(max_size=3), min_size=3, max_size=3, unique=True))
def test_renaming_the_classes_only_reorders_the_probabilities(names):
    renamed = fit([names[code] for code in THREE], n_estimators=2)
    columns = [renamed.classes_.tolist().index(name) for name in names]
    expected = fit(THREE, n_estimators=2).predict_proba(X)
    assert_allclose(renamed.predict_proba(X)[:, columns], expected, atol=1e-9)


def test_several_labels_are_each_a_model_of_two_classes():
    model = fit(SEVERAL)
    alone = np.column_stack([fit(y).predict_proba(X)[:, 1] for y in SEVERAL.T])
    assert_allclose(model.predict_proba(X), alone)
    assert_array_equal(model.predict(X), alone > 0.5)
    assert get_scorer("roc_auc")(model, X, SEVERAL) == roc_auc_score(SEVERAL, alone)


def logistic(y, margins):
    p = expit(margins)
    return p - y, p * (1 - p)


def cross_entropy(y, margins):
    p = softmax(margins, axis=1)
    return p - np.eye(p.shape[1])[y.astype(int)], 2 * p * (1 - p)


@pytest.mark.parametrize(
    ("y", "function", "built_in"),
    [
        (TWO, logistic, {}),
        (SEVERAL, logistic, {}),
        (LABELS["text"], cross_entropy, {}),
        (TWO, cross_entropy, {"objective": "multi:softprob", "num_class": 2}),
    ],
)
def test_a_custom_objective_gives_probabilities(y, function, built_in):
    model = fit(y, **built_in | {"objective": function})
    expected = fit(y, base_score=0.5, **built_in).predict_proba(X)
    assert_allclose(model.predict_proba(X), expected, atol=1e-6)
    twin = clone(model)
    twin.load_model(model.get_booster().save_raw())
    assert twin.objective is function
    assert_array_equal(twin.predict_proba(X), model.predict_proba(X))


def test_a_metric_function_gets_codes_and_probabilities():
    y = LABELS["text"]
    model = fit(y, {"eval_set": [(X, y)], "verbose": False}, eval_metric=log_loss)
    scores = model.evals_result()["validation_0"]
    assert_allclose(scores["log_loss"], scores["mlogloss"])


def test_a_metric_that_is_never_evaluated_need_not_suit():
    assert_array_equal(fit(TWO, eval_metric="mlogloss").predict(X), fit(TWO).predict(X))


@pytest.mark.parametrize("y", [LABELS["text"], LABELS["flags"], SEVERAL])
def test_two_fits_equal_one(y):
    second = fit(y, {"xgb_model": fit(y).get_booster().save_raw()})
    assert_array_equal(second.predict_proba(X), fit(y, n_estimators=10).predict_proba(X))
    assert_array_equal(second.classes_, fit(y).classes_)


def test_a_later_batch_may_lack_classes_but_not_add_one():
    y = LABELS["text"]
    first, rows = fit(y), y == "cat"
    second = XGBClassifier(n_estimators=2).fit(X[rows], y[rows], xgb_model=first)
    assert second.classes_.tolist() == ["ant", "bee", "cat"]
    assert second.predict_proba(X)[:, 2].mean() > first.predict_proba(X)[:, 2].mean()
    with pytest.raises(ValueError, match="'dog'"):
        fit(np.where(rows, "dog", y), {"xgb_model": first})


def test_num_class_makes_room_for_classes_that_come_later():
    first = fit(TWO, num_class=3)
    assert first.predict_proba(X)[:, 2].max() < 0.01
    assert fit(THREE, {"xgb_model": first}).classes_.tolist() == [0, 1, 2]


def test_a_loaded_classifier_can_be_fitted_on_other_classes():
    model = XGBClassifier()
    model.load_model(fit(THREE).get_booster().save_raw())
    assert model.fit(X, TWO).predict_proba(X).shape == (len(X), 2)


def test_a_booster_from_train_has_numbered_classes():
    booster = train({"objective": "multi:softprob", "num_class": 3}, DMatrix(X, THREE), 3)
    model = XGBClassifier()
    model.load_model(booster.save_raw())
    assert_array_equal(model.predict_proba(X), booster.predict(X))
    assert model.classes_.tolist() == [0, 1, 2]


@pytest.mark.parametrize("objective", [None, "binary:logistic", "reg:logistic"])
def test_train_takes_a_fitted_classifiers_parameters(objective):
    model = fit(THREE, objective=objective)
    booster = train(model.get_xgb_params(), DMatrix(X, THREE), 5)
    assert_array_equal(booster.predict(X), model.predict_proba(X))


def test_a_regressor_and_a_classifier_refuse_each_others_models():
    regressor = XGBRegressor(n_estimators=1).fit(X, SCORE)
    for model, other in (XGBClassifier(), regressor), (XGBRegressor(), fit(TWO)):
        with pytest.raises(TypeError, match="classifier"):
            model.load_model(other.get_booster().save_raw())
        with pytest.raises(TypeError, match="classifier"):
            model.fit(X, TWO, xgb_model=other)


@pytest.mark.parametrize("class_weight", ["balanced", {"ant": 4, "cat": 0.5}])
def test_class_weights_are_sample_weights(class_weight):
    y = LABELS["text"]
    weighted = fit(y, {"sample_weight": compute_sample_weight(class_weight, y)})
    model = fit(y, class_weight=class_weight)
    assert_allclose(model.predict_proba(X), weighted.predict_proba(X), atol=1e-9)
    loaded = XGBClassifier()
    loaded.load_model(model.get_booster().save_raw())
    assert loaded.class_weight == class_weight


def test_balanced_classes_count_the_rows_weights():
    model = fit(THREE, {"sample_weight": 1 + 9 * TWO}, class_weight="balanced", n_estimators=0)
    assert_allclose(model.predict_proba(X[:1]), [[1 / 3] * 3])


def test_a_hold_out_has_each_classs_share():
    y, held = np.repeat(["common", "lone", "rare"], [879, 1, 20]), []

    def count(codes, probabilities):
        held.append(np.bincount(codes.astype(int)).tolist())
        return 0.0

    for seed in range(3):
        fit(y, n_estimators=1, validation_fraction=0.1, eval_metric=count, random_state=seed)
    assert held == [[88, 0, 2]] * 3


def test_stratified_cv_is_xgboosts():
    params = {"objective": "multi:softprob", "num_class": 3, "max_depth": 2, "nthread": 1}
    xgboost = xgboost_3_4()
    theirs = xgboost.cv(params, xgboost.DMatrix(X, THREE), 3, stratified=True)
    ours = cv(params, DMatrix(X, THREE), 3, stratified=True)
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-4)


def test_a_forest_is_one_round_with_trees_for_each_class():
    forest = clone(XGBRFClassifier(n_estimators=4, class_weight="balanced")).fit(X, LABELS["text"])
    assert forest.apply(X).shape == (len(X), 12)
    assert forest.score(X, LABELS["text"]) > 0.7
    assert repr(forest) == "XGBRFClassifier(class_weight='balanced', n_estimators=4)"


def test_to_xgboost_gives_its_classifier():
    model = fit(THREE)
    theirs = model.to_xgboost()
    assert type(theirs) is xgboost_3_4().XGBClassifier
    assert_allclose(theirs.predict_proba(X), model.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize(
    ("y", "fit_options", "params", "message"),
    [
        (SCORE, {}, {}, "continuous"),
        (["a"] * len(X), {}, {}, "only one class, 'a'"),
        (TWO[1:], {}, {}, "899 rows, but X has 900"),
        (1, {}, {}, "dimensions"),
        (TWO, {"eval_set": [(X, THREE)]}, {}, r"eval_set\[0\].*training rows lack: 2"),
        (THREE, {}, {"objective": "binary:hinge"}, "for two classes, but y has 3"),
        (TWO, {}, {"objective": "reg:gamma"}, "cannot use objective='reg:gamma'"),
        (THREE, {}, {"num_class": 2}, "num_class is 2, but y has 3"),
        (SEVERAL, {}, {"objective": "multi:softprob"}, "one column"),
        (SEVERAL, {}, {"class_weight": "balanced"}, "one column"),
        (TWO, {}, {"class_weight": "even"}, "'balanced' or a dict"),
        (TWO, {}, {"class_weight": {"1": 2}}, "class_weight names '1'"),
        (TWO, {}, {"class_weight": {1: -2}}, r"class_weight\[1\] must be"),
    ],
)
def test_refusals(y, fit_options, params, message):
    with pytest.raises(ValueError, match=message):
        fit(y, fit_options, **params)


def test_a_regressor_refuses_class_weight():
    with pytest.raises(ValueError, match="Only a classifier"):
        XGBRegressor(class_weight="balanced").fit(X, TWO)


def test_whole_numbers_that_seldom_repeat_are_probably_amounts():
    with pytest.warns(UserWarning, match="900 classes in 900 rows"):
        fit(np.arange(len(X)), n_estimators=0)
