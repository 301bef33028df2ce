"""Grows one tree from the gradients of binned rows: first its structure, then its leaves.

Other folders import these names from here, and know nothing else of how a tree is grown.
"""

from xgb_numba.tree.grower import Grower
from xgb_numba.tree.leaves.corrected import Correction, correction_task
from xgb_numba.tree.leaves.finished_tree import FinishedTree, write_leaf_values
from xgb_numba.tree.leaves.huber import PULL_AT_MEDIAN, PULL_AT_ZERO, SHARE_AT_MEDIAN
from xgb_numba.tree.leaves.quantiles import (
    LOWEST,
    LOWEST_DROPPED_ABOVE,
    MINUS_HIGHEST,
    Ranges,
    choose_buckets,
)
from xgb_numba.tree.leaves.replaced import SUBTREE, replace_leaf_weights
from xgb_numba.tree.leaves.residuals import LeafResiduals
from xgb_numba.tree.messages import Step, Steps, step_runner
from xgb_numba.tree.regroup import Recoder, Regrouper, coarse_bins, coarse_layout, fine_bin_count
from xgb_numba.tree.remote import BuildRequest, LeafRequest, RemoteGrower, RemoteRows
from xgb_numba.tree.rows import Rows, RowValues
from xgb_numba.tree.rules import UNLIMITED, BufferSizes, TreeRules, choose_buffer_sizes
from xgb_numba.tree.sampling import HESSIAN_SHARE
from xgb_numba.tree.sums import MAX_COUNTED_ROWS, N_TOTALS, Totals, Units, choose_units

__all__ = [
    "HESSIAN_SHARE",
    "LOWEST",
    "LOWEST_DROPPED_ABOVE",
    "MAX_COUNTED_ROWS",
    "MINUS_HIGHEST",
    "N_TOTALS",
    "PULL_AT_MEDIAN",
    "PULL_AT_ZERO",
    "SHARE_AT_MEDIAN",
    "SUBTREE",
    "UNLIMITED",
    "BufferSizes",
    "BuildRequest",
    "Correction",
    "FinishedTree",
    "Grower",
    "LeafRequest",
    "LeafResiduals",
    "Ranges",
    "Recoder",
    "Regrouper",
    "RemoteGrower",
    "RemoteRows",
    "RowValues",
    "Rows",
    "Step",
    "Steps",
    "Totals",
    "TreeRules",
    "Units",
    "choose_buckets",
    "choose_buffer_sizes",
    "choose_units",
    "coarse_bins",
    "coarse_layout",
    "correction_task",
    "fine_bin_count",
    "replace_leaf_weights",
    "step_runner",
    "write_leaf_values",
]
