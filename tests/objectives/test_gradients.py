"""The compiled gradient kernels against their losses."""

import numpy as np
import pytest
from scipy.special import expit, log_softmax

from xgb_numba.jit.threads import ThreadPool
from xgb_numba.objectives import OBJECTIVES
from xgb_numba.objectives.gradients import BLOCK_ROWS, TOTALS, Derivatives
from xgb_numba.objectives.targets import Targets

N_ROWS = BLOCK_ROWS + 37
rng = np.random.default_rng(0)
MARGINS, LABELS = rng.uniform(-0.5, 2, N_ROWS), rng.uniform(0.05, 1, N_ROWS)


def differentiate(name, margins, constant=0, scale=1.0, labels=LABELS, settings=None):
    margins, targets = np.array(margins, ndmin=2), Targets(labels.reshape(len(labels), -1))
    gradients, hessians = np.empty_like(margins), np.empty_like(margins)
    job = Derivatives(
        margins=margins,
        labels=np.ascontiguousarray(targets.labels.T),
        weights=np.empty(0),
        gradients=gradients,
        hessians=hessians,
        constants=np.full(len(margins), constant, float),
        scales=np.full(len(margins), scale),
        offsets=np.zeros(len(margins)),
        totals=np.zeros((1 + len(labels) // BLOCK_ROWS, len(margins), TOTALS)),
        n_rows=len(labels),
        has_weights=False,
        has_hessians=True,
    )
    run = OBJECTIVES[name].gradients(job, targets, settings, ThreadPool(1))
    for job.output in range(len(margins)):
        run()
    np.testing.assert_allclose(job.totals[..., 0].sum(axis=0), np.abs(gradients).sum(axis=1))
    return gradients.squeeze(), hessians.squeeze()


def derivative(function, at=MARGINS, step=1e-6):
    return (function(at + step) - function(at - step)) / (2 * np.max(step))


def tilted(residuals, level, power):
    return np.where(residuals > 0, 1 - level, level) * np.abs(residuals) ** power / power


def log_loss(margins):
    return -LABELS * np.log(expit(margins)) - (1 - LABELS) * np.log(expit(-margins))


@pytest.mark.parametrize(
    ("name", "constant", "loss"),
    [
        ("reg:squarederror", 0, lambda m: (m - LABELS) ** 2 / 2),
        ("reg:logistic", 0, log_loss),
        ("reg:expectileerror", 0.8, lambda m: tilted(m - LABELS, 0.8, 2)),
        ("count:poisson", 1, lambda m: np.exp(m) - LABELS * m),
        ("reg:tweedie", 1.3, lambda m: np.exp(0.7 * m) / 0.7 + LABELS * np.exp(-0.3 * m) / 0.3),
        ("reg:tweedie", 1, lambda m: np.exp(m) - LABELS * m),
    ],
)
def test_true_derivatives(name, constant, loss):
    gradients, hessians = differentiate(name, MARGINS, constant)
    np.testing.assert_allclose(gradients, derivative(loss), atol=1e-7)
    curvatures = derivative(lambda m: differentiate(name, m, constant)[0])
    np.testing.assert_allclose(hessians, curvatures, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "constant", "loss"),
    [
        ("reg:squaredlogerror", 0, lambda m: (np.log1p(m) - np.log1p(LABELS)) ** 2 / 2),
        ("reg:pseudohubererror", 0.3, lambda m: 0.3 * np.hypot(0.3, m - LABELS)),
        ("reg:gamma", 0, lambda m: m + LABELS / np.exp(m)),
    ],
)
def test_true_gradients_with_other_hessians_give_steps_that_descend(name, constant, loss):
    gradients, hessians = differentiate(name, MARGINS, constant)
    np.testing.assert_allclose(gradients, derivative(loss), atol=1e-7)
    assert (hessians > 0).all()
    assert (loss(MARGINS - 0.3 * gradients / hessians) <= loss(MARGINS) + 1e-15).all()


def test_each_of_several_expectiles_follows_its_own_level():
    # Far above 0, the softplus is a straight line.
    levels, margins = np.array([0.1, 0.5, 0.9]), rng.normal([[-50], [50], [50]], 2, (3, N_ROWS))
    residuals = OBJECTIVES["reg:expectileerror"].link.to_prediction(margins.T).T - LABELS
    gradients, hessians = differentiate("reg:expectileerror", margins, levels)
    np.testing.assert_allclose(
        hessians, np.where(residuals > 0, 1 - levels[:, None], levels[:, None])
    )
    np.testing.assert_allclose(gradients, hessians * residuals, atol=1e-9)


def test_softmax():
    margins, classes = 3 * rng.normal(size=(4, N_ROWS)), rng.integers(4, size=N_ROWS)
    margins[:, 0] += 5000
    probabilities = np.exp(log_softmax(margins, axis=0))
    gradients, hessians = differentiate("multi:softprob", margins, labels=1.0 * classes)
    np.testing.assert_allclose(gradients, probabilities - np.eye(4)[classes].T, atol=1e-11)
    np.testing.assert_allclose(hessians, 2 * probabilities * (1 - probabilities), atol=1e-11)


def test_hinge():
    classes = 1.0 * (LABELS > 0.5)
    gradients, _ = differentiate("binary:hinge", MARGINS, labels=classes)
    expected = derivative(lambda m: np.maximum(1 - (2 * classes - 1) * m, 0))
    np.testing.assert_allclose(gradients, expected, atol=1e-7)
