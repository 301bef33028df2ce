"""A worker's side of a fit: a `Shard`, which takes the grower's orders as messages."""

import dataclasses
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from xgb_numba.binning.bins import Bins
from xgb_numba.boosting.local import check_evaluation
from xgb_numba.boosting.shard import BinnedPart, EvaluationRows, Shard, ShardPlan
from xgb_numba.boosting.source import Part
from xgb_numba.dask.packing import Packed, unpack
from xgb_numba.jit.threads import ThreadPool, thread_count
from xgb_numba.objectives.metrics import Targets
from xgb_numba.tables.dmatrix import DMatrix
from xgb_numba.tree.arrangement import CHANNEL_CELLS
from xgb_numba.tree.messages import ROUTE, SQUARES, STEP, TALLY_WORDS, Messages, Steps, run_steps
from xgb_numba.tree.rules import BufferSizes, choose_buffer_sizes

_NO_STEPS = np.empty(0, STEP)
_MIN_SHARED_ROWS = 8 * CHANNEL_CELLS  # for each thread, whose histogram must be cleared and added


def run_once(steps: Steps, messages: Messages, pool: ThreadPool) -> Callable[[], None]:
    """A function that runs the steps, each time it is called."""
    run = run_steps.specialised(pool.board, messages, steps.table, _NO_STEPS, _NO_STEPS)
    return lambda: run(pool.board, messages, steps.table, _NO_STEPS, _NO_STEPS)


class Routes(NamedTuple):
    """The routes of an `Messages`, with the category sets that are new since the last."""

    records: bytes
    first_word: int
    words: bytes

    def write_to(self, messages: Messages) -> None:
        routes, words = np.frombuffer(self.records, ROUTE), np.frombuffer(self.words, np.int64)
        messages.routes[: len(routes)], messages.n_routes = routes, len(routes)
        messages.sets[self.first_word : self.first_word + len(words)] = words


class FeaturelessDMatrix(DMatrix):
    """What the user's `obj` and `custom_metric` get as their DMatrix. It has no features."""

    def __init__(self, labels: np.ndarray, weights: Any, base_margin: Any) -> None:
        self.labels, self.weights, self.base_margin = labels, weights, base_margin

    def num_row(self) -> int:
        assert self.labels is not None
        return len(self.labels)


def _with_targets(part: Part) -> Part:
    return dataclasses.replace(
        part, origin=FeaturelessDMatrix(part.labels, part.weights, part.base_margin)
    )


def bin_part(plan: ShardPlan, part: Part, pool: ThreadPool) -> BinnedPart:
    return BinnedPart.of(_with_targets(part), plan, pool)


def checked_part(plan: ShardPlan, n_targets: int, part: Part, _: ThreadPool) -> Part:
    check_evaluation(part, plan, n_targets)
    return _with_targets(part)


def _stacked(owners: Sequence[Any], name: str) -> Any:
    arrays = [getattr(owner, name) for owner in owners]
    return None if arrays[0] is None else np.concatenate(arrays)


def _join(parts: Sequence[BinnedPart]) -> BinnedPart:
    all_targets = [part.targets for part in parts]
    origins, labels = [targets.origin for targets in all_targets], _stacked(all_targets, "labels")
    origin = FeaturelessDMatrix(
        labels, _stacked(origins, "weights"), _stacked(origins, "base_margin")
    )
    return BinnedPart(
        Bins.concatenate([part.bins for part in parts]),
        Targets(labels, _stacked(all_targets, "weights"), origin),
        np.concatenate([part.margins for part in parts], axis=1),
        [piece for part in parts for piece in part.pieces],
    )


def _training_evaluations(
    whole: BinnedPart, plan: ShardPlan, pool: ThreadPool
) -> list[EvaluationRows]:
    """One for each partition, like any evaluation set's, but on the training margins."""
    origin, evaluations, stop = whole.targets.origin, [], 0
    no_table: Any = None
    for _, length in whole.pieces:
        rows, stop = slice(stop, stop + length), stop + length
        columns = origin.labels, origin.weights, origin.base_margin
        labels, weights, margin = (None if c is None else c[rows] for c in columns)
        assert labels is not None
        part = _with_targets(Part(no_table, labels, weights, margin))
        evaluations.append(EvaluationRows(part, plan, pool, whole.margins[:, rows]))
    return evaluations


class RemoteShard(Shard):
    """Has its own `Messages`, in which the builds of a level lie side by side."""

    @classmethod
    def of(
        cls,
        plan: ShardPlan,
        parts: list[Packed],
        evaluations: list[list[Packed] | None],
        threads: int,
    ) -> Self:
        """An evaluation set of None is the training rows."""
        pool, whole = ThreadPool(thread_count(threads)), _join([unpack(part) for part in parts])
        watched = [
            _training_evaluations(whole, plan, pool)
            if members is None
            else [EvaluationRows(unpack(member), plan, pool) for member in members]
            for members in evaluations
        ]
        shard = cls(whole, watched, plan, pool)
        weakref.finalize(shard, pool.__exit__)
        return shard

    def allocate(self, buffer_sizes: BufferSizes) -> None:
        layout, rules = self.rows.bins.layout, self.plan.rules
        threaded = choose_buffer_sizes(
            layout, rules, buffer_sizes.lanes, buffer_sizes.max_nodes, self.pool.size
        )
        self.buffer_sizes = buffer_sizes._replace(
            max_parts=threaded.max_parts, n_spare_slots=threaded.n_spare_slots
        )
        self.messages = self.buffer_sizes.make_messages()
        self.attach(self.buffer_sizes, self.messages)
        self._build = run_once(Steps(self.rows.route_and_build()), self.messages, self.pool)
        self._add_leaves = run_once(Steps(self.rows.route()), self.messages, self.pool)

    def build(self, routes: Routes, nodes: list[int], n_words: int) -> np.ndarray:
        """A row for each node: the first `n_words` of its histogram, then its tallies."""
        messages, n_builds = self.messages, len(nodes)
        first, n_spares = self.buffer_sizes.n_spare_slots, self.buffer_sizes.max_parts - 1
        n_shared = self._count_shared(n_builds)
        routes.write_to(messages)
        for index, node in enumerate(nodes):
            n_parts = 1 + n_spares * (index < n_shared)
            messages.builds[index] = node, first + index, n_parts, index * n_spares
        messages.n_builds = n_builds
        tallies = messages.tallies.reshape(-1, TALLY_WORDS)[:n_builds]
        tallies[:, SQUARES:] = 0
        self._build()
        slots = messages.histograms.reshape(-1, messages.slot_words)[:, :n_words]
        built = np.concatenate([slots[first : first + n_builds], tallies], axis=1)
        for index in range(n_shared):
            built[index, :n_words] += slots[index * n_spares : (index + 1) * n_spares].sum(axis=0)
        return built

    def _count_shared(self, n_builds: int) -> int:
        """How many of the builds have their rows shared among threads."""
        n_spares = self.buffer_sizes.max_parts - 1
        if not n_spares or self.rows.bins.n_rows < n_builds * n_spares * _MIN_SHARED_ROWS:
            return 0
        return min(n_builds, self.buffer_sizes.n_spare_slots // n_spares)

    def add_leaves(self, routes: Routes) -> None:
        routes.write_to(self.messages)
        self._add_leaves()
