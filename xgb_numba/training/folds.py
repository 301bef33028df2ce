"""Which rows each fold of `cv` trains on, and which it tests on."""

from typing import Any

import numpy as np

from xgb_numba.dmatrix import DMatrix

# The numbers of the training rows, and those of the test rows.
Split = tuple[Any, Any]


def make_folds(
    data: DMatrix, nfold: int, stratified: bool, folds: Any, seed: int, shuffle: bool
) -> list[Split]:
    """With the same seed, they are XGBoost's."""
    if folds is None and stratified:
        from sklearn.model_selection import StratifiedKFold  # It is slow to import.

        folds = StratifiedKFold(nfold, shuffle=shuffle, random_state=seed if shuffle else None)
    if folds is None:
        return _equal_folds(data.num_row(), nfold, seed, shuffle)
    if hasattr(folds, "split"):
        folds = folds.split(np.empty((data.num_row(), 1)), _first_labels(data))
    if not (splits := list(folds)):
        raise ValueError("folds holds no pair of training and test rows.")
    return splits


def _first_labels(data: DMatrix) -> np.ndarray | None:
    return None if data.labels is None else data.labels[:, 0]


def _equal_folds(n_rows: int, nfold: int, seed: int, shuffle: bool) -> list[Split]:
    if not 2 <= nfold <= n_rows:
        raise ValueError(f"nfold must be from 2 to the number of rows, not {nfold}.")
    rows = np.random.RandomState(seed).permutation(n_rows) if shuffle else np.arange(n_rows)
    parts = np.array_split(rows, nfold)
    return [(np.concatenate(parts[:k] + parts[k + 1 :]), parts[k]) for k in range(nfold)]
