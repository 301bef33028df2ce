"""Random forests, which are one round of many parallel trees."""

from typing import Any

from xgb_numba.docstrings import documented
from xgb_numba.model.model import Model
from xgb_numba.sklearn.base import XGBModel
from xgb_numba.sklearn.classifier import XGBClassifier
from xgb_numba.sklearn.constructor import with_whole_signature
from xgb_numba.sklearn.regressor import XGBRegressor
from xgb_numba.training.fit_config import FitConfig
from xgb_numba.training.inputs import Inputs


class _RandomForest(XGBModel):
    """Reads `n_estimators` as the number of trees in the one round."""

    num_parallel_tree: int | None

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

    def _training_params(self) -> dict[str, Any]:
        n_trees = super().get_num_boosting_rounds()
        return super()._training_params() | {"num_parallel_tree": n_trees}

    def _fit_config(
        self, params: dict[str, Any], training: Inputs, earlier: Model | None
    ) -> FitConfig:
        config = super()._fit_config(params, training, earlier)
        if config.settings["early_stopping_rounds"]:
            raise ValueError("A random forest has one round, so it takes no early_stopping_rounds.")
        if self.num_parallel_tree not in (None, config.settings["num_parallel_tree"]):
            raise ValueError("A random forest's size is n_estimators, not num_parallel_tree.")
        return config.with_settings(n_estimators=1)

    def get_num_boosting_rounds(self) -> int:
        """A forest has one round."""
        return 1

    def _params_of(self, model: Model) -> dict[str, Any]:
        n_trees = model.params.get("num_parallel_tree", 1)
        return super()._params_of(model) | {"n_estimators": n_trees, "num_parallel_tree": None}


@documented
@with_whole_signature
class XGBRFRegressor(_RandomForest, XGBRegressor):
    """A random forest that predicts numbers: one round of `n_estimators` parallel trees.

    {parameters}

    Examples
    --------
    >>> forest = XGBRFRegressor(n_estimators=20).fit([[1], [2]] * 20, [10, 30] * 20)
    >>> forest.predict([[2]]).round()
    array([30.])
    """

    _xgboost_class = "XGBRFRegressor"


@documented
@with_whole_signature
class XGBRFClassifier(_RandomForest, XGBClassifier):
    """A random forest for classes: one round of `n_estimators` parallel trees for each output.

    One round takes only one step from the classes' shares, so the probabilities are cautious.

    {parameters}

    Examples
    --------
    >>> forest = XGBRFClassifier(n_estimators=20).fit([[1], [2]] * 20, [False, True] * 20)
    >>> forest.predict([[2]])
    array([ True])
    """

    _xgboost_class = "XGBRFClassifier"
