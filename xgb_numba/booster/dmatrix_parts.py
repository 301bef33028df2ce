"""From a DMatrix to what training and evaluation read. `train` and `Booster.update` share it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from xgb_numba.boosting.source import Part, read_targets
from xgb_numba.dmatrix import DMatrix, labelled
from xgb_numba.objectives import objective_of
from xgb_numba.objectives.record import Settings
from xgb_numba.objectives.targets import Targets
from xgb_numba.parameters import checked, resolve, warn_of_unused
from xgb_numba.tables.table import Table


def training_settings(params: Mapping[str, Any], dtrain: DMatrix) -> dict[str, Any]:
    """The checked parameters, with those that a DMatrix may hold."""
    settings = resolve(params)
    warn_of_unused(settings)
    if dtrain.max_bin is not None:
        if "max_bin" in params and settings["max_bin"] != dtrain.max_bin:
            raise ValueError(f"max_bin is {settings['max_bin']}, but {dtrain.max_bin} in dtrain.")
        settings["max_bin"] = checked("max_bin", dtrain.max_bin)
    if dtrain.feature_weights is not None:
        settings["feature_weights"] = checked("feature_weights", dtrain.feature_weights)
    return settings


def dmatrix_part(
    data: DMatrix, table: Table, settings: Settings, needs_labels: bool = True
) -> Part:
    """`table` is the DMatrix's own, or its rows as the model reads them."""
    targets = dmatrix_targets(data, settings, needs_labels)
    return Part(table, targets, cache=data.cache if table is data.table else {})


def dmatrix_targets(data: DMatrix, settings: Settings, needs_labels: bool = True) -> Targets:
    """Gradients of the user's need no labels, so those may be left as zeros."""
    objective = objective_of(settings["objective"])
    if needs_labels:
        labelled(data)
    if objective.has_label_bounds and not (data.lower_bounds is None or data.upper_bounds is None):
        labels = np.column_stack([data.lower_bounds, data.upper_bounds])
    elif data.labels is not None:
        labels = data.labels
    elif needs_labels:
        raise ValueError(f"{objective.name} needs a label, and this DMatrix has only bounds.")
    else:
        labels = np.zeros((data.num_row(), 1))
    given = labels, data.weights, data.base_margin
    targets = read_targets(data.num_row(), *given, settings, data.queries)
    return dataclasses.replace(targets, origin=data)
