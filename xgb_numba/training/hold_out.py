"""The rows that `validation_fraction` keeps out of training."""

import numpy as np

from xgb_numba.boosting.source import Part
from xgb_numba.objectives import objective_of
from xgb_numba.training.fit_config import FitConfig


def hold_out(part: Part, config: FitConfig) -> tuple[Part, Part]:
    """The rows to train on, and those to watch."""
    settings, n_rows = config.settings, part.table.n_rows
    if n_rows < 2:
        raise ValueError("validation_fraction needs at least 2 rows, but X has 1 sample.")
    # The labels are checked now, while the rows still have the numbers that the user knows.
    objective_of(settings["objective"]).check_labels(part.targets.labels, settings)
    rng = np.random.default_rng(settings["random_state"] % 2**64)
    fraction, labels = settings["validation_fraction"], part.targets.labels
    if part.targets.queries is not None:
        is_held = _draw_queries(part.targets.queries, fraction, rng)
    elif config.classes is not None and labels.shape[1] == 1:
        is_held = _draw_from_each_class(labels[:, 0], fraction, rng)
    else:
        is_held = _draw(n_rows, fraction, rng)
    return part.take(np.flatnonzero(~is_held)), part.take(np.flatnonzero(is_held))


def _draw_queries(queries: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    distinct, query_of_row = np.unique(queries, return_inverse=True)
    if len(distinct) < 2:
        raise ValueError("validation_fraction holds out whole queries, so it needs at least 2.")
    return _draw(len(distinct), fraction, rng)[query_of_row]


def _draw_from_each_class(
    codes: np.ndarray, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """The only row of a class stays in training."""
    is_drawn = np.zeros(len(codes), bool)
    for code in np.unique(codes):
        rows = np.flatnonzero(codes == code)
        is_drawn[rows] = _draw(len(rows), fraction, rng)
    if not is_drawn.any():
        raise ValueError("validation_fraction needs a class that has at least 2 rows.")
    return is_drawn


def _draw(count: int, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """A mask of that share of the items. Of two or more, some are drawn and some are not."""
    n_drawn = min(max(round(fraction * count), 1), count - 1)
    is_drawn = np.zeros(count, bool)
    is_drawn[rng.permutation(count)[:n_drawn]] = True
    return is_drawn
