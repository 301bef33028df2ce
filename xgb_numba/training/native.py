"""XGBoost's native interface: `train` and `cv`."""

import dataclasses
import importlib.util
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from xgb_numba.booster.booster import Booster
from xgb_numba.boosting.local import LocalSource, pool_for
from xgb_numba.boosting.source import Part, read_targets
from xgb_numba.callback import History
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.model import Model
from xgb_numba.objectives.targets import copy_for_user
from xgb_numba.parameters import ESTIMATOR_PARAMETERS, canonical, checked, resolve, warn_of_unused
from xgb_numba.tables.dmatrix import DMatrix, labelled
from xgb_numba.tables.read import read_like
from xgb_numba.training.loop import (
    Fit,
    FitConfig,
    Scores,
    all_callbacks,
    model_to_continue,
    run_rounds,
)


def train(
    params: Any,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    evals: Sequence[tuple[DMatrix, str]] | None = None,
    obj: Callable[..., Any] | None = None,
    *,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: History | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: Any = None,
    callbacks: Sequence[Any] | None = None,
    custom_metric: Callable[..., Any] | None = None,
) -> Booster:
    """Boosts `num_boost_round` rounds on `dtrain`, as `xgboost.train` does."""
    config = local_config(params, dtrain, obj, custom_metric, model_to_continue(xgb_model))
    evals = list(evals or ())
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in evals):
        raise ValueError("evals must be a list of (DMatrix, name) pairs.")
    hooks = all_callbacks(
        callbacks, verbose_eval if evals else False, early_stopping_rounds, maximize
    )
    with pool_for(dtrain.table, config.settings) as pool:
        fit = _start(config, dtrain, evals, pool)
        booster, history = fit.run(checked("n_estimators", num_boost_round), hooks)
    if evals_result is not None:
        evals_result.update(history)
    return booster


def native_config(params: Any, missing: float, earlier: Model | None) -> FitConfig:
    """`params` is a mapping, or a list of pairs in which eval_metric may repeat."""
    given = dict(params or {})
    if params and not isinstance(params, Mapping) and "eval_metric" in given:
        given["eval_metric"] = [
            m for name, v in params if name == "eval_metric" for m in np.ravel(v).tolist()
        ]
    given = canonical(given)
    if callable(given.get("objective")):
        raise ValueError("Pass an objective function as obj, not in params.")
    misplaced = ", ".join(sorted(given.keys() & ESTIMATOR_PARAMETERS.keys()))
    if misplaced and checked("verbosity", given.get("verbosity")):
        warnings.warn(f"Only XGBRegressor takes {misplaced} as parameters.", stacklevel=4)
    given = {**({} if earlier is None else earlier.params), **given}
    given = {name: value for name, value in given.items() if name not in ESTIMATOR_PARAMETERS}
    if callable(given.get("objective")):  # an estimator's, which has other arguments than `obj`
        del given["objective"]
    settings = resolve(given)
    warn_of_unused(settings)
    return FitConfig(given, settings, missing, earlier)


def local_config(
    params: Any, dtrain: DMatrix, obj: Any, custom_metric: Any, earlier: Model | None
) -> FitConfig:
    config = native_config(params, labelled(dtrain).missing, earlier)
    settings = dict(config.settings)
    if dtrain.max_bin is not None:
        if "max_bin" in config.params and settings["max_bin"] != dtrain.max_bin:
            raise ValueError(f"max_bin is {settings['max_bin']}, but {dtrain.max_bin} in dtrain.")
        settings["max_bin"] = checked("max_bin", dtrain.max_bin)
    if dtrain.feature_weights is not None:
        settings["feature_weights"] = checked("feature_weights", dtrain.feature_weights)
    return dataclasses.replace(
        config,
        settings=settings,
        own_gradients=obj
        and (lambda targets, margins: obj(copy_for_user(margins), targets.as_dmatrix())),
        custom_metric=custom_metric,
    )


def _start(
    config: FitConfig, dtrain: DMatrix, evals: Sequence[tuple[DMatrix, str]], pool: ThreadPool
) -> Fit:
    earlier, names = config.earlier, [name for _, name in evals]
    if len(set(names)) < len(names):
        raise ValueError(f"Each evaluation set needs its own name, but they are {names}.")
    schema = dtrain.table.schema if earlier is None else earlier.schema

    def part_of(data: DMatrix) -> Part:
        absent_is_missing = earlier is not None and earlier.absent_is_missing
        table = read_like(labelled(data).table, schema, absent_is_missing=absent_is_missing)
        given = data.labels, data.weights, data.base_margin
        targets = read_targets(table.n_rows, *given, config.settings)
        cache = data.cache if table is data.table else {}
        return Part(table, dataclasses.replace(targets, origin=data), cache=cache)

    training = part_of(dtrain)
    evaluations = [training if data is dtrain else part_of(data) for data, _ in evals]
    return Fit(LocalSource(training, evaluations, pool), config, names, pool)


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

    def __getitem__(self, rounds: slice) -> "CVBoosters":
        return CVBoosters(
            [dataclasses.replace(fold, bst=fold.bst[rounds]) for fold in self.cvfolds]
        )

    def __getattr__(self, name: str) -> Any:
        if name not in ("attr", "best_iteration", "best_score", "num_boosted_rounds"):
            raise AttributeError(f"The boosters of cv have no shared {name}; see cvfolds.")
        return getattr(self.cvfolds[0].bst, name)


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
    """Each round's mean and standard deviation of each metric over the folds."""
    params = {
        **native_config(params, np.nan, None).params,
        **({"eval_metric": metrics} if metrics else {}),
    }
    settings = local_config(params, dtrain, obj, custom_metric, None).settings
    hooks = all_callbacks(callbacks, verbose_eval, early_stopping_rounds, maximize, show_stdv)
    with pool_for(dtrain.table, settings) as pool:
        fits, boosters = [], CVBoosters([])
        for training, testing in _folds(dtrain, nfold, stratified, folds, seed, shuffle):
            fold = dtrain.slice(training), dtrain.slice(testing), dict(params)
            train_set, test_set, own_params = fpreproc(*fold) if fpreproc else fold
            config = local_config(own_params, train_set, obj, custom_metric, None)
            fits.append(_start(config, train_set, [(train_set, "train"), (test_set, "test")], pool))
            boosters.cvfolds.append(CVFold(train_set, test_set, fits[-1].booster))
        if not fits:
            raise ValueError("folds holds no pair of training and test rows.")
        n_rounds = checked("n_estimators", num_boost_round)
        _, history = run_rounds(
            boosters, partial(_advance_all, fits), n_rounds, hooks, settings["verbosity"] > 0
        )
    for fit in fits:
        fit.booster.is_training = False
    best = boosters.attr("best_iteration")
    results = {
        f"{data}-{metric}-{statistic}": [pair[index] for pair in scores[: best and int(best) + 1]]
        for data, by_metric in history.items()
        for metric, scores in by_metric.items()
        for index, statistic in enumerate(("mean", "std"))
    }
    if not as_pandas or importlib.util.find_spec("pandas") is None:
        return results
    import pandas

    return pandas.DataFrame(results)


def _advance_all(fits: list[Fit]) -> Scores:
    rounds = [fit.advance() for fit in fits]
    keys = [(data, metric) for data, scores in rounds[0].items() for metric in scores]
    table = np.array(
        [[scores[data][metric] for scores in rounds] for data, metric in keys], ndmin=2
    )
    pooled: Scores = {data: {} for data in rounds[0]}
    if keys:
        for (data, metric), *pair in zip(
            keys, table.mean(1).tolist(), table.std(1).tolist(), strict=True
        ):
            pooled[data][metric] = tuple(pair)
    return pooled


def _folds(
    data: DMatrix, nfold: int, stratified: bool, folds: Any, seed: int, shuffle: bool
) -> list[Any]:
    """Pairs of training and test rows. With the same seed, they are XGBoost's."""
    n_rows = data.num_row()
    if folds is None and stratified:
        from sklearn.model_selection import StratifiedKFold

        folds = StratifiedKFold(nfold, shuffle=True, random_state=seed)
    if folds is not None:
        labels = None if data.labels is None else data.labels[:, 0]
        return list(
            folds.split(np.empty((n_rows, 1)), labels) if hasattr(folds, "split") else folds
        )
    if not 2 <= nfold <= n_rows:
        raise ValueError(f"nfold must be from 2 to the number of rows, not {nfold}.")
    rows = np.random.RandomState(seed).permutation(n_rows) if shuffle else np.arange(n_rows)
    parts = np.array_split(rows, nfold)
    return [(np.concatenate(parts[:k] + parts[k + 1 :]), parts[k]) for k in range(nfold)]
