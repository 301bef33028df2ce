"""The estimator that orders the rows of each query."""

from collections.abc import Sequence
from typing import Any, Self

import narwhals as nw
import numpy as np

from xgb_numba.docstrings import documented
from xgb_numba.model.model import Model
from xgb_numba.objectives import OBJECTIVES, objective_of
from xgb_numba.sklearn.base import XGBModel
from xgb_numba.sklearn.constructor import with_whole_signature
from xgb_numba.training.fit_config import FitConfig
from xgb_numba.training.inputs import Inputs, evaluation_inputs, one_for_each_set

_DEFAULT_OBJECTIVE = "rank:ndcg"


@documented
@with_whole_signature
class XGBRanker(XGBModel):
    """Gradient-boosted trees whose scores put the rows of each query in order.

    The objective is "rank:ndcg", "rank:map" or "rank:pairwise". A score means something only beside
    the others of its query. None stands for a parameter's default.

    {parameters}

    Examples
    --------
    >>> matching_words = [[0], [1], [3]] * 20
    >>> relevance = [0, 1, 2] * 20
    >>> model = XGBRanker().fit(matching_words, relevance, group=[3] * 20)
    >>> model.predict([[1], [3], [0]]).argsort()[::-1]
    array([1, 0, 2])
    """

    _xgboost_class = "XGBRanker"

    def __init__(self, *, objective: str | None = _DEFAULT_OBJECTIVE, **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.multi_output = False
        return tags

    @documented
    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        group: Any = None,
        *,
        qid: Any = None,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        eval_group: Sequence[Any] | None = None,
        eval_qid: Sequence[Any] | None = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        feature_weights: Any = None,
    ) -> Self:
        """Fits the trees. The queries come from `qid`, `group` or a column of `X` named "qid".

        {parameters}
        sample_weight : array-like of shape (queries,) or (rows,), optional
            How much each query counts, in the order in which the queries first appear. If there is
            one for each row, the rows of a query must have the same.

        Returns
        -------
        self
        """
        training = _with_queries(Inputs(X, y, sample_weight, base_margin), qid, group)
        sets = evaluation_inputs(eval_set, sample_weight_eval_set, base_margin_eval_set)
        qids = one_for_each_set(eval_qid, len(sets), "eval_qid")
        groups = one_for_each_set(eval_group, len(sets), "eval_group")
        evaluations = [
            _with_queries(inputs, own_qid, own_group)
            for inputs, own_qid, own_group in zip(sets, qids, groups, strict=True)
        ]
        return self._fit(training, evaluations, verbose, xgb_model, feature_weights)

    def _fit_config(
        self, params: dict[str, Any], training: Inputs, earlier: Model | None
    ) -> FitConfig:
        params = {"objective": _DEFAULT_OBJECTIVE} | params
        if objective_of(params["objective"]).kind != "ranking":
            names = [name for name, each in OBJECTIVES.items() if each.kind == "ranking"]
            raise ValueError(
                f"A ranker's objective must be one of {', '.join(names)}. For any other, pass "
                "train a DMatrix that has queries."
            )
        return super()._fit_config(params, training, earlier)

    def _check_kind(self, model: Model) -> None:
        if (objective := objective_of(model.params["objective"])).kind != "ranking":
            raise TypeError(f"The model was fitted for {objective.name}, and so is not a ranker.")

    def _features(self, X: Any) -> Any:
        return _split_qid(X)[0]

    @documented
    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        group: Any = None,
    ) -> float:
        """Scores the order within each query. The queries and weights are given as in `fit`.

        {parameters}

        Returns
        -------
        float
            The last metric of `eval_metric`, which by default is NDCG, or MAP under "rank:map".
        """
        inputs = _with_queries(Inputs(X, y, sample_weight), qid, group)
        return self._last_metric(inputs, self.eval_metric)


def _with_queries(inputs: Inputs, qid: Any, group: Any) -> Inputs:
    X, column = _split_qid(inputs.X)
    if sum(given is not None for given in (qid, group, column)) != 1:
        raise ValueError(
            "Either `group` or `qid`, or else a column of X named 'qid', must say which rows make "
            "up each query. Give exactly one of the three, and for each evaluation set one of "
            "`eval_group`, `eval_qid` and that column."
        )
    return inputs._replace(X=X, qid=column if qid is None else qid, group=group)


def _split_qid(X: Any) -> tuple[Any, Any]:
    """X without its column named "qid", and that column or None."""
    if hasattr(X, "iloc"):  # It is from pandas or Dask.
        return (X.drop(columns="qid"), X["qid"]) if X.ndim == 2 and "qid" in X else (X, None)
    frame = X if isinstance(X, np.ndarray) else nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.DataFrame) and "qid" in frame.columns:
        return frame.drop("qid").to_native(), frame["qid"].to_native()
    return X, None
