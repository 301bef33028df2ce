"""Prediction intervals."""

import functools

import numpy as np
import pytest

from tests.auto import cases
from xgb_numba import XGBAutoRegressor, XGBRegressor
from xgb_numba.auto import intervals


def noisier_to_the_right(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 2))
    return X, 3 * X[:, 0] + rng.normal(size=n_rows) * (0.1 + 2 * X[:, 1] ** 2)


@functools.cache
def fitted():
    return XGBAutoRegressor(cv=5).fit(*noisier_to_the_right(4000, seed=0))


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.99])
def test_they_cover_what_they_say(coverage):
    X, y = noisier_to_the_right(10_000, seed=1)
    low, high = fitted().predict_interval(X, coverage).T
    tolerance = 0.04 * np.sqrt(coverage * (1 - coverage))
    # The final model is better than the trials that set the widths, so it may cover a little more.
    assert -tolerance < np.mean((low <= y) & (y <= high)) - coverage < 2 * tolerance


def test_they_are_wide_only_where_the_noise_is():
    X, y = noisier_to_the_right(5000, seed=1)
    widths = np.diff(fitted().predict_interval(X))[:, 0]
    assert widths[X[:, 1] > 0.8].mean() > 3 * widths[X[:, 1] < 0.2].mean()
    assert widths.mean() < 0.92 * 2 * np.quantile(abs(y - fitted().predict(X)), 0.9)


def test_thinned_scores_never_narrow_an_interval():
    scores = np.arange(7777.0)
    thinned = intervals._thinned(scores)
    for coverage in np.linspace(0.001, 0.999, 321):
        exact = scores[intervals._rank(coverage, len(scores)) - 1]
        assert exact <= thinned[intervals._rank(coverage, len(thinned)) - 1] <= exact + 5


def test_counts_follow_their_offset_and_stay_positive():
    rng = np.random.default_rng(0)
    X, exposure = rng.random((3000, 1)), np.exp(rng.uniform(-2, 4, 3000))
    model = XGBAutoRegressor(objective="count:poisson")
    model.fit(X, rng.poisson(exposure), base_margin=np.log(exposure))
    small, large = model.predict_interval(X[:2], base_margin=np.log([0.2, 40]))
    assert small[0] == 0
    assert small[1] < 3
    assert 25 < large[0] < 35 < 45 < large[1] < 55


def test_refusals():
    X, y = cases.numbers(30)
    model = XGBAutoRegressor().fit(X, y)
    with pytest.raises(ValueError, match="coverage must be"):
        model.predict_interval(X, 90)
    with pytest.raises(ValueError, match=r"The most is 0\.9677"):
        model.predict_interval(X, 0.99)


def test_other_trees_have_no_intervals():
    X, y = cases.frame(100)
    model = XGBAutoRegressor()
    for earlier in (None, cases.regressor(portable=True)):
        other = XGBRegressor(n_estimators=1).fit(X, y, xgb_model=earlier)
        model.load_model(other.get_booster().save_raw())
        assert not hasattr(model, "report_")
        with pytest.raises(ValueError, match="no intervals"):
            model.predict_interval(X)
