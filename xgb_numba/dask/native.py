"""The functions of `xgboost.dask`: `train`, `predict` and `inplace_predict`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from xgb_numba.booster.booster import Booster, Rounds
from xgb_numba.dask.lazy import lazily
from xgb_numba.dask.matrices import DaskDMatrix
from xgb_numba.dmatrix import DMatrix
from xgb_numba.docstrings import documented
from xgb_numba.parameters import checked
from xgb_numba.tables.values import is_marker
from xgb_numba.training.fit_config import model_to_continue
from xgb_numba.training.loop import all_callbacks
from xgb_numba.training.native import native_config, split_evals


@documented
def train(
    client: Any,
    params: Any,
    dtrain: DaskDMatrix,
    num_boost_round: int = 10,
    evals: Sequence[tuple[DaskDMatrix, str]] | None = None,
    obj: Callable[..., Any] | None = None,
    *,
    early_stopping_rounds: int | None = None,
    xgb_model: Any = None,
    verbose_eval: bool | int | None = True,
    callbacks: Sequence[Any] | None = None,
    custom_metric: Callable[..., Any] | None = None,
    maximize: bool | None = None,
) -> dict[str, Any]:
    """Trains a booster on a cluster, as `xgboost.dask.train` does.

    The `DMatrix` that `obj` and `custom_metric` get has labels and weights, but no features.

    {parameters}
    dtrain : DaskDMatrix
        The rows to train on.
    evals : list of (DaskDMatrix, str) pairs, optional
        Rows to score after every round, each with a name. Early stopping watches the last pair.

    Returns
    -------
    dict
        The "booster", and the "history" of its scores by evaluation set and then by metric.
    """
    from xgb_numba.dask.fit import fit_on_cluster  # It imports Dask.

    watched, names = split_evals(evals)
    _check_matrices(dtrain, watched)
    config = native_config(params, dtrain, obj, custom_metric, model_to_continue(xgb_model))
    n_rounds = checked("n_estimators", num_boost_round)
    objective = config.settings["objective"]
    verbose = verbose_eval if watched else False
    booster, history = fit_on_cluster(
        dtrain.client if client is None else client,
        dtrain._inputs_for(objective),
        [data._inputs_for(objective) for data in watched],
        names,
        config.with_settings(n_estimators=n_rounds, **dtrain.types),
        all_callbacks(callbacks, verbose, early_stopping_rounds, maximize),
        dtrain.feature_names,
    )
    return {"booster": booster, "history": history}


def _check_matrices(dtrain: DaskDMatrix, watched: list[DaskDMatrix]) -> None:
    for data in (dtrain, *watched):
        if not isinstance(data, DaskDMatrix):
            raise TypeError(f"Training on Dask takes a DaskDMatrix, not {type(data).__name__}.")
        if is_marker(data.missing) and data.missing != dtrain.missing:
            raise ValueError("An evaluation set must have the same `missing` as dtrain, or none.")
        given = data.feature_names
        if given is not None and list(given) != list(dtrain.feature_names or given):
            raise ValueError("Each evaluation set must have the same feature_names as dtrain.")


def _booster_of(model: Any) -> Booster:
    """From a booster, the result of `train`, or a future of either."""
    model = model.result() if hasattr(model, "result") else model
    booster = model["booster"] if isinstance(model, Mapping) else model
    if not isinstance(booster, Booster):
        raise TypeError(
            f"model must be a Booster or what train returns, not {type(model).__name__}."
        )
    return booster


@documented
def predict(client: Any, model: Any, data: Any, *, missing: float = np.nan, **options: Any) -> Any:
    """Predicts each partition lazily, with `Booster.predict`.

    {parameters}
    client : distributed.Client or None
        Nothing is computed yet, so none is needed.
    model : Booster or dict
        A booster, the result of `train`, or a future of either.
    data : Dask array, Dask data frame or DaskDMatrix
        The rows to predict.
    **options : optional
        Further arguments of `Booster.predict`.

    Returns
    -------
    Dask collection
        For a data frame, a series or a frame with its index, if the result fits one. Else an array.
    """
    booster = _booster_of(model)
    if not isinstance(data, DaskDMatrix):
        function = partial(_predict_table, booster, missing, options)
        return lazily(function, booster.model.input_schema, data, frame_axes=2)
    reading = {"missing": data.missing, "feature_names": data.feature_names, **data.types}
    function = partial(_predict_matrix, booster, reading, options)
    return lazily(function, booster.model.input_schema, data.inputs.X, data.inputs.base_margin)


def _predict_table(booster: Booster, missing: float, options: dict[str, Any], X: Any) -> Any:
    table = booster.inference().read(X, missing, options.get("validate_features", True))
    return booster.predict(table, **options)


def _predict_matrix(
    booster: Booster, reading: Any, options: dict[str, Any], X: Any, base_margin: Any = None
) -> Any:
    return booster.predict(DMatrix(X, base_margin=base_margin, **reading), **options)


@documented
def inplace_predict(
    client: Any,
    model: Any,
    data: Any,
    *,
    iteration_range: Rounds = (0, 0),
    base_margin: Any = None,
    **options: Any,
) -> Any:
    """Predicts each partition lazily, with `Booster.inplace_predict`.

    {parameters}
    client : distributed.Client or None
        Nothing is computed yet, so none is needed.
    model : Booster or dict
        A booster, the result of `train`, or a future of either.
    data : Dask array or data frame
        The rows to predict.
    **options : optional
        Further arguments of `Booster.inplace_predict`.

    Returns
    -------
    Dask collection
        For a data frame, a series or a frame with its index, if the result fits one. Else an array.
    """
    booster = _booster_of(model)
    function = partial(booster.inplace_predict, iteration_range=iteration_range, **options)
    return lazily(function, booster.model.input_schema, data, base_margin, frame_axes=2)
