"""Starts a tree on a shard: samples its rows, and turns their gradients into integers."""

import math
from typing import NamedTuple

from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.jit.intrinsics import atomic_add, select
from xgb_numba.jit.maths import round_to_int, uniform
from xgb_numba.jit.partition import stable_partition
from xgb_numba.jit.structs import Const, Struct
from xgb_numba.tree.fixed_point import NO_SUMS, Encoding, Sums, encode, plus, write_sums
from xgb_numba.tree.messages import (
    G_WORD,
    H_WORD,
    N_TALLIES,
    ROW_WEIGHTS,
    SQUARED_GRADIENTS,
    Messages,
)
from xgb_numba.tree.rows.partition import SEGMENTS_PER_SLICE, Partition, sampled_rows, span_of

HESSIAN_SHARE = 0.1  # of a row's importance in gradient-based sampling, as in XGBoost
_CHANCE_UNIT = 2.0**-20  # Chances are added as integers, like every sum that shapes the model.


class Sampler(Struct):
    gradients: Floats  # (outputs, rows), before weights
    hessians: Floats  # likewise; empty where all are 1
    weights: Floats  # empty where all are 1
    # A row's draw depends on its id in the whole table: its id here plus its slice's offset.
    row_offsets: Ints
    encoding: Encoding
    output: int = 0
    seed: Ints  # One number. It is an array so that a series of trees can set it.
    # The chance to keep a row. If `by_gradient`, it is the chance for each unit of importance.
    rate: float = 1.0

    row_sums: Ints  # the `Sums` of each row, which are zero if it is not sampled
    partition: Partition
    messages: Messages

    n_words: Const[int]
    has_hessians: Const[bool]
    has_weights: Const[bool]
    by_gradient: Const[bool]
    drops_rows: Const[bool]  # whether any row may be left out, by chance or for having no weight


class _Arrays(NamedTuple):
    """The values of one output, from some row on."""

    gradients: Floats
    hessians: Floats
    weights: Floats


class _Row(NamedTuple):
    gradient: float
    hessian: float
    weight: float  # what it weighs if it is kept
    chance: float  # to be kept; above 1 means surely


@inline
def arrays_from(sampler: Sampler, first_row: int) -> _Arrays:
    """Finds the arrays before a loop, whose stores would otherwise have them looked up anew."""
    start = sampler.output * sampler.partition.n_rows + first_row
    return _Arrays(sampler.gradients[start:], sampler.hessians[start:], sampler.weights[first_row:])


@inline
def read_row(sampler: Sampler, arrays: _Arrays, rate: float, row: int) -> _Row:
    """A row's values, as sampling sees them."""
    gradient = arrays.gradients[row]
    hessian = arrays.hessians[row] if sampler.has_hessians else 1.0
    weight = arrays.weights[row] if sampler.has_weights else 1.0
    if not sampler.by_gradient:
        return _Row(gradient, hessian, weight, rate)
    importance = weight * math.sqrt(gradient * gradient + HESSIAN_SHARE * hessian * hessian)
    chance = importance * rate
    # A row that might have been dropped also stands for those like it that were.
    weight = select((chance < 1) & (chance > 0), weight / chance, weight)
    return _Row(gradient, hessian, weight, chance)


@helper
def _encode_rows(sampler: Sampler, start: int, stop: int, row_offset: int) -> Sums:
    """Writes the sums of some rows, and marks those dropped as going right. Returns their total."""
    arrays = arrays_from(sampler, start)
    n_words, encoding = sampler.n_words, sampler.encoding
    rate, seed = sampler.rate, sampler.seed[0]
    per_gradient, per_hessian = 1 / encoding.gradient_unit, 1 / encoding.hessian_unit
    count_bits = encoding.count_bits
    count = 1 if encoding.count_mask else 0
    row_sums, is_dropped = sampler.row_sums[start * n_words :], sampler.partition.goes_right[start:]
    total = NO_SUMS
    for position in range(stop - start):
        row = read_row(sampler, arrays, rate, position)
        gradient = row.gradient * row.weight * per_gradient
        hessian = row.hessian * row.weight * per_hessian
        sums = encode(gradient, hessian, n_words, count_bits, count)
        if sampler.drops_rows:
            is_kept = (row.weight > 0) & (uniform(seed, row_offset + start + position) < row.chance)
            sums = Sums(select(is_kept, sums.g_word, 0), select(is_kept, sums.h_word, 0))
            is_dropped[position] = not is_kept
        write_sums(row_sums, position, n_words, sums)
        total = plus(total, sums)
    return total


@task
def start_root(sampler: Sampler, slice_index: int, thread: int) -> None:
    """Encodes a slice's rows, adds them to the root's tallies, and puts them all in the root."""
    partition = sampler.partition
    start, stop = partition.slice_starts[slice_index], partition.slice_starts[slice_index + 1]
    total = _encode_rows(sampler, start, stop, sampler.row_offsets[slice_index])
    atomic_add(sampler.messages.tallies, G_WORD, total.g_word)
    atomic_add(sampler.messages.tallies, H_WORD, total.h_word)

    rows = partition.row_ids[start:stop]
    for position in range(len(rows)):
        rows[position] = start + position
    n_sampled = len(rows)
    if sampler.drops_rows:
        spill = partition.spill[thread * partition.max_slice_rows :]
        n_sampled = stable_partition(rows, rows, partition.goes_right, 1, 1, spill)
    sampled = span_of(partition, slice_index * SEGMENTS_PER_SLICE, 0)
    others = span_of(partition, slice_index * SEGMENTS_PER_SLICE + 1, 0)
    sampled.start = start
    sampled.stop = start + n_sampled
    others.start = sampled.stop
    others.stop = stop


@task
def tally_squares(sampler: Sampler, slice_index: int, thread: int) -> None:
    """Tallies Σ w g² and Σ w of each node to build. Categorical splits judge its noise by them."""
    messages, rate = sampler.messages, sampler.rate
    arrays = arrays_from(sampler, 0)
    per_square, per_weight = 1 / sampler.encoding.squares_unit, 1 / sampler.encoding.weight_unit
    for build in range(messages.n_builds):
        rows = sampled_rows(sampler.partition, slice_index, messages.builds[build].node)
        squares, weights = 0, 0
        for position in range(len(rows)):
            row = read_row(sampler, arrays, rate, rows[position])
            squares += round_to_int(row.weight * row.gradient * row.gradient * per_square)
            weights += round_to_int(row.weight * per_weight)
        atomic_add(messages.tallies, build * N_TALLIES + SQUARED_GRADIENTS, squares)
        atomic_add(messages.tallies, build * N_TALLIES + ROW_WEIGHTS, weights)


class Chances(Struct):
    sampler: Sampler
    sums: Floats  # (slices, 2)


@task
def sum_chances(job: Chances, slice_index: int, thread: int) -> None:
    """Counts the rows of a slice that are sure to be kept, and sums the chances of the others."""
    sampler, rate = job.sampler, job.sampler.rate
    start = sampler.partition.slice_starts[slice_index]
    stop = sampler.partition.slice_starts[slice_index + 1]
    arrays = arrays_from(sampler, start)
    n_sure, chances = 0, 0
    for position in range(stop - start):
        chance = read_row(sampler, arrays, rate, position).chance
        n_sure += chance >= 1
        chances += round_to_int(select(chance < 1, chance, 0.0) / _CHANCE_UNIT)
    job.sums[2 * slice_index] = n_sure
    job.sums[2 * slice_index + 1] = chances * _CHANCE_UNIT
