"""The primitives under the kernels, each against NumPy. CI runs these in every mode."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xgb_numba.jit import maths
from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import kernel, task
from xgb_numba.jit.intrinsics import atomic_add
from xgb_numba.jit.keys import key_of, ordered_bits
from xgb_numba.jit.lanes import gather, store
from xgb_numba.jit.partition import stable_partition
from xgb_numba.jit.structs import Const, Struct
from xgb_numba.jit.threads import ThreadPool

quick = settings(derandomize=True, deadline=None, max_examples=60)


@kernel
def _elementwise(x, exps, logs, keys):
    for i in range(len(x)):
        exps[i], logs[i], keys[i] = maths.exp(x[i]), maths.log(abs(x[i])), ordered_bits(x[i])


@kernel
def _sort(keys, spare):
    maths.sort(keys, spare)


@kernel
def _uniforms(seed, out):
    for i in range(len(out)):
        out[i] = maths.uniform(seed, i)


@kernel
def _partition(rows, codes, first, last, spill):
    return stable_partition(rows, rows, codes, first, last, spill)


def test_exp_log_and_ordered_bits():
    x = np.sort(np.r_[np.linspace(-690, 690, 4000), np.logspace(-300, 2, 500), 1.0])
    exps, logs, keys = np.empty_like(x), np.empty_like(x), np.empty(len(x), np.int64)
    _elementwise(x, exps, logs, keys)
    np.testing.assert_allclose(exps, np.exp(x), rtol=1e-12)
    np.testing.assert_allclose(logs, np.log(np.abs(x)), rtol=1e-12, atol=1e-13)
    assert (keys[1:] >= keys[:-1]).all()


@quick
@given(st.lists(st.integers(-(2**63), 2**63 - 1), max_size=70))
def test_sort(values):
    keys = np.array(values, np.int64)
    _sort(keys, np.empty_like(keys))
    assert keys.tolist() == sorted(values)


@quick
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=30))
def test_exact_sum(values):
    assert maths.exact_sum(np.array(values)) == sum(map(Fraction, values))


def test_uniform_draws_are_even_and_differ_by_seed():
    first, second = np.empty((2, 50_000))
    _uniforms(1, first)
    _uniforms(2, second)
    np.testing.assert_allclose(np.histogram(first, 10, (0, 1))[0], 5000, rtol=0.05)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.02
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.02


@quick
@given(st.integers(0, 300), st.integers(0, 255), st.integers(0, 255))
def test_stable_partition(count, one, other):
    rng = np.random.default_rng(count)
    codes, (first, last) = rng.integers(256, size=400).astype(np.uint8), sorted((one, other))
    rows = rng.permutation(400)[:count].astype(np.uint32)
    right = (first <= codes[rows]) & (codes[rows] <= last)
    expected = np.r_[rows[~right], rows[right]]
    assert _partition(rows, codes, first, last, np.empty_like(rows)) == (~right).sum()
    np.testing.assert_array_equal(rows, expected)


class Tally(Struct):
    counts: Ints
    step: Const[int]
    last_size: int = 0


@task
def _count(job, index, thread):
    atomic_add(job.counts, index, job.step)
    job.last_size = len(job.counts)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_pool_runs_each_task_once(size):
    job = Tally(counts=np.zeros(40, np.int64), step=3)
    with ThreadPool(size) as pool:
        for count in list(range(41)) * 20:
            pool.run(_count, job, count)
    np.testing.assert_array_equal(job.counts, 3 * 20 * np.arange(40, 0, -1))
    assert job.last_size == 40


def test_structs_and_kernels_refuse_arrays_that_they_would_misread():
    job = Tally(counts=np.zeros(4, np.int64), step=1)
    with pytest.raises(TypeError, match="cannot change its type"):
        job.counts = np.zeros(4, np.int32)
    with pytest.raises(TypeError, match="contiguous"):
        _sort(np.zeros(8, np.int64)[::2], np.zeros(4, np.int64))
    in_fortran_order = np.zeros((2, 3), np.int64, order="F")
    with pytest.raises(TypeError, match="Fortran"):
        _sort(in_fortran_order, np.zeros(6, np.int64))
    with pytest.raises(TypeError, match="Fortran"):
        Tally(counts=in_fortran_order, step=1)


@kernel
def _extremes(first, second, out):
    for i in range(len(first)):
        out[2 * i], out[2 * i + 1] = min(first[i], second[i]), max(first[i], second[i])


@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.float64])
def test_min_and_max_are_pythons(dtype):
    values = [-3, 0, 2] if dtype is np.int32 else [-np.inf, -1.5, 0.0, 2.0, np.nan]
    first, second = np.array(list(itertools.product(values, repeat=2))).T.copy()
    out = np.empty((len(first), 2))
    _extremes(first.astype(dtype), second, out)
    expected = [(min(pair), max(pair)) for pair in zip(first, second, strict=True)]
    np.testing.assert_array_equal(out, expected)


@kernel
def _keys(values, one_by_one, in_lanes):
    for i in range(len(values)):
        one_by_one[i] = key_of(values[i])
    store(in_lanes, 0, key_of(gather(values, 1, len(values) - 1)))


@quick
@given(st.lists(st.floats(width=32), min_size=1, max_size=8), st.sampled_from([4, 8]))
def test_keys_sort_as_their_floats(floats, size):
    values = np.array(floats, f"f{size}")
    keys, in_lanes = np.empty(len(values), f"u{size}"), np.empty(8, f"u{size}")
    _keys(values, keys, in_lanes)
    ranks = [np.unique(each, return_inverse=True)[1].tolist() for each in (keys, values)]
    assert ranks[0] == ranks[1]
    assert (keys[np.isnan(values)] == np.iinfo(keys.dtype).max).all()
    np.testing.assert_array_equal(in_lanes, keys.take(range(8), mode="clip"))


@given(st.integers(-1000, 1000), st.integers(1, 50))
@quick
def test_ceil_div(dividend, divisor):
    assert maths.ceil_div(dividend, divisor) == math.ceil(dividend / divisor)
