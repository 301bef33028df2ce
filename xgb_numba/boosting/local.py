"""Training on this machine: one part, one shard, and a whole tree in one compiled call."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from xgb_numba.boosting.shard import BinnedPart, EvaluationRows, Shard, ShardPlan
from xgb_numba.boosting.source import Part
from xgb_numba.boosting.trainer import count_outputs
from xgb_numba.jit.threads import ThreadPool, thread_count
from xgb_numba.model.nodes import Tree
from xgb_numba.objectives.losses import check_labels
from xgb_numba.tables.table import Table
from xgb_numba.tables.targets import read_labels, read_margins, read_weights
from xgb_numba.tree.grower import Grower
from xgb_numba.tree.messages import Steps, run_steps

T = TypeVar("T")

_CELLS_PER_THREAD = 24_000  # with fewer, a thread costs more in waiting than it takes on
_MIN_THREADED_COLUMN = 2**13  # for Python threads, whose turns at the GIL cost microseconds


def read_part(
    table: Table, y: Any, weights: Any, margins: Any, settings: Mapping[str, Any]
) -> Part:
    labels = read_labels(y, table.n_rows)
    base_margin = read_margins(margins, table.n_rows, count_outputs(settings, labels.shape[1]))
    return Part(table, labels, read_weights(weights, table.n_rows), base_margin)


def _cells(table: Table) -> int:
    return table.n_rows * table.schema.n_features


def pool_for(table: Table, settings: Mapping[str, Any]) -> ThreadPool:
    work = _cells(table) * (2 if settings["tree_method"] == "exact" else 1)
    return ThreadPool(min(thread_count(settings["n_jobs"]), max(work // _CELLS_PER_THREAD, 1)))


class LocalShards:
    def __init__(self, shard: Shard) -> None:
        self.shard, self.pool = shard, shard.pool
        self.build_threads = shard.pool.size

    def ask(self, method: Callable[..., T], *args: Any) -> list[T]:
        return [method(self.shard, *args)]

    def tell(self, method: Callable[..., None], *args: Any) -> None:
        method(self.shard, *args)

    def attach(self, grower: Grower) -> None:
        self.steps: tuple[Steps, ...] = ()  # which would keep the last grower's arrays alive
        self._arguments: tuple[Any, ...] = ()
        self.shard.attach(grower.buffer_sizes, grower.messages)
        rows = self.shard.rows
        self.steps = (
            Steps(grower.start),
            Steps(rows.route_and_build() + grower.search(rows)),
            Steps(grower.finish + rows.route()),
        )
        self._arguments = (
            self.pool.board,
            grower.messages,
            *(steps.table for steps in self.steps),
        )
        self._run = run_steps.specialised(*self._arguments)

    def grow(self) -> None:
        self._run(*self._arguments)

    def end_round(self, trees: Sequence[tuple[int, Tree]]) -> None:
        self.shard.add_to_evaluations(trees)


class LocalSource:
    def __init__(self, part: Part, evaluations: Sequence[Part], pool: ThreadPool) -> None:
        self.part, self.evaluations, self.pool = part, evaluations, pool
        table = part.table
        self.schema = table.schema
        self.n_rows = table.n_rows
        self.is_sparse, self.fill = table.is_sparse, table.fill
        self.cache = part.cache
        self.features_at_once = 4096 if table.is_sparse else 32 * pool.size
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
            check_evaluation(part, plan, self.part.labels.shape[1])
            # A row of weight 0 may lie in a bin that its value does not, so its margin is no guide.
            is_training = (
                part.table is self.part.table and part.base_margin is self.part.base_margin
            )
            is_training &= self.part.weights is None or bool(self.part.weights.all())
            evaluations.append(
                [EvaluationRows(part, plan, self.pool, binned.margins if is_training else None)]
            )
        return LocalShards(Shard(binned, evaluations, plan, self.pool))


def check_evaluation(part: Part, plan: ShardPlan, n_targets: int) -> None:
    if part.labels.shape[1] != n_targets:
        raise ValueError(
            f"An evaluation set's y has {part.labels.shape[1]} columns, not {n_targets}."
        )
    check_labels(plan.objective, part.labels.T, part.first_row, "an evaluation set's y")
