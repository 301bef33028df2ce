"""Hooks into training, as in `xgboost.callback`. Each starts afresh with every fit."""

import math
import pickle
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from xgb_numba.atomic_write import write_atomically

# history[data name][metric name] has a score for each round: under `cv`, a (mean, std) pair.
History = dict[str, dict[str, list[Any]]]

# XGBoost's metrics that rise as a model improves, and then scikit-learn's. A name may go on with
# a cut-off such as "@5-", or with the number that tells two functions of one name apart.
_HIGHER_IS_BETTER = re.compile(
    r"""auc.* | ndcg.* | (ams | map | pre | interval-regression-accuracy) (@.* | - | _\d+)?
    | (accuracy | balanced_accuracy | top_k_accuracy | precision | average_precision | recall
       | label_ranking_average_precision | f1 | fbeta | jaccard | roc_auc | cohen_kappa | dcg
       | r2 | d2_\w+ | explained_variance) (_score)? (_\d+)?
    | matthews_corrcoef (_\d+)?""",
    re.VERBOSE,
)
# These words in any other name say that it falls, unless the name also says that it is negated.
_LOWER_IS_BETTER = re.compile(
    r"(?!neg).*(loss|err|deviance|nloglik|mse|msle|mae|mape|mphe|quantile|expectile)", re.IGNORECASE
)


class TrainingCallback:
    EvalsLog = History

    def before_training(self, model: Any) -> Any:
        return model

    def after_training(self, model: Any) -> Any:
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: History) -> bool:
        """Returns True to stop."""
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: History) -> bool:
        """Returns True to stop."""
        return False


class LearningRateScheduler(TrainingCallback):
    """As in XGBoost, the rate for an epoch is set after it, and so applies to the next round."""

    def __init__(self, learning_rates: Callable[[int], float] | Sequence[float]) -> None:
        self.learning_rates = learning_rates

    def after_iteration(self, model: Any, epoch: int, evals_log: History) -> bool:
        rates = self.learning_rates
        if not callable(rates) and epoch >= len(rates):
            raise ValueError(f"learning_rates has {len(rates)} entries, fewer than the rounds.")
        model.set_param("learning_rate", rates(epoch) if callable(rates) else rates[epoch])
        return False


class EarlyStopping(TrainingCallback):
    """Stops after `rounds` with no improvement: by default, in the last set's last metric."""

    def __init__(
        self,
        rounds: int,
        metric_name: str | None = None,
        data_name: str | None = None,
        maximize: bool | None = None,
        save_best: bool | None = False,
        min_delta: float = 0.0,
    ) -> None:
        if min_delta < 0:
            raise ValueError(f"min_delta must be at least 0, not {min_delta}.")
        self.rounds = rounds
        self.metric_name = metric_name
        self.data_name = data_name
        self.maximize = maximize
        self.save_best = save_best
        self.min_delta = min_delta

    def before_training(self, model: Any) -> Any:
        self._first_round = model.num_boosted_rounds()
        self._best_loss = math.inf  # A score that is maximised is negated.
        self._idle_rounds = 0
        self._watched_set: dict[str, list[Any]] = {}
        self.stopping_history: History = {}
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: History) -> bool:
        set_name, self._watched_set = _choose(evals_log, self.data_name, "evaluation set")
        name, scores = _choose(self._watched_set, self.metric_name, "metric")
        self.stopping_history = {set_name: {name: scores}}
        score = _mean(scores[-1])
        maximize = _is_maximised(name) if self.maximize is None else self.maximize
        loss = -score if maximize else score
        self._idle_rounds += 1
        if math.isfinite(loss) and loss < self._best_loss - self.min_delta:
            self._best_loss, self._idle_rounds = loss, 0
            model.set_attr(best_iteration=self._first_round + epoch, best_score=score)
        elif self._idle_rounds >= self.rounds and self._best_loss == math.inf:
            raise ValueError(f"Early stopping cannot use {name}: it was {score}, and never finite.")
        return self._idle_rounds >= max(self.rounds, 1)

    def after_training(self, model: Any) -> Any:
        if self.maximize is None and self._watched_set:
            name, _ = _choose(self._watched_set, self.metric_name, "metric")
            _check_minimising(name, self._watched_set)
        if not self.save_best or self._best_loss == math.inf:
            return model
        best = model[: model.best_iteration + 1]
        best.set_attr(best_iteration=model.best_iteration, best_score=model.best_score)
        return best


def _mean(score: Any) -> float:
    return score[0] if isinstance(score, tuple) else score


def _is_maximised(name: str) -> bool:
    return _HIGHER_IS_BETTER.fullmatch(name) is not None


def _has_known_direction(name: str) -> bool:
    return _is_maximised(name) or _LOWER_IS_BETTER.match(name) is not None


def _check_minimising(name: str, by_metric: dict[str, list[Any]]) -> None:
    """Refuses to have minimised a metric of the user's that rose while the model improved."""
    if _has_known_direction(name):
        return
    rises = {metric: _mean(log[-1]) - _mean(log[0]) for metric, log in by_metric.items()}
    has_improved = all(
        rise > 0 if _is_maximised(metric) else rise < 0
        for metric, rise in rises.items()
        if _has_known_direction(metric)
    )
    if rises[name] > 0 and has_improved:
        raise ValueError(
            f"Early stopping took {name} for a loss, but it rose as training went on. Say which "
            "way is better: give maximize=True or maximize=False to train or cv, or give an "
            "estimator callbacks=[EarlyStopping(rounds, maximize=True)] in place of "
            "early_stopping_rounds."
        )


def _choose(options: dict[str, Any], name: str | None, what: str) -> tuple[str, Any]:
    if not options:
        raise ValueError(f"Early stopping needs at least one {what}.")
    name = next(reversed(options)) if name is None else name
    if name not in options:
        raise ValueError(f"There is no {what} named {name!r}, only {', '.join(options)}.")
    return name, options[name]


class EvaluationMonitor(TrainingCallback):
    """Prints the scores of every `period`-th round and of the last. The only `rank` is 0."""

    def __init__(
        self,
        rank: int = 0,
        period: int = 1,
        show_stdv: bool = False,
        logger: Callable[[str], Any] = print,
    ) -> None:
        if period < 1:
            raise ValueError(f"period must be at least 1, not {period}.")
        self.rank = rank
        self.period = period
        self.show_stdv = show_stdv
        self.logger = logger

    def before_training(self, model: Any) -> Any:
        self._unprinted: str | None = None
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: History) -> bool:
        if evals_log and self.rank == 0:
            self._unprinted = f"[{epoch}]" + "".join(
                f"\t{data}-{metric}:{self._format(scores[-1])}"
                for data, metrics in evals_log.items()
                for metric, scores in metrics.items()
            )
            if epoch % self.period == 0:
                self._print()
        return False

    def after_training(self, model: Any) -> Any:
        self._print()
        return model

    def _print(self) -> None:
        if self._unprinted is not None:
            self.logger(self._unprinted)
            self._unprinted = None

    def _format(self, score: Any) -> str:
        if not isinstance(score, tuple):
            return f"{score:.5f}"
        return f"{score[0]:.5f}+{score[1]:.5f}" if self.show_stdv else f"{score[0]:.5f}"


class TrainingCheckPoint(TrainingCallback):
    """Saves `<name>_<round>.ubj`, or `.pkl`, every `interval` rounds."""

    default_format = "ubj"

    def __init__(
        self, directory: Any, name: str = "model", as_pickle: bool = False, interval: int = 100
    ) -> None:
        if interval < 1:
            raise ValueError(f"interval must be at least 1, not {interval}.")
        self.directory = directory
        self.name = name
        self.as_pickle = as_pickle
        self.interval = interval

    def before_training(self, model: Any) -> Any:
        Path(self.directory).mkdir(parents=True, exist_ok=True)
        self._first_round = model.num_boosted_rounds()
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: History) -> bool:
        if epoch and epoch % self.interval == 0:
            suffix = "pkl" if self.as_pickle else self.default_format
            path = Path(self.directory, f"{self.name}_{self._first_round + epoch}.{suffix}")
            if self.as_pickle:
                write_atomically(path, pickle.dumps(model))
            else:
                model.save_model(path)
        return False
