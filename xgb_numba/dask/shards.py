"""The driver's side of a fit: it makes the round trips, and replaces the shards that are lost.

A lost shard is built again from the Dask graph and the finished rounds, which give its margins to
the bit. It then repeats the calls of the round in hand, and so joins the others where they are.
"""

import dataclasses
import itertools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from xgb_numba.boosting.many_shards import Call, ManyShards, RemoteShard
from xgb_numba.boosting.plan import ShardPlan
from xgb_numba.boosting.shard import Shard
from xgb_numba.dask.cluster import MAX_ATTEMPTS, WorkerUnavailableError, allowed_pause
from xgb_numba.dask.errors import DataLostError
from xgb_numba.dask.placement import Placed, Placer, Share, release
from xgb_numba.dask.relay import Reply, exchange
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.nodes import Forest
from xgb_numba.objectives.targets import Targets

RESTART_SECONDS = 5.0  # to wait for a worker's replacement, before the others take its rows

# The calls that change nothing, and so need not be repeated on a new shard.
_QUESTIONS = (Shard.sum_losses, Shard.evaluation_targets, Shard.evaluation_margins)


class ClusterShards(ManyShards):
    def __init__(self, placer: Placer, plan: ShardPlan, pool: ThreadPool) -> None:
        super().__init__(pool)
        self.placer, self.client, self.plan = placer, placer.client, plan
        self.placed: list[Placed] = []
        self.n_trips = 0
        # What the shards have done: whole rounds, and then the calls since.
        self._rounds = [plan.forest.round(index) for index in range(plan.forest.n_rounds)]
        self._done: list[Call] = []
        # The list that the trainer holds, and whether a shard was replaced since it was filled.
        self._evaluation_targets: list[Targets] = []
        self._targets_are_stale = False

    def open(self) -> None:
        self._place(self.placer.everything())

    def close(self) -> None:
        release(self.placed)
        self.placed = []

    def evaluation_targets(self) -> list[Targets]:
        self._evaluation_targets[:] = super().evaluation_targets()
        return self._evaluation_targets

    def evaluation_margins(self) -> list[np.ndarray]:
        """A new shard may have its rows in another order, so the targets are gathered again."""
        margins = super().evaluation_margins()
        while self._targets_are_stale:
            self._targets_are_stale = False
            self.evaluation_targets()
            margins = super().evaluation_margins()
        return margins

    def round_trip(self, calls: list[Call]) -> list[Any]:
        self.n_trips += 1
        for _ in range(MAX_ATTEMPTS):
            reply = self._exchange(self.placed, self.n_trips, calls)
            if not reply.lost:
                self._record(calls)
                return reply.answers
            self._replace(reply.lost)
        raise DataLostError(
            f"Workers were lost or out of reach {MAX_ATTEMPTS} times in a row. They may be "
            "short of memory."
        )

    def _exchange(self, placed: Sequence[Placed], number: int, calls: list[Call]) -> Reply:
        return exchange(self.client, [each.contact for each in placed], number, calls)

    def _record(self, calls: list[Call]) -> None:
        for method, args in calls:
            if method is Shard.add_to_evaluations:  # the end of a round
                self._rounds.append(args[0])
                # Of the round's calls, a new shard needs only the latest sizes of its buffers.
                allocations = [call for call in self._done if call[0] is RemoteShard.allocate]
                self._done = allocations[-1:]
            elif method not in _QUESTIONS:
                self._done.append((method, args))

    def _replace(self, keys: list[str]) -> None:
        n_workers = len({each.contact.worker for each in self.placed})
        lost = [each for each in self.placed if each.contact.key in keys]
        self.placed = [each for each in self.placed if each.contact.key not in keys]
        release(lost)
        self._targets_are_stale = True
        self._await_restarts(n_workers, {each.contact.worker for each in lost})
        by_set = zip(*(each.share for each in lost), strict=True)
        try:
            self._place([sorted(itertools.chain(*members)) for members in by_set])
        except Exception as error:
            raise DataLostError(
                f"The worker at {lost[0].contact.worker} was lost, and its rows cannot be "
                f"rebuilt. {type(error).__name__}: {error}"
            ) from error

    def _await_restarts(self, n_workers: int, gone: set[str]) -> None:
        deadline = time.monotonic() + RESTART_SECONDS
        while len(self.client.nthreads().keys() - gone) < n_workers and time.monotonic() < deadline:
            time.sleep(0.1)

    def _place(self, share: Share) -> None:
        plan = dataclasses.replace(self.plan, forest=Forest.from_rounds(self._rounds))
        for attempt in range(MAX_ATTEMPTS):
            try:
                new = self.placer.place(plan, share, self.placed, allowed_pause(attempt))
            except WorkerUnavailableError:
                continue
            self.placed += new
            # New shards catch up with the others by repeating the calls of the round in hand.
            if not self._done or not self._exchange(new, 0, self._done).lost:
                return
            del self.placed[-len(new) :]
            release(new)
        raise DataLostError(
            f"Workers died or paused {MAX_ATTEMPTS} times while taking their rows. They may be "
            "short of memory."
        )
