"""The built-in metrics that are a weighted mean of a loss for each row and output.

Each function takes the targets, the predictions as (rows, outputs), and its parameters.
"""

import numpy as np

from xgb_numba.objectives.links import EPS
from xgb_numba.objectives.targets import Targets

_TINY = 1e-16  # XGBoost's floor under a logarithm


def squared(targets: Targets, predicted: np.ndarray) -> np.ndarray:
    errors = targets.labels - predicted
    return np.square(errors, out=errors)


def squared_log(targets: Targets, predicted: np.ndarray) -> np.ndarray:
    return np.square(np.log(np.maximum(predicted + 1, EPS) / (targets.labels + 1)))


def absolute(targets: Targets, predicted: np.ndarray) -> np.ndarray:
    return np.abs(targets.labels - predicted)


def relative(targets: Targets, predicted: np.ndarray) -> np.ndarray:
    return np.abs((targets.labels - predicted) / targets.labels)


def pinball(targets: Targets, predicted: np.ndarray, levels: np.ndarray) -> np.ndarray:
    shortfall = targets.labels - predicted
    return np.maximum(levels * shortfall, (levels - 1) * shortfall)


def expectile(targets: Targets, predicted: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return pinball(targets, predicted, levels) * np.abs(targets.labels - predicted)


def pseudo_huber(targets: Targets, predicted: np.ndarray, slope: float) -> np.ndarray:
    squares = np.square(targets.labels - predicted)
    return squares / (np.sqrt(1 + squares / slope**2) + 1)  # This form cancels no digits.


def poisson(targets: Targets, predicted: np.ndarray) -> np.ndarray:
    from scipy import special  # It is slow to import.

    log_factorials = targets.remembered("factorials", lambda: special.gammaln(targets.labels + 1))
    predicted = np.maximum(predicted, _TINY)
    return log_factorials + predicted - targets.labels * np.log(predicted)


def gamma(targets: Targets, predicted: np.ndarray) -> np.ndarray:
    return targets.labels / predicted + np.log(predicted)


def gamma_deviance(targets: Targets, predicted: np.ndarray) -> np.ndarray:
    ratio = (targets.labels + EPS) / (predicted + EPS)
    return 2 * (ratio - np.log(ratio) - 1)


def tweedie(targets: Targets, predicted: np.ndarray, power: float) -> np.ndarray:
    if power == 1:  # This is the limit, less a term that is infinite but the same for any model.
        return predicted - targets.labels * np.log(predicted)
    return predicted ** (1 - power) * (predicted / (2 - power) - targets.labels / (1 - power))


def log_loss(targets: Targets, predicted: np.ndarray) -> np.ndarray:
    if_one = np.log(np.maximum(predicted, _TINY))
    if_zero = np.log(np.maximum(1 - predicted, _TINY))
    return -targets.labels * if_one - (1 - targets.labels) * if_zero


def error(targets: Targets, predicted: np.ndarray, threshold: float) -> np.ndarray:
    return np.where(predicted > threshold, 1 - targets.labels, targets.labels)


def class_log_loss(targets: Targets, predicted: np.ndarray) -> np.ndarray:
    of_true_class = np.take_along_axis(predicted, _classes(targets, predicted), axis=1)
    return -np.log(np.maximum(of_true_class, _TINY))


def class_error(targets: Targets, predicted: np.ndarray) -> np.ndarray:
    return 1.0 * (predicted.argmax(axis=1, keepdims=True) != _classes(targets, predicted))


def _classes(targets: Targets, predicted: np.ndarray) -> np.ndarray:
    classes = targets.labels.astype(np.intp)
    if classes.shape[1] > 1 or classes.min() < 0 or classes.max() >= predicted.shape[1]:
        raise ValueError("mlogloss and merror need one class a row, from 0 to num_class - 1.")
    return classes
