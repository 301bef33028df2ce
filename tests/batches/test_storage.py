"""What is read again, what is held in memory, and what goes on disk."""

import errno
import gc
import sys
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import xgb_numba as xgb
from tests.batches.iterators import MATRICES, Listed, cut, model_of, numbers


def test_training_needs_the_iterators_no_more():
    training, validation = cut(numbers()), cut(numbers(seed=1))
    dtrain = xgb.ExtMemQuantileDMatrix(training)
    dvalid = xgb.ExtMemQuantileDMatrix(validation, ref=dtrain)
    assert (training.n_passes, validation.n_passes) == (3, 2)
    training.batches = validation.batches = None
    evals = [(dtrain, "train"), (dvalid, "valid")]
    booster = xgb.train({}, dtrain, 3, evals, verbose_eval=False)
    assert_array_equal(booster.predict(dvalid), booster.predict(numbers(seed=1)["data"]))


@pytest.mark.parametrize(
    ("matrix", "bytes_per_value"), [(xgb.QuantileDMatrix, 2.6), (xgb.ExtMemQuantileDMatrix, 0.6)]
)
def test_no_values_are_held(matrix, bytes_per_value):
    X = np.random.default_rng(0).integers(200, size=(5000, 96)).astype(np.float32)

    def peak_bytes(n_batches):
        tracemalloc.start()
        try:
            dtrain = matrix(Listed([{"data": X, "label": X[:, 0]}] * n_batches))
            xgb.train({"max_depth": 2}, dtrain, 2).predict(dtrain)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak_bytes(10)  # Loading the compiled code takes memory too.
    assert peak_bytes(20) - peak_bytes(10) < bytes_per_value * 10 * X.size


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("matrix", [xgb.DMatrix, xgb.ExtMemQuantileDMatrix])
@pytest.mark.parametrize("name", ["", "cache"])
def test_files_have_no_names_and_go_with_the_matrix(matrix, name, tmp_path):
    def mapped_files():
        maps = Path("/proc/self/maps").read_text().splitlines()
        return [line for line in maps if str(tmp_path) in line]

    dtrain = matrix(cut(numbers(), cache_prefix=tmp_path / name))
    model_of(dtrain)
    assert mapped_files()
    assert not list(tmp_path.iterdir())  # So there is nothing for a kill to leave behind.
    del dtrain
    gc.collect()
    assert not mapped_files()


@pytest.mark.parametrize("n_files_that_fit", [0, 1])
def test_a_full_disk(n_files_that_fit, tmp_path, monkeypatch):
    """The first file holds the bins by column, and training makes one that holds them by row."""
    real_file, files = tempfile.TemporaryFile, []

    def no_space(data):
        raise OSError(errno.ENOSPC, "No space left on device")

    def open_file(**options):
        files.append(real_file(**options))
        if len(files) > n_files_that_fit:
            files[-1].write = no_space
        return files[-1]

    monkeypatch.setattr(tempfile, "TemporaryFile", open_file)
    with pytest.raises(OSError, match=r"No space left.* MB could not be written") as caught:
        model_of(xgb.ExtMemQuantileDMatrix(cut(numbers(), cache_prefix=tmp_path)))
    assert caught.value.errno == errno.ENOSPC
    assert str(tmp_path) in str(caught.value)
    assert all(file.closed for file in files)


@pytest.mark.parametrize("matrix", MATRICES)
def test_threads_take_turns_with_the_iterator(matrix):
    whole = numbers()
    dtrain = matrix(cut(whole, range(20, 600, 20)))
    booster = xgb.train({}, dtrain, 2)
    with ThreadPoolExecutor(3) as executor:
        for predictions in executor.map(booster.predict, [dtrain] * 6):
            assert_array_equal(predictions, booster.predict(whole["data"]))
