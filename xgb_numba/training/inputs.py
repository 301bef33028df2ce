"""From the arguments of the estimator's `fit` to parts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.boosting.source import Part, read_targets
from xgb_numba.objectives import objective_of
from xgb_numba.tables.read import read_like, read_training
from xgb_numba.tables.schema import Schema
from xgb_numba.tables.table import Table
from xgb_numba.training.loop import FitConfig


class Inputs(NamedTuple):
    X: Any
    y: Any
    weights: Any = None
    base_margin: Any = None


def evaluation_inputs(eval_set: Any, weights: Any, margins: Any) -> list[Inputs]:
    pairs = [] if eval_set is None else list(eval_set)
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ValueError("eval_set must be a list of (X, y) pairs.")
    extras = []
    for name, given in (("sample_weight_eval_set", weights), ("base_margin_eval_set", margins)):
        extras.append([None] * len(pairs) if given is None else list(given))
        if len(extras[-1]) != len(pairs):
            raise ValueError(
                f"{name} has {len(extras[-1])} entries, but eval_set has {len(pairs)}."
            )
    return [Inputs(X, y, *rest) for (X, y), *rest in zip(pairs, *extras, strict=True)]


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
    settings, table = config.settings, read_table(training.X, config)
    part, watched = Part(table, read_targets(table.n_rows, *training[1:], settings)), []
    for index, (X, y, weights, margin) in enumerate(evaluations):
        try:
            own_table = table if X is training.X else read_table(X, config, table.schema)
            watched.append(
                Part(own_table, read_targets(own_table.n_rows, y, weights, margin, settings))
            )
        except ValueError as error:
            raise ValueError(f"In eval_set[{index}]: {error}") from None
    if (fraction := settings["validation_fraction"]) is not None:
        if table.n_rows < 2:
            raise ValueError("validation_fraction needs at least 2 rows, but X has 1 sample.")
        # The labels are checked now, while the rows still have their numbers.
        objective_of(settings["objective"]).check_labels(part.targets.labels, settings)
        rows = np.random.default_rng(settings["random_state"] % 2**64).permutation(table.n_rows)
        n_held = min(max(round(fraction * table.n_rows), 1), table.n_rows - 1)
        watched.append(part.take(np.sort(rows[:n_held])))
        part = part.take(np.sort(rows[n_held:]))
    return part, watched
