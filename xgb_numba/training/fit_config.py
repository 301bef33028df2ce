"""All that a fit is given beside its rows."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from xgb_numba.booster.booster import Booster
from xgb_numba.boosting.plan import OwnGradients
from xgb_numba.model.model import Model, without_best
from xgb_numba.objectives.metrics import Metric, chosen_metrics
from xgb_numba.tables.classes import encode_classes
from xgb_numba.tables.values import is_marker


@dataclasses.dataclass(frozen=True)
class FitConfig:
    params: dict[str, Any]  # those that the user set, which the model keeps
    settings: Mapping[str, Any]  # the checked value of every parameter
    missing: float = np.nan
    earlier: Model | None = None  # the model to continue
    own_gradients: OwnGradients | None = None
    custom_metric: Any = None  # the native interface's
    classes: np.ndarray | None = None  # a classifier's, whose positions stand for them in training

    @property
    def absent_is_missing(self) -> bool:
        """A model that XGBoost has trained keeps its rule for sparse input."""
        return self.earlier is not None and self.earlier.absent_is_missing

    def as_numbers(self, y: Any, n_rows: int) -> Any:
        return y if self.classes is None else encode_classes(y, self.classes, n_rows)

    def metrics(self) -> list[Metric]:
        return chosen_metrics(self.settings, self.custom_metric, self.own_gradients is not None)

    def with_settings(self, **changes: Any) -> FitConfig:
        return dataclasses.replace(self, settings={**self.settings, **changes})


def missing_marker(given: float, earlier: Model | None) -> float:
    """A model that is continued keeps its own marker, unless another is given."""
    return given if earlier is None or is_marker(given) else earlier.missing


def model_to_continue(xgb_model: Any) -> Model | None:
    """The rounds up to the best of an estimator, a booster, a path or a file's bytes."""
    if xgb_model is None:
        return None
    source = xgb_model.get_booster() if hasattr(xgb_model, "get_booster") else xgb_model
    model = Booster(model_file=source).inference().model
    model.refuse_if_derived("be trained further")
    return dataclasses.replace(model, attributes=without_best(model.attributes))
