"""The histogram kernels against the slow, obvious sum: one row and one feature at a time."""

import numpy as np
import pytest

import xgb_numba
from xgb_numba.binning.bins import bin_table
from xgb_numba.binning.layout import EXTRA_CELLS, PACKED, SPARSE, WIDE
from xgb_numba.boosting.constraints import make_rules
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.parameters import resolve
from xgb_numba.tree import Rows, RowValues, Steps, Units, choose_buffer_sizes, step_runner

COUNT_BITS = 16


def naive_histogram(codes, n_bins, row_sums):
    histogram = np.zeros((n_bins + EXTRA_CELLS, row_sums.shape[1]), np.int64)
    for code, sums in zip(codes, row_sums, strict=True):
        histogram[1 + code] += sums
    return histogram


def rows_of_table(X, n_words, pool, max_bin):
    """Rows with random gradients, of which a tree has sampled about two thirds."""
    data, rng = xgb_numba.DMatrix(X, np.zeros(len(X))), np.random.default_rng(0)
    xgb_numba.train({"max_bin": max_bin}, data, 0)
    layout = data.cache[max_bin]
    rules = make_rules(resolve({"subsample": 0.7}), data.table.schema, len(X))
    gradients, hessians = rng.normal(size=(1, len(X))), rng.uniform(1, 2, (1, len(X)))
    values = RowValues(np.zeros((1, len(X))), gradients, hessians, np.empty(0))
    rows = Rows(bin_table(data.table, layout, pool), values, [(0, len(X))], rules, pool)
    sizes = choose_buffer_sizes(layout, rules, n_words, 64, pool.size)
    rows.attach(sizes, sizes.make_messages())
    rows.start_tree(Units(n_words, COUNT_BITS, 2**COUNT_BITS - 1, 1e-6, 1e-6, 1, 1), 0, 0, 0.7)
    return rows, sizes


def check_histograms(X, n_words, threads=1, is_used=True, max_bin=256):
    """Builds the root's histogram, and returns the features whose cells were found right."""
    with ThreadPool(threads) as pool:
        rows, sizes = rows_of_table(X, n_words, pool, max_bin)
        rows.use_features(is_used)
        messages = rows.messages
        messages.histograms[:] = -1  # A build must clear whatever its slot held before.
        messages.builds[0] = 0, sizes.n_spare_slots, sizes.max_shares, 0
        messages.n_builds = 1
        step_runner(pool, messages, Steps(rows.route_and_build()))()
    slots = messages.histograms.reshape(-1, sizes.slot_words // n_words, n_words)
    built = slots[sizes.n_spare_slots] + slots[: sizes.max_shares - 1].sum(axis=0)

    layout, row_sums = rows.bins.layout, rows.sampler.row_sums.reshape(-1, n_words)
    for index in np.flatnonzero(np.broadcast_to(is_used, X.shape[1])):
        feature = layout.features[index]
        codes = layout.edges(index).searchsorted(X[:, index], "right")
        codes[np.isnan(X[:, index])] = feature["n_bins"]
        is_stored = (X[:, index] != 0) | (feature["storage"] != SPARSE)
        expected = naive_histogram(codes[is_stored], feature["n_bins"], row_sums[is_stored])
        first_cell = rows.builder.layout.first_cells[index]
        np.testing.assert_array_equal(built[first_cell : first_cell + len(expected)], expected)
    return layout.features


def table(n_rows, value_counts, seed=0):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(count, size=n_rows) for count in value_counts]) * 1.0
    X[:, ::3][rng.random(X[:, ::3].shape) < 0.1] = np.nan
    return X


@pytest.mark.parametrize("n_words", [1, 2])
@pytest.mark.parametrize(
    "n_channels", [1, 4, 7, 8, 9, 12, 16, 17, 30, 33, 48, 49, 57, 64, 65, 101, 130]
)
def test_every_shape_of_packed_row(n_channels, n_words):
    features = check_histograms(table(200, [300] * n_channels), n_words)
    assert (features["storage"] == PACKED).all()
    assert len(set(features["channel"])) == n_channels


@pytest.mark.parametrize("n_words", [1, 2])
@pytest.mark.parametrize("threads", [1, 2])
def test_bundles_over_several_chunks_and_slices(n_words, threads):
    X = table(5000, [2, 2, 3, 5, 7, 12, 31, 255, 256, 2, 3, 4, 90, 90, 90, 90, 90, 90])
    features = check_histograms(X, n_words, threads)
    assert np.bincount(features["channel"]).max() >= 3


@pytest.mark.parametrize("seed", range(4))
def test_a_sample_of_features(seed):
    rng = np.random.default_rng(seed)
    X = table(1200, rng.choice([2, 3, 200], 40), seed)
    check_histograms(X, 2, is_used=rng.random(40) < 0.5)


@pytest.mark.parametrize("n_words", [1, 2])
def test_packed_wide_and_sparse_features_side_by_side(n_words):
    X = table(1500, [5, 900, 20, *[9] * 40])
    X[:, 3:][np.random.default_rng(0).random((1500, 40)) < 0.95] = 0
    features = check_histograms(X, n_words, max_bin=1000)
    assert set(features["storage"]) == {PACKED, WIDE, SPARSE}
