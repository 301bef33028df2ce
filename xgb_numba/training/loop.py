"""The boosting loop, which the estimator, `train`, `cv` and Dask all run."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from xgb_numba.booster.booster import Booster, without_best
from xgb_numba.boosting.plan import OwnGradients
from xgb_numba.boosting.shards import ShardSource
from xgb_numba.boosting.trainer import Trainer
from xgb_numba.callback import EarlyStopping, EvaluationMonitor, History, TrainingCallback
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.model import Model
from xgb_numba.objectives.metrics import Metric, chosen_metrics
from xgb_numba.parameters import checked
from xgb_numba.training.progress import rounds_with_progress

Scores = dict[str, dict[str, Any]]  # by evaluation set, then by metric
_HOOKS = ("before_training", "before_iteration", "after_iteration", "after_training")


@dataclasses.dataclass(frozen=True)
class FitConfig:
    """All that a fit is given beside its rows."""

    params: dict[str, Any]  # as the user set them
    settings: Mapping[str, Any]  # resolved
    missing: float = np.nan
    earlier: Model | None = None  # the model to continue
    own_gradients: OwnGradients | None = None
    custom_metric: Any = None  # the native interface's

    def metrics(self) -> list[Metric]:
        return chosen_metrics(self.settings, self.custom_metric, self.own_gradients is not None)


def model_to_continue(xgb_model: Any) -> Model | None:
    """From an estimator, a booster, a path or a file's bytes: its rounds up to the best."""
    if xgb_model is None:
        return None
    source = xgb_model.get_booster() if hasattr(xgb_model, "get_booster") else xgb_model
    model = Booster(model_file=source).inference().model
    return dataclasses.replace(model, attributes=without_best(model.attributes))


class Fit:
    """A booster in training."""

    def __init__(
        self, source: ShardSource, config: FitConfig, names: Sequence[str], pool: ThreadPool
    ) -> None:
        """`names` are those of the source's evaluation sets."""
        self.names = names
        self.trainer = Trainer(
            source, config.settings, pool, config.metrics(), config.own_gradients, config.earlier
        )
        model = self.trainer.starting_model(config.params, config.missing)
        self.booster = Booster(model_file=model)
        self.booster.is_training = True
        self._params: Mapping[str, Any] | None = None

    def advance(self) -> Scores:
        params = self.booster.params
        if params is not self._params:  # a callback has set something
            self._params, self._rate = params, checked("learning_rate", params.get("learning_rate"))
        self.booster.add_round(self.trainer.boost(self._rate))
        return dict(zip(self.names, self.trainer.evaluate(), strict=True)) if self.names else {}

    def run(self, n_rounds: int, callbacks: Sequence[Any]) -> tuple[Booster, History]:
        shows_progress = self.trainer.settings["verbosity"] > 0
        booster, history = run_rounds(
            self.booster, self.advance, n_rounds, callbacks, shows_progress
        )
        return booster.copy(), history  # a copy is whole, and no longer in training


def all_callbacks(
    callbacks: Any,
    verbose: bool | int | None,
    early_stopping_rounds: int | None,
    maximize: bool | None = None,
    show_stdv: bool = False,
) -> list[Any]:
    """The user's, then printing, then early stopping."""
    chosen = list(callbacks) if np.iterable(callbacks) else [callbacks] if callbacks else []
    for callback in chosen:
        if not all(hasattr(callback, hook) for hook in _HOOKS):
            raise TypeError(f"A callback must be a TrainingCallback, not {callback!r}.")
    if verbose:
        chosen.append(EvaluationMonitor(period=int(verbose), show_stdv=show_stdv))
    if rounds := checked("early_stopping_rounds", early_stopping_rounds):
        chosen.append(EarlyStopping(rounds, maximize=maximize))
    return chosen


class _LoneMean(float):
    """A score that also reads as the (mean, std) pair of a single fold.

    Callbacks written for XGBoost, such as Optuna's, take any model that is not an
    `xgboost.Booster` for the folds of `cv`, and so read `score[0]`.
    """

    def __getitem__(self, index: int) -> float:
        return (float(self), 0.0)[index]


def run_rounds(
    model: Any,
    advance: Callable[[], Scores],
    n_rounds: int,
    callbacks: Sequence[Any],
    shows_progress: bool,
) -> tuple[Any, History]:
    history: History = {}
    has_foreign = not all(isinstance(callback, TrainingCallback) for callback in callbacks)
    for callback in callbacks:
        callback.before_training(model)
    # Printed scores show progress already, and would break up a bar.
    shows_progress &= not any(isinstance(callback, EvaluationMonitor) for callback in callbacks)
    for epoch in rounds_with_progress(n_rounds) if shows_progress else range(n_rounds):
        if callbacks and any(c.before_iteration(model, epoch, history) for c in callbacks):
            break
        for name, scores in advance().items():
            for metric, score in scores.items():
                entry = _LoneMean(score) if has_foreign and isinstance(score, float) else score
                history.setdefault(name, {}).setdefault(metric, []).append(entry)
        if callbacks and any(c.after_iteration(model, epoch, history) for c in callbacks):
            break
    for callback in callbacks:
        result = callback.after_training(model)
        model = model if result is None else result
    for logs in history.values():
        for log in logs.values():
            log[:] = [float(entry) if isinstance(entry, _LoneMean) else entry for entry in log]
    return model, history
