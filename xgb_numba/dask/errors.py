"""The failure that a cluster adds, and how the trees so far outlive it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from xgb_numba.booster.booster import Booster
from xgb_numba.callback import TrainingCallback


class DataLostError(RuntimeError):
    """Rows were lost with a worker, and cannot be computed again.

    `booster` holds the rounds that were finished, or is None if training had not begun.
    """

    booster: Booster | None = None


class Rescuer(TrainingCallback):
    """Keeps hold of the booster in training, for a `DataLostError` to carry."""

    _booster: Booster | None = None

    def before_training(self, model: Any) -> Any:
        self._booster = model
        return model

    @contextmanager
    def watching(self) -> Iterator[None]:
        try:
            yield
        except DataLostError as error:
            if self._booster is not None:
                error.booster = self._booster.copy()
                error.add_note(
                    f"This error's `booster` holds the {error.booster.num_boosted_rounds()} "
                    "rounds so far. Pass it as xgb_model to go on."
                )
            raise
