"""The estimators as the stand-in `xgboost` package has them.

Each is a subclass of xgb_numba's own that differs in three ways which programs rely on. Its
module is "xgboost.sklearn", by which skforecast and others recognise XGBoost. Its `fit` goes
through `xgboost.sklearn.train` if that has been replaced, which is how MLflow watches a fit. And it
opens the pickles that the real XGBoost made.
"""

import copyreg
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import xgb_numba
from xgb_numba import Booster, DMatrix, XGBModel
from xgb_numba.accel import estimator_class

MODULE = "xgboost.sklearn"


class StandInType(type):
    """The type of the stand-in classes. Each counts xgb_numba's own estimators as instances."""

    def __subclasscheck__(cls, subclass: type) -> bool:
        if _is_stand_in(cls):
            return issubclass(subclass, cls.__bases__[0])
        return super().__subclasscheck__(subclass)

    def __instancecheck__(cls, instance: Any) -> bool:
        return issubclass(type(instance), cls)


def _is_stand_in(cls: type) -> bool:
    """Users' subclasses of a stand-in have its type too, but lie in their own modules."""
    return cls.__module__ == MODULE


def _reduce_class(cls: type) -> Any:
    """Pickles a stand-in class without naming `xgboost`, so that it opens where that is off."""
    return (estimator_class, (cls.__name__,)) if _is_stand_in(cls) else cls.__qualname__


copyreg.pickle(StandInType, _reduce_class)


def stand_in_classes() -> dict[str, type]:
    """A stand-in for each of xgb_numba's estimators, by its name."""
    public = {name: getattr(xgb_numba, name) for name in xgb_numba.__all__}
    return {
        name: _stand_in(value)
        for name, value in public.items()
        if isinstance(value, type) and issubclass(value, XGBModel)
    }


def _stand_in(original: type[XGBModel]) -> type:
    @functools.wraps(original.fit)
    def fit(self: Any, *args: Any, **kwargs: Any) -> Any:
        current_train = sys.modules[MODULE].train
        if current_train is train:
            return original.fit(self, *args, **kwargs)
        _PendingFit(original.fit, self, args, kwargs).run_through(current_train)
        return self

    def set_state(self: Any, state: dict[str, Any]) -> None:
        # Every estimator of ours has this parameter, and none of XGBoost's does.
        if "min_child_samples" in state:
            original.__setstate__(self, state)
        else:
            _restore_from_xgboost(self, original, state)

    members = {
        "__module__": MODULE,
        "__doc__": original.__doc__,
        "__setstate__": set_state,
        "fit": fit,
    }
    return StandInType(original.__name__, (original,), members)


def _restore_from_xgboost(estimator: Any, original: type[XGBModel], state: dict[str, Any]) -> None:
    """Fills an estimator from a pickle that the real XGBoost made."""
    params = {name: state[name] for name in original().get_params() if name in state}
    original.__init__(estimator, **params, **state.get("kwargs", {}))
    if "_Booster" in state:
        estimator.load_model(state["_Booster"].save_raw())


class _LazyDMatrix:
    """Passes for a `DMatrix` of X, which is made only if a watcher looks into it."""

    def __init__(self, X: Any, missing: Any) -> None:
        self._X, self._missing = X, missing

    @functools.cached_property
    def _matrix(self) -> DMatrix:
        return DMatrix(self._X, missing=self._missing)

    def __getattr__(self, name: str) -> Any:
        if not hasattr(DMatrix, name):
            raise AttributeError(name)
        return getattr(self._matrix, name)


class _PendingFit(_LazyDMatrix):
    """A call of `fit`. It travels through the watcher as `dtrain`, and `train` then makes it."""

    def __init__(self, fit: Callable[..., Any], estimator: Any, args: Any, kwargs: Any) -> None:
        self._estimator = estimator
        self._call = functools.partial(fit, estimator, *args, **kwargs)
        self._arguments = inspect.signature(fit).bind(estimator, *args, **kwargs).arguments
        super().__init__(self._arguments["X"], estimator.missing)

    def run_through(self, watcher: Callable[..., Any]) -> None:
        """Calls what has replaced `train`, with the arguments that XGBoost's `fit` would pass."""
        estimator = self._estimator
        # Any other iterable could be used up before the fit sees it.
        eval_set = self._arguments.get("eval_set")
        pairs = eval_set if isinstance(eval_set, list | tuple) else ()
        evals = [
            (_LazyDMatrix(pair[0], estimator.missing), f"validation_{index}")
            for index, pair in enumerate(pairs)
        ]
        watcher(
            estimator.get_xgb_params(),
            self,
            estimator.get_num_boosting_rounds(),
            evals=evals,
            early_stopping_rounds=estimator.early_stopping_rounds,
            callbacks=estimator.callbacks,
        )

    def run(self, callbacks: Any) -> Booster:
        """Fits with these callbacks in place of the estimator's own."""
        estimator, own_callbacks = self._estimator, self._estimator.callbacks
        estimator.callbacks = callbacks
        try:
            self._call()
        finally:
            estimator.callbacks = own_callbacks
        return estimator.get_booster()


@functools.wraps(xgb_numba.train, assigned=["__doc__"])
def train(params: Any, dtrain: Any, *args: Any, **kwargs: Any) -> Booster:
    if isinstance(dtrain, _PendingFit):
        return dtrain.run(kwargs.get("callbacks"))
    return xgb_numba.train(params, dtrain, *args, **kwargs)
