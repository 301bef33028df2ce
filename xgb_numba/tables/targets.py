"""The values that come one to a row: labels and their bounds, weights and base margins."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from xgb_numba.tables.columns import Column, as_array, numpy_column
from xgb_numba.tables.frames import open_frame, series_column
from xgb_numba.tables.matching import labels_as_numbers
from xgb_numba.tables.schema import NUMERIC_KINDS
from xgb_numba.tables.values import KINDS, refuse_complex

# Sums of squares stay finite below this.
MAX_MAGNITUDE = 1e100


def read_labels(y: Any, n_rows: int) -> np.ndarray:
    """float64 of shape (rows, targets), in C order. It may share memory with `y`."""
    require_y(y)
    labels = _by_row(_floats(y, "y"), n_rows, "y")
    if labels.shape[1] == 0:
        raise ValueError("y has no columns.")
    _check_range(labels, -MAX_MAGNITUDE, "y")
    return labels


def require_y(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def read_weights(w: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray | None:
    """Contiguous float64 of shape (rows,). It may share memory with `w`."""
    if w is None:
        return None
    weights = _one_column(w, n_rows, name)
    _check_range(weights, 0.0, name)
    return weights.reshape(n_rows)


def read_bound(bound: Any, n_rows: int, name: str) -> np.ndarray:
    """One end of each label's range, as float64 of shape (rows,). It may be infinite."""
    values = _one_column(bound, n_rows, name)
    _check_range(np.where(np.isinf(values), 0.0, values), -MAX_MAGNITUDE, name)
    return values.reshape(n_rows)


def read_bounds(lower: Any, upper: Any, n_rows: int) -> np.ndarray:
    """The range in which each label lies, as float64 of shape (rows, 2)."""
    if lower is None or upper is None:
        raise ValueError("label_lower_bound and label_upper_bound must be given together.")
    lower = read_bound(lower, n_rows, "label_lower_bound")
    upper = read_bound(upper, n_rows, "label_upper_bound")
    if (is_reversed := lower > upper).any():
        row = is_reversed.argmax()
        raise ValueError(
            f"label_lower_bound is above label_upper_bound in row {row}: {lower[row]:g} against "
            f"{upper[row]:g}."
        )
    return np.column_stack([lower, upper])


def _one_column(source: Any, n_rows: int, name: str) -> np.ndarray:
    values = _by_row(_floats(source, name), n_rows, name)
    if values.shape[1] != 1:
        raise ValueError(f"{name} must have one value a row, but it has shape {values.shape}.")
    return values


def read_any_margins(m: Any, n_rows: int) -> np.ndarray | None:
    """As `read_margins`, for as many outputs as there are values to a row."""
    return read_margins(m, n_rows, max(np.size(m) // max(n_rows, 1), 1))


def read_margins(m: Any, n_rows: int, n_outputs: int) -> np.ndarray | None:
    """float64 of shape (rows, outputs), in C order. It may share memory with `m`."""
    if m is None:
        return None
    margins = _floats(m, "base_margin")
    if margins.shape == (n_rows * n_outputs,):
        margins = margins.reshape(n_rows, n_outputs)
    margins = _by_row(margins, n_rows, "base_margin")
    if margins.shape[1] != n_outputs:
        raise ValueError(
            f"base_margin has {margins.shape[1]} values a row, but the model has {n_outputs} "
            "outputs."
        )
    _check_range(margins, -MAX_MAGNITUDE, "base_margin")
    return margins


def _floats(source: Any, name: str) -> np.ndarray:
    """Any container of numbers as float64, with NaN for null."""
    if (column := series_column(source, name)) is not None:
        return _column_floats(column, name)
    if (frame := open_frame(source)) is not None:
        out = np.empty(frame.shape)
        for position in range(frame.shape[1]):
            out[:, position] = _column_floats(frame.column(position, name), name)
        return out
    array = np.asarray(source.toarray() if issparse(source) else source)
    refuse_complex(array.dtype, name)
    if KINDS.get(array.dtype.kind) not in NUMERIC_KINDS:
        array = _column_floats(numpy_column(array.ravel(), name), name).reshape(array.shape)
    if isinstance(source, np.ma.MaskedArray):
        array = np.where(source.mask, np.nan, array)
    return np.require(array, np.float64, ["C", "A"])


def _column_floats(column: Column, name: str) -> np.ndarray:
    numeric = column if column.kind in NUMERIC_KINDS else labels_as_numbers(column)
    if numeric is None:
        contents = "text" if column.kind == "category" else "dates or durations"
        raise ValueError(f"{name} must hold numbers, but it holds {contents}.")
    return np.require(numeric.values[:], np.float64, ["C", "A"])


def array_with_nulls(given: Any) -> np.ndarray:
    """Classes or queries as a plain array, with None for each cell that is masked."""
    array = as_array(given)
    if np.ma.is_masked(array):
        return np.where(np.ma.getmask(array), np.array(None), array.astype(object))
    return np.asarray(array)


def values_without_nulls(column: Column, name: str) -> np.ndarray:
    """A column's numbers, or the codes of its labels. A null is an error."""
    values = column.values[:]
    is_null = values < 0 if column.labels is not None else values != values
    if is_null.any():
        raise ValueError(f"{name} contains NaN or a null in row {is_null.argmax()}.")
    return values


def check_shape(shape: tuple[int, ...], n_rows: int, name: str) -> None:
    if len(shape) not in (1, 2):
        raise ValueError(f"{name} must have one or two dimensions, not shape {shape}.")
    if shape[0] != n_rows:
        raise ValueError(f"{name} has {shape[0]:,} rows, but X has {n_rows:,}.")


def _by_row(values: np.ndarray, n_rows: int, name: str) -> np.ndarray:
    check_shape(values.shape, n_rows, name)
    return values.reshape(n_rows, 1) if values.ndim == 1 else values


def _check_range(values: np.ndarray, lowest: float, name: str) -> None:
    # A NaN makes both extremes NaN, which fails the comparisons.
    if values.size == 0 or (values.min() >= lowest and values.max() <= MAX_MAGNITUDE):
        return
    row, column = np.argwhere(~((values >= lowest) & (values <= MAX_MAGNITUDE)))[0]
    value = values[row, column]
    if np.isnan(value):
        cause = "NaN or a null"
    elif np.isinf(value):
        cause = "infinity"
    elif abs(value) > MAX_MAGNITUDE:
        cause = f"{value:g}, beyond the limit of ±{MAX_MAGNITUDE:g},"
    else:
        cause = f"a negative value, {value:g},"
    raise ValueError(f"{name} contains {cause} in row {row}.")
