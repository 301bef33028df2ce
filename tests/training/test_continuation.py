"""Adding rounds to an earlier model."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.regression_cases import OBJECTIVES, problem
from xgb_numba import DMatrix, XGBRegressor, train

X, y = problem()


def fit(n_rounds, earlier=None, **params):
    return XGBRegressor(n_estimators=n_rounds, **params).fit(X, y, xgb_model=earlier)


@pytest.mark.parametrize("form", ["estimator", "booster", "bytes", "path", "text"])
def test_two_fits_equal_one(form, tmp_path):
    first, path = fit(3, subsample=0.7), tmp_path / "first.json"
    first.save_model(path)
    booster = first.get_booster()
    forms = {"estimator": first, "booster": booster, "bytes": booster.save_raw(), "path": path}
    second = fit(4, forms.get(form, str(path)), subsample=0.7)
    np.testing.assert_array_equal(second.predict(X), fit(7, subsample=0.7).predict(X))
    assert booster.num_boosted_rounds() == 3


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.sampled_from(list(OBJECTIVES)), st.integers(0, 3), st.integers(0, 3), st.integers(1, 2))
def test_two_fits_equal_one_under_any_objective(name, n_first, n_second, n_parallel):
    assume(name != "logistic")  # whose labels differ
    params = OBJECTIVES[name] | {"num_parallel_tree": n_parallel}
    second = fit(n_second, fit(n_first, **params), **params)
    np.testing.assert_array_equal(second.predict(X), fit(n_first + n_second, **params).predict(X))


def test_an_early_stopped_model_continues_from_its_best_round():
    model = XGBRegressor(early_stopping_rounds=3)
    model.fit(X, y, eval_set=[problem(seed=1)], verbose=False)
    n_best = model.best_iteration + 1
    longer = fit(5, model)
    np.testing.assert_array_equal(longer.predict(X), fit(n_best + 5).predict(X))
    assert not hasattr(longer, "best_iteration")
    model.fit(X, y, eval_set=[problem(seed=2)], verbose=False, xgb_model=model)
    assert model.best_iteration == n_best + np.argmin(model.evals_result()["validation_0"]["rmse"])


def test_a_model_of_xgboosts_continues():
    make = pytest.importorskip("xgboost").XGBRegressor
    first, whole = (make(n_estimators=n, max_depth=3, n_jobs=1).fit(X, y) for n in (3, 6))
    for earlier in (first, first.get_booster()):
        np.testing.assert_allclose(
            fit(3, earlier, max_depth=3).predict(X), whole.predict(X), atol=1e-4
        )


def test_columns_categories_and_missing_keep_their_meaning():
    frame = pd.DataFrame(
        {"a": np.where(X[:, 3] > 9, -999, X[:, 0]), "b": [f"kind {value}" for value in X[:, 1]]}
    )
    first, whole = (XGBRegressor(n_estimators=n, missing=-999).fit(frame, y) for n in (2, 4))
    recoded = frame.assign(b=pd.Categorical(frame.b, frame.b.unique()))[["b", "a"]]
    second = XGBRegressor(n_estimators=2).fit(recoded, y, xgb_model=first)
    np.testing.assert_array_equal(second.predict(frame), whole.predict(frame))


def test_train_inherits_the_boosters_parameters():
    data, params = DMatrix(X, y), {"objective": "reg:gamma", "eta": 0.1}
    second = train({}, data, 2, xgb_model=train(params, data, 2))
    np.testing.assert_array_equal(second.predict(data), train(params, data, 4).predict(data))


def test_train_does_not_inherit_an_estimators_function():
    first = fit(2, objective=lambda y, margins: (margins - y, np.ones(len(y))))
    second = train({}, DMatrix(X, y), 2, xgb_model=first.get_booster())
    np.testing.assert_allclose(second.predict(X), fit(4, base_score=0.5).predict(X), atol=1e-6)


def test_an_unsuitable_model_is_refused():
    with pytest.raises(ValueError, match="trained for count:poisson"):
        fit(1, fit(1, objective="count:poisson"))
    with pytest.raises(ValueError, match="has 1 outputs, but this fit has 2"):
        XGBRegressor().fit(X, np.c_[y, y], xgb_model=fit(1))
    with pytest.raises(ValueError, match="X has 3 features"):
        XGBRegressor().fit(X[:, :3], y, xgb_model=fit(1))
