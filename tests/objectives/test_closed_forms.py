"""With default settings, every objective reaches the number that it estimates in each group."""

import numpy as np
import pytest
from scipy import optimize, stats

from xgb_numba import XGBRegressor

N_ROWS, LEVELS = 3000, [0.1, 0.5, 0.9]
rng = np.random.default_rng(0)
GROUP = rng.choice(3, N_ROWS, p=[0.6, 0.36, 0.04])
WEIGHTS = rng.integers(1, 5, N_ROWS) * np.where(rng.random(N_ROWS) < 0.1, 0, 1)
NOISE, SKEWED = rng.gamma(5, 0.2, N_ROWS), rng.lognormal(0, 1.5, N_ROWS)


def sized(*sizes):
    return np.array(sizes, float)[GROUP]


LABELS = {
    "plain": sized(1, 2, 5) * NOISE,
    "small": sized(1, 2, 5) * NOISE * 1e-3,
    "tiny": sized(1, 2, 5) * NOISE * 1e-9,
    "huge": sized(1, 2, 5) * NOISE * 1e9,
    "a rare large group": sized(1, 3, 1e6) * NOISE,
    "a rare small group": sized(1e6, 3e5, 1) * NOISE,
    "three sizes": sized(1e3, 1e-3, 1) * NOISE,
    "far apart": sized(500, 1000, 10) + NOISE,
    "skewed": sized(1, 10, 100) * SKEWED,
    "many zeros": sized(10, 50, 1000) * NOISE * (rng.random(N_ROWS) < sized(0.05, 0.3, 0.7)),
    "no noise": sized(5, 7, 8),
    "ratings": sized(5, 7, 9) + rng.choice([-1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1], N_ROWS),
}


def quantiles(y, levels):
    return np.quantile(y, levels, method="averaged_inverted_cdf")


def huber_centre(y):
    if y.min() == y.max():
        return y[0]
    return optimize.brentq(
        lambda c: np.sum((y - c) / np.hypot(1, y - c)), y.min(), y.max(), xtol=1e-300
    )


def expectiles(y, levels):
    return [
        y[0] if y.min() == y.max() else y.std() * stats.expectile(y / y.std(), a) for a in levels
    ]


def case(objective, estimate, **params):
    return {"objective": objective, **params}, estimate


CASES = {
    "squared": case("reg:squarederror", np.mean),
    "squared-log": case("reg:squaredlogerror", lambda y: np.expm1(np.log1p(y).mean())),
    "logistic": case("reg:logistic", np.mean),
    "pseudo-huber": case("reg:pseudohubererror", huber_centre),
    "absolute": case("reg:absoluteerror", np.median),
    "quantiles": case("reg:quantileerror", lambda y: quantiles(y, LEVELS), quantile_alpha=LEVELS),
    "expectile": case("reg:expectileerror", lambda y: expectiles(y, [0.9]), expectile_alpha=0.9),
    "expectiles": case(
        "reg:expectileerror", lambda y: expectiles(y, LEVELS), expectile_alpha=LEVELS
    ),
    "poisson": case("count:poisson", np.mean),
    "undamped poisson": case("count:poisson", np.mean, max_delta_step=0),
    "gamma": case("reg:gamma", np.mean),
    "tweedie": case("reg:tweedie", np.mean),
    "tweedie 1.05": case("reg:tweedie", np.mean, tweedie_variance_power=1.05),
    "tweedie 1.95": case("reg:tweedie", np.mean, tweedie_variance_power=1.95),
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("name", CASES)
def test_each_group_gets_its_own_estimate(name, labels, weighted):
    (params, estimate), y = CASES[name], LABELS[labels]
    if name == "gamma":
        y = np.maximum(y, 1e-6 * y.mean())
    if name == "logistic":
        y = y / max(1.25 * y.max(), 1)
    counts = WEIGHTS if weighted else np.ones(N_ROWS, int)
    model = XGBRegressor(**params).fit(GROUP[:, None], y, counts if weighted else None)
    groups = [np.repeat(y[k == GROUP], counts[k == GROUP]) for k in range(3)]
    # Expectiles are at least 1e-6 apart, and 0.005 beside groups whose residuals are large.
    floor = (0.01 if labels == "three sizes" else 1e-4) if name == "expectiles" else 0
    for found, group in zip(model.predict([[0], [1], [2]]), groups, strict=True):
        spread = group.std() if np.ptp(group) else 0.1 * group[0]
        tolerance = 0.02 * min(spread, group.mean()) + floor
        np.testing.assert_allclose(found, np.squeeze(estimate(group)), 0, tolerance)


@pytest.mark.parametrize("size", [1, 30, 1000])
def test_pseudo_huber_settles_on_the_centre_and_not_on_the_median(size):
    y = size * LABELS["skewed"] / 100
    model = XGBRegressor(objective="reg:pseudohubererror", n_estimators=400)
    found = model.fit(GROUP[:, None], y).predict([[0], [1], [2]])
    np.testing.assert_allclose(found, [huber_centre(y[k == GROUP]) for k in range(3)], rtol=1e-3)
