"""The compiled gradient kernels against their losses."""

import numpy as np
import pytest
from scipy.special import expit

from xgb_numba.jit.threads import ThreadPool
from xgb_numba.objectives.gradients import (
    BLOCK_ROWS,
    TOTALS,
    Derivatives,
    differentiate_expectiles,
)
from xgb_numba.objectives.links import LINKS
from xgb_numba.objectives.losses import LOSSES

N_ROWS = BLOCK_ROWS + 37
rng = np.random.default_rng(0)
MARGINS, LABELS = rng.uniform(-0.5, 2, N_ROWS), rng.uniform(0.05, 1, N_ROWS)


def run(kernel, margins, parameters, scale=1.0, labels=LABELS):
    margins = np.array(margins, ndmin=2)
    gradients, hessians = np.empty_like(margins), np.empty_like(margins)
    job = Derivatives(
        margins=margins,
        labels=labels,
        weights=np.empty(0),
        gradients=gradients,
        hessians=hessians,
        parameters=np.array(parameters, float, ndmin=1),
        scales=np.full(len(margins), scale),
        totals=np.zeros((2, len(margins), TOTALS)),
        n_rows=N_ROWS,
        has_weights=False,
        has_hessians=True,
    )
    ThreadPool(1).run(kernel, job, 2)
    return gradients.squeeze(), hessians.squeeze()


def derivative(function, at=MARGINS, step=1e-6):
    return (function(at + step) - function(at - step)) / (2 * np.max(step))


def tilted(residuals, level, power):
    return np.where(residuals > 0, 1 - level, level) * np.abs(residuals) ** power / power


@pytest.mark.parametrize(
    ("objective", "parameter", "loss"),
    [
        ("reg:squarederror", 0, lambda m: (m - LABELS) ** 2 / 2),
        (
            "reg:logistic",
            0,
            lambda m: -LABELS * np.log(expit(m)) - (1 - LABELS) * np.log(expit(-m)),
        ),
        ("reg:expectileerror", 0.8, lambda m: tilted(m - LABELS, 0.8, 2)),
        ("count:poisson", 1, lambda m: np.exp(m) - LABELS * m),
        ("reg:gamma", 0, lambda m: m + LABELS / np.exp(m)),
        ("reg:tweedie", 1.3, lambda m: np.exp(0.7 * m) / 0.7 + LABELS * np.exp(-0.3 * m) / 0.3),
        ("reg:tweedie", 1, lambda m: np.exp(m) - LABELS * m),
    ],
)
def test_true_derivatives(objective, parameter, loss):
    kernel = LOSSES[objective].differentiate
    gradients, hessians = run(kernel, MARGINS, parameter)
    np.testing.assert_allclose(gradients, derivative(loss), atol=1e-7)
    np.testing.assert_allclose(
        hessians, derivative(lambda m: run(kernel, m, parameter)[0]), atol=1e-7
    )


def smooth_pinball(margins):
    x = (margins - LABELS) / (0.04 * 0.5)
    return 0.5 * (0.04 * 0.5 * np.logaddexp(x, -x) + (1 - 2 * 0.8) * (margins - LABELS)) / 2


@pytest.mark.parametrize(
    ("objective", "parameter", "loss"),
    [
        ("reg:squaredlogerror", 0, lambda m: (np.log1p(m) - np.log1p(LABELS)) ** 2 / 2 / 0.5),
        ("reg:pseudohubererror", 0.3, lambda m: np.hypot(0.3, m - LABELS) * np.hypot(0.3, 0.5)),
        ("reg:absoluteerror", 0, lambda m: 0.5 * np.hypot(0.5, m - LABELS)),
        ("reg:quantileerror", 0.8, smooth_pinball),
    ],
)
def test_surrogate_hessians_give_steps_that_descend(objective, parameter, loss):
    """Each loss is written for a round whose scale is 0.5. Steps have the default rate."""
    gradients, hessians = run(LOSSES[objective].differentiate, MARGINS, parameter, scale=0.5)
    np.testing.assert_allclose(gradients, derivative(loss), atol=1e-7)
    assert (hessians > 0).all()
    assert (loss(MARGINS - 0.3 * gradients / hessians) <= loss(MARGINS) + 1e-15).all()


def test_several_expectiles_follow_the_chain_rule():
    levels, margins = np.array([0.1, 0.5, 0.9]), rng.normal(size=(3, N_ROWS))

    def loss(margins):
        predictions = LINKS["reg:expectileerror"].to_prediction(margins.T)
        return tilted(predictions - LABELS[:, None], levels, 2).sum(axis=1)

    gradients, hessians = run(differentiate_expectiles, margins, levels)
    expected = [derivative(loss, margins, 1e-6 * unit[:, None]) for unit in np.eye(3)]
    np.testing.assert_allclose(gradients, expected, atol=1e-7)
    assert (hessians > 0).all()


@pytest.mark.parametrize("objective", ["reg:absoluteerror", "reg:quantileerror"])
def test_a_perfect_fit_has_no_gradient(objective):
    gradients, hessians = run(LOSSES[objective].differentiate, LABELS, 0.8, scale=0.0)
    assert not gradients.any()
    assert np.isfinite(hessians).all()
