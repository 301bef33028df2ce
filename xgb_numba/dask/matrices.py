"""The Dask forms of `DMatrix`, which only name the collections of a table."""

from typing import Any

import numpy as np

from xgb_numba.dask.blocks import check_lazy
from xgb_numba.training.inputs import Inputs


class DaskDMatrix:
    """Names the collections of a table. Nothing is computed until `train` or `predict`."""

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
        feature_weights: Any = None,
        enable_categorical: bool = True,
    ) -> None:
        check_lazy(data, "data")
        self.client, self.inputs = client, Inputs(data, label, weight, base_margin)
        self.missing = np.nan if missing is None else missing
        self.feature_names, self.feature_weights = feature_names, feature_weights
        self.types = {"feature_types": feature_types, "enable_categorical": enable_categorical}

    def num_col(self) -> int:
        return self.inputs.X.shape[1]


class DaskQuantileDMatrix(DaskDMatrix):
    """A `DaskDMatrix` that fixes `max_bin`, as `QuantileDMatrix` does."""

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
