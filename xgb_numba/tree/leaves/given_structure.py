"""Stands in for the grower where a tree's splits are given, and only its leaves are fitted."""

import numpy as np

from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import helper, kernel, task
from xgb_numba.jit.structs import Struct
from xgb_numba.model.nodes import LEAF, NODE
from xgb_numba.tree.buffer_sizes import BufferSizes
from xgb_numba.tree.fixed_point import (
    NO_SUMS,
    add_sums,
    clear_sums,
    decode,
    plus,
    read_sums,
    write_sums,
)
from xgb_numba.tree.gain import Penalties, leaf_weight, score
from xgb_numba.tree.leaves.finished_tree import FinishedTree
from xgb_numba.tree.leaves.replaced import SUBTREE, replace_leaf_weights
from xgb_numba.tree.rows.partition import SEGMENTS_PER_SLICE, Partition, span_of
from xgb_numba.tree.rows.rows import Rows
from xgb_numba.tree.rows.sampling import Sampler

_N_WORDS = 2  # There are no histograms to be spared a word for.


class _Placement(Struct):
    sampler: Sampler
    tree: FinishedTree
    penalties: Penalties
    leaf_of_row: Floats  # each row's leaf, as its position in the tree
    slice_sums: Ints  # (slices, max_nodes): the `Sums` of each node's rows in each slice
    scores: Floats  # (max_nodes,): scratch space
    n_slices: int


@helper
def _start_spans(partition: Partition, slice_index: int, leaf_of_row: Floats, n_nodes: int) -> None:
    """Gives each leaf an empty span, at the place where its rows of this slice will start."""
    first, stop = partition.slice_starts[slice_index], partition.slice_starts[slice_index + 1]
    segment = slice_index * SEGMENTS_PER_SLICE
    for node in range(n_nodes):
        span_of(partition, segment, node).stop = 0
    for row in range(first, stop):
        span_of(partition, segment, int(leaf_of_row[row])).stop += 1
    start = first
    for node in range(n_nodes):
        span, unsampled = span_of(partition, segment, node), span_of(partition, segment + 1, node)
        n_rows = span.stop
        span.start, span.stop = start, start
        unsampled.start, unsampled.stop = stop, stop
        start += n_rows


@task
def _place_rows(job: _Placement, slice_index: int, thread: int) -> None:
    """Sorts a slice's rows by leaf, and sums each leaf's."""
    partition, n_words, n_nodes = job.sampler.partition, job.sampler.n_words, job.tree.n_nodes
    _start_spans(partition, slice_index, job.leaf_of_row, n_nodes)
    sums = job.slice_sums[slice_index * partition.max_nodes * n_words :]
    clear_sums(sums, n_nodes, n_words)
    for row in range(partition.slice_starts[slice_index], partition.slice_starts[slice_index + 1]):
        leaf = int(job.leaf_of_row[row])
        span = span_of(partition, slice_index * SEGMENTS_PER_SLICE, leaf)
        partition.row_ids[span.stop] = row
        span.stop += 1
        add_sums(sums, leaf, n_words, read_sums(job.sampler.row_sums, row, n_words))


@kernel
def _set_statistics(job: _Placement) -> None:
    """Gives each node its cover, Newton step and gain, from the leaves up, and lists the leaves."""
    tree, n_words, limit = job.tree, job.sampler.n_words, job.penalties.max_delta_step
    max_nodes, n_leaves = job.sampler.partition.max_nodes, 0
    for position in range(tree.n_nodes - 1, -1, -1):
        node, sums = tree.nodes[position], NO_SUMS
        if node.left == LEAF:
            for slice_index in range(job.n_slices):
                sums = plus(
                    sums, read_sums(job.slice_sums, slice_index * max_nodes + position, n_words)
                )
            tree.messages.leaf_nodes[n_leaves], tree.leaf_positions[n_leaves] = position, position
            n_leaves += 1
        else:
            left_sums = read_sums(job.slice_sums, node.left, n_words)
            sums = plus(left_sums, read_sums(job.slice_sums, node.left + 1, n_words))
        # The node's place in the first slice takes its total, for its parent to read.
        write_sums(job.slice_sums, position, n_words, sums)
        G, H = decode(sums, n_words, job.sampler.encoding)
        node.cover, node.weight = H, leaf_weight(G, H, -limit, limit, job.penalties)
        job.scores[position] = score(G, H, node.weight, job.penalties)
        if node.left != LEAF:
            node.gain = job.scores[node.left] + job.scores[node.left + 1] - job.scores[position]
    tree.messages.n_leaves = n_leaves


class GivenStructure:
    def __init__(self, rows: Rows, max_nodes: int) -> None:
        """Attaches the rows, for trees of up to so many nodes."""
        self.rows, rules = rows, rows.rules
        sizes = BufferSizes(
            n_words=_N_WORDS,
            cell_words=_N_WORDS,
            max_nodes=max_nodes,
            set_words=0,
            max_pairs=1,
            slot_words=0,
            n_slots=0,
            n_spare_slots=0,
            max_shares=1,
        )
        self.messages = sizes.make_messages()
        rows.attach(sizes, self.messages)
        self.tree = FinishedTree(
            nodes=np.zeros(max_nodes, NODE),
            sets=self.messages.sets,
            leaf_positions=np.zeros_like(self.messages.leaf_nodes),
            messages=self.messages,
            monotone=rules.monotone,
            weight_limit=rules.weight_limit,
        )
        self._has_constraints = bool(rules.monotone.any())
        self._subtrees = np.empty(max_nodes, SUBTREE)
        self._job = _Placement(
            sampler=rows.sampler,
            tree=self.tree,
            penalties=rules.penalties(),
            leaf_of_row=np.empty(0),
            slice_sums=np.empty(rows.n_slices * max_nodes * _N_WORDS, np.int64),
            scores=np.empty(max_nodes),
            n_slices=rows.n_slices,
        )

    def impose(self, nodes: np.ndarray, leaf_of_row: np.ndarray) -> None:
        """Leaves `tree` and the rows as growing would. The rows must have started a tree."""
        self.tree.nodes[: len(nodes)].view(np.uint8)[:] = nodes.view(np.uint8)
        self.tree.n_nodes = len(nodes)
        self._job.leaf_of_row = leaf_of_row
        self.rows.pool.run(_place_rows, self._job, self.rows.n_slices)
        _set_statistics(self._job)
        if self._has_constraints:
            leaves = self.tree.leaf_positions[: self.messages.n_leaves]
            replace_leaf_weights(self.tree, self.tree.nodes["weight"][leaves], self._subtrees)
