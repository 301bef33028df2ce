"""A ridge regression as a derived column. It gives trees the slopes that steps fit badly."""

from collections.abc import Sequence

import numpy as np

from xgb_numba.model.derived import Linear

_MAX_ROWS = 30_000
# Sources are clipped to leave this share of rows outside each end, so outliers cannot tilt it.
_TAIL = 0.001
_PENALTIES = 10.0 ** np.arange(-10, 1.1, 0.5)  # for each row


def fit_ridge(
    sources: tuple[int, ...],
    values: Sequence[np.ndarray],
    responses: np.ndarray,
    weights: np.ndarray,
) -> Linear:
    sample = slice(None, None, len(responses) // _MAX_ROWS + 1)
    columns = np.array([column[sample] for column in values])
    responses, weights = responses[sample], weights[sample] / weights[sample].sum()
    lows, highs, fills = np.array([_range_and_middle(column) for column in columns]).T
    columns = np.where(
        np.isnan(columns), fills[:, None], columns.clip(lows[:, None], highs[:, None])
    )

    scaled_columns, sizes = _standardised(columns, weights)
    [scaled_responses], [response_size] = _standardised(responses[None], weights)
    slopes = _best_slopes(scaled_columns, scaled_responses, weights)
    with np.errstate(over="ignore"):
        slopes = np.nan_to_num(slopes * response_size / sizes, posinf=0, neginf=0)
    # Trees need no intercept, but with one their thresholds can be read as labels.
    intercept = (responses * weights).sum() - (slopes * (columns * weights).sum(axis=1)).sum()
    return Linear(sources, slopes, lows, highs, fills, float(intercept))


def _range_and_middle(column: np.ndarray) -> np.ndarray:
    finite = np.sort(column[np.isfinite(column)])
    if not len(finite):
        return np.zeros(3)
    n_outside = int(_TAIL * len(finite))
    return finite[[n_outside, len(finite) - 1 - n_outside, len(finite) // 2]]


def _standardised(columns: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With a mean of 0 and a variance of 1, or all 0. Also gives what each was divided by."""
    # The first division keeps the squares of very large or very small values within range.
    largest = np.abs(columns).max(axis=1, initial=np.finfo(float).tiny)
    columns = columns / largest[:, None]
    columns -= columns[:, :1].copy()  # This makes a constant column exactly 0.
    columns -= (columns * weights).sum(axis=1, keepdims=True)
    deviations = np.sqrt((columns * columns * weights).sum(axis=1))
    deviations[deviations == 0] = 1
    return columns / deviations[:, None], largest * deviations


def _best_slopes(columns: np.ndarray, responses: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Under the penalty with the least generalised cross-validation error."""
    # Unlike `@`, `einsum` does not use BLAS, whose sums may depend on its number of threads.
    weighted = columns * weights
    variances, axes = np.linalg.eigh(np.einsum("ir,jr->ij", weighted, columns))
    variances = variances.clip(min=0)
    covariances = np.einsum("ia,i->a", axes, np.einsum("ir,r->i", weighted, responses))

    slopes = covariances / (variances + _PENALTIES[:, None])  # (penalties, axes)
    errors = 1 - (slopes * (2 * covariances - slopes * variances)).sum(axis=1)
    n_parameters = 1 + (variances / (variances + _PENALTIES[:, None])).sum(axis=1)
    # Each parameter counts a little extra, since the plain criterion overfits few rows.
    freedom = (1 - 1.4 * n_parameters / len(responses)).clip(min=1e-9)
    return np.einsum("ia,a->i", axes, slopes[np.argmin(errors.clip(min=1e-12) / freedom**2)])
