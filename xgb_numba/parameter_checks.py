"""What a parameter is, and the checks that turn a user's value into the one that training uses."""

import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

INT_MAX = 2**31 - 1

# Takes the parameter's name and the user's value. Raises a ValueError that names both.
Check = Callable[[str, Any], Any]


class Parameter(NamedTuple):
    default: Any
    check: Check


def refusal(name: str, value: Any, wanted: str) -> ValueError:
    return ValueError(f"{name} must be {wanted}, not {value!r}.")


def real_number(low: float, high: float = math.inf, ends: str = "[]") -> Check:
    def check(name: str, value: Any) -> float:
        try:
            number = float(value)
        except TypeError, ValueError:
            number = math.nan
        above = number >= low if ends[0] == "[" else number > low
        below = number <= high if ends[1] == "]" else number < high
        if not (above and below and math.isfinite(number)):
            closing = ends[1] if high < math.inf else ")"
            raise refusal(name, value, f"a number in {ends[0]}{low:g}, {high:g}{closing}")
        return number

    return check


def whole_number(low: int, high: int = INT_MAX) -> Check:
    def check(name: str, value: Any) -> int:
        try:
            number = int(value)
            if low <= number <= high and (isinstance(value, str) or number == value):
                return number
        except TypeError, ValueError, OverflowError:
            pass
        raise refusal(name, value, f"a whole number from {low} to {high}")

    return check


def one_of(*choices: Any, unsupported: tuple[str, ...] = ()) -> Check:
    def check(name: str, value: Any) -> Any:
        if isinstance(value, str) and value in unsupported:
            others = " and ".join(map(repr, choices))
            raise ValueError(f"{name}={value!r} is not supported; xgb_numba has only {others}.")
        if not (isinstance(value, str | numbers.Real | np.bool_) and value in choices):
            raise refusal(name, value, " or ".join(map(repr, choices)))
        return value

    return check


def flag(name: str, value: Any) -> bool:
    spelt = {"true": True, "1": True, "false": False, "0": False}.get(str(value).lower())
    if spelt is None:
        raise refusal(name, value, "True or False")
    return spelt


def number_list(name: str, value: Any) -> np.ndarray:
    try:
        array = np.array(
            value.strip("[](), ").split(",") if isinstance(value, str) else value, float
        )
        if array.ndim <= 1 and array.size and np.isfinite(array).all():
            return array.reshape(-1)
    except TypeError, ValueError:
        pass
    raise refusal(name, value, "a finite number or a list of them")


def level_list(name: str, value: Any) -> np.ndarray:
    levels = number_list(name, value)
    if levels[0] < 0 or levels[-1] > 1 or (np.diff(levels) < 0).any():
        raise refusal(name, value, "a number from 0 to 1, or an ascending list of them")
    return levels
