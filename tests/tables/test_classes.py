import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from xgb_numba.tables.classes import encode_classes, merge_classes, read_classes

CONTAINERS = [
    list,
    np.array,
    lambda y: np.array(y, object),
    lambda y: np.array(y)[:, None],
    pd.Series,
    pd.Index,
    pd.Categorical,
    lambda y: pd.Series(y).convert_dtypes(),
    lambda y: pd.Series(pd.Categorical(y, sorted(set(y), reverse=True))),
    pd.DataFrame,
    pl.Series,
    pa.array,
]
LABELS = st.sampled_from([["b", "a", "é", "10", "9"], [True, False], [7, -1, 300]])


@pytest.mark.parametrize("container", CONTAINERS)
@settings(derandomize=True, deadline=None, max_examples=15)
@given(LABELS.flatmap(lambda labels: st.lists(st.sampled_from(labels), min_size=1)))
def test_classes_are_numpys(container, y):
    expected, expected_codes = np.unique(y, return_inverse=True)
    classes, codes = read_classes(container(y), len(y))
    assert repr(classes.tolist()) == repr(expected.tolist())
    assert codes.dtype == np.float64
    assert codes.tolist() == expected_codes[:, None].tolist()
    assert encode_classes(container(y[-1:]), classes, 1).tolist() == codes[-1:].tolist()


def test_unused_categories_are_no_classes():
    classes, _ = read_classes(pd.Series(pd.Categorical([0.5], [2.5, 0.5])), 1)
    assert classes.tolist() == [0.5]


def test_large_integers_stay_apart():
    assert read_classes(np.array([2**60 + 1, 2**60]), 2)[1].tolist() == [[1], [0]]


@pytest.mark.parametrize("container", [list, np.array, pd.DataFrame, sparse.csr_array])
def test_several_labels_for_a_row(container):
    classes, codes = read_classes(container([[1, 0], [1, 1]]), 2)
    assert (classes.tolist(), codes.tolist()) == ([0, 1], [[1, 0], [1, 1]])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y to be passed"),
        ([0.5, 1, 2], "Unknown label type: continuous"),
        ([1, np.nan, 2], "NaN or a null in row 1"),
        (["a", np.nan, "b"], "NaN or a null in row 1"),
        (pd.Series([1, None, 2], dtype="Int8"), "null in row 1"),
        (pl.Series(["a", "b", None]), "null in row 2"),
        (np.ma.array([1, 2, 3], mask=[0, 0, 1]), "null in row 2"),
        ([1, np.inf, 2], "infinity"),
        (["a", 1, 2], "mixes text with numbers"),
        (pd.Series(["1", 1, 2]), "mixes text with numbers"),
        ([{}, {}, {}], "Unknown label type"),
        (np.arange(3).astype("M8[D]"), "holds dates"),
        ([[0, 2]] * 3, "only 0 and 1"),
        ([0, 1], "y has 2 rows, but X has 3"),
        (np.zeros((3, 1, 1)), "one or two dimensions"),
    ],
)
def test_refusals(y, message):
    with pytest.raises(ValueError, match=message):
        read_classes(y, 3)


def test_a_class_that_training_lacked():
    with pytest.raises(ValueError, match="lack: 'c'"):
        encode_classes(["a", "c"], read_classes(["a", "b"], 2)[0], 2)


def test_partitions():
    parts = [read_classes(y, len(y))[0] for y in (["b"], [], ["c", "a"])]
    assert merge_classes(parts).tolist() == ["a", "b", "c"]
    with pytest.raises(ValueError, match="mixes"):
        merge_classes([*parts, np.array([1])])
