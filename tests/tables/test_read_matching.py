import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from xgb_numba.tables.read import merge_schemas, read_like, read_training
from xgb_numba.tables.schema import Schema

nan = np.nan
SAMPLES = {"numbers": [1.5], "text": ["1.5"], "dates": [dt.date(2024, 1, 1)]}
SAMPLES["durations"] = [dt.timedelta(1)]


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame, pa.table])
def frame(request):
    return request.param


def schema_of(**columns):
    return read_training(pd.DataFrame(columns), allow_empty=True).schema


def like(X, schema, **options):
    table = read_like(X, schema, **options)
    assert table.schema == schema
    return table.block(0, table.n_rows)


@pytest.mark.parametrize("n_rows", [1, 3])
def test_columns_go_by_name_and_categories_by_label(frame, n_rows):
    schema = pickle.loads(pickle.dumps(schema_of(size=[1, 2], city=["Rome", "Oslo"])))
    X = frame({"city": ["Rome", "Lima", None], "other": [[1], [2], [3]], "size": [7, 8, 9]})
    expected = [[7, 1], [8, nan], [9, nan]][:n_rows]
    assert_array_equal(like(X[:n_rows], schema), expected)


def test_an_absent_column_is_named(frame):
    with pytest.raises(ValueError, match=r"lacks .* 'b'"):
        read_like(frame({"a": [1], "c": [1]}), schema_of(a=[1], b=[1]))


def test_columns_go_by_position_without_names(frame):
    X = frame({"b": [1], "a": [2]})
    assert like(X, schema_of(a=[1], b=[1]), validate_features=False).tolist() == [[1, 2]]
    assert like(X, Schema(("float", "float"))).tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="X has 2 features"):
        read_like(X, schema_of(a=[1]), validate_features=False)


@pytest.mark.parametrize("n_rows", [1, 2])
@pytest.mark.parametrize(("old", "new"), [(a, b) for a in SAMPLES for b in SAMPLES if a != b])
def test_a_change_of_kind_is_named(frame, old, new, n_rows):
    with pytest.raises(ValueError, match=f"'x' holds {new}, but it held {old}"):
        read_like(frame({"x": SAMPLES[new] * n_rows}), schema_of(x=SAMPLES[old]))


@pytest.mark.parametrize("contents", SAMPLES)
@pytest.mark.parametrize("dtype", [float, object, "string", "Int64", "M8[s]", "category"])
def test_a_column_of_nulls_fits_any_kind(contents, dtype):
    nulls = pd.Series([None, None], dtype=dtype)
    assert np.isnan(like(nulls.to_frame("x"), schema_of(x=SAMPLES[contents]))).all()
    assert like(pd.DataFrame({"x": SAMPLES[contents]}), schema_of(x=nulls)).shape == (1, 1)


def test_integer_labels(frame):
    schema = schema_of(shop=pd.Categorical([10, 30, 1]))
    assert_array_equal(like(frame({"shop": [30, 1, 2]}), schema), [[2], [0], [nan]])
    assert like(frame({"shop": [1]}), schema).tolist() == [[0]]
    with pytest.raises(ValueError, match="'shop' holds text"):
        read_like(frame({"shop": ["10"]}), schema)


@pytest.mark.parametrize("make", [np.array, sparse.csr_array, lambda rows: np.array(rows, object)])
def test_bare_numbers_are_codes_unless_that_is_ambiguous(make):
    X = make([[1.0], [2.0]])
    assert_array_equal(like(X, schema_of(x=["a", "b"])), [[1], [nan]])
    assert_array_equal(like(X, schema_of(x=pd.Categorical([0, 1]))), [[1], [nan]])
    ambiguous = schema_of(shop=pd.Categorical([1, 2]))
    with pytest.raises(ValueError, match=r"'shop' .* ambiguous"):
        read_like(X, ambiguous)
    assert np.isnan(like(make([[nan]]), ambiguous)).all()
    with pytest.raises(ValueError, match="'day' holds numbers"):
        read_like(X, schema_of(day=SAMPLES["dates"]))


def test_a_frames_own_object_array():
    X = pd.DataFrame({"a": ["y", "x"], "b": pd.Categorical([5, 1]), "c": [0.5, None]})
    X["d"] = pd.to_datetime(["2024-01-01 00:00:00.000001234", None])
    table = read_training(X)
    assert_array_equal(like(X.to_numpy(), table.schema), table.block(0, 2))


def test_a_model_without_labels_takes_a_frames_codes():
    schema = Schema(("category",), ("x",), {0: 2})
    X = pd.DataFrame({"x": pd.Categorical(["a", "z", "q"], ["z", "a", "q"])})
    assert_array_equal(like(X, schema), [[1], [0], [nan]])
    assert_array_equal(like(X[:1], schema), [[1]])
    with pytest.raises(ValueError, match="'x' holds text"):
        read_like(X.astype(str), schema)


def test_a_table_is_matched_again():
    schema = schema_of(a=[1.0, 2.0], b=["x", "y"])
    table = read_training(pd.DataFrame({"b": ["y", "z"], "a": [-9, 4]}), missing=-9)
    assert read_training(table) is table
    assert read_like(table, table.schema) is table
    assert_array_equal(like(table, schema), [[nan, 1], [4, nan]])
    coded = read_like(np.array([[0, 5], [1, 6]]), table.schema)
    assert_array_equal(like(coded, schema), [[5, 1], [6, nan]])


@pytest.mark.parametrize("make", [np.array, sparse.csr_array])
def test_a_matrix_table_is_matched_again(make):
    X, schema = make([[1, 0], [5, 2]]), schema_of(a=[1.0, 2.0], b=["x", "y"])
    named = read_training(X, feature_names=["b", "a"], missing=0)
    assert_array_equal(like(named, schema), [[nan, 1], [2, nan]])
    assert_array_equal(like(read_training(X), schema), [[1, 0], [5, nan]])


def test_cached_lookups_are_not_pickled():
    schema = schema_of(x=["a"])
    before = pickle.dumps(schema)
    read_like(pd.DataFrame({"x": ["a"]}), schema)
    assert pickle.dumps(schema) == before


def test_merging_partitions():
    grade = pd.Categorical(["lo"], ["lo", "hi"])
    parts = [
        schema_of(n=[None], city=[nan], grade=[None]),
        schema_of(n=[], city=[], grade=[]),
        schema_of(n=[1], city=["b"], grade=grade),
        schema_of(n=[0.5], city=["a"], grade=grade),
    ]
    merged = merge_schemas(parts)
    assert merged.kinds == ("float", "category", "category")
    assert merged.labels == {1: ("a", "b"), 2: ("lo", "hi")}
    assert merged.n_categories == {1: 2, 2: 2}
    assert merge_schemas(parts[:3]) == parts[2]
    assert merge_schemas(parts[:2]).blank == {0, 1, 2}
    coded = [read_training([[code]], feature_types="c").schema for code in (1, 4)]
    assert merge_schemas(coded).n_categories == {0: 5}


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"x": ["a"]}, "'x' holds numbers in one partition and text"),
        ({"z": [1]}, "'x' in one partition and 'z'"),
        ({"x": [1], "z": [1]}, "1 columns and another 2"),
    ],
)
def test_partitions_in_conflict(other, message):
    with pytest.raises(ValueError, match=message):
        merge_schemas([schema_of(x=[1]), schema_of(**other)])


@pytest.mark.parametrize("make", [np.array, sparse.csr_array, pd.DataFrame])
def test_a_table_without_a_marker_takes_the_models(make):
    X = make([[-9, 5], [1, 5]])
    plain, marked = read_training(X), read_training(X, missing=5)
    assert_array_equal(like(plain, plain.schema, missing=-9), [[nan, 5], [1, 5]])
    assert_array_equal(like(marked, plain.schema, missing=-9), [[-9, nan], [1, nan]])


def test_an_order_survives_only_if_all_partitions_share_it():
    grade = schema_of(x=pd.Categorical(["lo"], ["lo", "hi"], ordered=True))
    other = schema_of(x=pd.Categorical(["lo"], ["lo", "mid"], ordered=True))
    assert merge_schemas([grade, grade]).ordered == {0}
    assert not merge_schemas([grade, other]).ordered
