"""The native interface's table: features with their labels, weights and margins."""

import copy
import dataclasses
import os
from typing import Any, Self

import numpy as np

from xgb_numba.tables.read import read_training
from xgb_numba.tables.schema import Schema
from xgb_numba.tables.targets import read_labels, read_margins, read_weights

_TYPE_NAMES = {"int": "int", "bool": "i", "category": "c"}
_FIELDS = {
    "label": "labels",
    "weight": "weights",
    "base_margin": "base_margin",
    "feature_weights": "feature_weights",
}


def type_names(schema: Schema) -> list[str]:
    """The columns' types as XGBoost names them."""
    return [_TYPE_NAMES.get(kind, "float") for kind in schema.kinds]


def renamed(schema: Schema, names: Any) -> Schema:
    names = None if names is None else tuple(map(str, names))
    if names is not None and not len(names) == len(set(names)) == schema.n_features:
        raise ValueError(f"feature_names must be {schema.n_features} different names.")
    return dataclasses.replace(schema, names=names)


class DMatrix:
    """Holds a copy of the data, and keeps its bins from one training to the next."""

    max_bin: int | None = None

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Any = None,
        feature_types: Any = None,
        nthread: int | None = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
    ) -> None:
        """Making one prints nothing and uses one thread, whatever `silent` and `nthread` allow."""
        if isinstance(data, str | os.PathLike):
            raise TypeError("DMatrix does not read files. Load the table first, and pass that.")
        self.missing = np.nan if missing is None else missing
        table = read_training(
            data,
            missing=self.missing,
            feature_types=feature_types,
            feature_names=feature_names,
            enable_categorical=enable_categorical,
            allow_empty=True,
        )
        self.table = table.take(np.arange(table.n_rows))
        self.labels: np.ndarray | None = None
        self.weights: np.ndarray | None = None
        self.base_margin: np.ndarray | None = None
        self.feature_weights: Any = None
        self.cache: dict[Any, Any] = {}
        self.set_info(
            label=label, weight=weight, base_margin=base_margin, feature_weights=feature_weights
        )

    def set_info(
        self,
        *,
        label: Any = None,
        weight: Any = None,
        base_margin: Any = None,
        feature_names: Any = None,
        feature_weights: Any = None,
    ) -> None:
        if label is not None:
            self.set_label(label)
        if weight is not None:
            self.set_weight(weight)
        if base_margin is not None:
            self.set_base_margin(base_margin)
        if feature_names is not None:
            self.feature_names = feature_names
        if feature_weights is not None:
            self.feature_weights = np.array(feature_weights)

    def set_label(self, label: Any) -> None:
        self.labels = read_labels(label, self.num_row()).copy()

    def set_weight(self, weight: Any) -> None:
        self.weights = copy.copy(read_weights(weight, self.num_row(), "weight"))
        self.cache = {}  # the cuts depend on the weights

    def set_base_margin(self, margin: Any) -> None:
        """Several outputs may come flat, row after row."""
        n_outputs = max(np.size(margin) // max(self.num_row(), 1), 1)
        self.base_margin = copy.copy(read_margins(margin, self.num_row(), n_outputs))

    def get_label(self) -> np.ndarray:
        return _given(self.labels)

    def get_weight(self) -> np.ndarray:
        return _given(self.weights)

    def get_base_margin(self) -> np.ndarray:
        return _given(self.base_margin)

    def get_float_info(self, field: str) -> np.ndarray:
        return _given(getattr(self, _attribute_of(field)))

    def set_float_info(self, field: str, data: Any) -> None:
        _attribute_of(field)
        self.set_info(**{field: data})

    def num_row(self) -> int:
        return self.table.n_rows

    def num_col(self) -> int:
        return self.table.schema.n_features

    @property
    def feature_names(self) -> list[str] | None:
        names = self.table.schema.names
        return None if names is None else list(names)

    @feature_names.setter
    def feature_names(self, names: Any) -> None:
        self.table.schema = renamed(self.table.schema, names)

    @property
    def feature_types(self) -> list[str]:
        return type_names(self.table.schema)

    def slice(self, rindex: Any) -> Self:
        rows = np.arange(self.num_row())[np.asarray(rindex, None if len(rindex) else np.int64)]
        part = copy.copy(self)
        part.table, part.cache = self.table.take(rows), {}
        for name in ("labels", "weights", "base_margin"):
            if (values := getattr(self, name)) is not None:
                setattr(part, name, values[rows])
        return part


def _attribute_of(field: str) -> str:
    if field not in _FIELDS:
        raise ValueError(f"A DMatrix has no field {field!r}, only {', '.join(_FIELDS)}.")
    return _FIELDS[field]


def _given(values: np.ndarray | None) -> np.ndarray:
    """A copy, flat if it has one column."""
    if values is None:
        return np.empty(0)
    return values.flatten() if values.size == len(values) else values.copy()


def labelled(data: Any) -> DMatrix:
    """Refuses what cannot be trained or scored on."""
    if not isinstance(data, DMatrix):
        raise TypeError(f"Training and evaluation need a DMatrix, not {type(data).__name__}.")
    if data.labels is None or not data.num_row():
        raise ValueError("Training and evaluation each need a DMatrix with rows and a label.")
    return data


class QuantileDMatrix(DMatrix):
    """A `DMatrix` that fixes `max_bin`.

    Evaluation sets are scored on their own values, not on bins, so any `ref` is honoured as it is.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        **options: Any,
    ) -> None:
        super().__init__(data, label, **options)
        self.max_bin = ref.max_bin if max_bin is None and ref is not None else max_bin
