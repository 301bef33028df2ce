"""What every estimator does: it checks its arguments, and delegates to a fit or a booster."""

import inspect
import os
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from xgb_numba.booster.booster import Booster, Rounds
from xgb_numba.booster.inference import squeezed
from xgb_numba.boosting.local import LocalSource, pool_for
from xgb_numba.callback import EarlyStopping, History
from xgb_numba.docstrings import documented
from xgb_numba.explain import explanation
from xgb_numba.export.to_xgboost import xgboost_estimator
from xgb_numba.model.importance import feature_importances
from xgb_numba.model.model import Model
from xgb_numba.objectives import objective_of
from xgb_numba.objectives.scoring import score_rows
from xgb_numba.objectives.targets import Targets, copy_for_user
from xgb_numba.parameters import (
    ALIASES,
    ESTIMATOR_PARAMETERS,
    canonical,
    checked,
    resolve,
    warn_of_unused,
)
from xgb_numba.sklearn.constructor import EstimatorParameters
from xgb_numba.tables.values import is_marker
from xgb_numba.training.fit import Fit
from xgb_numba.training.fit_config import FitConfig, missing_marker, model_to_continue
from xgb_numba.training.inputs import Inputs, evaluation_inputs, read_parts, targets_of
from xgb_numba.training.loop import all_callbacks
from xgb_numba.training.unchanged import guard_inputs, has_users_callback


@documented
class XGBModel(EstimatorParameters):
    """The base class of the estimators, with the parameters and defaults of XGBoost's.

    None stands for a parameter's default. Values are checked by `fit`.

    {parameters}

    See Also
    --------
    XGBRegressor, XGBClassifier, XGBRanker : The estimators to use.
    """

    _xgboost_class = "XGBRegressor"  # the name of the class that `to_xgboost` gives

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_booster" in vars(self)

    def set_params(self, **params: Any) -> Self:
        """Sets parameters for the next fit. A change of `n_jobs` also reaches the booster."""
        super().set_params(**params)
        if self.__sklearn_is_fitted__() and params.keys() & {"n_jobs", "nthread"}:
            self._booster.set_param("n_jobs", self._n_jobs() or -1)
        return self

    # Fitting

    @documented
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
        """Fits the trees. If that fails or is interrupted, an earlier fit stays as it was.

        {parameters}

        Returns
        -------
        self
        """
        training = Inputs(X, y, sample_weight, base_margin)
        evaluations = evaluation_inputs(eval_set, sample_weight_eval_set, base_margin_eval_set)
        return self._fit(training, evaluations, verbose, xgb_model, feature_weights)

    def _fit(
        self,
        training: Inputs,
        evaluations: list[Inputs],
        verbose: bool | int | None,
        xgb_model: Any,
        feature_weights: Any,
    ) -> Self:
        params = canonical(self._training_params())
        if feature_weights is not None:
            params["feature_weights"] = feature_weights
        if (earlier := model_to_continue(xgb_model)) is not None:
            self._check_kind(earlier)
        config = self._fit_config(params, training, earlier)
        names = _evaluation_names(len(evaluations), config)
        # A hold-out alone prints nothing by default, as it is mostly used inside a search.
        if not names or (verbose is True and not evaluations):
            verbose = False
        settings = config.settings
        callbacks = all_callbacks(settings["callbacks"], verbose, settings["early_stopping_rounds"])
        if not names and any(isinstance(callback, EarlyStopping) for callback in callbacks):
            raise ValueError(
                "Early stopping needs rows to watch: pass eval_set, or set validation_fraction."
            )
        self._booster, self._history = self._boost(training, evaluations, names, config, callbacks)
        return self

    def _fit_config(
        self, params: dict[str, Any], training: Inputs, earlier: Model | None
    ) -> FitConfig:
        settings = resolve(params)
        warn_of_unused(settings)
        missing, objective = missing_marker(settings["missing"], earlier), settings["objective"]
        own_gradients = partial(call_objective, objective) if callable(objective) else None
        kept = {name: value for name, value in params.items() if name != "callbacks"}
        return FitConfig(kept, settings, missing, earlier, own_gradients)

    def _boost(
        self,
        training: Inputs,
        evaluations: list[Inputs],
        names: list[str],
        config: FitConfig,
        callbacks: list[Any],
    ) -> tuple[Booster, History]:
        """Runs the fit on this machine. The Dask estimators run it on a cluster instead."""
        part, watched = read_parts(training, evaluations, config)
        if has_users_callback(callbacks):
            callbacks = [*callbacks, guard_inputs([training, *evaluations])]
        with pool_for(part.table, config.settings) as pool:
            fit = Fit(LocalSource(part, watched, pool), config, names, pool)
            return fit.run(config.settings["n_estimators"], callbacks)

    def get_xgb_params(self) -> dict[str, Any]:
        """The parameters in the form that `train` and `cv` take."""
        params = self._training_params()
        # A generator gives a seed, since these are often logged or stored.
        if isinstance(params["random_state"], np.random.RandomState | np.random.Generator):
            params["random_state"] = checked("random_state", params["random_state"])
        return {name: params[name] for name in params if name not in ESTIMATOR_PARAMETERS}

    def get_num_boosting_rounds(self) -> int:
        """The number of rounds that `fit` runs, unless it stops early."""
        return checked("n_estimators", self.n_estimators)

    # Predicting

    @documented
    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds = None,
    ) -> np.ndarray:
        """Predicts each row.

        {parameters}

        Returns
        -------
        ndarray of shape (rows,) or (rows, outputs)
            The predictions, as float64.
        """
        inference = self.get_booster().inference(iteration_range)
        values = inference.read_and_predict(
            self._features(X),
            self.missing,
            validate_features,
            base_margin,
            self._n_jobs(),
            output_margin,
        )
        return squeezed(values)

    @documented
    def apply(self, X: Any, iteration_range: Rounds = None) -> np.ndarray:
        """Finds the leaf that each row reaches in each tree.

        {parameters}

        Returns
        -------
        ndarray of shape (rows, trees)
            Each leaf's number in its tree. With one tree, the shape is (rows,).
        """
        inference = self.get_booster().inference(iteration_range)
        table = inference.read(self._features(X), self.missing)
        return squeezed(inference.leaves(table, self._n_jobs()))

    @documented
    def explain(self, X: Any, *, base_margin: Any = None, iteration_range: Rounds = None) -> Any:
        """Computes how much each feature adds to each row's margin: its exact SHAP value.

        {parameters}

        Returns
        -------
        shap.Explanation
            It is ready for the plots of the `shap` package, which must be installed.
        """
        X, inference = self._features(X), self.get_booster().inference(iteration_range)
        table = inference.read(X, self.missing)
        values = inference.contributions(table, base_margin, self._n_jobs())
        return explanation(inference.model, X, table, values)

    def _features(self, X: Any) -> Any:
        """A ranker's X may have a column that is no feature."""
        return X

    def _last_metric(self, inputs: Inputs, eval_metric: Any) -> float:
        """Scores these rows as an evaluation set would be scored."""
        params = {**self.get_booster().params, "eval_metric": eval_metric}
        config = FitConfig(params, resolve(params))
        objective = objective_of(params["objective"])
        margins = np.asarray(self.predict(inputs.X, output_margin=True))
        targets = targets_of(inputs, len(margins), config)
        objective.check_labels(targets.labels, config.settings)
        by_output = margins.reshape(len(margins), -1)
        *_, last = score_rows(config.metrics(), objective.link, targets, by_output).values()
        return last

    def _n_jobs(self) -> int | None:
        n_jobs = self._further_params.get("nthread") if self.n_jobs is None else self.n_jobs
        return checked("n_jobs", n_jobs)

    # The fitted model, and its other forms

    def get_booster(self) -> Booster:
        """The fitted model."""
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
        booster = booster if isinstance(booster, Booster) else Booster(model_file=booster)
        self._check_kind(booster.model)
        self._booster, self._history = booster, {}

    def _check_kind(self, model: Model) -> None:
        """Refuses a model that is for another kind of estimator."""
        if model.classes is not None:
            raise TypeError("The model is a classifier, so use XGBClassifier for it.")

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Writes the model to a file that XGBoost can read too.

        Parameters
        ----------
        fname : path
            A name that ends in ``.json`` gives JSON, and one that ends in ``.ubj`` gives UBJSON.
        """
        self.get_booster().save_model(fname)

    def load_model(self, fname: Any) -> None:
        """Loads a model, and sets the parameters that its file holds.

        An objective or a metric that is a function stays as it is, since no file can hold one.

        Parameters
        ----------
        fname : path or bytes
            A file from this package or from XGBoost, or its contents.
        """
        self._Booster = Booster(model_file=fname)
        params = self._params_of(self._booster.model)
        # An old spelling among the keywords would compete with the value from the file.
        for alias in self._further_params.keys() & ALIASES.keys():
            if ALIASES[alias] in params:
                params[alias] = None
        self.set_params(**params)

    def _params_of(self, model: Model) -> dict[str, Any]:
        """The parameters that loading this model sets."""
        params = {name: value for name, value in model.params.items() if name != "n_jobs"}
        if is_marker(model.missing):
            params["missing"] = model.missing
        # A file cannot hold a function, and names a built-in objective or metric in its place.
        if callable(self.objective):
            del params["objective"]
        if any(map(callable, checked("eval_metric", self.eval_metric))):
            params.pop("eval_metric", None)
        return params

    def to_shap(self, *, background: bool = False, tree_limit: int | None = None) -> dict[str, Any]:
        """The model in the form that `shap.TreeExplainer` takes. See `Booster.to_shap`."""
        return self.get_booster().to_shap(background=background, tree_limit=tree_limit)

    def to_onnx(self, dtype: Any = np.float64) -> Any:
        """The model as an ONNX graph, which runs without this package. See `Booster.to_onnx`."""
        return self.get_booster().to_onnx(dtype)

    def to_xgboost(self) -> Any:
        """The fitted estimator of XGBoost's own class, for a tool that takes no other."""
        model = self.get_booster().inference().model
        return xgboost_estimator(model, self._xgboost_class, self.get_params())

    # What the fit found

    def evals_result(self) -> History:
        """The scores of every round, by evaluation set and then by metric."""
        self.get_booster()  # It raises the right error if there has been no fit.
        if not self._history:
            raise ValueError("There are no evaluation results: fit was given no eval_set.")
        return self._history

    @property
    def evals_result_(self) -> History:
        """The same as `evals_result()`."""
        if not vars(self).get("_history"):
            raise AttributeError("evals_result_ is defined only after a fit with evaluation sets.")
        return self._history

    @property
    def best_iteration(self) -> int:
        """After early stopping, the best round, counted from 0."""
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float:
        """After early stopping, the score of the best round."""
        return self.get_booster().best_score

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the model was fitted on."""
        return self.get_booster().num_features()

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of those columns, if they had any."""
        if (names := self.get_booster().feature_names) is None:
            raise AttributeError("feature_names_in_ is defined only if X had column names.")
        return np.array(names, object)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the importance that `importance_type` names."""
        kind = checked("importance_type", self.importance_type)
        return feature_importances(self.get_booster().inference().model, kind)

    @property
    def intercept_(self) -> np.ndarray:
        """The prediction before any tree, for each output."""
        model = self.get_booster().model
        return np.array(objective_of(model.params["objective"]).link.to_base_score(model.intercept))


def _evaluation_names(n_given: int, config: FitConfig) -> list[str]:
    has_hold_out = config.settings["validation_fraction"] is not None
    n_sets = n_given + 1 if has_hold_out else n_given
    return [f"validation_{index}" for index in range(n_sets)]


def call_objective(objective: Any, targets: Targets, margins: np.ndarray) -> tuple[Any, Any]:
    """Calls a user's `objective(y_true, margins)`, which gives gradients and hessians."""
    arguments = copy_for_user(targets.labels), copy_for_user(margins)
    if targets.weights is None:
        return objective(*arguments)
    if "sample_weight" not in inspect.signature(objective).parameters:
        raise ValueError(
            "To be fitted with weights, the objective must take sample_weight and apply it."
        )
    return objective(*arguments, sample_weight=targets.weights.copy())
