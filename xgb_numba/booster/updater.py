"""Training one round at a time, for `Booster.update` and `Booster.boost`."""

import contextlib
import dataclasses
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from xgb_numba.booster.dmatrix_parts import dmatrix_part, training_settings
from xgb_numba.booster.growing_model import GrowingModel
from xgb_numba.boosting.local import LocalSource, pool_for
from xgb_numba.boosting.source import count_outputs
from xgb_numba.boosting.trainer import Trainer
from xgb_numba.dmatrix import DMatrix
from xgb_numba.model.model import Model
from xgb_numba.model.new_categories import with_schema
from xgb_numba.model.nodes import Forest
from xgb_numba.objectives import objective_of
from xgb_numba.objectives.targets import Targets, copy_for_user
from xgb_numba.parameters import checked, resolve
from xgb_numba.tables.read import read_extending
from xgb_numba.tables.text_checks import check_text

# From the margins and the training rows, the gradients and hessians.
Gradients = Callable[[np.ndarray, DMatrix], tuple[Any, Any]]


def untrained_model(params: Mapping[str, Any], dtrain: DMatrix) -> Model:
    """What a booster predicts with before its first round. As in XGBoost, that is 0.5."""
    settings = resolve(params)
    n_outputs = count_outputs(settings, 1 if dtrain.labels is None else dtrain.labels.shape[1])
    score = np.resize(0.5 if settings["base_score"] is None else settings["base_score"], n_outputs)
    return Model(
        forest=Forest.from_rounds([]),
        schema=dtrain.table.schema,
        intercept=objective_of(settings["objective"]).link.from_base_score(score),
        params={**params, "objective": settings["objective"]},
        missing=dtrain.missing,
    )


@dataclasses.dataclass
class _LatestGradients:
    """Lets each round bring its own function, though a `Trainer` takes one for all."""

    dtrain: DMatrix
    function: Gradients

    def __call__(self, targets: Targets, margins: np.ndarray) -> tuple[Any, Any]:
        return self.function(copy_for_user(margins), self.dtrain)


class Updater:
    """Keeps a `Trainer` between rounds, so that the rows are binned and predicted only once."""

    def __init__(
        self,
        params: Mapping[str, Any],
        dtrain: DMatrix,
        gradients: Gradients | None,
        earlier: Model | None,
    ) -> None:
        if callable(params.get("objective")) and gradients is None:
            raise ValueError("This model has an objective function of yours, so pass it as fobj.")
        self._inputs = _inputs(dtrain)
        self._gradients = None if gradients is None else _LatestGradients(dtrain, gradients)
        settings, missing = training_settings(params, dtrain), dtrain.missing
        table = dtrain.table
        if earlier is not None:
            earlier.refuse_if_derived("be trained further")
            missing = earlier.missing if np.isnan(missing) else missing
            table = read_extending(
                table, earlier.schema, missing=missing, absent_is_missing=earlier.absent_is_missing
            )
            earlier = with_schema(earlier, table.schema)
        check_text(table.schema)
        part = dmatrix_part(dtrain, table, settings, needs_labels=gradients is None)

        # The threads go back to be used elsewhere when the booster drops this updater.
        stack = contextlib.ExitStack()
        weakref.finalize(self, stack.close)
        pool = stack.enter_context(pool_for(table, settings))
        source = LocalSource(part, [], pool)
        self._trainer = Trainer(source, settings, pool, (), self._gradients, earlier)
        self.starting_model = self._trainer.starting_model(dict(params), missing)

    def serves(self, dtrain: DMatrix, gradients: Gradients | None) -> bool:
        pairs = zip(self._inputs, _inputs(dtrain), strict=True)
        has_same_rows = all(before is now for before, now in pairs)
        return has_same_rows and (gradients is None) == (self._gradients is None)

    def add_round(self, model: GrowingModel, gradients: Gradients | None) -> None:
        if self._gradients is not None and gradients is not None:
            self._gradients.function = gradients
        trees = self._trainer.boost(
            checked("learning_rate", model.base.params.get("learning_rate"))
        )
        if self._trainer.dropout is None:
            model.add_round(trees)
        else:  # Dropout has shrunk earlier trees too.
            model.replace_forest(self._trainer.dropout.forest())


def _inputs(data: DMatrix) -> tuple[Any, ...]:
    """A DMatrix replaces these when they are set, and never writes to them."""
    labels = data.labels, data.lower_bounds, data.upper_bounds, data.queries
    return data, data.table, *labels, data.weights, data.base_margin, data.feature_weights
