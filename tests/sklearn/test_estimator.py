"""scikit-learn's conventions, and the estimator among scikit-learn's tools."""

import copy
import gc
import pickle
import signal

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.ensemble import StackingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_html_repr, get_tags
from sklearn.utils.estimator_checks import check_estimator

from tests.regression_cases import problem
from xgb_numba import XGBModel, XGBRegressor, XGBRFRegressor

X, y = problem()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
def test_scikit_learns_checks(method):
    model = XGBRegressor(n_estimators=10, tree_method=method)
    assert not get_tags(model).no_validation
    unpassed = {r["check_name"] for r in check_estimator(model) if r["status"] != "passed"}
    assert unpassed <= {"check_array_api_input"}  # which scikit-learn skips unless asked


def test_the_constructor_has_xgboosts_names_and_defaults():
    theirs = pytest.importorskip("xgboost", minversion="3.4").XGBRegressor().get_params()
    ours = XGBRegressor().get_params()
    assert ours.keys() - theirs.keys() == {
        "extra_trees",
        "min_child_samples",
        "validation_fraction",
    }
    np.testing.assert_equal({name: ours[name] for name in theirs}, theirs)


def test_none_is_every_parameters_default():
    model = XGBRegressor(**dict.fromkeys(XGBRegressor().get_params())).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), XGBRegressor().fit(X, y).predict(X))
    assert set(model.get_params().values()) == {None}


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_keeps_the_fit(duplicate):
    model = XGBRegressor(n_estimators=50, eta=0.9, early_stopping_rounds=2, n_jobs=1)
    model.fit(X, y, eval_set=[problem(seed=1)], verbose=False)
    twin = duplicate(model)
    np.testing.assert_array_equal(twin.predict(X), model.predict(X))
    np.testing.assert_equal(twin.get_params(), model.get_params())
    assert (twin.evals_result(), twin.best_score) == (model.evals_result(), model.best_score)


def test_set_params_takes_further_keywords_and_leaves_clones_alone():
    model = XGBRegressor(huber_slope=2)
    twin = clone(model).set_params(huber_slope=3, max_depth=2)
    assert (model.get_params()["huber_slope"], twin.get_params()["huber_slope"]) == (2, 3)
    assert repr(twin) == "XGBRegressor(huber_slope=3, max_depth=2)"
    assert "huber_slope" in estimator_html_repr(twin.set_params(verbosity=0).fit(X, y))


def test_a_generator_gives_train_a_seed():
    params = XGBRegressor(random_state=np.random.default_rng(0)).get_xgb_params()
    assert type(params["random_state"]) is int


def test_the_threads_of_a_fitted_estimator_are_its_boosters():
    model = XGBRegressor(n_estimators=1, n_jobs=2).fit(X, y).set_params(n_jobs=1)
    assert model.get_booster().params["n_jobs"] == 1


class Shifted(XGBRegressor):
    def __init__(self, shift=0.0, **kwargs):
        super().__init__(**kwargs)
        self.shift = shift

    def predict(self, X):
        return super().predict(X) + self.shift


class Shallow(XGBRegressor):
    def __init__(self, n_estimators=3):
        super().__init__(n_estimators=n_estimators, max_depth=1)


def test_subclasses_clone_with_their_own_parameters():
    plain = XGBRegressor(n_estimators=3, max_depth=1).fit(X, y).predict(X)
    shifted = clone(Shifted(shift=1, n_estimators=3).set_params(max_depth=1))
    np.testing.assert_array_equal(shifted.fit(X, y).predict(X), plain + 1)
    np.testing.assert_array_equal(clone(Shallow()).fit(X, y).predict(X), plain)
    assert isinstance(shifted, XGBModel)


def test_attributes_exist_only_when_they_apply():
    model = XGBRegressor(n_estimators=2)
    for use in (model.get_booster, model.evals_result, lambda: model.predict(X)):
        with pytest.raises(NotFittedError):
            use()
    model.fit(X, y, eval_set=[(X, y)], verbose=False).fit(X, y)
    for name in ("evals_result_", "best_iteration", "best_score", "feature_names_in_", "coef_"):
        assert not hasattr(model, name)
    assert (model.n_features_in_, model.apply(X).shape) == (4, (600, 2))
    np.testing.assert_allclose(model.intercept_, [y.mean()])


def test_no_rounds_and_no_rows():
    model = XGBRegressor(n_estimators=0).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y.mean())
    assert model.feature_importances_.tolist() == [0] * 4
    assert XGBRegressor(n_estimators=2).fit(X, y).predict(X[:0]).shape == (0,)


def test_a_booster_can_be_assigned_as_in_xgboost():
    fitted, model = XGBRegressor(n_estimators=2).fit(X, y), XGBRegressor()
    model._Booster = fitted._Booster
    np.testing.assert_array_equal(model.predict(X), fitted.predict(X))


def spoiled(values, value):
    values = values.copy()
    values[5] = value
    return values


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": spoiled(y, np.nan)}, "y contains NaN.* row 5"),
        ({"y": spoiled(y, np.inf)}, "y contains infinity in row 5"),
        ({"y": y[1:]}, "y has 599 rows, but X has 600"),
        ({"y": None}, "y is None"),
        ({"X": X[:0], "y": y[:0]}, "0 sample"),
        ({"X": X[:, 0]}, "Reshape"),
        ({"sample_weight": spoiled(y, -1)}, "sample_weight contains a negative value"),
        ({"sample_weight": 0 * y}, "zero for every row"),
        ({"base_margin": y[1:]}, "base_margin has 599 rows"),
        ({"eval_set": (X, y)}, "list of .X, y. pairs"),
        ({"eval_set": [(X, y), (X[:, :2], y)]}, r"eval_set\[1\]: X has 2 features"),
        ({"eval_set": [(X, spoiled(y, np.nan))]}, r"eval_set\[0\]: y contains NaN"),
        ({"eval_set": [(X[:0], y[:0])]}, r"eval_set\[0\]: X has 0 sample"),
        ({"eval_set": [(X, np.c_[y, y])]}, "2 columns, not 1"),
        ({"eval_set": [(X, y)], "sample_weight_eval_set": [0 * y]}, "weight zero"),
        ({"eval_set": [(X, y)], "base_margin_eval_set": []}, "base_margin_eval_set has 0"),
        ({"feature_weights": [1, 2]}, "feature_weights must have 4"),
        ({"xgb_model": b"{}"}, "model"),
    ],
)
def test_bad_input_is_named_and_leaves_the_earlier_fit(arguments, message):
    model = XGBRegressor(n_estimators=2).fit(X, y, eval_set=[(X, y)], verbose=False)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": y} | arguments)
    assert pickle.dumps(model) == before


def test_prediction_refuses_the_wrong_width_and_rounds():
    model = XGBRegressor(n_estimators=2).fit(X, y)
    with pytest.raises(ValueError, match="X has 3 features"):
        model.predict(X[:, :3])
    with pytest.raises(ValueError, match="outside the model's 2 rounds"):
        model.predict(X, iteration_range=(0, 3))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_ctrl_c_stops_a_fit_and_leaves_the_earlier_one():
    X, y = problem(20_000)  # enough for threads
    model = XGBRegressor(n_estimators=2, n_jobs=2).fit(X, y)
    before = model.predict(X)
    # The handler of Ctrl-C, on a signal that a timer can send in the middle of a round.
    handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    gc.disable()  # Python swallows an interrupt that lands in a callback of the collector.
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.set_params(n_estimators=100_000).fit(X, y)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
        gc.enable()
    np.testing.assert_array_equal(model.predict(X), before)
    np.testing.assert_array_equal(model.set_params(n_estimators=2).fit(X, y).predict(X), before)


def test_early_stopping_inside_a_pipeline_inside_a_search(capsys):
    model = XGBRegressor(n_estimators=500, early_stopping_rounds=5, validation_fraction=0.2)
    grid = {"xgbregressor__eta": [1e-4, 0.3], "xgbregressor__max_depth": [3]}
    search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=2).fit(X, y)
    assert search.best_params_["xgbregressor__eta"] == 0.3
    assert search.best_estimator_[-1].best_iteration < 100
    assert capsys.readouterr() == ("", "")


def test_stacking():
    members = [("boosted", XGBRegressor(max_depth=2)), ("forest", XGBRFRegressor(n_estimators=9))]
    assert StackingRegressor(members, Ridge(), cv=2).fit(X, y).score(*problem(seed=1)) > 0.8


def test_a_random_forest_is_one_round_of_parallel_trees(tmp_path):
    forest = clone(XGBRFRegressor(n_estimators=7, max_depth=3)).fit(X, y)
    sampling = {"subsample": 0.8, "colsample_bynode": 0.8, "max_depth": 3, "reg_lambda": 1e-5}
    same = XGBRegressor(n_estimators=1, num_parallel_tree=7, learning_rate=1, **sampling).fit(X, y)
    np.testing.assert_array_equal(forest.predict(X), same.predict(X))
    forest.save_model(tmp_path / "forest.json")
    loaded = XGBRFRegressor()
    loaded.load_model(tmp_path / "forest.json")
    np.testing.assert_equal(loaded.get_params(), forest.get_params())
    for name in ("early_stopping_rounds", "num_parallel_tree"):
        with pytest.raises(ValueError, match=name):
            XGBRFRegressor(**{name: 3}).fit(X, y)
