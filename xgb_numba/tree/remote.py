"""Growth where the grower and the rows share no memory, so that messages travel as values."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tree.buffer_sizes import BufferSizes, choose_buffer_sizes
from xgb_numba.tree.grower.grower import Grower
from xgb_numba.tree.histogram_layout import CHANNEL_CELLS
from xgb_numba.tree.messages import N_TALLIES, ROUTE, SQUARED_GRADIENTS, Messages
from xgb_numba.tree.rows.rows import Rows
from xgb_numba.tree.steps import Steps, step_runner

_MIN_SHARED_ROWS = 8 * CHANNEL_CELLS  # for each thread, whose histogram must be cleared and added


class Routes(NamedTuple):
    """The routes of a `Messages`, with the category sets that are new since the last."""

    records: bytes
    first_word: int
    words: bytes

    def write_to(self, messages: Messages) -> None:
        routes, words = np.frombuffer(self.records, ROUTE), np.frombuffer(self.words, np.int64)
        messages.routes[: len(routes)], messages.n_routes = routes, len(routes)
        messages.sets[self.first_word : self.first_word + len(words)] = words


class BuildRequest(NamedTuple):
    """Apply these splits, and then answer with the histograms of these nodes."""

    routes: Routes
    nodes: list[int]
    histogram_words: int


class LeafRequest(NamedTuple):
    """Apply these last splits, after which the rows lie in these nodes."""

    routes: Routes
    leaf_nodes: np.ndarray


class RemoteGrower:
    """The grower's side."""

    def __init__(self, grower: Grower, pool: ThreadPool) -> None:
        self.grower, self.messages = grower, grower.messages
        self._start, self._search, self._finish = (
            step_runner(pool, self.messages, Steps(steps))
            for steps in (grower.start, grower.search(), grower.finish)
        )

    def grow_structure(self, build: Callable[[BuildRequest], np.ndarray]) -> LeafRequest:
        """`build` gives the sum of every shard's answer."""
        grower, messages = self.grower, self.messages
        histogram_words = grower.histogram_layout.n_cells * grower.buffer_sizes.cell_words
        slots = messages.histograms.reshape(-1, messages.slot_words)
        self._start()
        self._n_sent_words = 0
        while messages.n_pairs:
            builds = messages.builds[: messages.n_builds]
            built = build(BuildRequest(self._routes(), builds["node"].tolist(), histogram_words))
            slots[builds["slot"], :histogram_words] = built[:, :histogram_words]
            tallies = built[:, histogram_words:].ravel()
            messages.tallies[: len(tallies)] = tallies
            self._search()
        self._finish()
        return LeafRequest(self._routes(), messages.leaf_nodes[: messages.n_leaves])

    def leaf_values(self) -> np.ndarray:
        return self.messages.leaf_values[: self.messages.n_leaves]

    def _routes(self) -> Routes:
        """Sets are only ever added to during a tree, so each word is sent once."""
        messages, first = self.messages, self._n_sent_words
        routes = messages.routes[: messages.n_routes]
        if len(messages.sets):
            ends = np.where(routes["set_words"] > 0, routes["set_start"] + routes["set_words"], 0)
            self._n_sent_words = int(ends.max(initial=first))
        return Routes(routes.tobytes(), first, messages.sets[first : self._n_sent_words].tobytes())


class RemoteRows:
    """A shard's side. It has its own `Messages`, in which a level's builds lie side by side."""

    def __init__(self, rows: Rows, growers_sizes: BufferSizes) -> None:
        threaded = choose_buffer_sizes(
            rows.bins.layout,
            rows.rules,
            growers_sizes.n_words,
            growers_sizes.max_nodes,
            rows.pool.size,
            growers_sizes.cell_words,
        )
        self.rows = rows
        self.buffer_sizes = growers_sizes._replace(
            max_shares=threaded.max_shares, n_spare_slots=threaded.n_spare_slots
        )
        self.messages = self.buffer_sizes.make_messages()
        rows.attach(self.buffer_sizes, self.messages)
        self._build, self._route, self._add_leaves = (
            step_runner(rows.pool, self.messages, Steps(steps))
            for steps in (rows.route_and_build(), rows.route(), rows.add_leaves())
        )

    def build(self, request: BuildRequest) -> np.ndarray:
        """A row for each node: its histogram, then its tallies."""
        messages, n_builds = self.messages, len(request.nodes)
        histogram_words = request.histogram_words
        first, n_spares = self.buffer_sizes.n_spare_slots, self.buffer_sizes.max_shares - 1
        n_shared = self._count_shared(n_builds)
        request.routes.write_to(messages)
        for index, node in enumerate(request.nodes):
            n_shares = self.buffer_sizes.max_shares if index < n_shared else 1
            messages.builds[index] = node, first + index, n_shares, index * n_spares
        messages.n_builds = n_builds
        tallies = messages.tallies.reshape(-1, N_TALLIES)[:n_builds]
        tallies[:, SQUARED_GRADIENTS:] = 0
        self._build()
        slots = messages.histograms.reshape(-1, messages.slot_words)[:, :histogram_words]
        built = np.concatenate([slots[first : first + n_builds], tallies], axis=1)
        for index in range(n_shared):
            other_shares = slots[index * n_spares : (index + 1) * n_spares]
            built[index, :histogram_words] += other_shares.sum(axis=0)
        return built

    def _count_shared(self, n_builds: int) -> int:
        """How many of the builds have their rows shared among threads."""
        n_spares = self.buffer_sizes.max_shares - 1
        if not n_spares or self.rows.bins.n_rows < n_builds * n_spares * _MIN_SHARED_ROWS:
            return 0
        return min(n_builds, self.buffer_sizes.n_spare_slots // n_spares)

    def route_to_leaves(self, request: LeafRequest) -> None:
        request.routes.write_to(self.messages)
        self.messages.n_leaves = len(request.leaf_nodes)
        self.messages.leaf_nodes[: len(request.leaf_nodes)] = request.leaf_nodes
        self._route()

    def add_leaves(self, values: np.ndarray) -> None:
        self.messages.leaf_values[: len(values)] = values
        self._add_leaves()
