"""The grower, with the steps that vector leaves add to it or replace."""

import numpy as np

from xgb_numba.binning.layout import Layout
from xgb_numba.jit.buffers import aligned_zeros
from xgb_numba.jit.quads import QUAD
from xgb_numba.tree.buffer_sizes import BufferSizes
from xgb_numba.tree.grower.grower import Grower
from xgb_numba.tree.rows.rows import Rows
from xgb_numba.tree.rules import TreeRules
from xgb_numba.tree.splits.cuts import Scoring
from xgb_numba.tree.splits.search import Search
from xgb_numba.tree.steps import PER_PAIR, Step
from xgb_numba.tree.vector.categories import SCRATCH_VECTORS
from xgb_numba.tree.vector.cells import CellFormat, CellShape
from xgb_numba.tree.vector.nodes import OUTPUT, VectorNodes, describe_new_nodes
from xgb_numba.tree.vector.search import VectorSearch, search_vectors, settle_splits

_PADDING = 16  # keeps the scratch space of two threads apart in the cache


class VectorGrower(Grower):
    def __init__(
        self,
        layout: Layout,
        rules: TreeRules,
        buffer_sizes: BufferSizes,
        threads: int,
        shape: CellShape,
    ) -> None:
        super().__init__(layout, rules, buffer_sizes, threads)
        self._threads, self._most_bins = threads, int(layout.features["n_bins"].max())
        growth, max_nodes = self._growth, buffer_sizes.max_nodes
        self._nodes = VectorNodes(
            tree=growth.tree,
            form=CellFormat.of(shape, growth.limits.encoding),
            penalties=growth.limits.penalties,
            monotone=rules.monotone,
            cells=np.zeros((max_nodes, shape.n_words), np.int64),
            left_cells=np.zeros((max_nodes, shape.n_words), np.int64),
            outputs=np.zeros((max_nodes, shape.n_outputs), OUTPUT),
        )
        self.finish = [Step(describe_new_nodes, self._nodes), *self.finish]

    def start_outputs(self, units: np.ndarray, root_cell: np.ndarray) -> None:
        """Follows `start_tree`."""
        self._nodes.form.units[:] = units
        self._nodes.cells[0] = root_cell
        self._nodes.n_described = 0

    def output_weights(self) -> np.ndarray:
        """The Newton steps of the finished tree, as (outputs, nodes).

        Only `exact` prunes, so its nodes are numbered as they grew.
        """
        return self._nodes.outputs["leaf_weight"][: self.tree.n_nodes].T

    def _candidate_steps(self, scoring: Scoring, rows: Rows | None) -> list[Step]:
        steps = [Step(describe_new_nodes, self._nodes)]
        for search in self._searches_by_kind(scoring).values():
            job = self._vector_search(search)
            steps.append(Step(search_vectors, job, len(search.block_starts) - 1, PER_PAIR))
        return [*steps, Step(settle_splits, job, 1, PER_PAIR)]

    def _vector_search(self, search: Search) -> VectorSearch:
        form, n_cuts = self._nodes.form, self._most_bins + 1
        return VectorSearch(
            search=search,
            nodes=self._nodes,
            max_cat_to_onehot=self.rules.max_cat_to_onehot,
            max_cat_threshold=self.rules.max_cat_threshold,
            n_threads=self._threads,
            codes=self._scratch(2 * n_cuts, np.int64),
            vectors=self._scratch(SCRATCH_VECTORS * form.n_outputs, np.float64),
            left_cells=self._scratch(form.n_words, np.int64),
            pooled_words=self._scratch(n_cuts, np.int64),
            scores=self._scratch(QUAD * n_cuts, np.float64),
            left_scales=self._scratch(n_cuts, np.float64),
            right_scales=self._scratch(n_cuts, np.float64),
        )

    def _scratch(self, size: int, dtype: type) -> np.ndarray:
        """At least so many elements for each thread."""
        return aligned_zeros(self._threads * (size + _PADDING), dtype)
