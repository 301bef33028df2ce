"""Which rows choose the splits, and which are held out to judge them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.auto.rows import Rows
from xgb_numba.parameter_checks import refusal

_PARTS = 5
_MAX_HELD_ROWS = 30_000  # More would judge the members no better.


class Fold(NamedTuple):
    """Positions among the shuffled rows, in ascending order."""

    fitted: np.ndarray
    held: np.ndarray


def own_folds(rows: Rows, cv: Any, n_default_folds: int, by_class: bool) -> list[Fold]:
    """Deals the groups into parts, and holds out one part in each fold.

    A number for `cv` is that of both parts and folds. By default, most tables have five parts.
    """
    if cv is not None and not (isinstance(cv, int | np.integer) and cv >= 2):
        raise refusal("cv", cv, "a number of folds from 2, a splitter, or a list of splits")
    n_rows, n_groups = len(rows.weights), int(rows.group_numbers.max()) + 1
    n_needed = 2 if cv is None else cv
    if n_groups < n_needed:
        unit = "sample" if n_groups == n_rows else "group"
        found = f"1 {unit}" if n_groups == 1 else f"{n_groups} {unit}s"
        raise ValueError(
            f"To hold some out, the fit needs at least {n_needed} {unit}s with a weight above 0, "
            f"but it has {found}."
        )
    if cv is None:
        n_parts = min(max(_PARTS, n_rows // _MAX_HELD_ROWS), n_groups)
        n_folds = min(n_default_folds, n_parts)
    else:
        n_parts = n_folds = int(cv)
    if by_class and n_groups == n_rows:
        # Dealing one class after another gives every part its share of each.
        dealing_order = rows.part.targets.labels[:, 0].argsort(kind="stable").argsort()
    else:
        dealing_order = rows.group_numbers
    parts = dealing_order % n_parts
    return [
        Fold(np.flatnonzero(parts != part), np.flatnonzero(parts == part))
        for part in range(n_folds)
    ]


def splits_of(cv: Any, X: Any, y: Any, groups: Any) -> Iterable[tuple[Any, Any]] | None:
    """None unless `cv` is a splitter or lists its splits."""
    if isinstance(cv, str):
        return None
    if hasattr(cv, "split"):
        return cv.split(X, y, groups)
    return cv if isinstance(cv, Iterable) else None


def given_folds(splits: Iterable[tuple[Any, Any]], order: np.ndarray, n_rows: int) -> list[Fold]:
    """From a splitter's pairs of positions in the user's table. `order` is the shuffle's."""
    folds = []
    for number, (fitted, held) in enumerate(splits):
        is_fitted, is_held = _mask(fitted, n_rows)[order], _mask(held, n_rows)[order]
        if (is_fitted & is_held).any():
            raise ValueError(f"Split {number} of cv holds out rows that it also trains on.")
        if not (is_fitted.any() and is_held.any()):
            raise ValueError(f"Split {number} of cv has a side with no rows of a weight above 0.")
        folds.append(Fold(np.flatnonzero(is_fitted), np.flatnonzero(is_held)))
    if not folds:
        raise ValueError("cv gave no splits. A generator can serve only one fit, so pass a list.")
    return folds


def _mask(positions: Any, n_rows: int) -> np.ndarray:
    mask = np.zeros(n_rows, bool)
    try:
        if len(positions):
            mask[np.asarray(positions)] = True
    except IndexError, TypeError:
        raise ValueError(f"cv must give positions among the {n_rows} rows of X.") from None
    return mask
