"""The estimator that orders the rows of each query."""

from collections.abc import Sequence
from typing import Any, Self

import narwhals as nw
import numpy as np

from xgb_numba.model.model import Model
from xgb_numba.objectives import OBJECTIVES, objective_of
from xgb_numba.sklearn.base import XGBModel
from xgb_numba.sklearn.constructor import with_whole_signature
from xgb_numba.training.fit_config import FitConfig
from xgb_numba.training.inputs import Inputs, evaluation_inputs, one_for_each_set

_DEFAULT_OBJECTIVE = "rank:ndcg"


@with_whole_signature
class XGBRanker(XGBModel):
    """Gradient-boosted trees whose scores put the rows of each query in order."""

    _xgboost_class = "XGBRanker"

    def __init__(self, *, objective: str | None = _DEFAULT_OBJECTIVE, **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.multi_output = False
        return tags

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
        """Fits the trees. If it fails or is interrupted, an earlier fit stays as it was."""
        training = _with_queries(Inputs(X, y, sample_weight, base_margin), qid, group)
        sets = evaluation_inputs(eval_set, sample_weight_eval_set, base_margin_eval_set)
        qids = one_for_each_set(eval_qid, len(sets), "eval_qid")
        groups = one_for_each_set(eval_group, len(sets), "eval_group")
        evaluations = [
            _with_queries(inputs, own_qid, own_group, prefix="eval_")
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

    def _features(self, X: Any) -> Any:
        return _split_qid(X)[0]

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        group: Any = None,
    ) -> float:
        """The last metric of `eval_metric` on these rows, which by default is NDCG."""
        inputs = _with_queries(Inputs(X, y, sample_weight), qid, group)
        return self._last_metric(inputs, self.eval_metric)


def _with_queries(inputs: Inputs, qid: Any, group: Any, prefix: str = "") -> Inputs:
    X, column = _split_qid(inputs.X)
    if sum(given is not None for given in (qid, group, column)) != 1:
        raise ValueError(
            f"Either `{prefix}group` or `{prefix}qid`, or else a column of X named 'qid', must say "
            "which rows make up each query. Give exactly one of the three."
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
