"""`class_weight`, which multiplies each training row's weight by a factor for its class."""

import dataclasses
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import partial, reduce
from typing import Any

import numpy as np

from xgb_numba.boosting.source import Part
from xgb_numba.jit.maths import exact_sum
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.parameter_checks import real_number, refusal
from xgb_numba.tables.messages import listed
from xgb_numba.training.fit_config import FitConfig

# As `Source.reduce`: it applies a function to each part of the rows, and combines the results.
ReduceParts = Callable[[Callable[[Part, ThreadPool], Any], Callable[[list[Any]], Any]], Any]


def class_factors(config: FitConfig, reduce_parts: ReduceParts) -> np.ndarray | None:
    """A factor for each class, or None if there is no `class_weight`."""
    class_weight, classes = config.settings["class_weight"], config.classes
    if class_weight is None:
        return None
    if classes is None:
        raise ValueError("Only a classifier takes class_weight. Pass sample_weight to fit instead.")
    if hasattr(class_weight, "items"):
        return _given_factors(dict(class_weight.items()), classes.tolist())
    if not isinstance(class_weight, str) or class_weight != "balanced":
        raise refusal("class_weight", class_weight, "'balanced' or a dict from class to weight")
    totals = reduce_parts(partial(_class_totals, len(classes)), partial(reduce, operator.add))
    share = totals.sum() / max(int(np.count_nonzero(totals)), 1)
    return np.array([float(share / total) if total else 1.0 for total in totals])


def _given_factors(weights: dict[Any, Any], classes: list[Any]) -> np.ndarray:
    unknown = [label for label in weights if label not in classes]
    # A fold may lack a rare class, so a key is taken for a mistake only if some class has none.
    if unknown and len(weights) - len(unknown) < len(classes):
        raise ValueError(
            f"class_weight names {listed(unknown, 5)}, but the classes are {listed(classes, 5)}."
        )
    check = real_number(0)
    return np.array([check(f"class_weight[{each!r}]", weights.get(each, 1)) for each in classes])


def _class_totals(n_classes: int, part: Part, _: ThreadPool) -> np.ndarray:
    """Each class's weight as a fraction, so that the sum is the same in any partitions."""
    codes, weights = _codes(part), part.targets.weights
    if weights is None:
        return np.array(list(map(Fraction, np.bincount(codes, minlength=n_classes).tolist())))
    return np.array([exact_sum(weights[codes == code]) for code in range(n_classes)])


def weigh_classes(part: Part, factors: np.ndarray | None) -> Part:
    if factors is None:
        return part
    weights = factors[_codes(part)]
    if part.targets.weights is not None:
        weights *= part.targets.weights
    return dataclasses.replace(part, targets=dataclasses.replace(part.targets, weights=weights))


def _codes(part: Part) -> np.ndarray:
    return part.targets.labels[:, 0].astype(np.intp)
