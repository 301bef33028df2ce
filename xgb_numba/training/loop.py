"""The loop over rounds, which the estimators, `train`, `cv` and Dask all run."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xgb_numba.callback import EarlyStopping, EvaluationMonitor, History, TrainingCallback
from xgb_numba.parameters import checked
from xgb_numba.training.progress import rounds_with_progress

# One round's scores, by evaluation set and then by metric.
Scores = dict[str, dict[str, Any]]

_HOOKS = ("before_training", "before_iteration", "after_iteration", "after_training")


def all_callbacks(
    callbacks: Any,
    verbose: bool | int | None,
    early_stopping_rounds: int | None,
    maximize: bool | None = None,
    show_stdv: bool = False,
) -> list[Any]:
    """The user's callbacks, then printing, and then early stopping."""
    if not np.iterable(callbacks):
        callbacks = [callbacks] if callbacks else []
    chosen = list(callbacks)
    for callback in chosen:
        if not all(hasattr(callback, hook) for hook in _HOOKS):
            raise TypeError(f"A callback must be a TrainingCallback, not {callback!r}.")
    if verbose:
        chosen.append(EvaluationMonitor(period=int(verbose), show_stdv=show_stdv))
    if rounds := checked("early_stopping_rounds", early_stopping_rounds):
        chosen.append(EarlyStopping(rounds, maximize=maximize))
    return chosen


def run_rounds(
    model: Any,
    advance: Callable[[int], Scores],
    n_rounds: int,
    callbacks: Sequence[Any],
    shows_progress: bool,
) -> tuple[Any, History]:
    """Calls `advance` for each round. `model` is a booster, or the boosters of `cv`.

    `advance` is told how many rounds, counting its own, no callback can stop or change.
    """
    history: History = {}
    has_foreign = not all(isinstance(callback, TrainingCallback) for callback in callbacks)
    for callback in callbacks:
        callback.before_training(model)
    # Printed scores show progress already, and would break up a bar.
    if any(isinstance(callback, EvaluationMonitor) for callback in callbacks):
        shows_progress = False
    for epoch in rounds_with_progress(n_rounds) if shows_progress else range(n_rounds):
        if callbacks and any(each.before_iteration(model, epoch, history) for each in callbacks):
            break
        if scores := advance(_count_sure_rounds(n_rounds - epoch, callbacks)):
            _record(scores, history, as_folds=has_foreign)
        if callbacks and any(each.after_iteration(model, epoch, history) for each in callbacks):
            break
    for callback in callbacks:
        if (replacement := callback.after_training(model)) is not None:
            model = replacement
    _restore_floats(history)
    return model, history


def _count_sure_rounds(n_left: int, callbacks: Sequence[Any]) -> int:
    """A subclass of a built-in callback may do anything, so only the classes themselves count."""
    for callback in callbacks:
        if type(callback) is EarlyStopping:
            n_left = min(n_left, callback.rounds_left)
        elif type(callback) is not EvaluationMonitor:
            return 1
    return n_left


class _SingleFoldScore(float):
    """A score that also reads as the (mean, std) pair of a single fold.

    Callbacks written for XGBoost, such as Optuna's, take any model that is not an
    `xgboost.Booster` for the folds of `cv`, and so read `score[0]`.
    """

    def __getitem__(self, index: int) -> float:
        return (float(self), 0.0)[index]


def _record(scores: Scores, history: History, as_folds: bool) -> None:
    for set_name, by_metric in scores.items():
        for metric, score in by_metric.items():
            entry = _SingleFoldScore(score) if as_folds and isinstance(score, float) else score
            history.setdefault(set_name, {}).setdefault(metric, []).append(entry)


def _restore_floats(history: History) -> None:
    for by_metric in history.values():
        for log in by_metric.values():
            log[:] = [float(s) if isinstance(s, _SingleFoldScore) else s for s in log]
