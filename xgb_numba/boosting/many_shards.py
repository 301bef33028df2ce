"""Training on shards that share no memory with the grower, such as those of a cluster.

The driver runs the grower. For each level of a tree, it sends the shards the splits to apply, and
gets back the sum of their histograms. A subclass says how such a round trip is made.
"""

import copy
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from xgb_numba.boosting.evaluation import EvaluationRows
from xgb_numba.boosting.plan import ShardPlan
from xgb_numba.boosting.shard import BinnedPart, Shard
from xgb_numba.boosting.shards import Shards
from xgb_numba.boosting.source import Part
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tree import (
    BufferSizes,
    BuildRequest,
    Grower,
    LeafRequest,
    RemoteGrower,
    RemoteRows,
    Step,
    Steps,
    step_runner,
)

Call = tuple[Callable[..., Any], tuple[Any, ...]]  # a method of `RemoteShard`, and its arguments


class RemoteShard(Shard):
    """A shard that gets the grower's messages as the arguments of calls."""

    @classmethod
    def of(
        cls,
        plan: ShardPlan,
        parts: Sequence[BinnedPart],
        evaluations: Sequence[Sequence[Part] | None],
        pool: ThreadPool,
    ) -> Self:
        """An evaluation set of None is the training rows."""
        whole = BinnedPart.concatenate(parts)
        watched = [
            _training_evaluations(whole)
            if members is None
            else [EvaluationRows.of(member, plan, pool) for member in members]
            for members in evaluations
        ]
        return cls(whole, watched, plan, pool)

    def allocate(self, buffer_sizes: BufferSizes) -> None:
        self._remote_rows = RemoteRows(self.rows, buffer_sizes)
        self.rows_attached()

    def build(self, request: BuildRequest) -> np.ndarray:
        return self._remote_rows.build(request)

    def route_to_leaves(self, request: LeafRequest) -> None:
        self._remote_rows.route_to_leaves(request)

    def add_leaves(self, values: np.ndarray) -> None:
        self._remote_rows.add_leaves(values)


def _training_evaluations(whole: BinnedPart) -> list[EvaluationRows]:
    """One for each piece, like any evaluation set's, but on the training margins."""
    evaluations, start = [], 0
    for first_row, length in whole.pieces:
        rows = slice(start, start + length)
        evaluations.append(
            EvaluationRows(first_row, whole.targets.take(rows), whole.margins[:, rows])
        )
        start += length
    return evaluations


class ManyShards(Shards):
    build_threads = 1

    def __init__(self, pool: ThreadPool) -> None:
        """`pool` is the driver's, for the split search."""
        self.pool = pool
        self._waiting: list[Call] = []  # for the next round trip

    @abstractmethod
    def round_trip(self, calls: list[Call]) -> list[Any]:
        """Makes the calls on every shard, and returns the answers to the last of them."""

    def _ask[T](self, method: Callable[..., T], *args: Any) -> list[T]:
        calls, self._waiting = [*self._waiting, (method, copy.deepcopy(args))], []
        return self.round_trip(calls)

    def _tell(self, method: Callable[..., None], *args: Any) -> None:
        # The arguments may be views of buffers that the grower goes on to change.
        self._waiting.append((method, copy.deepcopy(args)))

    def attach(self, grower: Grower, leaf_steps: list[Step]) -> None:
        self._grower = RemoteGrower(grower, self.pool)
        self._run_leaf_steps = step_runner(self.pool, grower.messages, Steps(leaf_steps))
        self._tell(RemoteShard.allocate, grower.buffer_sizes)

    def grow_structure(self) -> None:
        request = self._grower.grow_structure(lambda asked: self._sum(RemoteShard.build, asked))
        self._tell(RemoteShard.route_to_leaves, request)

    def add_leaves(self) -> None:
        self._run_leaf_steps()
        self._tell(RemoteShard.add_leaves, self._grower.leaf_values())
