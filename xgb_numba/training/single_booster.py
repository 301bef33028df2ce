"""XGBoost's `train`, which fits one booster on a `DMatrix`."""

from collections.abc import Callable, Sequence
from typing import Any

from xgb_numba.booster.booster import Booster
from xgb_numba.boosting.local import pool_for
from xgb_numba.callback import History
from xgb_numba.dmatrix import DMatrix, labelled
from xgb_numba.docstrings import documented
from xgb_numba.parameters import checked
from xgb_numba.training.fit_config import model_to_continue
from xgb_numba.training.loop import all_callbacks
from xgb_numba.training.native import native_config, split_evals, start_fit
from xgb_numba.training.unchanged import guard_matrices, has_users_callback


@documented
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
    """Trains a booster, as `xgboost.train` does.

    {parameters}
    evals_result : dict, optional
        It is filled with the scores of every round, by evaluation set and then by metric.

    Returns
    -------
    Booster
        After early stopping it predicts with the rounds up to its `best_iteration`.

    Examples
    --------
    >>> data, scores = DMatrix([[1], [2]] * 20, label=[10, 30] * 20), {}
    >>> booster = train({}, data, 20, [(data, "all")], evals_result=scores, verbose_eval=False)
    >>> booster.predict([[2]]).round(), len(scores["all"]["rmse"])
    (array([30.]), 20)
    """
    earlier = model_to_continue(xgb_model)
    config = native_config(params, labelled(dtrain), obj, custom_metric, earlier)
    watched, names = split_evals(evals)
    verbose = verbose_eval if watched else False
    callbacks = all_callbacks(callbacks, verbose, early_stopping_rounds, maximize)
    if obj is not None or has_users_callback(callbacks):
        callbacks.append(guard_matrices([dtrain, *map(labelled, watched)]))
    n_rounds = checked("n_estimators", num_boost_round)
    with pool_for(dtrain.table, config.settings) as pool:
        booster, history = start_fit(config, dtrain, watched, names, pool).run(n_rounds, callbacks)
    if evals_result is not None:
        evals_result.update(history)
    return booster
