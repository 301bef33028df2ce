"""The estimator for numbers."""

from typing import Any

from sklearn.base import RegressorMixin

from xgb_numba.objectives import objective_of
from xgb_numba.sklearn.base import XGBModel
from xgb_numba.training.inputs import Inputs


class XGBRegressor(RegressorMixin, XGBModel):
    """Gradient-boosted regression trees, with the parameters and defaults of XGBoost's class."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², or under a survival objective the mean log-likelihood. Higher is better."""
        objective = objective_of(self.get_booster().params["objective"])
        if objective.kind == "survival":  # R² means nothing for censored times.
            return -self._last_metric(Inputs(X, y, sample_weight), objective.metric)
        return super().score(X, y, sample_weight)
