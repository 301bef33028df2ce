"""The scikit-learn estimators, for Dask collections. Stored pickles name this module."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from xgb_numba.booster.booster import Booster, Rounds
from xgb_numba.callback import History
from xgb_numba.dask.blocks import is_lazy
from xgb_numba.dask.lazy import lazily
from xgb_numba.docstrings import documented
from xgb_numba.sklearn import (
    XGBClassifier,
    XGBModel,
    XGBRanker,
    XGBRegressor,
    XGBRFClassifier,
    XGBRFRegressor,
)
from xgb_numba.sklearn.constructor import with_whole_signature
from xgb_numba.training.fit_config import FitConfig
from xgb_numba.training.inputs import FoundClasses, Inputs


class _DaskModel(XGBModel):
    """Fits on a cluster, and predicts lazily.

    The client is no parameter of the model, so it is never saved or pickled.
    """

    client: Any = None
    _local_class: ClassVar[type[XGBModel]] = XGBRegressor  # It predicts each partition.

    def __init__(self, *, client: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.client = client

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return [name for name in super()._get_param_names() if name != "client"]

    def set_params(self, **params: Any) -> Self:
        """Takes any parameter's name, and `client`."""
        self.client = params.pop("client", self.client)
        return super().set_params(**params)

    def __sklearn_clone__(self) -> Self:
        return super().__sklearn_clone__().set_params(client=self.client)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "client"}

    def _boost(
        self,
        training: Inputs,
        evaluations: list[Inputs],
        names: list[str],
        config: FitConfig,
        callbacks: list[Any],
    ) -> tuple[Booster, History]:
        from xgb_numba.dask.fit import fit_on_cluster  # It imports Dask.

        return fit_on_cluster(self.client, training, evaluations, names, config, callbacks)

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
        return self._by_partition(function, X, base_margin, frame_axes=1)

    def apply(self, X: Any, iteration_range: Rounds = None) -> Any:
        """The id of the leaf that each row reaches in each tree. Lazy for a Dask collection."""
        function = partial(self._local().apply, iteration_range=iteration_range)
        return self._by_partition(function, X)

    def _by_partition(
        self,
        function: Callable[..., np.ndarray],
        X: Any,
        base_margin: Any = None,
        frame_axes: int = 0,
    ) -> Any:
        X = self._features(X)
        if is_lazy(X):
            schema = self.get_booster().model.input_schema
            return lazily(function, schema, X, base_margin, frame_axes)
        return function(X) if base_margin is None else function(X, base_margin=base_margin)

    def _local(self) -> Any:
        """It has only what prediction needs, since callbacks, for one, may not pickle."""
        model = self._local_class(missing=self.missing, n_jobs=self._n_jobs())
        model._Booster = self.get_booster()
        return model


class _DaskClassifier(_DaskModel):
    _local_class = XGBClassifier

    def _find_classes(self, y: Any) -> FoundClasses:
        # These import Dask.
        from xgb_numba.dask.cluster import find_client
        from xgb_numba.dask.partitions import find_classes_on_cluster

        return find_classes_on_cluster(find_client(self.client), y)

    def predict_proba(self, X: Any, *, base_margin: Any = None, **options: Any) -> Any:
        """As `XGBClassifier.predict_proba`, but a lazy array for a Dask collection."""
        return self._by_partition(partial(self._local().predict_proba, **options), X, base_margin)

    def decision_function(self, X: Any, *, base_margin: Any = None, **options: Any) -> Any:
        """As `XGBClassifier.decision_function`, but lazy for a Dask collection."""
        function = partial(self._local().decision_function, **options)
        return self._by_partition(function, X, base_margin, frame_axes=1)


@documented
@with_whole_signature
class DaskXGBRegressor(_DaskModel, XGBRegressor):
    """`XGBRegressor`, fitted on Dask arrays or data frames by the workers that hold them.

    Its predictions for a Dask collection are lazy. `n_jobs` is the threads on each worker.

    {parameters}
    """


@documented
@with_whole_signature
class DaskXGBRFRegressor(_DaskModel, XGBRFRegressor):
    """`XGBRFRegressor`, fitted on Dask arrays or data frames by the workers that hold them.

    Its predictions for a Dask collection are lazy. `n_jobs` is the threads on each worker.

    {parameters}
    """


@documented
@with_whole_signature
class DaskXGBClassifier(_DaskClassifier, XGBClassifier):
    """`XGBClassifier`, fitted on Dask arrays or data frames by the workers that hold them.

    Its predictions for a Dask collection are lazy. `n_jobs` is the threads on each worker.

    {parameters}
    """


@documented
@with_whole_signature
class DaskXGBRFClassifier(_DaskClassifier, XGBRFClassifier):
    """`XGBRFClassifier`, fitted on Dask arrays or data frames by the workers that hold them.

    Its predictions for a Dask collection are lazy. `n_jobs` is the threads on each worker.

    {parameters}
    """


@documented
@with_whole_signature
class DaskXGBRanker(_DaskModel, XGBRanker):
    """`XGBRanker`, fitted on Dask arrays or data frames by the workers that hold them.

    Its predictions for a Dask collection are lazy. `n_jobs` is the threads on each worker.
    Each query must lie within one partition.

    {parameters}
    """
