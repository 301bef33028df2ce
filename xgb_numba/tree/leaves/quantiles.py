"""Finds the exact weighted quantile of each leaf's residuals, wherever its rows lie.

Nothing is sorted, and no residual leaves its shard. A leaf starts with all its residuals as
candidates, and then repeats these steps until the candidates that remain are all equal:

    shards   report the range of their candidates                      2.0 ... 9.5
    shards   cut the whole range into buckets, and weigh each          | 3 | 0 | 4 | 1 |
    driver   chooses the bucket that holds the quantile                          ^
    shards   drop the candidates of the other buckets                  6.1 ... 7.3

Weights are whole numbers, so their sums are exact and the result does not depend on the shards.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xgb_numba.jit.buffers import Floats, Ints, Records
from xgb_numba.jit.decorators import helper, inline, kernel, task
from xgb_numba.jit.intrinsics import select
from xgb_numba.jit.maths import clamp, round_to_int
from xgb_numba.jit.structs import Const, Struct
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tree.messages import Messages
from xgb_numba.tree.rows.partition import Partition, combined_span, rows_of

N_BUCKETS = 64

# The columns of `ranges`. The highest is negated, so that shards' ranges merge by their minimum.
LOWEST, MINUS_HIGHEST, LOWEST_DROPPED_ABOVE, RANGE_COLUMNS = range(4)

CANDIDATE_SPAN = np.dtype([("start", np.int64), ("count", np.int64)])


class Ranges(NamedTuple):
    """A shard's answer. It is no bare array, since those may be summed on their way."""

    table: np.ndarray  # (leaves, RANGE_COLUMNS)


class Candidates(Struct):
    """A shard's side of the search."""

    partition: Partition
    messages: Messages
    row_residuals: Floats  # (outputs, rows)
    row_weights: Floats  # whole numbers; empty where all are 1
    residuals: Floats  # those of the candidates, leaf after leaf
    weights: Floats
    spans: Records  # CANDIDATE_SPAN: where each leaf's candidates are
    ranges: Floats  # (leaves, RANGE_COLUMNS): of this shard's candidates
    whole_ranges: Floats  # the same, of all shards' candidates
    bucket_weights: Floats  # (leaves, N_BUCKETS)
    chosen: Ints  # each leaf's bucket
    has_weights: Const[bool]
    output: int = 0


@helper
def _measure_range(job: Candidates, leaf: int) -> None:
    """Records the lowest and the highest of a leaf's candidates."""
    span = job.spans[leaf]
    residuals = job.residuals[span.start : span.start + span.count]
    lowest, highest = math.inf, -math.inf
    for position in range(len(residuals)):
        lowest, highest = min(lowest, residuals[position]), max(highest, residuals[position])
    job.ranges[leaf * RANGE_COLUMNS + LOWEST] = lowest
    job.ranges[leaf * RANGE_COLUMNS + MINUS_HIGHEST] = -highest


@task
def gather_candidates(job: Candidates, leaf: int, thread: int) -> None:
    """Copies the residuals of a leaf's rows together, except those of weight 0."""
    partition, node = job.partition, job.messages.leaf_nodes[leaf]
    start = combined_span(partition, node).start
    row_residuals = job.row_residuals[job.output * partition.n_rows :]
    residuals, weights, row_weights = job.residuals, job.weights, job.row_weights
    stop = start
    for segment in range(len(partition.spans) // partition.max_nodes):
        rows = rows_of(partition, segment, node)
        for position in range(len(rows)):
            residuals[stop] = row_residuals[rows[position]]
            if job.has_weights:
                weights[stop] = row_weights[rows[position]]
                stop += weights[stop] > 0
            else:
                stop += 1
    job.spans[leaf].start, job.spans[leaf].count = start, stop - start
    job.ranges[leaf * RANGE_COLUMNS + LOWEST_DROPPED_ABOVE] = math.inf
    _measure_range(job, leaf)


@inline
def _is_settled(whole_ranges: Floats, leaf: int) -> bool:
    """Whether the leaf's candidates are all equal. Other leaves may still need more passes."""
    own = whole_ranges[leaf * RANGE_COLUMNS :]
    return own[LOWEST] >= -own[MINUS_HIGHEST]


@inline
def _bucket_scale(job: Candidates, leaf: int) -> tuple[float, float]:
    """Where a leaf's buckets start, and how many there are to a unit of residual."""
    lowest = job.whole_ranges[leaf * RANGE_COLUMNS + LOWEST]
    highest = -job.whole_ranges[leaf * RANGE_COLUMNS + MINUS_HIGHEST]
    return lowest, (N_BUCKETS - 1) / (highest - lowest)


@inline
def _bucket_of(residual: float, lowest: float, scale: float) -> int:
    """An infinite scale still parts the lowest from the rest, as `clamp` takes NaN for 0."""
    return round_to_int(clamp((residual - lowest) * scale, 0.0, N_BUCKETS - 1.0))


@task
def weigh_buckets(job: Candidates, leaf: int, thread: int) -> None:
    """Sums the weight of a leaf's candidates in each bucket."""
    if _is_settled(job.whole_ranges, leaf):
        return
    span, buckets = job.spans[leaf], job.bucket_weights[leaf * N_BUCKETS :]
    residuals, weights = job.residuals, job.weights
    lowest, scale = _bucket_scale(job, leaf)
    for bucket in range(N_BUCKETS):
        buckets[bucket] = 0.0
    for position in range(span.start, span.start + span.count):
        weight = weights[position] if job.has_weights else 1.0
        buckets[_bucket_of(residuals[position], lowest, scale)] += weight


@task
def keep_chosen_bucket(job: Candidates, leaf: int, thread: int) -> None:
    """Drops the candidates outside a leaf's chosen bucket, and measures those that remain."""
    if _is_settled(job.whole_ranges, leaf):
        return
    span, chosen = job.spans[leaf], job.chosen[leaf]
    residuals, weights = job.residuals, job.weights
    lowest, scale = _bucket_scale(job, leaf)
    lowest_above = job.ranges[leaf * RANGE_COLUMNS + LOWEST_DROPPED_ABOVE]
    stop = span.start
    for position in range(span.start, span.start + span.count):
        residual = residuals[position]
        bucket = _bucket_of(residual, lowest, scale)
        lowest_above = min(lowest_above, select(bucket > chosen, residual, math.inf))
        if bucket == chosen:
            residuals[stop] = residual
            if job.has_weights:
                weights[stop] = weights[position]
            stop += 1
    span.count = stop - span.start
    job.ranges[leaf * RANGE_COLUMNS + LOWEST_DROPPED_ABOVE] = lowest_above
    _measure_range(job, leaf)


class Choices(Struct):
    """The driver's side of the search."""

    whole_ranges: Floats
    bucket_weights: Floats
    chosen: Ints
    wanted: Floats  # the weight of candidates at or below each leaf's quantile; NaN at first
    is_filled: Ints  # whether the chosen bucket holds exactly the weight still wanted
    level: float


@task
def choose_bucket(job: Choices, leaf: int, thread: int) -> None:
    """Finds the bucket that holds the quantile, and takes those below it off `wanted`."""
    if _is_settled(job.whole_ranges, leaf):
        return
    buckets, bucket, wanted = job.bucket_weights[leaf * N_BUCKETS :], 0, job.wanted[leaf]
    if wanted != wanted:
        total = 0.0
        for each in range(N_BUCKETS):
            total += buckets[each]
        wanted = job.level * total
    while bucket < N_BUCKETS - 1 and buckets[bucket] < wanted:
        wanted -= buckets[bucket]
        bucket += 1
    job.wanted[leaf], job.chosen[leaf] = wanted, bucket
    job.is_filled[leaf] = buckets[bucket] == wanted


class LoneSearch(Struct):
    """Both sides, sharing their arrays, for a shard that holds all the rows."""

    candidates: Candidates
    choices: Choices


_weigh, _choose, _keep = weigh_buckets.function, choose_bucket.function, keep_chosen_bucket.function


@task
def search_alone(job: LoneSearch, leaf: int, thread: int) -> None:
    """Takes every step for one leaf, while its candidates are still in the processor's cache."""
    candidates = job.candidates
    while True:
        for cell in range(leaf * RANGE_COLUMNS, (leaf + 1) * RANGE_COLUMNS):
            candidates.whole_ranges[cell] = candidates.ranges[cell]
        if _is_settled(candidates.whole_ranges, leaf):
            return
        _weigh(candidates, leaf, thread)
        _choose(job.choices, leaf, thread)
        _keep(candidates, leaf, thread)


@kernel
def read_quantiles(whole_ranges: Floats, is_filled: Ints, quantiles: Floats) -> None:
    """The result of a finished search."""
    for leaf in range(len(quantiles)):
        own = whole_ranges[leaf * RANGE_COLUMNS :]
        found, above = own[LOWEST], own[LOWEST_DROPPED_ABOVE]
        if found == math.inf:  # A refreshed leaf may have no rows.
            found = 0.0
        elif is_filled[leaf] and above < math.inf:
            found = found / 2 + above / 2  # This is as with the median of an even count.
        quantiles[leaf] = found


def search_together(
    ranges: np.ndarray,
    level: float,
    weigh: Callable[[np.ndarray], np.ndarray],
    keep: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Each leaf's quantile. `weigh` and `keep` take those steps on all shards, and merge them."""
    n_leaves, pool = len(ranges), ThreadPool(1)
    choices = Choices(
        whole_ranges=ranges,
        bucket_weights=np.empty(0),
        chosen=np.zeros(n_leaves, np.int64),
        wanted=np.full(n_leaves, np.nan),
        is_filled=np.zeros(n_leaves, np.int64),
        level=level,
    )
    while (choices.whole_ranges[:, LOWEST] < -choices.whole_ranges[:, MINUS_HIGHEST]).any():
        choices.bucket_weights = weigh(choices.whole_ranges)
        pool.run(choose_bucket, choices, n_leaves)
        choices.whole_ranges = keep(choices.chosen.copy())
    quantiles = np.empty(n_leaves)
    read_quantiles(choices.whole_ranges, choices.is_filled, quantiles)
    return quantiles
