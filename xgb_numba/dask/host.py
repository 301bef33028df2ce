"""A worker's side of a fit: a `Shard`, which takes the grower's orders as messages."""

import dataclasses
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from xgb_numba.dask.packing import Packed, unpack
from xgb_numba.data.bins import Bins
from xgb_numba.data.dmatrix import DMatrix
from xgb_numba.objectives.metrics import Truth
from xgb_numba.runtime.team import Team, thread_count
from xgb_numba.training.local import check_evaluation
from xgb_numba.training.shard import BinnedPart, Evaluation, Plan, Shard
from xgb_numba.training.source import Part
from xgb_numba.tree.arrangement import CHANNEL_CELLS
from xgb_numba.tree.orders import ROUTE, SQUARES, STEP, TALLY_WORDS, Orders, Steps, run_steps
from xgb_numba.tree.rules import Room, plan_room

_NO_STEPS = np.empty(0, STEP)
_MIN_SHARED_ROWS = 8 * CHANNEL_CELLS  # for each thread, whose histogram must be cleared and added


def run_once(steps: Steps, orders: Orders, team: Team) -> Callable[[], None]:
    """A function that runs the steps, each time it is called."""
    run = run_steps.specialised(team.board, orders, steps.table, _NO_STEPS, _NO_STEPS)
    return lambda: run(team.board, orders, steps.table, _NO_STEPS, _NO_STEPS)


class Routes(NamedTuple):
    """The routes of an `Orders`, with the category sets that are new since the last."""

    records: bytes
    first_word: int
    words: bytes

    def write_to(self, orders: Orders) -> None:
        routes, words = np.frombuffer(self.records, ROUTE), np.frombuffer(self.words, np.int64)
        orders.routes[: len(routes)], orders.n_routes = routes, len(routes)
        orders.sets[self.first_word : self.first_word + len(words)] = words


class Targets(DMatrix):
    """What the user's `obj` and `custom_metric` get as their DMatrix. It has no features."""

    def __init__(self, labels: np.ndarray, weights: Any, base_margin: Any) -> None:
        self.labels, self.weights, self.base_margin = labels, weights, base_margin

    def num_row(self) -> int:
        assert self.labels is not None
        return len(self.labels)


def _with_targets(part: Part) -> Part:
    return dataclasses.replace(part, origin=Targets(part.labels, part.weights, part.base_margin))


def bin_part(plan: Plan, part: Part, team: Team) -> BinnedPart:
    return BinnedPart.of(_with_targets(part), plan, team)


def checked_part(plan: Plan, n_targets: int, part: Part, _: Team) -> Part:
    check_evaluation(part, plan, n_targets)
    return _with_targets(part)


def _stacked(owners: Sequence[Any], name: str) -> Any:
    arrays = [getattr(owner, name) for owner in owners]
    return None if arrays[0] is None else np.concatenate(arrays)


def _join(parts: Sequence[BinnedPart]) -> BinnedPart:
    truths = [part.truth for part in parts]
    origins, labels = [truth.origin for truth in truths], _stacked(truths, "labels")
    origin = Targets(labels, _stacked(origins, "weights"), _stacked(origins, "base_margin"))
    return BinnedPart(
        Bins.concatenate([part.bins for part in parts]),
        Truth(labels, _stacked(truths, "weights"), origin),
        np.concatenate([part.margins for part in parts], axis=1),
        [piece for part in parts for piece in part.pieces],
    )


def _training_evaluations(whole: BinnedPart, plan: Plan, team: Team) -> list[Evaluation]:
    """One for each partition, like any evaluation set's, but on the training margins."""
    origin, evaluations, stop = whole.truth.origin, [], 0
    no_table: Any = None
    for _, length in whole.pieces:
        rows, stop = slice(stop, stop + length), stop + length
        columns = origin.labels, origin.weights, origin.base_margin
        labels, weights, margin = (None if c is None else c[rows] for c in columns)
        assert labels is not None
        part = _with_targets(Part(no_table, labels, weights, margin))
        evaluations.append(Evaluation(part, plan, team, whole.margins[:, rows]))
    return evaluations


class RemoteShard(Shard):
    """Has its own `Orders`, in which the builds of a level lie side by side."""

    @classmethod
    def of(
        cls, plan: Plan, parts: list[Packed], evaluations: list[list[Packed] | None], threads: int
    ) -> Self:
        """An evaluation set of None is the training rows."""
        team, whole = Team(thread_count(threads)), _join([unpack(part) for part in parts])
        watched = [
            _training_evaluations(whole, plan, team)
            if members is None
            else [Evaluation(unpack(member), plan, team) for member in members]
            for members in evaluations
        ]
        shard = cls(whole, watched, plan, team)
        weakref.finalize(shard, team.__exit__)
        return shard

    def make_room(self, room: Room) -> None:
        layout, rules = self.rows.bins.layout, self.plan.rules
        threaded = plan_room(layout, rules, room.lanes, room.max_nodes, self.team.size)
        self.room = room._replace(
            max_parts=threaded.max_parts, n_spare_slots=threaded.n_spare_slots
        )
        self.orders = self.room.make_orders()
        self.attach(self.room, self.orders)
        self._build = run_once(Steps(self.rows.route_and_build()), self.orders, self.team)
        self._add_leaves = run_once(Steps(self.rows.route()), self.orders, self.team)

    def build(self, routes: Routes, nodes: list[int], n_words: int) -> np.ndarray:
        """A row for each node: the first `n_words` of its histogram, then its tallies."""
        orders, n_builds = self.orders, len(nodes)
        first, n_spares = self.room.n_spare_slots, self.room.max_parts - 1
        n_shared = self._count_shared(n_builds)
        routes.write_to(orders)
        for index, node in enumerate(nodes):
            n_parts = 1 + n_spares * (index < n_shared)
            orders.builds[index] = node, first + index, n_parts, index * n_spares
        orders.n_builds = n_builds
        tallies = orders.tallies.reshape(-1, TALLY_WORDS)[:n_builds]
        tallies[:, SQUARES:] = 0
        self._build()
        slots = orders.histograms.reshape(-1, orders.slot_words)[:, :n_words]
        built = np.concatenate([slots[first : first + n_builds], tallies], axis=1)
        for index in range(n_shared):
            built[index, :n_words] += slots[index * n_spares : (index + 1) * n_spares].sum(axis=0)
        return built

    def _count_shared(self, n_builds: int) -> int:
        """How many of the builds have their rows shared among threads."""
        n_spares = self.room.max_parts - 1
        if not n_spares or self.rows.bins.n_rows < n_builds * n_spares * _MIN_SHARED_ROWS:
            return 0
        return min(n_builds, self.room.n_spare_slots // n_spares)

    def add_leaves(self, routes: Routes) -> None:
        routes.write_to(self.orders)
        self._add_leaves()
