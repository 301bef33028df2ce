"""XGBoost's `cv`, which trains a booster for each fold, all in step."""

import dataclasses
import importlib.util
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from xgb_numba.booster.booster import Booster
from xgb_numba.boosting.local import pool_for
from xgb_numba.callback import History
from xgb_numba.dmatrix import DMatrix, labelled
from xgb_numba.docstrings import documented
from xgb_numba.parameters import checked
from xgb_numba.training.fit import Fit
from xgb_numba.training.folds import make_folds
from xgb_numba.training.loop import Scores, all_callbacks, run_rounds
from xgb_numba.training.native import native_config, native_params, start_fit
from xgb_numba.training.unchanged import guard_matrices, has_users_callback


@dataclasses.dataclass
class CVFold:
    dtrain: DMatrix
    dtest: DMatrix
    bst: Booster


class CVBoosters:
    """What callbacks get under `cv`: one booster for each fold, acting as one."""

    def __init__(self, cvfolds: list[CVFold]) -> None:
        self.cvfolds = cvfolds

    def set_attr(self, **kwargs: Any) -> None:
        for fold in self.cvfolds:
            fold.bst.set_attr(**kwargs)

    def set_param(self, params: Any, value: Any = None) -> None:
        for fold in self.cvfolds:
            fold.bst.set_param(params, value)

    def __getitem__(self, rounds: slice) -> CVBoosters:
        return CVBoosters(
            [dataclasses.replace(fold, bst=fold.bst[rounds]) for fold in self.cvfolds]
        )

    def __getattr__(self, name: str) -> Any:
        if name not in ("attr", "best_iteration", "best_score", "num_boosted_rounds"):
            raise AttributeError(f"The boosters of cv have no shared {name}; see cvfolds.")
        return getattr(self.cvfolds[0].bst, name)


@documented
def cv(
    params: Any,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    nfold: int = 3,
    stratified: bool = False,
    folds: Any = None,
    metrics: str | Sequence[str] = (),
    obj: Callable[..., Any] | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    fpreproc: Callable[..., Any] | None = None,
    as_pandas: bool = True,
    verbose_eval: bool | int | None = None,
    show_stdv: bool = True,
    seed: int = 0,
    callbacks: Sequence[Any] | None = None,
    shuffle: bool = True,
    custom_metric: Callable[..., Any] | None = None,
) -> Any:
    """Cross-validates each round of boosting, as `xgboost.cv` does.

    If `dtrain` has queries, each fold takes whole queries.

    {parameters}
    nfold : int, default=3
        The number of folds.
    stratified : bool, default=False
        Gives each fold the same share of each class.
    folds : splitter or list of pairs, optional
        In place of `nfold`, a scikit-learn splitter or each fold's training rows and test rows.
    metrics : str or list of str, optional
        Built-in metrics, in place of the `eval_metric` in `params`.
    fpreproc : callable, optional
        ``fpreproc(dtrain, dtest, params)`` returns those three as a fold is to use them.
    as_pandas : bool, default=True
        Returns a data frame, if pandas is installed.
    show_stdv : bool, default=True
        Prints the standard deviations beside the means.
    seed : int, default=0
        Seeds the shuffle. The same seed gives XGBoost's folds.
    shuffle : bool, default=True
        Shuffles the rows before they are divided into folds.

    Returns
    -------
    DataFrame or dict
        For each round, each metric's mean and standard deviation over the folds. After early
        stopping, it ends at the best round.

    Examples
    --------
    >>> data = DMatrix([[1], [2]] * 20, label=[10, 30] * 20)
    >>> list(cv({"max_depth": 2}, data, num_boost_round=5))
    ['train-rmse-mean', 'train-rmse-std', 'test-rmse-mean', 'test-rmse-std']
    """
    params = native_params(params)
    if metrics:
        params["eval_metric"] = metrics
    settings = native_config(params, labelled(dtrain), obj, custom_metric, None).settings
    callbacks = all_callbacks(callbacks, verbose_eval, early_stopping_rounds, maximize, show_stdv)
    n_rounds = checked("n_estimators", num_boost_round)
    fits, boosters = [], CVBoosters([])
    with pool_for(dtrain.table, settings) as pool:
        for train_rows, test_rows in make_folds(dtrain, nfold, stratified, folds, seed, shuffle):
            fold = dtrain.slice(train_rows), dtrain.slice(test_rows), dict(params)
            train_set, test_set, fold_params = fpreproc(*fold) if fpreproc else fold
            config = native_config(fold_params, labelled(train_set), obj, custom_metric, None)
            fit = start_fit(config, train_set, [train_set, test_set], ["train", "test"], pool)
            fits.append(fit)
            boosters.cvfolds.append(CVFold(train_set, test_set, fit.booster))
        if obj is not None or has_users_callback(callbacks):
            sets = [data for each in boosters.cvfolds for data in (each.dtrain, each.dtest)]
            callbacks.append(guard_matrices([dtrain, *sets]))
        advance, shows_progress = partial(_advance_all, fits), settings["verbosity"] > 0
        _, history = run_rounds(boosters, advance, n_rounds, callbacks, shows_progress)
    for fit in fits:
        fit.booster.is_training = False
    best = boosters.attr("best_iteration")
    return _results(history, n_rounds if best is None else int(best) + 1, as_pandas)


def _advance_all(fits: list[Fit], n_sure: int) -> Scores:
    """Adds a round to every fold. Each score is a (mean, std) pair over the folds."""
    by_fold = [fit.advance(n_sure) for fit in fits]
    return {
        name: {metric: _mean_and_std([each[name][metric] for each in by_fold]) for metric in scores}
        for name, scores in by_fold[0].items()
    }


def _mean_and_std(scores: list[float]) -> tuple[float, float]:
    """For so few numbers, NumPy's functions would take ten times as long."""
    mean = sum(scores) / len(scores)
    return mean, math.dist(scores, [mean] * len(scores)) / math.sqrt(len(scores))


def _results(history: History, n_rounds: int, as_pandas: bool) -> Any:
    columns = {}
    for name, by_metric in history.items():
        for metric, pairs in by_metric.items():
            columns[f"{name}-{metric}-mean"] = [mean for mean, _ in pairs[:n_rounds]]
            columns[f"{name}-{metric}-std"] = [deviation for _, deviation in pairs[:n_rounds]]
    if not as_pandas or importlib.util.find_spec("pandas") is None:
        return columns
    import pandas

    return pandas.DataFrame(columns)
