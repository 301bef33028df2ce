"""Training on this machine: one part, one shard, and a whole tree in one compiled call."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from xgb_numba.binning.choose import features_at_once
from xgb_numba.boosting.evaluation import EvaluationRows, check_evaluation
from xgb_numba.boosting.plan import ShardPlan
from xgb_numba.boosting.shard import BinnedPart, Shard
from xgb_numba.boosting.shards import Shards
from xgb_numba.boosting.source import Part
from xgb_numba.jit.threads import ThreadPool, thread_count
from xgb_numba.objectives.record import Settings
from xgb_numba.predict import RunningMargins
from xgb_numba.tables.table import Table
from xgb_numba.tree import Grower, Step, Steps, step_runner

T = TypeVar("T")

_CELLS_PER_THREAD = 24_000  # With fewer, a thread costs more in waiting than it takes on.
_MIN_THREADED_COLUMN = 2**13  # This is for Python threads, whose turns at the GIL are slow.


def _cells(table: Table) -> int:
    return table.n_rows * table.schema.n_features


def pool_for(table: Table, settings: Settings) -> ThreadPool:
    """As many threads as `n_jobs` allows and the table can keep busy."""
    work = _cells(table) * (2 if settings["tree_method"] == "exact" else 1)
    return ThreadPool(min(thread_count(settings["n_jobs"]), max(work // _CELLS_PER_THREAD, 1)))


class LocalShards(Shards):
    """One shard, which shares the grower's memory."""

    def __init__(self, shard: Shard) -> None:
        self.shard, self.build_threads = shard, shard.pool.size
        self._runners: dict[str, Callable[[], None]] = {}

    def _ask(self, method: Callable[..., T], *args: Any) -> list[T]:
        return [method(self.shard, *args)]

    def _tell(self, method: Callable[..., None], *args: Any) -> None:
        method(self.shard, *args)

    def attach(self, grower: Grower, leaf_steps: list[Step]) -> None:
        self._runners = {}  # They would keep the last grower's arrays alive beside the new ones.
        rows, pool, messages = self.shard.rows, self.shard.pool, grower.messages
        rows.attach(grower.buffer_sizes, messages)
        self.shard.rows_attached()
        start, level = Steps(grower.start), Steps(rows.route_and_build() + grower.search(rows))
        finish, leaves = grower.finish + rows.route(), leaf_steps + rows.add_leaves()
        self._runners = {
            "structure": step_runner(pool, messages, start, level, Steps(finish)),
            "leaves": step_runner(pool, messages, Steps(leaves)),
            "both": step_runner(pool, messages, start, level, Steps(finish + leaves)),
        }

    def grow_structure(self) -> None:
        self._runners["structure"]()

    def add_leaves(self) -> None:
        self._runners["leaves"]()

    def grow_whole_tree(self) -> None:
        self._runners["both"]()

    def leaf_quantiles(self, ranges: np.ndarray, level: float) -> np.ndarray:
        return self.shard.search_alone(level)


class LocalSource:
    def __init__(self, part: Part, evaluations: Sequence[Part], pool: ThreadPool) -> None:
        self.part, self.evaluations, self.pool = part, evaluations, pool
        table = part.table
        self.schema, self.n_rows = table.schema, table.n_rows
        self.is_sparse, self.fill = table.is_sparse, table.fill
        self.cache = part.cache
        self.features_at_once = features_at_once(table, pool)
        is_long = (
            table.n_rows >= _MIN_THREADED_COLUMN and _cells(table) >= 64 * _MIN_THREADED_COLUMN
        )
        self._column_pool = pool if is_long else ThreadPool(1)

    def reduce(
        self, function: Callable[[Part, ThreadPool], T], combine: Callable[[list[T]], T]
    ) -> T:
        return function(self.part, self._column_pool)

    def open(self, plan: ShardPlan) -> LocalShards:
        binned = BinnedPart.of(self.part, plan, self._column_pool)
        evaluations = []
        for part in self.evaluations:
            check_evaluation(part, plan)
            if self._has_training_margins(part):
                evaluations.append([EvaluationRows(0, part.targets, binned.margins)])
            else:
                evaluations.append([EvaluationRows.of(part, plan, self.pool)])
        return LocalShards(Shard(binned, evaluations, plan, self.pool))

    def reopen(self, shards: LocalShards, plan: ShardPlan) -> LocalShards:
        """The same bins and margins, for trees that follow another plan."""
        evaluations = []
        for part, [rows] in zip(self.evaluations, shards.shard.evaluations, strict=True):
            if rows.adder is not None:
                adder = RunningMargins(part.table, rows.margins, self.pool, plan.leaf_size)
                rows = rows._replace(adder=adder)
            evaluations.append([rows])
        return LocalShards(Shard(shards.shard.part, evaluations, plan, self.pool))

    def _has_training_margins(self, evaluation: Part) -> bool:
        training = self.part.targets
        return (
            evaluation.table is self.part.table
            and evaluation.targets.base_margin is training.base_margin
            # A row of weight 0 may lie in a bin that its value does not, so its margin is no guide.
            and (training.weights is None or bool(training.weights.all()))
        )
