"""Our SHAP values as a `shap.Explanation`, which shap's plots take."""

from typing import Any

import numpy as np

from xgb_numba.model.model import Model
from xgb_numba.objectives import objective_of
from xgb_numba.tables.display import show_category, show_time
from xgb_numba.tables.frames import open_frame
from xgb_numba.tables.schema import NUMERIC_KINDS, Schema
from xgb_numba.tables.table import Table

_MAX_TICKS = 30
_SECONDS_PER_DAY = 86_400


def explanation(model: Model, X: Any, table: Table, values: np.ndarray) -> Any:
    """From `values = shap_values(model, table, ...)`, where `table` was read from `X`."""
    try:
        import shap
    except ImportError as error:
        raise ImportError(
            "explain() needs shap: pip install 'xgb_numba[shap]'. Without it, "
            "get_booster().predict(X, pred_contribs=True) gives the same values as an array."
        ) from error
    if table.n_rows == 0:
        raise ValueError("X has no rows to explain.")
    schema = model.schema
    numbers = np.array(table.block(0, table.n_rows), np.float64)
    data = numbers
    if "instant" in schema.kinds:
        # Days since 1970 are matplotlib's dates, so `ax.xaxis_date()` labels a scatter plot.
        data = numbers / [_SECONDS_PER_DAY if kind == "instant" else 1 for kind in schema.kinds]
    # shap puts the outputs last, and has no such axis for a single output.
    values = values[:, 0] if model.n_outputs == 1 else values.transpose(0, 2, 1)
    return shap.Explanation(
        values[:, :-1],
        base_values=values[:, -1],
        data=data,
        display_data=_display_data(schema, numbers, data),
        feature_names=_names(schema, X),
        output_names=None if values.ndim == 2 else _output_names(model),
    )


def _output_names(model: Model) -> list[str]:
    if objective_of(model.params["objective"]).kind != "multiclass":
        return [f"Output {output}" for output in range(model.n_outputs)]
    return list(map(str, range(model.n_outputs) if model.classes is None else model.classes))


def _names(schema: Schema, X: Any) -> list[str]:
    frame = open_frame(X) if schema.names is None else None
    if frame is not None and frame.names is not None:
        return list(frame.names)
    return [schema.name(feature) for feature in range(schema.n_features)]


class _Captioned(float):
    """A number that prints as text. shap's scatter would give each distinct `str` a tick."""

    text: str

    def __repr__(self) -> str:
        return self.text


def _display_data(schema: Schema, numbers: np.ndarray, data: np.ndarray) -> np.ndarray | None:
    worded = [feature for feature, kind in enumerate(schema.kinds) if kind not in NUMERIC_KINDS]
    if not worded:
        return None
    shown = data.astype(object)
    for feature in worded:
        distinct, first, inverse = np.unique(
            numbers[:, feature], return_index=True, return_inverse=True
        )
        as_text = schema.kinds[feature] == "category" or len(distinct) <= _MAX_TICKS
        cells = np.empty(len(distinct), object)
        for position, value in enumerate(distinct.tolist()):
            text = _show(schema, feature, value)
            if as_text:
                # shap's bar plot strips trailing zeros from text too: "A10" would read "A1".
                cells[position] = f"{text} " if text.endswith("0") else text
            else:
                cells[position] = _Captioned(data[first[position], feature])
                cells[position].text = text
        shown[:, feature] = cells[inverse]
    return shown


def _show(schema: Schema, feature: int, value: float) -> str:
    if value != value:
        return "missing"
    if schema.kinds[feature] == "category":
        return show_category(schema, feature, int(value))
    return show_time(schema, feature, value)
