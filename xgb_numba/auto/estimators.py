"""`XGBAutoRegressor` and `XGBAutoClassifier`, which check their arguments and start the search."""

from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from xgb_numba.auto.candidates import can_combine
from xgb_numba.auto.clock import Clock
from xgb_numba.auto.findings import Findings, Report, read_findings
from xgb_numba.auto.folds import given_folds, own_folds, splits_of
from xgb_numba.auto.lineup import choose_lineup
from xgb_numba.auto.rows import shuffle_rows
from xgb_numba.auto.search import Plan, fit_blend
from xgb_numba.booster.booster import Booster
from xgb_numba.booster.inference import Inference
from xgb_numba.boosting.local import LocalSource
from xgb_numba.boosting.source import count_outputs
from xgb_numba.boosting.survey import survey_rows
from xgb_numba.docstrings import documented
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.model import Model
from xgb_numba.objectives import OBJECTIVES
from xgb_numba.parameter_checks import flag, one_of, real_number, refusal
from xgb_numba.parameters import canonical
from xgb_numba.sklearn.base import XGBModel
from xgb_numba.sklearn.classifier import XGBClassifier
from xgb_numba.sklearn.regressor import XGBRegressor
from xgb_numba.tables.queries import read_group_labels
from xgb_numba.tables.text_checks import check_text
from xgb_numba.training.inputs import Inputs, read_parts

# These mean what they do in the ordinary estimators, and are checked as theirs are.
_SHARED = (
    "objective",
    "monotone_constraints",
    "interaction_constraints",
    "missing",
    "feature_types",
    "random_state",
    "n_jobs",
    "verbosity",
)
_OF_OBJECTIVES = ("quantile_alpha", "expectile_alpha", "huber_slope", "tweedie_variance_power")

_NOT_OURS = "The model was fitted by another estimator, or its trees have since been changed."
_FINDINGS: WeakKeyDictionary[Inference, Findings | None] = WeakKeyDictionary()


class XGBAutoModel(XGBModel):
    """What the two estimators share."""

    effort: str
    time_limit: float | None
    portable: bool
    cv: Any
    _objectives: tuple[str, ...]  # those that it can be fitted for
    _shared_parameters: tuple[str, ...]

    # The inherited methods read these, which are not parameters here.
    eval_metric = importance_type = n_estimators = None

    def _keep_arguments(self, arguments: dict[str, Any]) -> None:
        for name in ("effort", "time_limit", "portable", "cv", *self._shared_parameters):
            setattr(self, name, arguments[name])

    def set_params(self, **params: Any) -> Self:
        """Sets parameters by name. Unlike the ordinary estimators, it takes only its own."""
        return BaseEstimator.set_params(self, **params)

    def _training_params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._shared_parameters}

    def _params_of(self, model: Model) -> dict[str, Any]:
        params = super()._params_of(model)
        return {name: params[name] for name in self._shared_parameters if name in params}

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        groups: Any = None,
    ) -> Self:
        """Chooses the trees and fits them. If it fails or is interrupted, an earlier fit stays.

        Parameters
        ----------
        X : table of shape (rows, columns)
            An array, a sparse matrix or a data frame, with any categories and missing values.
        y : array of shape (rows,) or (rows, outputs)
            The labels.
        sample_weight : array of shape (rows,), optional
            Each row's weight. Only their ratios matter.
        base_margin : array of shape (rows,) or (rows, outputs), optional
            Each row's offset, on the scale of the link. Pass one to `predict` too.
        groups : array of shape (rows,), optional
            A label for each row, such as its customer. No group is both fitted on and held out.
            If `cv` is a splitter, it is given these and decides.
        """
        effort = one_of("normal", "high")("effort", self.effort)
        portable = flag("portable", self.portable)
        time_limit = self.time_limit
        if time_limit is not None:
            time_limit = real_number(0, ends="(]")("time_limit", time_limit)
        training = Inputs(X, y, sample_weight, base_margin)
        config = self._fit_config(self._checked_params(), training, None)
        settings = config.settings

        with Clock(time_limit, settings["verbosity"] > 0) as clock:
            part, _ = read_parts(training, [], config)
            n_rows = part.table.n_rows
            check_text(part.table.schema)
            # This checks the labels while the rows still have the numbers that the user knows.
            survey = survey_rows(LocalSource(part, [], ThreadPool(1)), settings)
            group_ids = None if groups is None else read_group_labels(groups, n_rows, "groups")
            rows, order = shuffle_rows(part, group_ids, settings)
            n_outputs = count_outputs(settings, survey.n_targets)
            may_combine = not portable and can_combine(part.table, settings)
            has_categories = bool(part.table.schema.n_categories) and not part.table.is_sparse
            lineup = choose_lineup(effort, may_combine, has_categories, len(order), n_outputs)
            if (splits := splits_of(self.cv, X, y, groups)) is None:
                folds = own_folds(rows, self.cv, lineup.n_folds, is_classifier(self))
            else:
                folds = given_folds(splits, order, n_rows)
            model = fit_blend(Plan(rows, folds, lineup, config, portable), clock)
        self._booster, self._history = Booster(model_file=model), {}
        return self

    def _checked_params(self) -> dict[str, Any]:
        objective = self._objectives[0] if self.objective is None else self.objective
        if objective not in self._objectives:
            raise refusal("objective", objective, f"one of {', '.join(self._objectives)}")
        return canonical(self._training_params() | {"objective": objective})

    def _findings(self) -> Findings | None:
        """They are read from the model's attribute once, since intervals need them at each call."""
        inference = self.get_booster().inference()
        if inference not in _FINDINGS:
            _FINDINGS[inference] = read_findings(inference.model)
        return _FINDINGS[inference]

    @property
    def report_(self) -> Report:
        """What the fit chose, and its error on the held-out rows. Print it to see a table."""
        if (findings := self._findings()) is None:
            raise AttributeError(f"report_ is not defined. {_NOT_OURS}")
        return findings.report


@documented
class XGBAutoRegressor(XGBAutoModel, XGBRegressor):
    """Boosted trees that choose their own rounds, kinds of tree and derived columns.

    {parameters}
    objective : str, default="reg:squarederror"
        The loss to minimise: any of the built-in ones for regression.

    Examples
    --------
    >>> import numpy as np
    >>> from xgb_numba import XGBAutoRegressor
    >>> X = np.random.default_rng(0).random((500, 2))
    >>> model = XGBAutoRegressor().fit(X, X[:, 0] - X[:, 1])
    >>> model.predict([[0.8, 0.3]]).round(1).tolist()
    [0.5]
    """

    _objectives = tuple(name for name, each in OBJECTIVES.items() if each.kind == "regression")
    _shared_parameters = _SHARED + _OF_OBJECTIVES

    def __init__(
        self,
        *,
        effort: str = "normal",
        time_limit: float | None = None,
        portable: bool = False,
        objective: str | None = "reg:squarederror",
        quantile_alpha: Any = None,
        expectile_alpha: Any = None,
        huber_slope: float | None = None,
        tweedie_variance_power: float | None = None,
        monotone_constraints: Any = None,
        interaction_constraints: Any = None,
        cv: Any = None,
        missing: float | None = np.nan,
        feature_types: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbosity: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, base_margin: Any = None
    ) -> np.ndarray:
        """For each row, a range that is likely to hold its label.

        Parameters
        ----------
        X : table of shape (rows, columns)
            The rows.
        coverage : float
            The share of labels that should lie within their range, over rows like those held out.
        base_margin : array of shape (rows,), optional
            Each row's offset, as in `predict`.

        Returns
        -------
        ndarray of shape (rows, 2)
            The lower and upper ends.
        """
        coverage = real_number(0, 1, "()")("coverage", coverage)
        if (findings := self._findings()) is None:
            raise ValueError(f"There are no intervals. {_NOT_OURS}")
        if findings.intervals is None:
            raise ValueError("predict_interval needs a model with one output.")
        inference = self.get_booster().inference()
        table = inference.read(X, self.missing)
        margins = inference.predict(table, base_margin, self._n_jobs(), as_margin=True)
        return findings.intervals.around(inference.model, table, margins, coverage)


@documented
class XGBAutoClassifier(XGBAutoModel, XGBClassifier):
    """Boosted trees for classes that choose their own rounds, kinds of tree and derived columns.

    {parameters}
    objective : {"binary:logistic", "multi:softprob"}, default="binary:logistic"
        The loss to minimise. With more than two classes, the first stands for the second.

    Examples
    --------
    >>> import numpy as np
    >>> from xgb_numba import XGBAutoClassifier
    >>> X = np.random.default_rng(0).random((500, 2))
    >>> model = XGBAutoClassifier().fit(X, np.where(X[:, 0] > X[:, 1], "left", "right"))
    >>> model.predict([[0.8, 0.3]]).tolist()
    ['left']
    """

    _objectives = ("binary:logistic", "multi:softprob")
    _shared_parameters = (*_SHARED, "class_weight")

    def __init__(
        self,
        *,
        effort: str = "normal",
        time_limit: float | None = None,
        portable: bool = False,
        objective: str | None = "binary:logistic",
        class_weight: Any = None,
        monotone_constraints: Any = None,
        interaction_constraints: Any = None,
        cv: Any = None,
        missing: float | None = np.nan,
        feature_types: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbosity: int | None = None,
    ) -> None:
        self._keep_arguments(locals())
