"""Which rows each fold of `cv` trains on, and which it tests on."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from xgb_numba.dmatrix import DMatrix
from xgb_numba.tables.queries import number_queries

# The numbers of the training rows, and those of the test rows.
Split = tuple[Any, Any]


def make_folds(
    data: DMatrix, nfold: int, stratified: bool, folds: Any, seed: int, shuffle: bool
) -> list[Split]:
    """With the same seed, they are XGBoost's. No query is ever cut."""
    if folds is None and not stratified:
        return _equal_folds(data, nfold, seed, shuffle)
    if folds is None:
        # It is slow to import.
        from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

        kind = StratifiedKFold if data.queries is None else StratifiedGroupKFold
        folds = kind(nfold, shuffle=shuffle, random_state=seed if shuffle else None)
    splits = list(_split_by(folds, data) if hasattr(folds, "split") else folds)
    if not splits:
        raise ValueError("folds holds no pair of training and test rows.")
    if data.queries is not None:
        _check_whole_queries(splits, data.queries)
    return splits


def _split_by(splitter: Any, data: DMatrix) -> Iterable[Split]:
    labels = None if data.labels is None else data.labels[:, 0]
    groups = {} if data.queries is None else {"groups": data.queries}
    return splitter.split(np.empty((data.num_row(), 1)), labels, **groups)


def _check_whole_queries(splits: list[Split], queries: np.ndarray) -> None:
    for train_rows, test_rows in splits:
        if np.isin(queries.take(test_rows), queries.take(train_rows)).any():
            raise ValueError(
                "A fold has rows of one query in both training and testing. Leave out folds, or "
                "pass a splitter such as GroupKFold."
            )


def _equal_folds(data: DMatrix, nfold: int, seed: int, shuffle: bool) -> list[Split]:
    if data.queries is None:
        parts = _equal_parts(data.num_row(), "rows", nfold, seed, shuffle)
    else:
        query_of_row = number_queries(data.queries)
        chosen = _equal_parts(query_of_row.max() + 1, "queries", nfold, seed, shuffle)
        parts = [np.flatnonzero(np.isin(query_of_row, queries)) for queries in chosen]
    return [(np.concatenate(parts[:k] + parts[k + 1 :]), parts[k]) for k in range(nfold)]


def _equal_parts(count: int, items: str, nfold: int, seed: int, shuffle: bool) -> list[np.ndarray]:
    if not 2 <= nfold <= count:
        raise ValueError(f"nfold must be from 2 to the number of {items}, not {nfold}.")
    order = np.random.RandomState(seed).permutation(count) if shuffle else np.arange(count)
    return np.array_split(order, nfold)
