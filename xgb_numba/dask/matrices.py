"""The Dask forms of `DMatrix`, which only name the collections of a table."""

from typing import Any

import numpy as np

from xgb_numba.dask.blocks import check_lazy, is_array
from xgb_numba.docstrings import documented
from xgb_numba.objectives import objective_of
from xgb_numba.training.inputs import Inputs


@documented
class DaskDMatrix:
    """Names the Dask collections of a table. Nothing is computed until `train` or `predict`.

    {parameters}
    data : Dask array or data frame of shape (rows, features)
        The features.
    label, weight, base_margin, qid, label_lower_bound, label_upper_bound : optional
        As for `DMatrix`, but Dask collections with a value for each row, in any partitions.
    group : None
        It is refused. Pass each row's query as `qid`.
    silent : bool, default=False
        Making a `DaskDMatrix` prints nothing, whatever this allows.
    feature_names : sequence of str, optional
        Names for the columns, in place of a frame's own.
    """

    max_bin: int | None = None

    def __init__(
        self,
        client: Any,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Any = None,
        feature_types: Any = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
    ) -> None:
        check_lazy(data, "data")
        self.client = client
        self.inputs = Inputs(data, label, weight, base_margin, qid, group)
        self._bounds = None
        if label_lower_bound is not None or label_upper_bound is not None:
            self._bounds = _side_by_side(label_lower_bound, label_upper_bound)
        self.missing = np.nan if missing is None else missing
        self.feature_names, self.feature_weights = feature_names, feature_weights
        self.types = {"feature_types": feature_types, "enable_categorical": enable_categorical}

    def num_col(self) -> int:
        """The number of features."""
        return self.inputs.X.shape[1]

    def _inputs_for(self, objective: Any) -> Inputs:
        if self._bounds is not None and objective_of(objective).has_label_bounds:
            return self.inputs._replace(y=self._bounds)
        return self.inputs


def _side_by_side(lower: Any, upper: Any) -> Any:
    check_lazy(lower, "label_lower_bound")
    check_lazy(upper, "label_upper_bound")
    if is_array(lower) != is_array(upper):
        raise TypeError("The lower and upper bounds must both be arrays, or both be series.")
    if is_array(lower):
        import dask.array as da

        return da.stack([lower, upper], axis=1, allow_unknown_chunksizes=True)
    return lower.to_frame("lower").assign(upper=upper)


class DaskQuantileDMatrix(DaskDMatrix):
    """A `DaskDMatrix` that fixes `max_bin`, as `QuantileDMatrix` does.

    Parameters
    ----------
    client, data, label, **options
        As for `DaskDMatrix`.
    max_bin : int, optional
        The most bins that a feature may have. Training must then use the same number.
    ref : DaskDMatrix, optional
        The training table, if this one is for evaluation. It lends its `max_bin`.
    """

    def __init__(
        self,
        client: Any,
        data: Any,
        label: Any = None,
        *,
        max_bin: int | None = None,
        ref: DaskDMatrix | None = None,
        **options: Any,
    ) -> None:
        super().__init__(client, data, label, **options)
        self.max_bin = ref.max_bin if max_bin is None and ref is not None else max_bin
