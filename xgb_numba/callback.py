"""Hooks into training, as in `xgboost.callback`. Each starts afresh with every fit."""

import math
import pickle
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from xgb_numba.atomic_write import write_atomically

__all__ = [
    "EarlyStopping",
    "EvaluationMonitor",
    "LearningRateScheduler",
    "TrainingCallback",
    "TrainingCheckPoint",
]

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
    """The base class of callbacks. Override the hooks that you need.

    In each hook, `model` is the `Booster` in training, or under `cv` the boosters of all the folds.
    `epoch` counts this fit's rounds from 0, and ``evals_log[set name][metric name]`` has a score
    for each round so far. With ``model.set_param``, a callback can change ``learning_rate`` and,
    except on Dask, what shapes the trees to come, such as ``max_depth`` and ``subsample``.

    Examples
    --------
    >>> from xgb_numba import XGBRegressor
    >>> class StopAfterThree(TrainingCallback):
    ...     def after_iteration(self, model, epoch, evals_log):
    ...         return epoch == 2
    >>> model = XGBRegressor(callbacks=[StopAfterThree()]).fit([[1], [2]], [10, 30])
    >>> model.get_booster().num_boosted_rounds()
    3
    """

    EvalsLog = History

    def before_training(self, model: Any) -> Any:
        """Runs before the first round, and returns the model."""
        return model

    def after_training(self, model: Any) -> Any:
        """Runs after the last round, and returns the model, or another to take its place."""
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: History) -> bool:
        """Runs before each round. Returning True stops the training."""
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: History) -> bool:
        """Runs after each round has been scored. Returning True stops the training."""
        return False


class LearningRateScheduler(TrainingCallback):
    """Changes the learning rate from round to round.

    As in XGBoost, the rate for an epoch is set after that epoch, and so applies to the next round.

    Parameters
    ----------
    learning_rates : callable or sequence of float
        A function of the epoch, or a rate for each epoch.

    Examples
    --------
    >>> from xgb_numba import XGBRegressor
    >>> halving = LearningRateScheduler(lambda epoch: 0.5**epoch)
    >>> model = XGBRegressor(n_estimators=3, callbacks=[halving]).fit([[1], [2]], [10, 30])
    >>> model.get_booster().params["learning_rate"]
    0.25
    """

    def __init__(self, learning_rates: Callable[[int], float] | Sequence[float]) -> None:
        self.learning_rates = learning_rates

    def after_iteration(self, model: Any, epoch: int, evals_log: History) -> bool:
        rates = self.learning_rates
        if not callable(rates) and epoch >= len(rates):
            raise ValueError(f"learning_rates has {len(rates)} entries, fewer than the rounds.")
        model.set_param("learning_rate", rates(epoch) if callable(rates) else rates[epoch])
        return False


class EarlyStopping(TrainingCallback):
    """Stops training when a metric no longer improves.

    Parameters
    ----------
    rounds : int
        The number of rounds without improvement after which to stop.
    metric_name : str, optional
        The metric to watch. The default is the last one.
    data_name : str, optional
        The evaluation set to watch. The default is the last one.
    maximize : bool, optional
        Whether higher is better. By default it is for XGBoost's and scikit-learn's metrics that are
        known to rise. Any other is minimised, which is an error if it rises as the model improves.
    save_best : bool, default=False
        Drops the rounds after the best from the model.
    min_delta : float, default=0.0
        A score must beat the best by more than this to count as an improvement.

    Attributes
    ----------
    stopping_history : dict
        The scores that were watched, as ``{set name: {metric name: scores}}``.

    Examples
    --------
    >>> from xgb_numba import XGBRegressor
    >>> model = XGBRegressor(callbacks=[EarlyStopping(rounds=5, save_best=True)])
    >>> X = [[1], [2]] * 20
    >>> model = model.fit(X, [10, 30] * 20, eval_set=[(X, [15, 25] * 20)], verbose=False)
    >>> model.best_iteration, model.get_booster().num_boosted_rounds()
    (1, 2)
    """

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
        maximize = is_maximised(name) if self.maximize is None else self.maximize
        loss = -score if maximize else score
        self._idle_rounds += 1
        if math.isfinite(loss) and loss < self._best_loss - self.min_delta:
            self._best_loss, self._idle_rounds = loss, 0
            model.set_attr(best_iteration=self._first_round + epoch, best_score=score)
        elif self._idle_rounds >= self.rounds and self._best_loss == math.inf:
            raise ValueError(f"Early stopping cannot use {name}: it was {score}, and never finite.")
        return self.rounds_left <= 0

    @property
    def rounds_left(self) -> int:
        """How many more rounds training takes if none of them is the best."""
        return max(self.rounds, 1) - self._idle_rounds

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


def is_maximised(name: str) -> bool:
    """Whether a metric of this name is known to rise as a model improves."""
    return _HIGHER_IS_BETTER.fullmatch(name) is not None


def _has_known_direction(name: str) -> bool:
    return is_maximised(name) or _LOWER_IS_BETTER.match(name) is not None


def _check_minimising(name: str, by_metric: dict[str, list[Any]]) -> None:
    """Refuses to have minimised a metric of the user's that rose while the model improved."""
    if _has_known_direction(name):
        return
    rises = {metric: _mean(log[-1]) - _mean(log[0]) for metric, log in by_metric.items()}
    has_improved = all(
        rise > 0 if is_maximised(metric) else rise < 0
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
    """Prints the scores of the evaluation sets.

    Parameters
    ----------
    rank : int, default=0
        XGBoost's number of the worker that prints. Here callbacks run in one place, of rank 0.
    period : int, default=1
        Prints every n-th round, and the last.
    show_stdv : bool, default=False
        Under `cv`, prints the standard deviations beside the means.
    logger : callable, default=print
        Takes each line.
    """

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
    """Saves the model during training, as ``<name>_<round>.ubj``.

    Parameters
    ----------
    directory : path
        Where the files go. It is made if it does not exist.
    name : str, default="model"
        The start of each file's name.
    as_pickle : bool, default=False
        Saves pickles, whose names end in ``.pkl``, in place of model files.
    interval : int, default=100
        The number of rounds from one file to the next.
    """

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
