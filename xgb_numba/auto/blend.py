"""The members' shares in the blend, chosen on the held-out rows."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from xgb_numba.objectives import objective_of
from xgb_numba.objectives.links import LOG
from xgb_numba.objectives.metrics import MeanMetric, chosen_metrics
from xgb_numba.objectives.record import Settings
from xgb_numba.objectives.targets import Targets

# The pull towards equal shares is worth about this many held-out rows.
_PULL_ROWS = 20
_LEAST_SHARE = 0.08  # A member with less would not repay the time of its final fit.


class HeldOut:
    """Scores margins for the held-out rows under the objective's own metric."""

    def __init__(self, targets: Targets, settings: Settings) -> None:
        self.targets, self.objective = targets, objective_of(settings["objective"])
        [metric] = chosen_metrics(settings)
        assert isinstance(metric, MeanMetric)
        self.metric = metric

    def mean_loss(self, margins: np.ndarray) -> float:
        return self._mean_loss_of(self.objective.link.for_metrics(margins))

    def error(self, margins: np.ndarray) -> float:
        return self.metric.score(self.mean_loss(margins))

    def least_possible_loss(self) -> float:
        """A log likelihood is not 0 even if every prediction equals its label."""
        if self.objective.link.meaning != LOG.meaning:
            return 0.0
        return self._mean_loss_of(np.maximum(self.targets.labels, 1e-30))

    def _mean_loss_of(self, predictions: np.ndarray) -> float:
        return self.metric.sum_losses(self.targets, predictions) / self.targets.total_weight


def choose_shares(held_out: HeldOut, margins: Mapping[str, np.ndarray]) -> dict[str, float]:
    """By member. They add up to 1, and each is either 0 or at least `_LEAST_SHARE`."""
    return dict(zip(margins, _best_shares(held_out, list(margins.values())).tolist(), strict=True))


def _best_shares(held_out: HeldOut, margins: Sequence[np.ndarray]) -> np.ndarray:
    from scipy.optimize import minimize  # It is slow to import.

    losses = [held_out.mean_loss(each) for each in margins]
    least = min(losses)
    scale = least - held_out.least_possible_loss()
    if len(margins) == 1 or not 0 < scale < np.inf:
        return np.eye(len(margins))[np.argmin(losses)]
    pull = _PULL_ROWS / len(margins[0])

    def penalised_loss(shares: np.ndarray) -> float:
        excess = held_out.mean_loss(blended(margins, shares / shares.sum())) - least
        return excess / scale + pull * float(np.square(shares).sum())

    shares = minimize(
        penalised_loss,
        np.full(len(margins), 1 / len(margins)),
        method="SLSQP",
        bounds=[(1e-9, 1)] * len(margins),
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
        options={"eps": 1e-5, "ftol": 1e-7},
    ).x
    # Rounding keeps the optimiser's last digits, which vary between releases, out of the model.
    shares = np.where(shares < _LEAST_SHARE, 0, shares.round(2))
    return shares / shares.sum()


def blended(margins: Sequence[np.ndarray], shares: Iterable[float]) -> np.ndarray:
    return np.add.reduce([share * each for share, each in zip(shares, margins, strict=True)])
