"""What a model says about the rows of a table."""

from typing import Any

import numpy as np

from xgb_numba.dmatrix import DMatrix
from xgb_numba.explain import approximate_contributions, shap_interactions, shap_values
from xgb_numba.jit.threads import ThreadPool, thread_count
from xgb_numba.model.derived import DerivedTable
from xgb_numba.model.model import Model
from xgb_numba.objectives import objective_of
from xgb_numba.predict.predictor import Predictor
from xgb_numba.tables.read import read_like
from xgb_numba.tables.table import Table
from xgb_numba.tables.targets import read_margins
from xgb_numba.tables.values import FLOAT32, FLOAT64, is_marker


class Inference:
    """Results have an axis for the outputs, even if there is one."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._predictors: dict[np.dtype, Predictor] = {}
        self.to_prediction = objective_of(model.params["objective"]).link.to_prediction
        self._row_intercept = np.array([model.intercept], np.float64)
        is_plain = model.schema.is_numeric and model.derivation is None
        is_plain = is_plain and not is_marker(model.missing)
        self._plain_row_shape = (1, model.schema.n_features) if is_plain else None

    def predictor(self, dtype: np.dtype) -> Predictor:
        if dtype not in self._predictors:
            self._predictors[dtype] = Predictor(self.model.forest, self.model.schema, dtype)
        return self._predictors[dtype]

    def read(self, X: Any, missing: Any = None, validate_features: bool = True) -> Table:
        """The model's own `missing` holds unless another value is given."""
        model = self.model
        if isinstance(X, DerivedTable):  # It has been read before.
            X = X.inputs
        table = read_like(
            X.table if isinstance(X, DMatrix) else X,
            model.input_schema,
            missing=model.missing if missing is None or missing != missing else missing,
            absent_is_missing=model.absent_is_missing,
            validate_features=validate_features,
        )
        if model.derivation is None:
            return table
        return DerivedTable(table, model.derivation.columns, model.schema)

    def read_and_predict(
        self,
        X: Any,
        missing: Any,
        validate_features: bool,
        base_margin: Any,
        n_jobs: int | None,
        as_margin: bool,
    ) -> np.ndarray:
        if base_margin is None and self._is_plain_row(X, missing):
            return self._predict_row(X, as_margin)
        table = self.read(X, missing, validate_features)
        return self.predict(table, base_margin, n_jobs, as_margin)

    def _is_plain_row(self, X: Any, missing: Any) -> bool:
        """Whether `read` would leave this one row as it is. Reading takes longer than the trees."""
        return (
            type(X) is np.ndarray
            and X.shape == self._plain_row_shape
            and (X.dtype is FLOAT32 or X.dtype is FLOAT64)
            and X.flags.carray
            and not is_marker(missing)
        )

    def _predict_row(self, row: np.ndarray, as_margin: bool) -> np.ndarray:
        margins = self._row_intercept.copy()
        self.predictor(row.dtype).add_directly(row, margins)
        return margins if as_margin else self.to_prediction(margins)

    def predict(
        self, table: Table, base_margin: Any, n_jobs: int | None, as_margin: bool
    ) -> np.ndarray:
        if table.n_rows == 1 and base_margin is None and not table.is_sparse:
            return self._predict_row(table.block(0, 1), as_margin)
        intercept, predictor = self.model.intercept, self.predictor(table.dtype)
        start = read_margins(base_margin, table.n_rows, len(intercept))
        by_output = np.empty((len(intercept), table.n_rows))
        by_output[:] = intercept[:, None] if start is None else start.T
        with predictor.pool_for(table, n_jobs) as pool:
            predictor.add(table, by_output, pool)
        margins = np.ascontiguousarray(by_output.T)
        return margins if as_margin else self.to_prediction(margins)

    def leaves(self, table: Table, n_jobs: int | None) -> np.ndarray:
        predictor = self.predictor(table.dtype)
        with predictor.pool_for(table, n_jobs) as pool:
            return predictor.leaves(table, self.model.n_outputs, pool)

    def leaves_by_round(self, table: Table, n_jobs: int | None) -> np.ndarray:
        """(rows, rounds, outputs, parallel trees)."""
        forest, n_outputs = self.model.forest, self.model.n_outputs
        n_parallel = forest.n_trees // max(forest.n_rounds * n_outputs, 1)
        shape = table.n_rows, forest.n_rounds, n_outputs, n_parallel
        return self.leaves(table, n_jobs).reshape(shape)

    def contributions(self, table: Table, base_margin: Any, n_jobs: int | None) -> np.ndarray:
        with ThreadPool(thread_count(n_jobs)) as pool:
            values = shap_values(self.model, table, pool)
        self._move_bias(values[..., -1], base_margin)
        return values

    def approximate_contributions(
        self, table: Table, base_margin: Any, n_jobs: int | None
    ) -> np.ndarray:
        values = approximate_contributions(self.model, self.leaves(table, n_jobs))
        self._move_bias(values[..., -1], base_margin)
        return values

    def interactions(self, table: Table, base_margin: Any, n_jobs: int | None) -> np.ndarray:
        with ThreadPool(thread_count(n_jobs)) as pool:
            values = shap_interactions(self.model, table, pool)
        self._move_bias(values[..., -1, -1], base_margin)
        return values

    def _move_bias(self, bias: np.ndarray, base_margin: Any) -> None:
        """A base margin takes the place of the intercept."""
        if base_margin is not None:
            bias += read_margins(base_margin, *bias.shape) - self.model.intercept


def squeezed(values: np.ndarray) -> np.ndarray:
    """Drops the second axis if it has one entry, as XGBoost does."""
    return values[:, 0] if values.shape[1] == 1 else values
