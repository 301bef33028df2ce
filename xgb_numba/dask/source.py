"""Dask collections as the `Source` of a fit."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, Self

from xgb_numba.boosting.plan import ShardPlan
from xgb_numba.boosting.source import Part
from xgb_numba.dask.partitions import Partitions
from xgb_numba.dask.placement import Placer
from xgb_numba.dask.queries import check_whole_queries
from xgb_numba.dask.shards import ClusterShards
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.objectives import objective_of
from xgb_numba.tables.schema import renamed
from xgb_numba.training.fit_config import FitConfig
from xgb_numba.training.inputs import Inputs


class ClusterSource:
    """Use as a context manager: what it puts on the workers leaves with the block."""

    # Each group of features is one more pass over the rows. A sketch is up to 200 kB a feature.
    features_at_once = 512

    def __init__(
        self,
        client: Any,
        training: Inputs,
        evaluations: Sequence[Inputs],
        config: FitConfig,
        feature_names: Any = None,
    ) -> None:
        _refuse_local_settings(config)
        self.rows = rows = Partitions(client, training, config)
        self.schema = rows.schema if feature_names is None else renamed(rows.schema, feature_names)
        self.n_rows, self.is_sparse, self.fill = rows.n_rows, rows.is_sparse, rows.fill
        self.cache: dict[Any, Any] = {}
        # The driver searches for splits on one thread, since it may share its cores with workers.
        self.pool = ThreadPool(1)
        # An evaluation set has no class weights, so it cannot then share the training rows.
        can_share = config.settings["class_weight"] is None
        watched = [
            None
            if can_share and all(map(operator.is_, inputs, training, strict=True))
            else Partitions(client, inputs, config, rows.schema)
            for inputs in evaluations
        ]
        if objective_of(config.settings["objective"]).kind == "ranking":
            check_whole_queries(self)
        self._placer = Placer([rows, *watched], config.settings["n_jobs"])
        self._shards: ClusterShards | None = None

    def reduce[T](
        self, function: Callable[[Part, ThreadPool], T], combine: Callable[[list[T]], T]
    ) -> T:
        return self.rows.reduce(function, combine)

    def open(self, plan: ShardPlan) -> ClusterShards:
        self._shards = ClusterShards(self._placer, plan, self.pool)
        self._shards.open()
        return self._shards

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shards is not None:
            self._shards.close()


def _refuse_local_settings(config: FitConfig) -> None:
    if config.settings["tree_method"] == "exact":
        raise ValueError("tree_method='exact' cannot run on Dask. Use 'hist' or 'approx'.")
    if config.settings["validation_fraction"] is not None:
        raise ValueError(
            "validation_fraction cannot be used on Dask. Split the rows, for example with "
            "random_split, and pass eval_set."
        )
