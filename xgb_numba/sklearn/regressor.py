"""The estimator for numbers."""

from typing import Any

from sklearn.base import RegressorMixin

from xgb_numba.docstrings import documented
from xgb_numba.objectives import objective_of
from xgb_numba.sklearn.base import XGBModel
from xgb_numba.training.inputs import Inputs


@documented
class XGBRegressor(RegressorMixin, XGBModel):
    """Gradient-boosted trees that predict numbers, with the parameters of XGBoost's class.

    None stands for a parameter's default. Values are checked by `fit`.

    {parameters}

    Examples
    --------
    >>> X = [[50, "town"], [80, "town"], [50, "coast"], [80, "coast"]] * 10
    >>> price = [100, 160, 200, 320] * 10
    >>> model = XGBRegressor(n_estimators=50).fit(X, price)
    >>> model.predict([[80, "coast"]]).round()
    array([320.])
    """

    @documented
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Scores the predictions for these rows. Higher is better.

        {parameters}

        Returns
        -------
        float
            R² or, under a survival objective, the mean log-likelihood.
        """
        objective = objective_of(self.get_booster().params["objective"])
        if objective.kind == "survival":  # R² means nothing for censored times.
            return -self._last_metric(Inputs(X, y, sample_weight), objective.metric)
        return super().score(X, y, sample_weight)
