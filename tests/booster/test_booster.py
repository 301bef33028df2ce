"""The methods of a trained `Booster`."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import xgb_numba
from tests.regression_cases import problem, weights, xgboost_3_4
from xgb_numba import Booster, DMatrix, XGBRegressor, interpret, train
from xgb_numba.core import XGBoostError
from xgb_numba.predict.predictor import Predictor

X, y = problem()


@pytest.fixture
def booster():
    return train({"max_depth": 3}, DMatrix(X, y), 6)


@pytest.mark.parametrize("strict_shape", [False, True])
@pytest.mark.parametrize("labels", [y, np.c_[y, y**2]], ids=["one output", "two"])
@pytest.mark.parametrize(
    "kind", ["training", "output_margin", "pred_leaf", "pred_contribs", "pred_interactions"]
)
def test_each_kind_of_prediction_is_xgboosts(kind, labels, strict_shape):
    params = {"objective": "reg:tweedie", "max_depth": 2, "num_parallel_tree": 2, "nthread": 1}
    results = []
    for library in (xgb_numba, xgboost_3_4()):
        trained = library.train(params, library.DMatrix(X, labels), 3)
        data = library.DMatrix(X[:9], base_margin=labels[:9])
        results.append(trained.predict(data, strict_shape=strict_shape, **{kind: True}))
    assert results[0].shape == results[1].shape
    np.testing.assert_allclose(*results, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("labels", [y, np.c_[y, y**2]], ids=["one output", "two"])
def test_approximate_contributions_are_xgboosts(labels):
    xgboost = xgboost_3_4()
    rows = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    theirs = xgboost.train({"max_depth": 4, "nthread": 1}, xgboost.DMatrix(rows, labels), 3)
    ours, options = Booster(model_file=theirs), {"pred_contribs": True, "approx_contribs": True}
    for margin in (None, labels):
        expected = theirs.predict(xgboost.DMatrix(rows, base_margin=margin), **options)
        found = ours.predict(DMatrix(rows, base_margin=margin), **options)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)
    bias_alone = ours[:0].predict(rows[:1], **options)
    np.testing.assert_array_equal(bias_alone, ours[:0].predict(rows[:1], pred_contribs=True))


def test_interpret_separates_the_bias():
    model = XGBRegressor(n_estimators=3, missing=1).fit(X, y)
    values, bias = interpret.shap_values(model, X, iteration_range=(0, 2))
    assert values.shape == X.shape
    np.testing.assert_allclose(values.sum(1) + bias, model.predict(X, iteration_range=(0, 2)))
    with pytest.raises(NotImplementedError, match="to_shap"):
        interpret.shap_values(model, X, X_background=X)


@pytest.mark.parametrize("bins", [None, 2])
def test_the_histogram_of_split_values_is_xgboosts(booster, bins):
    theirs = xgboost_3_4().Booster(model_file=booster.save_raw())
    found, expected = (b.get_split_value_histogram("f0", bins=bins) for b in (booster, theirs))
    pd.testing.assert_frame_equal(found, expected)
    with pytest.raises(ValueError, match="no feature named 'area'"):
        booster.get_split_value_histogram("area")


def test_slices_add_up_to_the_whole(booster):
    margins = np.full(600, y.mean())
    for single in booster:
        margins = single.inplace_predict(X, base_margin=margins, predict_type="margin")
    np.testing.assert_allclose(margins, booster.predict(X))
    np.testing.assert_array_equal(
        booster[2:5].predict(X), booster.predict(X, iteration_range=(2, 5))
    )
    assert booster[::2].get_dump() == booster.get_dump()[::2]
    for beyond in (6, slice(0, 7)):
        with pytest.raises(IndexError):
            booster[beyond]


class Predicting(xgb_numba.callback.TrainingCallback):
    def __init__(self, predict):
        self.predict, self.results = predict, []

    def after_iteration(self, model, epoch, evals_log):
        self.results.append(self.predict(model, epoch + 1))


@pytest.mark.parametrize("data", [X, sparse.csr_array(X), DMatrix(X, base_margin=y)], ids=type)
def test_predicting_in_a_callback_walks_each_tree_once(data, monkeypatch):
    walked, add = [], Predictor.add
    monkeypatch.setattr(
        Predictor, "add", lambda self, *args: (walked.append(self.forest.n_trees), add(self, *args))
    )
    callback = Predicting(lambda model, _: model.predict(data))
    trained = train({"objective": "reg:gamma"}, DMatrix(X, y), 8, callbacks=[callback])
    assert walked == [1] * 8
    for stop, found in enumerate(callback.results, start=1):
        np.testing.assert_array_equal(found, trained.predict(data, iteration_range=(0, stop)))


def test_a_callback_may_change_its_rows_and_look_back():
    rows = X.copy()

    def predict(model, stop):
        rows[:] = X + stop // 3
        model.predict(rows, output_margin=True)[:] = 0
        return model.predict(rows), model.predict(rows, iteration_range=(0, 1))

    callback = Predicting(predict)
    trained = train({}, DMatrix(X, y), 7, callbacks=[callback])
    for stop, (latest, first) in enumerate(callback.results, start=1):
        np.testing.assert_array_equal(latest, trained[:stop].predict(X + stop // 3))
        np.testing.assert_array_equal(first, trained[:1].predict(X + stop // 3))


def test_attributes_and_names_belong_to_each_copy(booster):
    twin = booster.copy()
    twin.set_attr(note="a", other=1)
    twin.set_attr(other=None)
    twin.feature_names, twin.best_iteration = list("abcd"), 1
    twin = pickle.loads(pickle.dumps(twin))
    assert (twin.attributes(), booster.attributes()) == ({"note": "a", "best_iteration": "1"}, {})
    frame = pd.DataFrame(X, columns=list("abcd"))[list("dcba")]
    np.testing.assert_array_equal(twin.predict(DMatrix(frame)), booster[:2].predict(X))
    assert booster.feature_names is None


def test_feature_types_are_those_declared():
    declared = ["c", "q", "q", "q"]
    model = XGBRegressor(n_estimators=1, feature_types=declared).fit(X, y)
    assert model.get_booster().feature_types == declared
    model.get_booster().feature_types = ["c", "int", "q", "q"]
    assert model.get_booster()[:1].feature_types == ["c", "int", "q", "q"]
    with pytest.raises(ValueError, match="categorical in training"):
        model.get_booster().feature_types = ["q"] * 4


def test_categories_are_listed_in_the_order_of_their_codes():
    frame = pd.DataFrame({"a": X[:, 0], "shop": pd.Categorical(X[:, 1] > 5, [True, False])})
    assert train({}, DMatrix(frame, y), 1).get_categories().to_dict() == {"shop": [True, False]}


def test_eval_gives_the_scores_of_training():
    data, history = DMatrix(X, y, weight=weights()), {}
    params = {"objective": "reg:gamma", "eval_metric": ["mae", "rmse"]}
    trained = train(params, data, 2, [(data, "a")], evals_result=history, verbose_eval=False)
    start, *fields = trained.eval(data, "a", 7).split("\t")
    scores = {name: float(score) for name, score in (field.split(":") for field in fields)}
    assert start == "[7]"
    assert scores == pytest.approx({f"a-{name}": log[-1] for name, log in history["a"].items()})
    text = trained.eval_set([(data, "a")], feval=lambda margins, data: ("top", margins.max()))
    assert text.endswith(f"\ta-top:{trained.predict(X, output_margin=True).max()}")


def test_dumps_and_configuration(booster, tmp_path):
    booster.dump_model(tmp_path / "dump.json", dump_format="json")
    assert len(json.loads((tmp_path / "dump.json").read_text())) == 6
    splits = booster.trees_to_dataframe().query("Feature != 'Leaf'")
    assert splits.Feature.value_counts().to_dict() == booster.get_fscore()
    stated = json.loads(booster.save_config())["learner"]["learner_model_param"]["base_score"]
    assert json.loads(stated) == pytest.approx([y.mean()])


def test_a_failed_load_leaves_the_model(booster):
    counts = train({"objective": "count:poisson"}, DMatrix(X, y), 1)
    loaded = Booster({"objective": "reg:linear"}, model_file=booster.save_raw())
    with pytest.raises(ValueError, match="fitted for count:poisson"):
        loaded.load_model(counts.save_raw())
    np.testing.assert_array_equal(loaded.predict(X), booster.predict(X))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda booster: Booster().predict(X), "holds no model"),
        (lambda booster: Booster({"max_depth": -1}), "max_depth"),
        (
            lambda booster: booster.predict(X, pred_interactions=True, approx_contribs=True),
            "approx",
        ),
        (lambda booster: booster.predict(X, pred_contribs=True, pred_leaf=True), "Choose one"),
        (lambda booster: booster.inplace_predict(X, predict_type="leaf"), "predict_type"),
        (lambda booster: booster.set_param("objective", "reg:gamma"), "fitted for"),
        (lambda booster: booster.update(DMatrix(X), 0), "label"),
        (lambda booster: booster.eval(DMatrix(X)), "label"),
        (lambda booster: booster.eval(DMatrix(X, np.c_[y, y])), "label for each output"),
        (lambda booster: booster.save_raw("deprecated"), "raw_format"),
    ],
)
def test_refusals(call, message, booster):
    with pytest.raises(ValueError, match=message):
        call(booster)


def test_an_ellipsis_takes_every_round():
    booster = train({}, DMatrix(np.eye(3), [0, 1, 2]), 3)
    assert booster[...].get_dump() == booster.get_dump()


@pytest.mark.parametrize("caught", [FileNotFoundError, XGBoostError])
def test_an_absent_model_file_is_caught_as_python_and_as_xgboost_name_it(tmp_path, caught):
    with pytest.raises(caught, match="absent"):
        Booster(model_file=tmp_path / "absent.json")


def test_a_file_repeats_leaf_values_in_base_weights_as_xgboost_does():
    booster = train({"max_depth": 1, "min_child_weight": 0}, DMatrix([[0], [1]], [0, 9]), 1)
    [tree] = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    assert (
        tree["base_weights"][1:] == tree["split_conditions"][1:] == pytest.approx([-0.675, 0.675])
    )
