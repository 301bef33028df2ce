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
        choices = quantiles.Choices(
            whole_ranges=self.candidates.whole_ranges,
            bucket_weights=self.candidates.bucket_weights,
            chosen=self.candidates.chosen,
            wanted=np.empty(max_leaves),
            is_filled=np.empty(max_leaves, np.int64),
            level=0.5,
        )
        self._search = quantiles.LoneSearch(candidates=self.candidates, choices=choices)
        self._pulls = Pulls(
            candidates=self.candidates,
            medians=np.empty(max_leaves),
            sums=np.empty((max_leaves, PULL_COLUMNS), np.int64),
        )

    def gather(self, output: int) -> Ranges:
        job, n_leaves = self.candidates, self.messages.n_leaves
        job.output = output
        self.pool.run(quantiles.gather_candidates, job, n_leaves)
        return Ranges(job.ranges[:n_leaves].copy())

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

    def search_alone(self, level: float) -> np.ndarray:
        """The quantiles of the gathered residuals, when no other shard has any."""
        choices, found = self._search.choices, np.empty(self.messages.n_leaves)
        choices.level = level
        choices.wanted[: len(found)], choices.is_filled[: len(found)] = np.nan, False
        self.pool.run(quantiles.search_alone, self._search, len(found))
        quantiles.read_quantiles(choices.whole_ranges, choices.is_filled, found)
        return found

    def sum_pulls(
        self, whole_ranges: np.ndarray, medians: np.ndarray, slope: float, row_weight: float
    ) -> np.ndarray:
        job, n_leaves = self._pulls, len(medians)
        self.gather(self.candidates.output)  # The search for the medians dropped most rows.
        job.candidates.whole_ranges[:n_leaves], job.medians[:n_leaves] = whole_ranges, medians
        job.slope, job.row_weight = slope, row_weight
        self.pool.run(sum_pulls, job, n_leaves)
        return job.sums[:n_leaves]
