"""Grows one tree from the gradients of binned rows: first its structure, then its leaves.

- `grower/` knows the tree, and decides which nodes split.
- `splits/` finds the best split of a node.
- `rows/` knows one shard's rows. It applies splits and builds histograms.
- `leaves/` gives the finished structure its values.
- `vector/` adds what it takes for one structure to serve several outputs.
- `series` runs these for round after round in one call, where the table is small.

The grower and the rows talk only through `messages`, so the same code serves one machine and many.
The other modules here are what these folders share. Start with `fixed_point`, `histogram_layout`
and `growing_tree`, which have drawings of the data.

Other folders import these names from here, and know nothing else of how a tree is grown.
"""

from xgb_numba.tree.approx import (
    CoarseBinChooser,
    Recoder,
    coarse_bins,
    coarse_layout,
    fine_bin_count,
)
from xgb_numba.tree.buffer_sizes import BufferSizes, choose_buffer_sizes
from xgb_numba.tree.fixed_point import (
    MAX_COUNTED_ROWS,
    N_TOTALS,
    Totals,
    Units,
    can_search,
    choose_units,
)
from xgb_numba.tree.grower.grower import Grower
from xgb_numba.tree.leaves.corrected import Correction, correction_task
from xgb_numba.tree.leaves.finished_tree import FinishedTree, write_leaf_values
from xgb_numba.tree.leaves.given_structure import GivenStructure
from xgb_numba.tree.leaves.huber import huber_weights
from xgb_numba.tree.leaves.quantiles import Ranges, search_together
from xgb_numba.tree.leaves.replaced import SUBTREE, replace_leaf_weights
from xgb_numba.tree.leaves.residuals import LeafResiduals
from xgb_numba.tree.remote import BuildRequest, LeafRequest, RemoteGrower, RemoteRows
from xgb_numba.tree.rows.rows import Rows, RowValues
from xgb_numba.tree.rows.sampling import HESSIAN_SHARE
from xgb_numba.tree.rules import UNLIMITED, TreeRules
from xgb_numba.tree.series import Gradients, TreeSeries, longest_series
from xgb_numba.tree.steps import Step, Steps, step_runner
from xgb_numba.tree.vector.cells import CellShape, pooled_totals
from xgb_numba.tree.vector.grower import VectorGrower
from xgb_numba.tree.vector.rows import VectorRows

__all__ = [
    "HESSIAN_SHARE",
    "MAX_COUNTED_ROWS",
    "N_TOTALS",
    "SUBTREE",
    "UNLIMITED",
    "BufferSizes",
    "BuildRequest",
    "CellShape",
    "CoarseBinChooser",
    "Correction",
    "FinishedTree",
    "GivenStructure",
    "Gradients",
    "Grower",
    "LeafRequest",
    "LeafResiduals",
    "Ranges",
    "Recoder",
    "RemoteGrower",
    "RemoteRows",
    "RowValues",
    "Rows",
    "Step",
    "Steps",
    "Totals",
    "TreeRules",
    "TreeSeries",
    "Units",
    "VectorGrower",
    "VectorRows",
    "can_search",
    "choose_buffer_sizes",
    "choose_units",
    "coarse_bins",
    "coarse_layout",
    "correction_task",
    "fine_bin_count",
    "huber_weights",
    "longest_series",
    "pooled_totals",
    "replace_leaf_weights",
    "search_together",
    "step_runner",
    "write_leaf_values",
]
