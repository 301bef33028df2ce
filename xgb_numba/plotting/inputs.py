"""What every plot starts from: a booster, and matplotlib."""

from typing import Any

# Text properties under which the user's names are drawn as they are, `$` and `_` included.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
# A new figure grows with what it shows, up to this length on a side.
MAX_INCHES = 60


def pyplot() -> Any:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install 'xgb_numba[plot]'.") from error
    return plt


def new_axes(size: tuple[float, float] | None = None) -> Any:
    return pyplot().subplots(figsize=size, layout="constrained")[1]


def booster_of(model: Any) -> Any:
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    if not (hasattr(booster, "get_score") and hasattr(booster, "model")):
        kind = f"{type(model).__module__}.{type(model).__qualname__}"
        raise TypeError(f"Expected an estimator or a Booster of xgb_numba, not {kind}.")
    return booster
