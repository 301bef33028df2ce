"""The "objective" block, and the `base_score` that stands for the intercept."""

import math
from typing import Any

import numpy as np

from xgb_numba.io.fields import get, invalid
from xgb_numba.io.float32 import to_float32
from xgb_numba.objectives.links import LINKS
from xgb_numba.parameters import checked

# Each objective's block of parameters: its name, its one parameter, and XGBoost's default.
_REGRESSION = ("reg_loss_param", "scale_pos_weight", 1.0)
_BLOCKS: dict[str, tuple[str, str, float | None]] = {
    "reg:squarederror": _REGRESSION,
    "reg:logistic": _REGRESSION,
    "reg:gamma": _REGRESSION,
    "reg:pseudohubererror": ("pseudo_huber_param", "huber_slope", 1.0),
    "count:poisson": ("poisson_regression_param", "max_delta_step", 0.7),
    "reg:tweedie": ("tweedie_regression_param", "tweedie_variance_power", 1.5),
    "reg:quantileerror": ("quantile_loss_param", "quantile_alpha", None),
    "reg:expectileerror": ("expectile_loss_param", "expectile_alpha", None),
}


def objective_name(objective: Any) -> str:
    """The name under which an objective is stored. A function has the identity link."""
    return "reg:squarederror" if callable(objective) else objective


def read_objective(block: dict[str, Any]) -> dict[str, Any]:
    name = get(block, "name", str)
    if name not in LINKS:
        raise ValueError(
            f"Cannot load a model of objective {name!r}. The supported ones are {', '.join(LINKS)}."
        )
    params: dict[str, Any] = {"objective": name}
    if name in _BLOCKS and _BLOCKS[name][0] in block:
        title, parameter, _ = _BLOCKS[name]
        params[parameter] = as_parameter(read_numbers(get(block, title, dict), parameter))
    return params


def write_objective(params: dict[str, Any]) -> dict[str, Any]:
    name = objective_name(params["objective"])
    block: dict[str, Any] = {"name": name}
    if name in _BLOCKS:
        title, parameter, default = _BLOCKS[name]
        value = default if params.get(parameter) is None else checked(parameter, params[parameter])
        if value is None:
            raise ValueError(f"A model of objective {name!r} needs {parameter!r} to be saved.")
        text = write_numbers(value)
        block[title] = {parameter: text if default is None else text.strip("[]")}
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
    # The quantile link only sorts, and each output must keep its own intercept.
    if objective == "reg:quantileerror":
        return intercept
    return LINKS[objective].to_prediction(intercept)
