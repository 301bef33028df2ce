from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from xgb_numba.tables.queries import read_queries
from xgb_numba.tables.targets import read_labels, read_margins, read_weights

CONTAINERS = [
    list,
    lambda items: np.array(items, object),
    lambda items: np.array(items, ">f4"),
    lambda items: np.ma.array([item or 0 for item in items], mask=[not item for item in items]),
    lambda items: [item and Decimal(item) for item in items],
    lambda items: pa.array([item and Decimal(item) for item in items]),
    lambda items: pd.Series(items, dtype="Int64"),
    lambda items: pd.array(items, dtype="Int64"),
    lambda items: pd.Series(items, dtype="category"),
    lambda items: pd.DataFrame({"y": items}),
    lambda items: pl.DataFrame({"y": items}),
    lambda items: pa.chunked_array([items[:1], items[1:]]),
    lambda items: sparse.csr_array(np.array(items, float)[:, None]),
    pd.Series,
    pl.Series,
]


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(container):
    labels = read_labels(container([3, 1, 2]), 3)
    assert labels.tolist() == [[3], [1], [2]]
    assert labels.dtype == np.float64
    assert labels.flags.c_contiguous
    assert read_weights(container([3, 1, 2]), 3).tolist() == [3, 1, 2]
    with pytest.raises(ValueError, match="y contains NaN or a null in row 1"):
        read_labels(container([3, None, 2]), 3)


def test_float64_is_not_copied():
    y = np.zeros(4)
    assert np.shares_memory(read_labels(y, 4), y)
    assert np.shares_memory(read_weights(y, 4), y)


def test_several_outputs():
    expected = [[1, 2], [3, 4]]
    assert read_labels(pd.DataFrame(expected), 2).tolist() == expected
    assert read_labels(np.asfortranarray(expected, float), 2).flags.c_contiguous
    assert read_margins(expected, 2, 2).tolist() == expected
    assert read_margins([1, 2, 3, 4], 2, 2).tolist() == expected


def test_none_and_no_rows():
    assert read_weights(None, 2) is None
    assert read_margins(None, 2, 1) is None
    assert read_labels([], 0).shape == (0, 1)


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda: read_labels(None, 1), "requires y to be passed, but the target y is None"),
        (lambda: read_labels([[1, 1], [1, -np.inf]], 2), "infinity in row 1"),
        (lambda: read_labels([1, -1e101], 2), "beyond the limit .* row 1"),
        (lambda: read_labels([1j], 1), "Complex data not supported"),
        (lambda: read_labels(["a"], 1), "y must hold numbers, but it holds text"),
        (lambda: read_labels(pd.Series(pd.to_datetime(["2020"])), 1), "holds dates"),
        (lambda: read_labels([1, 2], 3), "y has 2 rows, but X has 3"),
        (lambda: read_labels(np.ones((1, 0)), 1), "no columns"),
        (
            lambda: read_weights([1, -2], 2, "weight"),
            "weight contains a negative value, -2, in row 1",
        ),
        (lambda: read_weights(np.ones((2, 2)), 2), "one value a row"),
        (lambda: read_weights(1.0, 2), "one or two dimensions"),
        (lambda: read_margins([1, 2], 2, 3), "the model has 3 outputs"),
        (lambda: read_margins([np.nan], 1, 1), "base_margin contains NaN"),
    ],
)
def test_errors_name_the_cause(read, message):
    with pytest.raises(ValueError, match=message):
        read()


@pytest.mark.parametrize(
    "qid",
    [
        ["a", np.nan, "b"],
        np.ma.array([1, 1, 2], mask=[False, True, False]),
        np.ma.array(["a", "a", "b"], mask=[False, True, False]),
    ],
)
def test_a_null_is_not_taken_for_a_query(qid):
    with pytest.raises(ValueError, match="qid contains NaN or a null in row 1"):
        read_queries(qid, None, 3)


def test_queries_named_by_a_list_of_text_and_numbers_are_refused_as_in_an_array():
    with pytest.raises(TypeError, match="'qid' holds int and str"):
        read_queries([1, "a", "b"], None, 3)


def test_queries_may_be_named_by_a_list_of_bytes():
    assert read_queries([b"b", b"a", b"b"], None, 3).tolist() == [1, 0, 1]
