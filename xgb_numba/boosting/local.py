"""Training on this machine: one part, one shard, and a whole tree in one compiled call."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from xgb_numba.binning.choose import features_at_once
from xgb_numba.boosting.evaluation import EvaluationRows, check_evaluation
from xgb_numba.boosting.plan import ShardPlan
from xgb_numba.boosting.shard import BinnedPart, Shard
from xgb_numba.boosting.shards import Shards
from xgb_numba.boosting.source import Part
from xgb_numba.jit.threads import ThreadPool, thread_count
from xgb_numba.model.nodes import Tree
from xgb_numba.objectives.gradients import BlockByBlock
from xgb_numba.objectives.record import NewtonLeaves, Settings
from xgb_numba.predict import RunningMargins
from xgb_numba.tables.table import Table
from xgb_numba.tree import Gradients, Grower, Step, Steps, TreeSeries, longest_series, step_runner

_CELLS_PER_THREAD = 24_000  # With fewer, a thread costs more in waiting than it takes on.
_MIN_THREADED_COLUMN = 2**13  # This is for Python threads, whose turns at the GIL are slow.


def _cells(table: Table) -> int:
    return table.n_rows * table.schema.n_features


def pool_for(table: Table, settings: Settings) -> ThreadPool:
    """As many threads as `n_jobs` allows and the table can keep busy."""
    work = _cells(table) * (2 if settings["tree_method"] == "exact" else 1)
    return ThreadPool(min(thread_count(settings["n_jobs"]), max(work // _CELLS_PER_THREAD, 1)))


def _scores_training_rows(shard: Shard) -> bool:
    return any(rows.adder is None for parts in shard.evaluations for rows in parts)


def _longest_series(shard: Shard) -> int:
    """It is 0 where a round takes any step in Python, or has several trees."""
    plan, objective = shard.plan, shard.plan.trained_objective
    is_all_compiled = (
        isinstance(objective.gradients, BlockByBlock)
        and isinstance(objective.leaves, NewtonLeaves)
        and objective.round_scale is None
        and plan.own_gradients is None
        and plan.coarse_layout is None
        and not plan.rules.by_gradient
    )
    if not is_all_compiled or len(shard.part.margins) > 1:
        return 0
    return longest_series(plan.layout, _scores_training_rows(shard))


def _new_series(
    shard: Shard, grower: Grower, whole_tree: tuple[Steps, Steps, Steps], unit_hessians: bool
) -> TreeSeries:
    job, differentiator = shard.job, shard.plan.trained_objective.gradients
    assert isinstance(differentiator, BlockByBlock)
    step = Step(differentiator.function, job, len(job.totals))
    n_past_margins = _longest_series(shard) if _scores_training_rows(shard) else 0
    gradients = Gradients(step, job.totals, unit_hessians)
    return TreeSeries(grower, shard.rows, gradients, whole_tree, n_past_margins)


class LocalShards(Shards):
    """One shard, which shares the grower's memory."""

    def __init__(self, shard: Shard) -> None:
        self.shard, self.build_threads = shard, shard.pool.size
        self.longest_series = _longest_series(shard)
        self._runners: dict[str, Callable[[], None]] = {}
        self._series: Callable[..., TreeSeries] | None = None

    def _ask[T](self, method: Callable[..., T], *args: Any) -> list[T]:
        return [method(self.shard, *args)]

    def _tell(self, method: Callable[..., None], *args: Any) -> None:
        method(self.shard, *args)

    def attach(self, grower: Grower, leaf_steps: list[Step]) -> None:
        # These would keep the last grower's arrays alive beside the new ones.
        self._runners, self._series = {}, None
        rows, pool, messages = self.shard.rows, self.shard.pool, grower.messages
        rows.attach(grower.buffer_sizes, messages, grower.histogram_layout)
        self.shard.rows_attached()
        start, level = Steps(grower.start), Steps(rows.route_and_build() + grower.search(rows))
        finish, leaves = grower.finish + rows.route(), leaf_steps + rows.add_leaves()
        whole_tree = start, level, Steps(finish + leaves)
        self._runners = {
            "structure": step_runner(pool, messages, start, level, Steps(finish)),
            "leaves": step_runner(pool, messages, Steps(leaves)),
            "both": step_runner(pool, messages, *whole_tree),
        }
        self._series = functools.cache(
            functools.partial(_new_series, self.shard, grower, whole_tree)
        )

    def grow_structure(self) -> None:
        self._runners["structure"]()

    def add_leaves(self) -> None:
        self._runners["leaves"]()

    def grow_whole_tree(self) -> None:
        self._runners["both"]()

    def grow_series(self, seeds: Sequence[int], unit_hessians: bool) -> Iterator[Tree]:
        """Computes the gradients, grows the tree and adds its leaves, for up to so many rounds."""
        assert self._series is not None
        return self._series(unit_hessians).grow(seeds)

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

    def reduce[T](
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
