"""From the arguments of an estimator's `fit` to parts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.boosting.source import Part, read_targets
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.objectives.targets import Targets
from xgb_numba.tables.classes import read_classes
from xgb_numba.tables.queries import read_queries, read_query_weights
from xgb_numba.tables.read import read_extending, read_like, read_training
from xgb_numba.tables.schema import Schema
from xgb_numba.tables.table import Table
from xgb_numba.tables.targets import require_y
from xgb_numba.training.class_weights import class_factors, weigh_classes
from xgb_numba.training.fit_config import FitConfig
from xgb_numba.training.hold_out import hold_out


class Inputs(NamedTuple):
    """The training rows or an evaluation set, as the user passed them."""

    X: Any
    y: Any
    weights: Any = None
    base_margin: Any = None
    qid: Any = None  # For ranking, there is one of these two.
    group: Any = None


def evaluation_inputs(eval_set: Any, weights: Any, margins: Any) -> list[Inputs]:
    pairs = [] if eval_set is None else list(eval_set)
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ValueError("eval_set must be a list of (X, y) pairs.")
    weights = one_for_each_set(weights, len(pairs), "sample_weight_eval_set")
    margins = one_for_each_set(margins, len(pairs), "base_margin_eval_set")
    return [Inputs(X, y, weights[index], margins[index]) for index, (X, y) in enumerate(pairs)]


def one_for_each_set(given: Any, n_sets: int, name: str) -> list[Any]:
    entries = [None] * n_sets if given is None else list(given)
    if len(entries) != n_sets:
        raise ValueError(f"{name} has {len(entries)} entries, but eval_set has {n_sets}.")
    return entries


class FoundClasses(NamedTuple):
    classes: np.ndarray
    n_columns: int  # of y; more than one means several labels in a row
    n_rows: int


def find_classes(y: Any) -> FoundClasses:
    require_y(y)
    classes, codes = read_classes(y, _length(y))
    return FoundClasses(classes, codes.shape[1], len(codes))


def _length(y: Any) -> int:
    if isinstance(y, list | tuple):
        return len(y)
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    return shape[0] if shape else 0  # A lone value is then refused for its shape.


def read_training_table(X: Any, config: FitConfig, allow_empty: bool = False) -> Table:
    """Under a schema of its own, or that of the model to continue with any new categories."""
    if config.earlier is not None:
        X = read_extending(
            X,
            config.earlier.schema,
            missing=config.missing,
            absent_is_missing=config.absent_is_missing,
        )
    return read_training(
        X,
        missing=config.missing,
        feature_types=config.settings["feature_types"],
        enable_categorical=config.settings["enable_categorical"],
        allow_empty=allow_empty,
    )


def read_evaluation_table(
    X: Any, config: FitConfig, schema: Schema, allow_empty: bool = False
) -> Table:
    """Under the training rows' schema."""
    table = read_like(X, schema, missing=config.missing, absent_is_missing=config.absent_is_missing)
    return read_training(table, allow_empty=allow_empty)  # It only checks the size of a `Table`.


def read_parts(
    training: Inputs, evaluations: Sequence[Inputs], config: FitConfig
) -> tuple[Part, list[Part]]:
    """The rows to fit, and the evaluation sets. Rows held out are the last of those."""
    table = read_training_table(training.X, config)
    unweighed = _read_part(table, training, config)
    factors = class_factors(config, lambda function, _: function(unweighed, ThreadPool(1)))
    part = weigh_classes(unweighed, factors)
    watched = []
    for index, inputs in enumerate(evaluations):
        try:
            if inputs.X is training.X:
                own_table = table
            else:
                own_table = read_evaluation_table(inputs.X, config, table.schema)
            watched.append(_read_part(own_table, inputs, config))
        except ValueError as error:
            raise ValueError(f"In eval_set[{index}]: {error}") from None
    if config.settings["validation_fraction"] is not None:
        part, held = hold_out(part, config)
        watched.append(held)
    return part, watched


def _read_part(table: Table, inputs: Inputs, config: FitConfig) -> Part:
    return Part(table, targets_of(inputs, table.n_rows, config))


def targets_of(inputs: Inputs, n_rows: int, config: FitConfig) -> Targets:
    weights, queries = inputs.weights, read_queries(inputs.qid, inputs.group, n_rows)
    if queries is not None:
        weights = read_query_weights(weights, queries, "sample_weight")
    labels = config.as_numbers(inputs.y, n_rows)
    return read_targets(n_rows, labels, weights, inputs.base_margin, config.settings, queries)
