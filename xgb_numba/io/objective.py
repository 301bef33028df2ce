"""The "objective" block, and the numbers that XGBoost writes as text."""

from typing import Any

import numpy as np

from xgb_numba.io.fields import get, invalid, require, spells_count
from xgb_numba.io.float32 import to_float32
from xgb_numba.model.model import Model
from xgb_numba.objectives import OBJECTIVES, objective_of


def read_objective(block: dict[str, Any]) -> dict[str, Any]:
    name = get(block, "name", str)
    if name not in OBJECTIVES:
        raise ValueError(
            f"Cannot load a model of objective {name!r}. Use one of {', '.join(OBJECTIVES)}."
        )
    params: dict[str, Any] = {"objective": name}
    objective = OBJECTIVES[name]
    if objective.file_block is not None and objective.file_block in block:
        stored = get(block, objective.file_block, dict)
        for parameter, (default, _) in objective.parameters.items():
            if parameter in stored:  # Earlier releases of XGBoost have fewer.
                params[parameter] = _parameter_value(stored, parameter, default)
    return params


def _parameter_value(stored: dict[str, Any], name: str, default: Any) -> Any:
    text = get(stored, name, str)
    if isinstance(default, str):
        return text
    if isinstance(default, bool):
        return text not in ("0", "false")
    return int(text) if spells_count(text) else as_parameter(read_numbers(stored, name))


def write_objective(params: dict[str, Any]) -> dict[str, Any]:
    objective = objective_of(params["objective"])
    stored = {}
    for name, (default, check) in objective.parameters.items():
        value = default if params.get(name) is None else check(name, params[name])
        if value is None:
            raise ValueError(f"A model of objective {objective.name!r} needs {name!r} to be saved.")
        stored[name] = _parameter_text(value)
    block: dict[str, Any] = {"name": objective.name}
    if objective.file_block is not None:
        block[objective.file_block] = stored
    return block


def _parameter_text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return write_numbers(value)
    if isinstance(value, bool):
        return str(int(value))
    return str(to_float32(value) if isinstance(value, float) else value)


def read_numbers(block: dict[str, Any], name: str) -> np.ndarray:
    """The float32 values in a string such as "0.5", "[1E-1,9E-1]" or "(0.1,)"."""
    items = get(block, name, str).strip("[](), ").split(",")
    try:
        numbers = np.array(list(map(float, items)), np.float32)
    except ValueError:
        raise invalid(f"{name!r} must hold numbers") from None
    require(np.isfinite(numbers), f"{name!r} is not finite")
    return numbers


def write_numbers(numbers: Any) -> str:
    rounded = to_float32(np.array(numbers, np.float64).ravel())
    return f"[{','.join(map(str, rounded))}]"


def as_parameter(numbers: np.ndarray) -> float | list[float]:
    """Float32 values as the user would have typed them: 0.7, not 0.699999988."""
    typed = [float(str(number)) for number in numbers]
    return typed[0] if len(typed) == 1 else typed


def output_counts(model: Model) -> dict[str, str]:
    """XGBoost counts the outputs as classes or as targets, and never as both."""
    if objective_of(model.params["objective"]).kind == "multiclass":
        return {"num_class": str(model.n_outputs), "num_target": "1"}
    return {"num_class": "0", "num_target": str(model.n_outputs)}
