"""Starts a tree on a shard: samples its rows, and turns their gradients into integers."""

import math

from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.intrinsics import atomic_add, select
from xgb_numba.jit.maths import round_to_int, uniform
from xgb_numba.jit.sieve import sieve
from xgb_numba.jit.structs import Const, Struct
from xgb_numba.tree.messages import FIRST, SECOND, SQUARES, TALLY_WORDS, WEIGHT, Messages
from xgb_numba.tree.partition import RUNS_PER_SLICE, Partition, rows_of, span_of
from xgb_numba.tree.sums import Encoding, encode

HESSIAN_SHARE = 0.1  # of a row's importance in gradient-based sampling, as in XGBoost


class Sampler(Struct):
    gradients: Floats  # (outputs, rows), before weights
    hessians: Floats  # likewise; empty where all are 1
    weights: Floats  # empty where all are 1
    # A row's draw depends on its number in the whole table: its place here plus its slice's shift.
    row_shifts: Ints
    words: Ints  # (rows, lanes)
    partition: Partition
    messages: Messages
    encoding: Encoding
    lanes: Const[int]
    has_hessians: Const[bool]
    has_weights: Const[bool]
    by_gradient: Const[bool]
    samples: Const[bool]
    output: int = 0
    seed: int = 0
    # The chance to keep a row. If `by_gradient`: that chance for each unit of its importance.
    rate: float = 1.0


@inline
def _derivatives(sampler: Sampler, start: int) -> tuple[Floats, Floats, Floats]:
    offset = sampler.output * len(sampler.partition.order) + start
    return sampler.gradients[offset:], sampler.hessians[offset:], sampler.weights[start:]


@inline
def _importance(gradient: float, hessian: float, weight: float) -> float:
    return weight * math.sqrt(gradient * gradient + HESSIAN_SHARE * hessian * hessian)


@inline
def _weigh(
    sampler: Sampler, rate: float, gradient: float, hessians: Floats, weights: Floats, row: int
) -> tuple[float, float, float]:
    """A row's hessian, its weight if it is kept, and its chance to be."""
    hessian = hessians[row] if sampler.has_hessians else 1.0
    weight = weights[row] if sampler.has_weights else 1.0
    if not sampler.by_gradient:
        return hessian, weight, rate
    chance = _importance(gradient, hessian, weight) * rate
    return hessian, select((chance < 1) & (chance > 0), weight / chance, weight), chance


@helper
def _encode_rows(sampler: Sampler, start: int, stop: int, shift: int) -> tuple[int, int]:
    gradients, hessians, weights = _derivatives(sampler, start)
    lanes, count_bits = sampler.lanes, sampler.encoding.count_bits
    per_gradient = 1 / sampler.encoding.gradient_unit
    per_hessian = 1 / sampler.encoding.hessian_unit
    words, dropped = sampler.words[start * lanes :], sampler.partition.sides[start:]
    rate, seed, count = sampler.rate, sampler.seed, sampler.encoding.count_mask & 1
    first_sum, second_sum = 0, 0
    for row in range(stop - start):
        hessian, weight, chance = _weigh(sampler, rate, gradients[row], hessians, weights, row)
        first, second = encode(
            gradients[row] * weight * per_gradient,
            hessian * weight * per_hessian,
            lanes,
            count_bits,
            count,
        )
        if sampler.samples:
            kept = (weight > 0) & (uniform(seed, start + shift + row) < chance)
            first, second = select(kept, first, 0), select(kept, second, 0)
            dropped[row] = not kept
        words[row * lanes], words[row * lanes + lanes - 1] = first, second
        first_sum, second_sum = first_sum + first, second_sum + second
    return first_sum, second_sum


@task
def start_root(sampler: Sampler, slice_index: int, thread: int) -> None:
    partition = sampler.partition
    start, stop = partition.slice_starts[slice_index], partition.slice_starts[slice_index + 1]
    first, second = _encode_rows(sampler, start, stop, sampler.row_shifts[slice_index])
    atomic_add(sampler.messages.tallies, FIRST, first)
    atomic_add(sampler.messages.tallies, SECOND, second)
    rows = partition.order[start:stop]
    for position in range(len(rows)):
        rows[position] = start + position
    n_kept = len(rows)
    if sampler.samples:
        spill = partition.spill[thread * partition.slice_rows :]
        n_kept = sieve(rows, rows, partition.sides, 1, 1, spill)
    kept = span_of(partition, slice_index * RUNS_PER_SLICE, 0)
    others = span_of(partition, slice_index * RUNS_PER_SLICE + 1, 0)
    kept.start, kept.stop, others.start, others.stop = start, start + n_kept, start + n_kept, stop


@task
def tally_moments(sampler: Sampler, slice_index: int, thread: int) -> None:
    """Σ w g² and Σ w of each node to build, from which categorical splits judge its noise."""
    messages, rate = sampler.messages, sampler.rate
    gradients, hessians, weights = _derivatives(sampler, 0)
    per_square, per_weight = 1 / sampler.encoding.squares_unit, 1 / sampler.encoding.weight_unit
    for build in range(messages.n_builds):
        rows = rows_of(sampler.partition, slice_index * RUNS_PER_SLICE, messages.builds[build].node)
        squares, total = 0, 0
        for position in range(len(rows)):
            gradient = gradients[rows[position]]
            _, weight, _ = _weigh(sampler, rate, gradient, hessians, weights, rows[position])
            squares += round_to_int(weight * gradient * gradient * per_square)
            total += round_to_int(weight * per_weight)
        atomic_add(messages.tallies, build * TALLY_WORDS + SQUARES, squares)
        atomic_add(messages.tallies, build * TALLY_WORDS + WEIGHT, total)


class Importances(Struct):
    sampler: Sampler
    sums: Floats  # (slices, 2)


@task
def sum_chances(job: Importances, slice_index: int, thread: int) -> None:
    """Counts the rows sure to be kept at the sampler's rate, and sums the others' importance."""
    sampler, rate = job.sampler, job.sampler.rate
    start = sampler.partition.slice_starts[slice_index]
    stop = sampler.partition.slice_starts[slice_index + 1]
    gradients, hessians, weights = _derivatives(sampler, start)
    # In integers, like every sum that shapes the model. A chance is at most 1.
    n_sure, chances = 0, 0
    for row in range(stop - start):
        _, _, chance = _weigh(sampler, rate, gradients[row], hessians, weights, row)
        n_sure += chance >= 1
        chances += round_to_int(select(chance < 1, chance, 0.0) * 2.0**20)
    job.sums[2 * slice_index], job.sums[2 * slice_index + 1] = n_sure, chances * 2.0**-20
