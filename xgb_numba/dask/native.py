"""The functions of `xgboost.dask`: `train`, `predict` and `inplace_predict`."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from xgb_numba.booster.booster import Booster, Rounds
from xgb_numba.dask.blocks import check_lazy
from xgb_numba.dask.errors import Rescuer
from xgb_numba.dask.lazy import lazily
from xgb_numba.parameters import checked
from xgb_numba.tables.dmatrix import DMatrix, QuantileDMatrix
from xgb_numba.training.inputs import Inputs
from xgb_numba.training.loop import Fit, FitConfig, all_callbacks, model_to_continue
from xgb_numba.training.native import local_config


class DaskDMatrix:
    """Names the collections of a table. Nothing is computed until `train` or `predict`."""

    max_bin: int | None = None

    def __init__(
        self,
        client: Any,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Any = None,
        feature_types: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
    ) -> None:
        check_lazy(data, "data")
        self.client, self.inputs = client, Inputs(data, label, weight, base_margin)
        self.missing = np.nan if missing is None else missing
        self.feature_names, self.feature_weights = feature_names, feature_weights
        self.types = {"feature_types": feature_types, "enable_categorical": enable_categorical}

    def num_col(self) -> int:
        return self.inputs.X.shape[1]


class DaskQuantileDMatrix(DaskDMatrix):
    """A `DaskDMatrix` that fixes `max_bin`, as `QuantileDMatrix` does."""

    def __init__(
        self,
        client: Any,
        data: Any,
        label: Any = None,
        *,
        max_bin: int | None = None,
        ref: DaskDMatrix | None = None,
        **options: Any,
    ) -> None:
        super().__init__(client, data, label, **options)
        self.max_bin = ref.max_bin if max_bin is None and ref is not None else max_bin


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
    """Returns the "booster", and the "history" of its evaluation."""
    from xgb_numba.dask.source import ClusterSource

    watched, names = [data for data, _ in evals or ()], [name for _, name in evals or ()]
    _check_matrices(dtrain, watched, names)
    config, rescuer = _fit_config(params, dtrain, obj, custom_metric, xgb_model), Rescuer()
    hooks = all_callbacks(callbacks, bool(names) and verbose_eval, early_stopping_rounds, maximize)
    n_rounds, evaluations = checked("n_estimators", num_boost_round), [d.inputs for d in watched]
    client = dtrain.client if client is None else client
    with (
        rescuer.watching(),
        ClusterSource(client, dtrain.inputs, evaluations, config, dtrain.feature_names) as source,
    ):
        booster, history = Fit(source, config, names, source.pool).run(n_rounds, [rescuer, *hooks])
    return {"booster": booster, "history": history}


def _check_matrices(dtrain: DaskDMatrix, watched: list[DaskDMatrix], names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise ValueError(f"Each evaluation set needs its own name, but they are {names}.")
    for data in (dtrain, *watched):
        if not isinstance(data, DaskDMatrix):
            raise TypeError(f"Training on Dask takes a DaskDMatrix, not {type(data).__name__}.")
        if not np.array_equal(data.missing, dtrain.missing, equal_nan=True):
            raise ValueError("Each evaluation set must have the same `missing` as dtrain.")
        given = data.feature_names
        if given is not None and list(given) != list(dtrain.feature_names or given):
            raise ValueError("Each evaluation set must have the same feature_names as dtrain.")


def _fit_config(
    params: Any, dtrain: DaskDMatrix, obj: Any, metric: Any, xgb_model: Any
) -> FitConfig:
    stand_in = QuantileDMatrix(  # it carries dtrain's settings
        np.zeros((1, 1)),
        np.zeros(1),
        max_bin=dtrain.max_bin,
        missing=dtrain.missing,
    )
    stand_in.feature_weights = dtrain.feature_weights
    config = local_config(params, stand_in, obj, metric, model_to_continue(xgb_model))
    return dataclasses.replace(config, settings={**config.settings, **dtrain.types})


def _booster_of(model: Any) -> Booster:
    """From a booster, the result of `train`, or a future of either."""
    model = model.result() if hasattr(model, "result") else model
    booster = model["booster"] if isinstance(model, Mapping) else model
    if not isinstance(booster, Booster):
        raise TypeError(
            f"model must be a Booster or what train returns, not {type(model).__name__}."
        )
    return booster


def predict(client: Any, model: Any, data: Any, *, missing: float = np.nan, **options: Any) -> Any:
    """Lazy, so no `client` is needed. The `options` are those of `Booster.predict`."""
    booster = _booster_of(model)
    if not isinstance(data, DaskDMatrix):
        function = partial(_predict_table, booster, missing, options)
        return lazily(function, booster.model.schema, data, frame_axes=2)
    reading = {"missing": data.missing, "feature_names": data.feature_names, **data.types}
    function = partial(_predict_matrix, booster, reading, options)
    return lazily(function, booster.model.schema, data.inputs.X, data.inputs.base_margin)


def _predict_table(booster: Booster, missing: float, options: dict[str, Any], X: Any) -> Any:
    table = booster.inference().read(X, missing, options.get("validate_features", True))
    return booster.predict(table, **options)


def _predict_matrix(
    booster: Booster, reading: Any, options: dict[str, Any], X: Any, base_margin: Any = None
) -> Any:
    return booster.predict(DMatrix(X, base_margin=base_margin, **reading), **options)


def inplace_predict(
    client: Any,
    model: Any,
    data: Any,
    *,
    iteration_range: Rounds = (0, 0),
    base_margin: Any = None,
    **options: Any,
) -> Any:
    """Lazy, so no `client` is needed. The `options` are those of `Booster.inplace_predict`."""
    booster = _booster_of(model)
    function = partial(booster.inplace_predict, iteration_range=iteration_range, **options)
    return lazily(function, booster.model.schema, data, base_margin, frame_axes=2)
