"""The labels of a classifier, as its classes and a code for each row.

Classes are sorted, as scikit-learn has them, and a code is a position among them. Codes come as
float64 of shape (rows, labels), like a regressor's labels. There is more than one label for a
row only if `y` is a table of 0 and 1.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from xgb_numba.tables.columns import Column, as_list, numpy_column, plain_labels
from xgb_numba.tables.frames import open_frame, series_column
from xgb_numba.tables.messages import listed
from xgb_numba.tables.schema import TEMPORAL_KINDS, label_types
from xgb_numba.tables.targets import array_with_nulls, check_shape, require_y, values_without_nulls


def read_classes(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The classes that occur in `y`, and its codes."""
    columns = _distinct_by_column(y, n_rows)
    classes = columns[0][0] if len(columns) == 1 else _absent_and_present(columns)
    return classes, _codes(columns, classes)


def encode_classes(y: Any, classes: np.ndarray, n_rows: int) -> np.ndarray:
    """The codes of `y` under known classes. Any other class is an error."""
    columns = _distinct_by_column(y, n_rows)
    if len(columns) > 1:
        _absent_and_present(columns)
    return _codes(columns, classes)


def merge_classes(parts: Iterable[np.ndarray]) -> np.ndarray:
    """The classes of a table, from those of its partitions."""
    parts = list(parts)
    filled = [classes for classes in parts if len(classes)] or parts
    _refuse_mixed_types([label for classes in filled for label in classes[:1].tolist()])
    return np.unique(np.concatenate(filled))


def _distinct_by_column(y: Any, n_rows: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each column of `y`, its sorted distinct values and each row's position among them."""
    require_y(y)
    try:
        shape, columns = _open(y)
    except TypeError as error:
        raise ValueError(f"Unknown label type: {error}") from None
    check_shape(shape, n_rows, "y")
    if not columns:
        raise ValueError("y has no columns.")
    return list(map(_distinct, columns))


def _open(y: Any) -> tuple[tuple[int, ...], list[Column]]:
    holds_objects = isinstance(getattr(y, "dtype", None), np.dtypes.ObjectDType)
    if not holds_objects and (column := series_column(y, "y")) is not None:
        return (len(column.values),), [column]
    if (frame := open_frame(y)) is not None:
        return frame.shape, [frame.column(position, "y") for position in range(frame.shape[1])]
    array = array_with_nulls(y.toarray() if issparse(y) else y)
    if array.ndim not in (1, 2):
        return array.shape, []
    columns = [array] if array.ndim == 1 else array.T
    return array.shape, [_array_column(cells) for cells in columns]


def _array_column(cells: np.ndarray) -> Column:
    if cells.dtype.kind == "O":
        _refuse_mixed_types([cell for cell in cells.tolist() if _is_value(cell)])
    return numpy_column(cells, "y")


def _is_value(cell: Any) -> bool:
    return isinstance(cell, str | int | float | np.number) and cell == cell


def _refuse_mixed_types(labels: list[Any]) -> None:
    if len(label_types(labels)) > 1:
        raise ValueError("Unknown label type: y mixes text with numbers.")


def _distinct(column: Column) -> tuple[np.ndarray, np.ndarray]:
    if column.kind in TEMPORAL_KINDS:
        raise ValueError("Unknown label type: y holds dates or durations, and not classes.")
    distinct, positions = _unique(values_without_nulls(column, "y"))
    if column.labels is None:
        return _numbered_classes(distinct, column), positions
    declared = as_list(column.labels)
    labels = plain_labels([declared[code] for code in distinct.tolist()])
    _refuse_mixed_types(labels)
    # Fixed-width strings would lose trailing NUL characters, and grow with the longest label.
    is_text = "text" in label_types(labels)
    classes, ranks = np.unique(np.array(labels, object if is_text else None), return_inverse=True)
    return classes, ranks[positions]


def _unique(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # With few classes, this is several times quicker than `return_inverse`, which sorts the rows.
    distinct = np.unique(values)
    return distinct, distinct.searchsorted(values)


def _numbered_classes(distinct: np.ndarray, column: Column) -> np.ndarray:
    if distinct.dtype.kind != "f":
        return distinct
    if np.isinf(distinct).any():
        raise ValueError("y contains infinity.")
    fractions = distinct[distinct != np.floor(distinct)]
    if len(fractions):
        raise ValueError(
            f"Unknown label type: continuous. y holds values such as {fractions[0]:g}, which are "
            "not classes. Use a regressor, or give y a categorical type."
        )
    if column.kind == "float":
        return distinct
    # Nullable columns and Python objects were read as floats.
    if column.kind == "int" and np.abs(distinct).max(initial=0) >= 2**53:
        raise ValueError("y holds integers too large to tell apart here. Pass it as int64 or text.")
    return distinct.astype(bool if column.kind == "bool" else np.int64)


def _absent_and_present(columns: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The two classes of a `y` that has several labels for a row."""
    found = {label for distinct, _ in columns for label in distinct.tolist()}
    if others := found - {0, 1}:
        raise ValueError(
            f"y has {len(columns)} columns, so each must hold only 0 and 1, for whether a row has "
            f"that label, but y holds {listed(sorted(others, key=str), 3)}."
        )
    return np.array([0, 1], np.result_type(*(distinct for distinct, _ in columns)))


def _codes(columns: list[tuple[np.ndarray, np.ndarray]], classes: np.ndarray) -> np.ndarray:
    code_of = {label: code for code, label in enumerate(classes.tolist())}
    codes = np.empty((len(columns[0][1]), len(columns)))
    for index, (distinct, positions) in enumerate(columns):
        labels = distinct.tolist()
        if unknown := [label for label in labels if label not in code_of]:
            raise ValueError(
                f"y holds classes that the training rows lack: {listed(unknown, 5)}. Those have "
                f"{listed(classes.tolist(), 5)}."
            )
        codes[:, index] = np.array([code_of[label] for label in labels], np.float64)[positions]
    return codes
