"""An estimator's parameters: how they are given, listed, set and cloned."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator


class EstimatorParameters(BaseEstimator):
    """Keeps each named parameter as an attribute, and any further keywords in `kwargs`."""

    # The constructor sets these too. They are declared since they are read outside `fit`.
    objective: str | Callable[..., Any] | None
    n_estimators: int | None
    missing: float | None
    eval_metric: Any
    importance_type: str | None
    n_jobs: int | None

    # An estimator from an older pickle has no attribute for a parameter that came later.
    extra_trees: bool | None = None

    def __init__(
        self,
        *,
        objective: str | Callable[..., Any] | None = "reg:squarederror",
        n_estimators: int | None = None,
        learning_rate: float | None = None,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        max_bin: int | None = None,
        grow_policy: str | None = None,
        tree_method: str | None = None,
        extra_trees: bool | None = None,
        gamma: float | None = None,
        min_child_weight: float | None = None,
        min_child_samples: int | None = None,
        max_delta_step: float | None = None,
        reg_alpha: float | None = None,
        reg_lambda: float | None = None,
        subsample: float | None = None,
        sampling_method: str | None = None,
        colsample_bytree: float | None = None,
        colsample_bylevel: float | None = None,
        colsample_bynode: float | None = None,
        feature_weights: Any = None,
        monotone_constraints: Any = None,
        interaction_constraints: Any = None,
        num_parallel_tree: int | None = None,
        scale_pos_weight: float | None = None,
        base_score: Any = None,
        missing: float | None = np.nan,
        enable_categorical: bool | None = True,
        feature_types: Any = None,
        max_cat_to_onehot: int | None = None,
        max_cat_threshold: int | None = None,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = None,
        validation_fraction: float | None = None,
        callbacks: Sequence[Any] | None = None,
        importance_type: str | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbosity: int | None = None,
        booster: str | None = None,
        multi_strategy: str | None = None,
        device: str | None = None,
        validate_parameters: bool | None = None,
        **kwargs: Any,
    ) -> None:
        arguments = dict(locals())
        for name in _SHARED_NAMES:
            setattr(self, name, arguments[name])
        if kwargs:
            self.kwargs = kwargs

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return sorted(_named_parameters(cls))

    @property
    def _further_params(self) -> dict[str, Any]:
        return vars(self).get("kwargs", {})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Every named parameter, and any further keywords that were given."""
        return super().get_params(deep) | self._further_params

    def set_params(self, **params: Any) -> Self:
        """Takes any name, as XGBoost does. `fit` refuses one that means nothing."""
        named = self._get_param_names()
        for name, value in params.items():
            if name in named:
                setattr(self, name, value)
            else:
                self.kwargs = self._further_params | {name: value}
        return self

    def _training_params(self) -> dict[str, Any]:
        """The parameters that a fit reads, which are not those that a user's subclass adds."""
        return {name: getattr(self, name) for name in _SHARED_NAMES} | self._further_params


_SHARED_NAMES = tuple(inspect.getfullargspec(EstimatorParameters.__init__).kwonlyargs)


# A search asks for the names three times a fit, and reading a signature is slow.
_signature = functools.lru_cache(inspect.signature)


def _named_parameters(cls: type) -> dict[str, inspect.Parameter]:
    """A constructor that takes `**kwargs` passes them on, and so has its parents' names too."""
    named: dict[str, inspect.Parameter] = {}
    for ancestor in cls.__mro__:
        if "__init__" not in vars(ancestor):
            continue
        _, *parameters = _signature(vars(ancestor)["__init__"]).parameters.values()
        for parameter in parameters:
            if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
                named.setdefault(parameter.name, parameter)
        passes_on = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        if ancestor is EstimatorParameters or not passes_on:
            break
    return named


def with_whole_signature[Estimator: type[EstimatorParameters]](cls: Estimator) -> Estimator:
    """Shows the parameters that a constructor passes on, to `help`, editors and `repr`."""
    inherited = cls.__init__

    def __init__(self: Any, **params: Any) -> None:
        inherited(self, **params)

    first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    last = inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD, annotation=Any)
    signature = inspect.Signature([first, *_named_parameters(cls).values(), last])
    vars(__init__)["__signature__"] = signature
    cls.__init__ = __init__  # type: ignore[method-assign]
    return cls
