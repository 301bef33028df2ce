"""Which classes a classifier is fitted for, and under which objective."""

import warnings
from typing import Any

import numpy as np

from xgb_numba.model.model import Model
from xgb_numba.objectives import OBJECTIVES, objective_of
from xgb_numba.parameters import checked
from xgb_numba.training.inputs import FoundClasses

_FOR_TWO, _FOR_MANY = "binary:logistic", "multi:softprob"
# With more than two classes, these stand for the softmax, of which they are a special case.
LOGISTIC = (_FOR_TWO, "reg:logistic")
_FEW_CLASSES = 20  # A tiny example may have this many, even if they do not repeat.


def is_for_classes(objective: Any) -> bool:
    return objective in LOGISTIC or objective_of(objective).kind in ("binary", "multiclass")


def has_output_per_class(model: Model) -> bool:
    return objective_of(model.params["objective"]).kind == "multiclass"


def classes_of(model: Model) -> np.ndarray:
    """A model from `train`, or from XGBoost, has only the numbers of its classes."""
    if model.classes is not None:
        return model.classes
    return np.arange(model.n_outputs if has_output_per_class(model) else 2)


def classes_to_fit(found: FoundClasses, num_class: Any, earlier: Model | None) -> np.ndarray:
    """These may be more than `y` holds, if it is one batch of a larger table."""
    if earlier is not None:
        return classes_of(earlier)
    classes, num_class = found.classes, checked("num_class", num_class)
    # XGBoost's users count the one output of a binary model as num_class=1.
    if num_class not in (None, 1, len(classes)) and found.n_columns == 1:
        if not set(classes.tolist()) <= set(range(num_class)):
            raise ValueError(f"num_class is {num_class}, but y has {len(classes)} classes.")
        return np.arange(num_class)
    if len(classes) == 1:
        raise ValueError(
            f"y has only one class, {classes.tolist()[0]!r}, and a classifier needs at least two."
        )
    if len(classes) > max(_FEW_CLASSES, found.n_rows / 2):
        warnings.warn(
            f"y has {len(classes):,} classes in {found.n_rows:,} rows, and each gets a tree in "
            "every round. If it holds amounts, use XGBRegressor.",
            stacklevel=2,
        )
    return classes


def objective_params(
    params: dict[str, Any], n_classes: int, n_columns: int, earlier: Model | None
) -> dict[str, Any]:
    """The parameters, with a built-in `objective` and a `num_class` that suit the labels."""
    params = dict(params)
    objective, num_class = params.pop("objective", _FOR_TWO), params.pop("num_class", None)
    continues_softmax = earlier is not None and has_output_per_class(earlier)
    wants_output_per_class = n_classes > 2 or continues_softmax
    if callable(objective):
        wants_output_per_class |= checked("num_class", num_class) == 2 and n_columns == 1
        objective = _FOR_TWO
    if wants_output_per_class and objective in LOGISTIC:
        objective = _FOR_MANY
    if not is_for_classes(objective):
        raise ValueError(
            f"A classifier cannot use objective={objective!r}. Use a function of yours, or one of "
            f"{', '.join(filter(is_for_classes, OBJECTIVES))}."
        )
    if objective_of(objective).kind == "multiclass":
        return params | {"objective": objective, "num_class": n_classes}
    if n_classes > 2:
        raise ValueError(f"{objective} is for two classes, but y has {n_classes}. Use {_FOR_MANY}.")
    return params | {"objective": objective}
