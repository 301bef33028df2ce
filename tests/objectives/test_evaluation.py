"""Evaluation sets, metrics, early stopping and margins."""

import numpy as np
import pytest
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from tests.regression_cases import AS_IN_XGBOOST, OBJECTIVES, problem, weights, xgboost_3_4
from xgb_numba import XGBRegressor

X, y = problem()
X_test, y_test = problem(seed=1)
METRICS = [
    *("rmse", "rmsle", "mae", "mape", "mphe", "logloss", "poisson-nloglik"),
    *("gamma-nloglik", "gamma-deviance", "tweedie-nloglik@1.2"),
]


def watched(**params):
    model = XGBRegressor(**{"n_estimators": 200} | params)
    return model.fit(X, y, eval_set=[(X, y), (X_test, y_test)], verbose=False)


def assert_same_scores(params, weighted):
    training, test = (problem(seed=seed, objective=params["objective"]) for seed in (0, 1))
    arguments = {
        "eval_set": [training, test],
        "sample_weight_eval_set": [weights()] * 2 if weighted else None,
        "verbose": False,
    }
    ours, theirs = (
        make(n_estimators=3, max_depth=2, base_score=0.5, n_jobs=1, **params)
        .fit(*training, **arguments)
        .evals_result()
        for make in (XGBRegressor, xgboost_3_4().XGBRegressor)
    )
    assert list(ours) == list(theirs)
    for name, scores in ours.items():
        assert list(scores) == list(theirs[name])
        np.testing.assert_allclose(list(scores.values()), list(theirs[name].values()), rtol=1e-4)


@pytest.mark.parametrize("weighted", [False, True])
def test_each_metric_is_xgboosts(weighted):
    assert_same_scores({"objective": "reg:logistic", "eval_metric": METRICS}, weighted)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_each_objectives_default_metric_is_xgboosts(name):
    # Without steps, the objectives that differ from XGBoost's predict the same too.
    rate = 0.3 if name in AS_IN_XGBOOST else 0
    assert_same_scores(OBJECTIVES[name] | {"learning_rate": rate}, weighted=True)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"subsample": 0.5},
        {"tree_method": "exact"},
        {"num_parallel_tree": 2},
        OBJECTIVES["gamma"],
    ],
)
@pytest.mark.parametrize("sample_weight", [None, np.arange(600) % 3])
def test_scores_are_those_of_the_predictions(params, sample_weight):
    sets = [(X, y), (X_test, y_test)]
    model = XGBRegressor(n_estimators=4, eval_metric="mae", **params)
    model.fit(X, y, sample_weight, eval_set=sets, verbose=False)
    for (rows, labels), scores in zip(sets, model.evals_result_.values(), strict=True):
        staged = [model.predict(rows, iteration_range=(0, end)) for end in range(1, 5)]
        np.testing.assert_allclose(scores["mae"], [mean_absolute_error(labels, p) for p in staged])


def test_a_custom_metric_gets_predictions_and_weights_in_its_place():
    model = XGBRegressor(
        n_estimators=3, objective="reg:gamma", eval_metric=[mean_absolute_error, "mae"]
    )
    model.fit(X, y, eval_set=[(X, y)], sample_weight_eval_set=[weights()], verbose=False)
    scores = model.evals_result()["validation_0"]
    assert list(scores) == ["mean_absolute_error", "mae"]
    np.testing.assert_allclose(*scores.values())


@pytest.mark.parametrize(("disable", "names"), [(False, ["rmse", "r2_score"]), (1, ["r2_score"])])
def test_the_default_metric_can_be_disabled_and_r2_is_maximised(disable, names):
    model = watched(
        eval_metric=r2_score, disable_default_eval_metric=disable, early_stopping_rounds=3
    )
    assert list(model.evals_result()["validation_1"]) == names
    assert model.best_iteration == watched(early_stopping_rounds=3).best_iteration > 3


def test_metrics_of_one_name_are_never_mixed():
    def rmse(y, predictions):
        return 7.0

    assert watched(n_estimators=2, eval_metric=rmse).evals_result()["validation_0"] == {
        "rmse": [7, 7]
    }
    lambdas = watched(n_estimators=1, eval_metric=[lambda y, p: 1, lambda y, p: 2])
    assert list(lambdas.evals_result()["validation_0"].items())[1:] == [
        ("<lambda>", [1]),
        ("<lambda>_2", [2]),
    ]


@pytest.mark.parametrize(("verbose", "n_lines"), [(True, 5), (3, 3), (False, 0)])
def test_printing_is_xgboosts(verbose, n_lines, capsys):
    printed = []
    for make in (XGBRegressor, xgboost_3_4().XGBRegressor):
        make(n_estimators=5, max_depth=2, n_jobs=1).fit(X, y, eval_set=[(X, y)], verbose=verbose)
        printed.append(capsys.readouterr().out.splitlines())
    assert printed[0] == printed[1]
    assert len(printed[0]) == n_lines


def test_early_stopping_watches_the_last_metric_of_the_last_set():
    model = watched(eval_metric=["mape", "rmse"], early_stopping_rounds=4)
    scores = model.evals_result()["validation_1"]["rmse"]
    assert (model.best_iteration, model.best_score) == (np.argmin(scores), min(scores))
    assert len(scores) == model.get_booster().num_boosted_rounds() == model.best_iteration + 5
    assert root_mean_squared_error(y_test, model.predict(X_test)) == pytest.approx(min(scores))


def test_everything_uses_the_trees_up_to_the_best_round():
    stopped = watched(early_stopping_rounds=4)
    short = XGBRegressor(n_estimators=stopped.best_iteration + 1).fit(X, y)
    for use in (
        lambda model: model.predict(X),
        lambda model: model.apply(X),
        lambda model: model.feature_importances_,
        lambda model: model.get_booster().predict(X),
        lambda model: model.get_booster().predict(X, pred_contribs=True),
        lambda model: model.get_booster().get_score(),
        lambda model: len(model.to_shap()["trees"]),
    ):
        np.testing.assert_equal(use(stopped), use(short))


def test_tweedie_at_power_one_stops_like_poisson():
    params = {"objective": "reg:tweedie", "tweedie_variance_power": 1, "early_stopping_rounds": 4}
    model = watched(**params)
    assert np.isfinite(model.evals_result()["validation_1"]["tweedie-nloglik@1"]).all()
    assert (
        model.best_iteration == watched(eval_metric="poisson-nloglik", **params).best_iteration > 3
    )


def test_a_score_that_is_not_finite_is_never_the_best():
    def scripted(*scores):
        remaining = iter(scores)
        model = XGBRegressor(eval_metric=lambda y, p: next(remaining), early_stopping_rounds=3)
        return model.fit(X, y, eval_set=[(X, y)], verbose=False)

    assert scripted(np.nan, -np.inf, 2, 1, -np.inf, np.nan, 1).best_iteration == 3
    with pytest.raises(ValueError, match="never finite"):
        scripted(np.nan, np.nan, np.nan)


def test_validation_fraction_holds_rows_out_with_their_weights_and_margins():
    held = {}

    def spy(y, predictions, sample_weight):
        held.update(y=y, predictions=predictions, weights=sample_weight)
        return 0

    w, margins = weights(), X[:, 3] / 10
    model = XGBRegressor(n_estimators=3, validation_fraction=0.25, eval_metric=spy)
    model.fit(X, y, w, base_margin=margins)
    out = np.isin(y, held["y"])
    rest = XGBRegressor(n_estimators=3).fit(X[~out], y[~out], w[~out], base_margin=margins[~out])
    assert out.sum() == 150
    np.testing.assert_array_equal(held["weights"], w[out])
    np.testing.assert_array_equal(
        held["predictions"], rest.predict(X[out], base_margin=margins[out])
    )
    model.set_params(random_state=1).fit(X, y, w)
    assert (np.isin(y, held["y"]) != out).any()


def test_base_margin_acts_as_in_xgboost():
    offset, results = np.log(weights()), []
    for make in (XGBRegressor, xgboost_3_4().XGBRegressor):
        model = make(n_estimators=5, max_depth=3, n_jobs=1)
        sets = {"eval_set": [(X_test, y_test)], "base_margin_eval_set": [offset]}
        model.fit(X, y, base_margin=offset, verbose=False, **sets)
        scores = model.evals_result()["validation_0"]["rmse"]
        results.append([*model.predict(X, base_margin=offset), *scores])
    np.testing.assert_allclose(*results, atol=1e-5)


def test_after_a_fit_with_margins_none_means_zero():
    model = XGBRegressor(objective="count:poisson", n_estimators=5)
    model.fit(X, 50 * y, base_margin=np.log(weights()))
    np.testing.assert_array_equal(model.predict(X), model.predict(X, base_margin=np.zeros(600)))
