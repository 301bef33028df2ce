"""The quantile sketch, the cuts made from it, and binning."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xgb_numba.binning.choose import sketch_bins
from xgb_numba.binning.cuts import bin_ranges
from xgb_numba.binning.locate import locate
from xgb_numba.binning.sketch import Request, merge, summarise
from xgb_numba.binning.thresholds import HALF_FLOAT32_STEP
from xgb_numba.tables.schema import Schema

quick = settings(derandomize=True, deadline=None, max_examples=80)
values = st.floats() | st.integers(-3, 3).map(float)


@quick
@given(st.lists(values, max_size=40), st.sets(st.floats(allow_nan=False), max_size=40))
def test_locate_is_searchsorted(column, edges):
    column, edges = np.array([*column, *edges]), np.sort(list(edges))
    expected = np.where(np.isnan(column), -7, edges.searchsorted(column, "right"))
    np.testing.assert_array_equal(locate(column, edges, -7, np.empty(len(column), int)), expected)


@quick
@given(
    st.lists(st.tuples(values, st.integers(0, 3)), min_size=1, max_size=60),
    st.integers(2, 40),
    st.data(),
)
def test_a_summary_depends_only_on_values_and_weights(pairs, max_buckets, data):
    column, weights = np.array(pairs).T.copy()
    request, cut = Request(0, max_buckets), data.draw(st.integers(0, len(pairs)))
    whole = summarise(column.copy(), weights, request)
    repeated = summarise(column.repeat(weights.astype(int))[::-1].copy(), None, request)
    halves = [
        summarise(column[rows].copy(), weights[rows], request)
        for rows in (slice(cut), slice(cut, None))
    ]
    for other in (repeated, merge(halves, max_buckets)):
        for name in ("lows", "highs", "weights", "has_missing"):
            np.testing.assert_array_equal(getattr(other, name), getattr(whole, name))
    assert len(whole.lows) <= max_buckets
    for low, high, weight in zip(*whole[:3], strict=True):
        assert weights[(low <= column) & (column <= high)].sum() == weight


@quick
@given(st.lists(st.integers(0, 50) | st.just(5000), min_size=3, max_size=120), st.integers(2, 70))
def test_bins_use_the_whole_budget_and_cover_every_bucket(weights, n_bins):
    buckets = np.cumsum(np.random.default_rng(n_bins).pareto(0.5, len(weights)) + 1)
    lows, highs = bin_ranges(buckets, buckets, np.array(weights, float), n_bins)
    assert len(lows) == min(n_bins, len(buckets))
    positions = buckets.searchsorted(lows), buckets.searchsorted(highs)
    np.testing.assert_array_equal(np.r_[positions[0], len(buckets)], np.r_[0, positions[1] + 1])
    assert (lows <= highs).all()


@quick
@given(st.integers(0, 99), st.integers(1, 3000), st.integers(2, 60), st.sampled_from([1, 3, 30]))
def test_buckets_drop_as_few_bits_as_keep_them_within_the_limit(seed, n_rows, max_buckets, digits):
    column = np.sort(np.random.default_rng(seed).lognormal(0, 3, n_rows).round(digits))
    bits = column.view(np.int64) + HALF_FLOAT32_STEP
    fewest = next(n for n in range(64) if len(np.unique(bits >> n)) <= max_buckets)
    _, starts, counts = np.unique(bits >> fewest, return_index=True, return_counts=True)
    summary = summarise(column.copy(), None, Request(0, max_buckets))
    assert summary.dropped_bits == fewest
    np.testing.assert_array_equal(summary.lows, column[starts])
    np.testing.assert_array_equal(summary.weights, counts)


def _shares(column, weights, max_bin=256):
    def answer(requests):
        return [summarise(column.copy(), weights, request) for request in requests]

    found = sketch_bins(answer, range(1), Schema(("float",)), max_bin, len(column))
    return np.bincount(found.lows.searchsorted(column, "right") - 1, weights) / weights.sum()


@pytest.mark.parametrize("shape", ["normal", "skewed", "cluster"])
def test_bins_hold_about_equal_weight(shape):
    rng = np.random.default_rng(0)
    column = rng.normal(size=200_000)
    weights = np.ceil(100 * np.exp(column))
    if shape == "skewed":
        column = np.exp(4 * column)
    if shape == "cluster":  # which lies within one bucket of the first summary
        column = np.where(
            rng.random(len(column)) < 0.9, 1e9 + column, 1e9 * rng.random(len(column))
        )
    shares = _shares(column, weights)
    assert len(shares) == 256
    assert shares.max() < 2.2 / 256


def test_a_common_value_gets_one_bin_and_the_rest_share_the_others():
    column = np.r_[np.zeros(90_000), np.random.default_rng(0).uniform(-1, 1, 10_000)]
    shares = np.sort(_shares(column, np.ones(len(column)), 64))
    assert shares[-1] == 0.9
    assert shares[-2] < 2 * 0.1 / 63
