"""Reading rows to continue a model on."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from xgb_numba.tables.read import merge_schemas, read_extending, read_like, read_training

nan = np.nan


def schema_of(**columns):
    return read_training(pd.DataFrame(columns)).schema


def whole(table):
    return table.block(0, table.n_rows)


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, pa.table, np.asarray, read_training]
)
@pytest.mark.parametrize("dtype", ["str", "category"])
def test_new_categories_come_after_the_old(convert, dtype):
    earlier = schema_of(shop=["m", "x"], size=[1.0, 2.0])
    X = pd.DataFrame({"shop": pd.Series(["z", "x", None, "a"], dtype=dtype), "size": 0.5})
    table = read_extending(convert(X), earlier)
    assert table.schema.labels == {0: ("m", "x", "a", "z")}
    assert table.schema.n_categories == {0: 4}
    assert_array_equal(whole(table)[:, 0], [3, 1, nan, 2])


def test_numbered_labels_stay_integers():
    earlier = schema_of(shop=pd.Categorical([10, 30]))
    table = read_extending(pd.DataFrame({"shop": [20, 30, -9, None]}), earlier, missing=-9)
    assert repr(table.schema.labels) == "{0: (10, 30, 20)}"
    assert_array_equal(whole(table)[:, 0], [2, 1, nan, nan])
    with pytest.raises(ValueError, match="'shop' holds text"):
        read_extending(pd.DataFrame({"shop": ["a"]}), earlier)


@pytest.mark.parametrize("make", [np.array, sparse.csr_array, pd.DataFrame, read_training])
def test_new_codes(make):
    earlier = read_training([[1]], feature_types=["c"]).schema
    table = read_extending(make([[4], [-9]]), earlier, missing=-9)
    assert table.schema.n_categories == {0: 5}
    assert_array_equal(whole(table), [[4], [nan]])


def test_equal_intervals_are_not_new():
    earlier = schema_of(band=pd.cut([1, 40], [0, 30, 60]))
    schema = read_extending(pd.DataFrame({"band": pd.cut([1], [0.0, 30, 60])}), earlier).schema
    assert (schema, schema.ordered) == (earlier, {0})
    assert not read_extending(
        pd.DataFrame({"band": pd.cut([70], [60, 90])}), earlier
    ).schema.ordered


def test_a_column_that_was_blank_takes_its_first_values():
    earlier = schema_of(a=[None], b=[1], c=[None], d=[None])
    X = pd.DataFrame({"d": [None, None], "c": ["y", "x"], "b": 1, "a": "1970-01-02"})
    table = read_extending(X, earlier)
    assert table.schema.kinds == ("instant", "int", "category", "float")
    assert table.schema.blank == {3}
    assert_array_equal(whole(table), [[86400, 1, 1, nan], [86400, 1, 0, nan]])


@pytest.mark.parametrize("convert", [pd.DataFrame, read_training])
def test_an_added_column_is_refused(convert):
    with pytest.raises(ValueError, match="lacks: 'added'"):
        read_extending(convert(pd.DataFrame({"a": [1], "added": [1]})), schema_of(a=[1]))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.lists(st.sampled_from([*"abmxz", None]), max_size=4), min_size=1, max_size=3))
def test_partitions_extend_as_the_whole_does(parts):
    earlier = schema_of(shop=pd.Categorical(["x"], ["x", "m"]))
    frames = [pd.DataFrame({"shop": part}, dtype=object) for part in parts]
    expected = read_extending(pd.concat(frames), earlier)
    tables = [read_extending(frame, earlier) for frame in frames]
    merged = merge_schemas([table.schema for table in tables], earlier)
    assert merged == expected.schema
    assert_array_equal(np.vstack([whole(read_like(t, merged)) for t in tables]), whole(expected))
