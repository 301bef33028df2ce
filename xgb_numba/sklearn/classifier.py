"""The estimator for classes."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from xgb_numba.booster.booster import Rounds
from xgb_numba.docstrings import documented
from xgb_numba.model.model import Model
from xgb_numba.objectives import objective_of
from xgb_numba.sklearn.base import XGBModel, call_objective
from xgb_numba.sklearn.class_objective import (
    LOGISTIC,
    classes_of,
    classes_to_fit,
    has_output_per_class,
    is_for_classes,
    objective_params,
)
from xgb_numba.sklearn.constructor import with_whole_signature
from xgb_numba.training.fit_config import FitConfig
from xgb_numba.training.inputs import FoundClasses, Inputs, find_classes


@documented
@with_whole_signature
class XGBClassifier(ClassifierMixin, XGBModel):
    """Gradient-boosted trees for two classes, for many, or for several labels in a row.

    The classes may be text, booleans, categories or any whole numbers. With more than two, the
    default objective becomes "multi:softprob". A `y` with several columns of 0 and 1 gives each row
    several labels. None stands for a parameter's default.

    {parameters}

    Examples
    --------
    >>> X = [[1.4, 0.2], [4.5, 1.5], [6.0, 2.5]] * 10
    >>> model = XGBClassifier().fit(X, ["setosa", "versicolor", "virginica"] * 10)
    >>> model.predict([[4.4, 1.4]])
    array(['versicolor'], dtype=object)
    >>> model.predict_proba([[4.4, 1.4]]).round(1)
    array([[0. , 0.9, 0. ]])
    """

    _xgboost_class = "XGBClassifier"

    def __init__(
        self,
        *,
        objective: str | Callable[..., Any] | None = "binary:logistic",
        class_weight: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(objective=objective, **kwargs)
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _training_params(self) -> dict[str, Any]:
        return super()._training_params() | {"class_weight": self.class_weight}

    def _fit_config(
        self, params: dict[str, Any], training: Inputs, earlier: Model | None
    ) -> FitConfig:
        found = self._find_classes(training.y)
        if found.n_columns > 1 and self.class_weight is not None:
            raise ValueError("class_weight needs a y of one column. Pass sample_weight instead.")
        classes = classes_to_fit(found, params.get("num_class"), earlier)
        built_in = objective_params(params, len(classes), found.n_columns, earlier)
        config = super()._fit_config(built_in, training, earlier)
        # A function gives the gradients, and a built-in objective turns margins into probabilities.
        function = params.get("objective")
        own_gradients = partial(call_objective, function) if callable(function) else None
        return dataclasses.replace(config, classes=classes, own_gradients=own_gradients)

    def get_xgb_params(self) -> dict[str, Any]:
        """The parameters in the form that `train` and `cv` take, for the last fit's classes."""
        params = super().get_xgb_params()
        if self.__sklearn_is_fitted__() and has_output_per_class(model := self._booster.model):
            params["num_class"] = model.n_outputs
            if params["objective"] in (None, *LOGISTIC):
                params["objective"] = model.params["objective"]
        return params

    def _find_classes(self, y: Any) -> FoundClasses:
        return find_classes(y)

    def _check_kind(self, model: Model) -> None:
        if not is_for_classes(objective := model.params["objective"]):
            raise TypeError(f"The model was fitted for {objective}, and so is not a classifier.")

    def _params_of(self, model: Model) -> dict[str, Any]:
        params = super()._params_of(model)
        # The next fit counts the classes of its own y.
        params.pop("num_class", None)
        return params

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
        """Predicts each row's likeliest class.

        {parameters}

        Returns
        -------
        ndarray of shape (rows,) or (rows, labels)
            Members of `classes_` or, with several labels in a row, 0 and 1.
        """
        model, margins = self._margins(X, validate_features, base_margin, iteration_range)
        has_one_output = margins.shape[1] == 1
        if output_margin:
            return margins[:, 0] if has_one_output else margins
        if has_output_per_class(model):
            return classes_of(model).take(margins.argmax(axis=1))
        return classes_of(model).take(margins[:, 0] > 0 if has_one_output else margins > 0)

    @documented
    def predict_proba(
        self,
        X: Any,
        *,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds = None,
    ) -> np.ndarray:
        """Predicts each row's probability of each class.

        {parameters}

        Returns
        -------
        ndarray of shape (rows, classes)
            The columns are in the order of `classes_`. Under "binary:hinge" they hold only 0 and 1.
        """
        model, margins = self._margins(X, validate_features, base_margin, iteration_range)
        to_probabilities = objective_of(model.params["objective"]).link.for_metrics
        if margins.shape[1] > 1:
            return to_probabilities(margins)
        if len(margins) == 1:  # NumPy computes with a scalar twice as quickly as with an array.
            second = to_probabilities(margins[0, 0])
            return np.array([[1 - second, second]])
        second = to_probabilities(margins)
        return np.concatenate((1 - second, second), axis=1)

    @documented
    def decision_function(
        self,
        X: Any,
        *,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds = None,
    ) -> np.ndarray:
        """Computes the margins from which the probabilities come.

        {parameters}

        Returns
        -------
        ndarray of shape (rows,) or (rows, classes)
            With two classes there is one margin, which is above 0 where the second is likelier.
        """
        model, margins = self._margins(X, validate_features, base_margin, iteration_range)
        if margins.shape[1] == 2 and has_output_per_class(model):
            return margins[:, 1] - margins[:, 0]
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def _margins(
        self, X: Any, validate_features: bool, base_margin: Any, iteration_range: Rounds
    ) -> tuple[Model, np.ndarray]:
        inference = self.get_booster().inference(iteration_range)
        margins = inference.read_and_predict(
            X, self.missing, validate_features, base_margin, self._n_jobs(), as_margin=True
        )
        return inference.model, margins

    @property
    def classes_(self) -> np.ndarray:
        """The classes in sorted order. With several labels in a row, the numbers of y's columns."""
        model = self.get_booster().model
        # By this, scikit-learn's scorers tell that all columns of `predict_proba` are wanted.
        if model.n_outputs > 1 and not has_output_per_class(model):
            return np.arange(model.n_outputs)
        return classes_of(model).copy()

    @property
    def n_classes_(self) -> int:
        """The length of `classes_`."""
        return len(self.classes_)
