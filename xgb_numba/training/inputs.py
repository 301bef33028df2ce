"""From the arguments of an estimator's `fit` to parts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xgb_numba.boosting.source import Part, read_targets
from xgb_numba.tables.read import read_like, read_training
from xgb_numba.tables.schema import Schema
from xgb_numba.tables.table import Table
from xgb_numba.training.fit_config import FitConfig
from xgb_numba.training.hold_out import hold_out


class Inputs(NamedTuple):
    """The training rows or an evaluation set, as the user passed them."""

    X: Any
    y: Any
    weights: Any = None
    base_margin: Any = None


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


def read_table(
    X: Any, config: FitConfig, schema: Schema | None = None, allow_empty: bool = False
) -> Table:
    """Under the given schema, or that of the model to continue, or else its own."""
    earlier, settings = config.earlier, config.settings
    if earlier is not None:
        table = read_like(
            X, earlier.schema, missing=config.missing, absent_is_missing=earlier.absent_is_missing
        )
    elif schema is not None:
        table = read_like(X, schema, missing=config.missing)
    else:
        table = X
    options = {name: settings[name] for name in ("feature_types", "enable_categorical")}
    return read_training(table, missing=config.missing, allow_empty=allow_empty, **options)


def read_parts(
    training: Inputs, evaluations: Sequence[Inputs], config: FitConfig
) -> tuple[Part, list[Part]]:
    """The rows to fit, and the evaluation sets. Rows held out are the last of those."""
    table = read_table(training.X, config)
    part = _read_part(table, training, config)
    watched = []
    for index, inputs in enumerate(evaluations):
        try:
            is_same = inputs.X is training.X
            own_table = table if is_same else read_table(inputs.X, config, table.schema)
            watched.append(_read_part(own_table, inputs, config))
        except ValueError as error:
            raise ValueError(f"In eval_set[{index}]: {error}") from None
    if config.settings["validation_fraction"] is not None:
        part, held = hold_out(part, config)
        watched.append(held)
    return part, watched


def _read_part(table: Table, inputs: Inputs, config: FitConfig) -> Part:
    given = inputs.y, inputs.weights, inputs.base_margin
    return Part(table, read_targets(table.n_rows, *given, config.settings))
