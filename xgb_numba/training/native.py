"""From the arguments of `train` and `cv` to a `Fit`."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from xgb_numba.boosting.local import LocalSource
from xgb_numba.boosting.source import Part, read_targets
from xgb_numba.dmatrix import DMatrix, labelled
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.model import Model
from xgb_numba.objectives.targets import Targets, copy_for_user
from xgb_numba.parameters import ESTIMATOR_PARAMETERS, canonical, checked, resolve, warn_of_unused
from xgb_numba.tables.read import read_like
from xgb_numba.training.fit import Fit
from xgb_numba.training.fit_config import FitConfig


def native_params(params: Any, earlier: Model | None = None) -> dict[str, Any]:
    """The given parameters under their usual names, on top of those of the model to continue."""
    given = canonical(_as_dict(params))
    if callable(given.get("objective")):
        raise ValueError("Pass an objective function as obj, not in params.")
    misplaced = ", ".join(sorted(given.keys() & ESTIMATOR_PARAMETERS.keys()))
    if misplaced and checked("verbosity", given.get("verbosity")):
        warnings.warn(f"Only XGBRegressor takes {misplaced} as parameters.", stacklevel=4)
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
    settings = resolve(params)
    warn_of_unused(settings)
    if dtrain.max_bin is not None:
        if "max_bin" in params and settings["max_bin"] != dtrain.max_bin:
            raise ValueError(f"max_bin is {settings['max_bin']}, but {dtrain.max_bin} in dtrain.")
        settings["max_bin"] = checked("max_bin", dtrain.max_bin)
    if dtrain.feature_weights is not None:
        settings["feature_weights"] = checked("feature_weights", dtrain.feature_weights)
    own_gradients = None if obj is None else partial(_call_obj, obj)
    return FitConfig(params, settings, dtrain.missing, earlier, own_gradients, custom_metric)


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
    earlier = config.earlier
    schema = dtrain.table.schema if earlier is None else earlier.schema

    def part_of(data: DMatrix) -> Part:
        absent_is_missing = earlier is not None and earlier.absent_is_missing
        table = read_like(labelled(data).table, schema, absent_is_missing=absent_is_missing)
        given = data.labels, data.weights, data.base_margin
        targets = read_targets(table.n_rows, *given, config.settings)
        cache = data.cache if table is data.table else {}
        return Part(table, dataclasses.replace(targets, origin=data), cache=cache)

    training = part_of(dtrain)
    evaluations = [training if data is dtrain else part_of(data) for data in watched]
    return Fit(LocalSource(training, evaluations, pool), config, names, pool)
