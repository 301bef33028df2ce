"""A shard's residuals by leaf, for the leaf rules that look at rows."""

import numpy as np

from xgb_numba.tree.leaves import quantiles
from xgb_numba.tree.leaves.huber import PULL_COLUMNS, Pulls, sum_pulls
from xgb_numba.tree.leaves.quantiles import N_BUCKETS, RANGE_COLUMNS, Candidates, Ranges
from xgb_numba.tree.rows.rows import Rows


class LeafResiduals:
    """Each method answers for every leaf of the latest tree, with arrays that the next reuses."""

    def __init__(self, rows: Rows, residuals: np.ndarray, weights: np.ndarray | None) -> None:
        """`residuals` is (outputs, rows). `weights` are whole numbers."""
        self.pool, self.messages = rows.pool, rows.messages
        n_rows, max_leaves = residuals.shape[1], len(rows.messages.leaf_nodes)
        self.candidates = Candidates(
            partition=rows.partition,
            messages=rows.messages,
            row_residuals=residuals,
            row_weights=np.empty(0) if weights is None else weights,
            residuals=np.empty(n_rows),
            weights=np.empty(0 if weights is None else n_rows),
            spans=np.empty(max_leaves, quantiles.CANDIDATE_SPAN),
            ranges=np.empty((max_leaves, RANGE_COLUMNS)),
            whole_ranges=np.empty((max_leaves, RANGE_COLUMNS)),
            bucket_weights=np.zeros((max_leaves, N_BUCKETS)),
            chosen=np.empty(max_leaves, np.int64),
            has_weights=weights is not None,
        )

    def gather(self, output: int) -> Ranges:
        job, n_leaves = self.candidates, self.messages.n_leaves
        job.output = output
        self.pool.run(quantiles.gather_candidates, job, n_leaves)
        return Ranges(job.ranges[:n_leaves])

    def weigh_buckets(self, whole_ranges: np.ndarray) -> np.ndarray:
        job, n_leaves = self.candidates, len(whole_ranges)
        job.whole_ranges[:n_leaves] = whole_ranges
        self.pool.run(quantiles.weigh_buckets, job, n_leaves)
        return job.bucket_weights[:n_leaves]

    def keep_buckets(self, chosen: np.ndarray) -> Ranges:
        job, n_leaves = self.candidates, len(chosen)
        job.chosen[:n_leaves] = chosen
        self.pool.run(quantiles.keep_chosen_bucket, job, n_leaves)
        return Ranges(job.ranges[:n_leaves])

    def sum_pulls(
        self, medians: np.ndarray, pull_units: np.ndarray, slope: float, row_weight: float
    ) -> np.ndarray:
        self.gather(self.candidates.output)  # The search for the medians dropped most rows.
        job = Pulls(
            candidates=self.candidates,
            medians=medians,
            pull_units=pull_units,
            sums=np.empty((len(medians), PULL_COLUMNS), np.int64),
            slope=slope,
            row_weight=row_weight,
        )
        self.pool.run(sum_pulls, job, len(medians))
        return job.sums
