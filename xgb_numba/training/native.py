"""From the arguments of `train` and `cv` to a `Fit`."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from xgb_numba.booster.dmatrix_parts import dmatrix_part, training_settings
from xgb_numba.boosting.local import LocalSource
from xgb_numba.boosting.source import Part
from xgb_numba.dmatrix import DMatrix, labelled
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.model import Model
from xgb_numba.objectives.targets import Targets, copy_for_user
from xgb_numba.parameters import ESTIMATOR_PARAMETERS, canonical, checked
from xgb_numba.training.fit import Fit
from xgb_numba.training.fit_config import FitConfig, missing_marker
from xgb_numba.training.inputs import read_evaluation_table, read_training_table


def native_params(params: Any, earlier: Model | None = None) -> dict[str, Any]:
    """The given parameters under their usual names, on top of those of the model to continue."""
    given = canonical(_as_dict(params))
    if callable(given.get("objective")):
        raise ValueError("Pass an objective function as obj, not in params.")
    misplaced = ", ".join(sorted(given.keys() & ESTIMATOR_PARAMETERS.keys()))
    if misplaced and checked("verbosity", given.get("verbosity")):
        warnings.warn(f"Only the estimators take {misplaced} as parameters.", stacklevel=4)
    if earlier is not None:
        given = earlier.params | given
    # An estimator's objective function takes other arguments than `obj` does.
    if callable(given.get("objective")):
        del given["objective"]
    return {name: value for name, value in given.items() if name not in ESTIMATOR_PARAMETERS}


def _as_dict(params: Any) -> dict[str, Any]:
    """`params` is a mapping, or a list of pairs in which eval_metric may repeat."""
    given = dict(params or {})
    if "eval_metric" in given and not isinstance(params, Mapping):
        entries = [value for name, value in params if name == "eval_metric"]
        given["eval_metric"] = [metric for entry in entries for metric in np.ravel(entry).tolist()]
    return given


def native_config(
    params: Any, dtrain: Any, obj: Any, custom_metric: Any, earlier: Model | None
) -> FitConfig:
    """`dtrain` is a `DMatrix` or a `DaskDMatrix`. Either has settings of its own."""
    params = native_params(params, earlier)
    settings = training_settings(params, dtrain)
    missing = missing_marker(dtrain.missing, earlier)
    own_gradients = None if obj is None else partial(_call_obj, obj)
    return FitConfig(params, settings, missing, earlier, own_gradients, custom_metric)


def _call_obj(obj: Any, targets: Targets, margins: np.ndarray) -> tuple[Any, Any]:
    return obj(copy_for_user(margins), targets.as_dmatrix())


def split_evals(evals: Any) -> tuple[list[Any], list[str]]:
    """The matrices and the names of a list of pairs."""
    pairs = list(evals or ())
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ValueError("evals must be a list of (DMatrix, name) pairs.")
    names = [name for _, name in pairs]
    if len(set(names)) < len(names):
        raise ValueError(f"Each evaluation set needs its own name, but they are {names}.")
    return [data for data, _ in pairs], names


def start_fit(
    config: FitConfig,
    dtrain: DMatrix,
    watched: Sequence[DMatrix],
    names: Sequence[str],
    pool: ThreadPool,
) -> Fit:
    table = dtrain.table
    if config.earlier is not None:
        table = read_training_table(table, config)

    training = dmatrix_part(dtrain, table, config.settings)

    def evaluation_part(data: DMatrix) -> Part:
        own_table = read_evaluation_table(labelled(data).table, config, table.schema)
        return dmatrix_part(data, own_table, config.settings)

    evaluations = [training if data is dtrain else evaluation_part(data) for data in watched]
    return Fit(LocalSource(training, evaluations, pool), config, names, pool)
