"""The scikit-learn estimator, for Dask collections."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, Self

from xgb_numba.booster.booster import Rounds
from xgb_numba.boosting.shards import ShardSource
from xgb_numba.dask.blocks import is_lazy
from xgb_numba.dask.errors import Rescuer
from xgb_numba.dask.lazy import lazily
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.sklearn import XGBRegressor
from xgb_numba.training.inputs import Inputs
from xgb_numba.training.loop import FitConfig, all_callbacks


class DaskXGBRegressor(XGBRegressor):
    """`XGBRegressor`, fitted on Dask arrays or data frames by the workers that hold them.

    It uses `client`, or else the current one. The client is no parameter of the model, and is
    never saved or pickled. `n_jobs` is the number of threads on each worker.
    """

    client: Any = None

    def __init__(self, *, client: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.client = client

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return [name for name in super()._get_param_names() if name != "client"]

    def set_params(self, **params: Any) -> Self:
        self.client = params.pop("client", self.client)
        return super().set_params(**params)

    def __sklearn_clone__(self) -> Self:
        return super().__sklearn_clone__().set_params(client=self.client)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "client"}

    def _fit_config(self, xgb_model: Any, feature_weights: Any) -> FitConfig:
        config = super()._fit_config(xgb_model, feature_weights)
        callbacks = [Rescuer(), *all_callbacks(config.settings["callbacks"], False, None)]
        return dataclasses.replace(config, settings={**config.settings, "callbacks": callbacks})

    def _with_source(
        self,
        training: Inputs,
        evaluations: list[Inputs],
        config: FitConfig,
        boost: Callable[[ShardSource, ThreadPool], None],
    ) -> None:
        from xgb_numba.dask.source import ClusterSource

        rescuer = config.settings["callbacks"][0]
        with rescuer.watching(), ClusterSource(self.client, training, evaluations, config) as rows:
            boost(rows, rows.pool)

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds = None,
    ) -> Any:
        """Lazy for a Dask collection: a series for a frame and one output, and else an array."""
        function = partial(
            self._local().predict,
            output_margin=output_margin,
            validate_features=validate_features,
            iteration_range=iteration_range,
        )
        if not is_lazy(X):
            return function(X, base_margin=base_margin)
        return lazily(function, self.get_booster().model.schema, X, base_margin, frame_axes=1)

    def apply(self, X: Any, iteration_range: Rounds = None) -> Any:
        function = partial(self._local().apply, iteration_range=iteration_range)
        return lazily(function, self.get_booster().model.schema, X) if is_lazy(X) else function(X)

    def _local(self) -> XGBRegressor:
        """Only what prediction needs, since callbacks, for one, may refuse to be pickled."""
        model = XGBRegressor(missing=self.missing, n_jobs=self._threads())
        model._Booster = self.get_booster()
        return model
