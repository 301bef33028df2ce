"""One fit on a cluster, from start to end."""

from collections.abc import Sequence
from typing import Any

from xgb_numba.booster.booster import Booster
from xgb_numba.callback import History
from xgb_numba.dask.cluster import find_client, kept_busy
from xgb_numba.dask.errors import DataLostError
from xgb_numba.dask.source import ClusterSource
from xgb_numba.training.fit import Fit
from xgb_numba.training.fit_config import FitConfig
from xgb_numba.training.inputs import Inputs


def fit_on_cluster(
    client: Any,
    training: Inputs,
    evaluations: Sequence[Inputs],
    names: Sequence[str],
    config: FitConfig,
    callbacks: Sequence[Any],
    feature_names: Any = None,
) -> tuple[Booster, History]:
    """`names` are those of the evaluation sets."""
    client = find_client(client)
    with (
        kept_busy(client),
        ClusterSource(client, training, evaluations, config, feature_names) as source,
    ):
        fit = Fit(source, config, names, source.pool)
        try:
            return fit.run(config.settings["n_estimators"], callbacks)
        except DataLostError as error:
            error.booster = fit.booster.copy()
            error.add_note(
                f"This error's `booster` holds the {error.booster.num_boosted_rounds()} "
                "rounds so far. Pass it as xgb_model to go on."
            )
            raise
