"""The "objective" block, and the `base_score` that stands for the intercept."""

import math
from typing import Any

import numpy as np

from xgb_numba.io.fields import get, invalid
from xgb_numba.io.float32 import to_float32
from xgb_numba.objectives import OBJECTIVES, objective_of


def objective_name(objective: Any) -> str:
    """The name under which an objective is stored. A function has the identity link."""
    return objective_of(objective).name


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
        for parameter in objective.parameters:
            params[parameter] = as_parameter(read_numbers(stored, parameter))
    return params


def write_objective(params: dict[str, Any]) -> dict[str, Any]:
    objective = objective_of(params["objective"])
    stored = {}
    for name, (default, check) in objective.parameters.items():
        value = default if params.get(name) is None else check(name, params[name])
        if value is None:
            raise ValueError(f"A model of objective {objective.name!r} needs {name!r} to be saved.")
        is_number = isinstance(value, float)
        stored[name] = (
            write_numbers(value)
            if isinstance(value, np.ndarray)
            else str(to_float32(value) if is_number else value)
        )
    block: dict[str, Any] = {"name": objective.name}
    if objective.file_block is not None:
        block[objective.file_block] = stored
    return block


def read_numbers(block: dict[str, Any], name: str) -> np.ndarray:
    """The float32 values in a string such as "0.5", "[1E-1,9E-1]" or "(0.1,)"."""
    items = get(block, name, str).strip("[](), ").split(",")
    try:
        numbers = np.array(list(map(float, items)), np.float32)
    except ValueError:
        raise invalid(f"{name!r} must hold numbers") from None
    if not all(map(math.isfinite, numbers.tolist())):
        raise invalid(f"{name!r} is not finite")
    return numbers


def write_numbers(numbers: Any) -> str:
    rounded = map(to_float32, np.array(numbers, np.float64).ravel().tolist())
    return f"[{','.join(map(str, rounded))}]"


def as_parameter(numbers: np.ndarray) -> float | list[float]:
    """Float32 values as the user would have typed them: 0.7, not 0.699999988."""
    typed = [float(str(number)) for number in numbers]
    return typed[0] if len(typed) == 1 else typed


def base_score(objective: str, intercept: np.ndarray) -> np.ndarray:
    return OBJECTIVES[objective].link.to_base_score(intercept)
