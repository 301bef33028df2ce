"""The scikit-learn estimator. It validates and delegates."""

import dataclasses
import inspect
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError

from xgb_numba.booster.booster import Booster, Rounds
from xgb_numba.booster.inference import squeezed
from xgb_numba.boosting.local import LocalSource, pool_for
from xgb_numba.boosting.shards import ShardSource
from xgb_numba.callback import EarlyStopping, History
from xgb_numba.explain import explanation
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.importance import feature_importances
from xgb_numba.objectives import objective_of
from xgb_numba.objectives.targets import Targets, copy_for_user
from xgb_numba.parameters import (
    ALIASES,
    ESTIMATOR_PARAMETERS,
    canonical,
    checked,
    resolve,
    warn_of_unused,
)
from xgb_numba.training.inputs import Inputs, evaluation_inputs, read_parts
from xgb_numba.training.loop import Fit, FitConfig, all_callbacks, model_to_continue


class XGBRegressor(RegressorMixin, BaseEstimator):
    """Gradient-boosted regression trees, with the parameters and defaults of XGBoost's class.

    `None` stands for a parameter's default. Values are checked by `fit`. Parameters of the
    objective, such as `quantile_alpha`, and old spellings, such as `eta`, are further keywords.
    `docs/parameters.md` lists them all.
    """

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
        for name in _NAMED:
            setattr(self, name, arguments[name])
        if kwargs:
            self.kwargs = kwargs

    @classmethod
    def _get_param_names(cls) -> list[str]:
        """A subclass that passes `**kwargs` on has this class's parameters too."""
        passes_on = inspect.getfullargspec(cls.__init__).varkw is not None
        return sorted({*super()._get_param_names(), *(_NAMED if passes_on else ())})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | vars(self).get("kwargs", {})

    def set_params(self, **params: Any) -> Self:
        """Takes any name, as XGBoost does. `fit` refuses one that means nothing."""
        named = self._get_param_names()
        for name, value in params.items():
            if name in named:
                setattr(self, name, value)
            else:
                self.kwargs = vars(self).get("kwargs", {}) | {name: value}
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_booster" in vars(self)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        feature_weights: Any = None,
    ) -> Self:
        """Fits the trees. If it fails or is interrupted, an earlier fit stays as it was."""
        config = self._fit_config(xgb_model, feature_weights)
        training = Inputs(X, y, sample_weight, base_margin)
        evaluations = evaluation_inputs(eval_set, sample_weight_eval_set, base_margin_eval_set)
        settings, n_sets = config.settings, len(evaluations)
        n_sets += settings["validation_fraction"] is not None
        # A hold-out alone prints nothing by default, as it is mostly used inside a search.
        verbose = n_sets and (verbose if evaluations or verbose is not True else False)
        callbacks = all_callbacks(settings["callbacks"], verbose, settings["early_stopping_rounds"])
        if not n_sets and any(isinstance(callback, EarlyStopping) for callback in callbacks):
            raise ValueError(
                "Early stopping needs rows to watch: pass eval_set, or set validation_fraction."
            )

        def boost(source: ShardSource, pool: ThreadPool) -> None:
            fit = Fit(source, config, [f"validation_{index}" for index in range(n_sets)], pool)
            self._booster, self._history = fit.run(settings["n_estimators"], callbacks)

        self._with_source(training, evaluations, config, boost)
        return self

    def _with_source(
        self,
        training: Inputs,
        evaluations: list[Inputs],
        config: FitConfig,
        boost: Callable[[ShardSource, ThreadPool], None],
    ) -> None:
        part, watched = read_parts(training, evaluations, config)
        with pool_for(part.table, config.settings) as pool:
            boost(LocalSource(part, watched, pool), pool)

    def _fit_config(self, xgb_model: Any, feature_weights: Any) -> FitConfig:
        params = canonical(self._own_params())
        if feature_weights is not None:
            params["feature_weights"] = feature_weights
        settings, earlier = resolve(params), model_to_continue(xgb_model)
        warn_of_unused(settings)
        params.pop("callbacks", None)
        missing, objective = settings["missing"], settings["objective"]
        if earlier is not None and missing != missing:
            missing = earlier.missing
        own = partial(_own_gradients, objective) if callable(objective) else None
        return FitConfig(params, settings, missing, earlier, own)

    def _own_params(self) -> dict[str, Any]:
        """Without those that a subclass adds."""
        return {name: getattr(self, name) for name in _NAMED} | vars(self).get("kwargs", {})

    def get_booster(self) -> Booster:
        try:
            return self._booster
        except AttributeError:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted: call fit or load_model."
            ) from None

    @property
    def _Booster(self) -> Booster:
        """XGBoost's own name for it, which much code reads and assigns."""
        return self.get_booster()

    @_Booster.setter
    def _Booster(self, booster: Any) -> None:
        own = booster if isinstance(booster, Booster) else Booster(model_file=booster)
        self._booster, self._history = own, {}

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds = None,
    ) -> np.ndarray:
        """float64, of shape (rows,) or (rows, outputs)."""
        inference = self.get_booster().inference(iteration_range)
        table = inference.read(X, self.missing, validate_features)
        return squeezed(inference.predict(table, base_margin, self._threads(), output_margin))

    def apply(self, X: Any, iteration_range: Rounds = None) -> np.ndarray:
        """The id of the leaf that each row reaches in each tree."""
        inference = self.get_booster().inference(iteration_range)
        return squeezed(inference.leaves(inference.read(X, self.missing), self._threads()))

    def explain(self, X: Any, *, base_margin: Any = None, iteration_range: Rounds = None) -> Any:
        """Exact SHAP values of the margins, as a `shap.Explanation`."""
        inference = self.get_booster().inference(iteration_range)
        table = inference.read(X, self.missing)
        values = inference.contributions(table, base_margin, self._threads())
        return explanation(inference.model, X, table, values)

    def to_shap(self, *, background: bool = False) -> dict[str, Any]:
        """The model in the form that `shap.TreeExplainer` takes."""
        return self.get_booster().to_shap(background=background)

    def _threads(self) -> int | None:
        n_jobs = self.n_jobs
        return checked(
            "n_jobs", vars(self).get("kwargs", {}).get("nthread") if n_jobs is None else n_jobs
        )

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        self.get_booster().save_model(fname)

    def load_model(self, fname: Any) -> None:
        """Loads the trees, and sets every parameter that the file holds."""
        booster = Booster(model_file=fname)
        params = {name: value for name, value in booster.params.items() if name != "n_jobs"}
        if booster.model.missing == booster.model.missing:
            params["missing"] = booster.model.missing
        for alias in vars(self).get("kwargs", {}).keys() & ALIASES.keys():
            if ALIASES[alias] in params:
                params[alias] = None
        self.set_params(**params)
        self._Booster = booster

    def get_xgb_params(self) -> dict[str, Any]:
        """The parameters in the form that `train` and `cv` take."""
        return {k: v for k, v in self._own_params().items() if k not in ESTIMATOR_PARAMETERS}

    def get_num_boosting_rounds(self) -> int:
        return checked("n_estimators", self.n_estimators)

    def evals_result(self) -> History:
        self.get_booster()
        if not self._history:
            raise ValueError("There are no evaluation results: fit was given no eval_set.")
        return self._history

    @property
    def evals_result_(self) -> History:
        if not vars(self).get("_history"):
            raise AttributeError("evals_result_ is defined only after a fit with evaluation sets.")
        return self._history

    @property
    def best_iteration(self) -> int:
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float:
        return self.get_booster().best_score

    @property
    def n_features_in_(self) -> int:
        return self.get_booster().num_features()

    @property
    def feature_names_in_(self) -> np.ndarray:
        if (names := self.get_booster().feature_names) is None:
            raise AttributeError("feature_names_in_ is defined only if X had column names.")
        return np.array(names, object)

    @property
    def feature_importances_(self) -> np.ndarray:
        kind = checked("importance_type", self.importance_type)
        return feature_importances(self.get_booster().inference().model, kind)

    @property
    def intercept_(self) -> np.ndarray:
        """The prediction before any tree, for each output."""
        model = self.get_booster().model
        return np.array(objective_of(model.params["objective"]).link.to_base_score(model.intercept))

    # Set by the constructor, and read outside `fit`.
    missing: float | None
    n_jobs: int | None
    n_estimators: int | None
    importance_type: str | None


_NAMED = tuple(inspect.getfullargspec(XGBRegressor.__init__).kwonlyargs)

XGBModel = XGBRegressor  # XGBoost's base class, which code names in annotations and isinstance


class XGBRFRegressor(XGBRegressor):
    """A random forest: one round of `n_estimators` parallel trees."""

    def __init__(
        self,
        *,
        learning_rate: float | None = 1.0,
        subsample: float | None = 0.8,
        colsample_bynode: float | None = 0.8,
        reg_lambda: float | None = 1e-5,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate,
            subsample=subsample,
            colsample_bynode=colsample_bynode,
            reg_lambda=reg_lambda,
            **kwargs,
        )

    def _own_params(self) -> dict[str, Any]:
        return super()._own_params() | {"num_parallel_tree": super().get_num_boosting_rounds()}

    def _fit_config(self, xgb_model: Any, feature_weights: Any) -> FitConfig:
        config = super()._fit_config(xgb_model, feature_weights)
        if config.settings["early_stopping_rounds"]:
            raise ValueError("A random forest has one round, so it takes no early_stopping_rounds.")
        if vars(self)["num_parallel_tree"] not in (None, config.settings["num_parallel_tree"]):
            raise ValueError("A random forest's size is n_estimators, not num_parallel_tree.")
        return dataclasses.replace(config, settings={**config.settings, "n_estimators": 1})

    def get_num_boosting_rounds(self) -> int:
        return 1

    def load_model(self, fname: Any) -> None:
        super().load_model(fname)
        size = self.get_booster().params.get("num_parallel_tree", 1)
        self.set_params(n_estimators=size, num_parallel_tree=None)


def _own_gradients(objective: Any, targets: Targets, margins: np.ndarray) -> tuple[Any, Any]:
    if targets.weights is None:
        return objective(copy_for_user(targets.labels), copy_for_user(margins))
    if "sample_weight" not in inspect.signature(objective).parameters:
        raise ValueError(
            "To be fitted with weights, the objective must take sample_weight and apply it."
        )
    return objective(
        copy_for_user(targets.labels), copy_for_user(margins), sample_weight=targets.weights.copy()
    )
