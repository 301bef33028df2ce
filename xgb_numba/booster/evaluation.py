"""A model's metrics on labelled rows, as the text that `Booster.eval_set` returns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from xgb_numba.booster.dmatrix_parts import dmatrix_targets
from xgb_numba.boosting.source import count_outputs
from xgb_numba.dmatrix import DMatrix
from xgb_numba.objectives import objective_of
from xgb_numba.objectives.metrics import chosen_metrics
from xgb_numba.objectives.scoring import score_rows
from xgb_numba.parameters import resolve


def evaluation_text(
    params: Mapping[str, Any],
    margins_of: Callable[[DMatrix], np.ndarray],
    evals: Sequence[tuple[DMatrix, str]],
    feval: Any,
    output_margin: bool,
) -> str:
    """A tab and then `name-rmse:1.5`, for each set and metric."""
    settings = resolve(params)
    objective = objective_of(settings["objective"])
    metrics, text = chosen_metrics(settings, feval, output_margin), ""
    for data, name in evals:
        targets, margins = dmatrix_targets(data, settings), margins_of(data)
        objective.check_labels(targets.labels, settings, name=name)
        n_outputs = count_outputs(settings, targets.labels.shape[1])
        if n_outputs not in (1, margins.shape[1]) or not targets.total_weight:
            raise ValueError(f"{name} needs a label for each output, and a weight above 0.")
        for metric, score in score_rows(metrics, objective.link, targets, margins).items():
            text += f"\t{name}-{metric}:{score}"
    return text
