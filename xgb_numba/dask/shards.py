"""The driver's side of a fit: it runs the grower's steps, and replaces the shards that are lost.

A lost shard is built again from the Dask graph and the finished rounds, which give its margins to
the bit. It then repeats the calls of the round in hand, and so joins the others where they are.
"""

import copy
import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from xgb_numba.boosting.shard import Shard, ShardPlan
from xgb_numba.dask.cluster import WorkerLeftError
from xgb_numba.dask.errors import DataLostError
from xgb_numba.dask.host import RemoteShard, Routes, run_once
from xgb_numba.dask.placement import Placed, Placer, Share, release
from xgb_numba.dask.relay import Call, Reply, exchange
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.nodes import Forest, Tree
from xgb_numba.tree.grower import Grower
from xgb_numba.tree.messages import Steps

T = TypeVar("T")

MAX_ATTEMPTS = 4  # at one step, so that rows which kill every worker do not do so for ever
RESTART_SECONDS = 5.0  # to wait for a worker's replacement, before the others take its rows


class ClusterShards:
    build_threads = 1

    def __init__(self, placer: Placer, plan: ShardPlan, pool: ThreadPool) -> None:
        self.placer, self.client, self.plan, self.pool = placer, placer.client, plan, pool
        self.placed: list[Placed] = []
        self.n_trips = 0
        self._waiting: list[Call] = []  # for the next round trip
        # What the shards have done: whole rounds, and then the calls since.
        self._rounds = [plan.forest.round(index) for index in range(plan.forest.n_rounds)]
        self._done: list[Call] = []

    def open(self) -> None:
        self._place(self.placer.everything())

    def close(self) -> None:
        release(self.placed)
        self.placed = []

    def ask(self, method: Callable[..., T], *args: Any) -> list[T]:
        return self._round_trip((method, args))

    def tell(self, method: Callable[..., None], *args: Any) -> None:
        self._waiting.append((method, copy.deepcopy(args)))

    def attach(self, grower: Grower) -> None:
        self.grower = grower
        self._start, self._search, self._finish = (
            run_once(Steps(steps), grower.messages, self.pool)
            for steps in (grower.start, grower.search(), grower.finish)
        )
        self.tell(RemoteShard.allocate, grower.buffer_sizes)

    def grow(self) -> None:
        grower, messages = self.grower, self.grower.messages
        n_words = grower.growth.arrangement.n_cells * grower.buffer_sizes.lanes
        slots = messages.histograms.reshape(-1, messages.slot_words)
        self._start()
        self._n_sent_words = 0
        while messages.n_pairs:
            builds = messages.builds[: messages.n_builds]
            arguments = self._routes(), builds["node"].tolist(), n_words
            [built] = self._round_trip((RemoteShard.build, arguments))
            slots[builds["slot"], :n_words] = built[:, :n_words]
            tallies = built[:, n_words:].ravel()
            messages.tallies[: len(tallies)] = tallies
            self._search()
        self._finish()
        self._waiting.append((RemoteShard.add_leaves, (self._routes(),)))

    def end_round(self, trees: Sequence[tuple[int, Tree]]) -> None:
        self._waiting.append((Shard.add_to_evaluations, (trees,)))

    def _routes(self) -> Routes:
        """Sets are only ever added to during a tree, so each word is sent once."""
        messages, first = self.grower.messages, self._n_sent_words
        routes = messages.routes[: messages.n_routes]
        if len(messages.sets):
            ends = np.where(routes["set_words"] > 0, routes["set_start"] + routes["set_words"], 0)
            self._n_sent_words = int(ends.max(initial=first, where=routes["feature"] >= 0))
        return Routes(routes.tobytes(), first, messages.sets[first : self._n_sent_words].tobytes())

    def _round_trip(self, last: Call) -> list[Any]:
        calls, self._waiting = [*self._waiting, last], []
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
                self._done = [call for call in self._done if call[0] is RemoteShard.allocate][-1:]
            elif method is not Shard.evaluate:
                self._done.append((method, args))

    def _replace(self, keys: list[str]) -> None:
        n_workers = len({each.contact.worker for each in self.placed})
        lost = [each for each in self.placed if each.contact.key in keys]
        self.placed = [each for each in self.placed if each.contact.key not in keys]
        release(lost)
        self._await_restarts(n_workers, {each.contact.worker for each in lost})
        sets = zip(*(each.share for each in lost), strict=True)
        try:
            self._place([sorted(member for own in lists for member in own) for lists in sets])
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
        for _ in range(MAX_ATTEMPTS):
            try:
                new = self.placer.place(plan, share, self.placed)
            except WorkerLeftError:
                continue
            self.placed += new
            if not (self._done and self._exchange(new, 0, self._done).lost):
                return
            del self.placed[-len(new) :]
            release(new)
        raise DataLostError(
            f"Workers died {MAX_ATTEMPTS} times while taking their rows. They may be short of "
            "memory."
        )
