import datetime as dt
import tracemalloc
from decimal import Decimal

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from xgb_numba.tables.read import read_like, read_training
from xgb_numba.tables.schema import MAX_CATEGORIES

nan = np.nan
LIBRARIES = {
    "arrow": lambda table: table,
    "chunked": lambda table: pa.concat_tables([table[:1], table[1:]]),
    "batch": lambda table: table.to_batches()[0],
    "pandas": lambda table: table.to_pandas(),
    "pandas-arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas-objects": lambda table: pd.DataFrame(table.to_pydict(), dtype=object),
    "polars": pl.from_arrow,
    "narwhals": nw.from_native,
}
DAY = dt.datetime(1970, 1, 2)
# A type, two values, and the numbers that they are read as.
TYPES = [
    (pa.float64(), [0.1, -np.inf], [0.1, -np.inf]),
    (pa.float32(), [0.5, 2], [0.5, 2]),
    (pa.float16(), list(np.float16([0.5, 2])), [0.5, 2]),
    (pa.int8(), [-1, 2], [-1, 2]),
    (pa.uint64(), [2**40 + 1, 0], [2**40 + 1, 0]),
    (pa.bool_(), [True, False], [1, 0]),
    (pa.decimal128(20, 9), [Decimal("0.3"), Decimal("-999.9")], [0.3, -999.9]),
    (pa.string(), ["é<", "["], [1, 0]),
    (pa.large_string(), ["", "nan"], [0, 1]),
    (pa.dictionary(pa.int8(), pa.string()), ["a", "b"], [0, 1]),
    (pa.date32(), [DAY.date(), dt.date(1969, 12, 31)], [86400, -86400]),
    (pa.timestamp("ms"), [DAY, DAY + dt.timedelta(seconds=0.25)], [86400, 86400.25]),
    (pa.timestamp("ns", "Asia/Tokyo"), [DAY, DAY], [86400, 86400]),
    (pa.duration("us"), [dt.timedelta(1), dt.timedelta(seconds=-1.5)], [86400, -1.5]),
    (pa.time32("ms"), [dt.time(1), dt.time(0, 0, 1, 500_000)], [3600, 1.5]),
    (pa.null(), [None, None], [nan, nan]),
]


def column_of(table):
    return table.block(0, table.n_rows)[:, 0]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(("type_", "items", "expected"), TYPES, ids=[str(row[0]) for row in TYPES])
@pytest.mark.parametrize("n_nulls", [0, 1])
def test_column_types(library, type_, items, expected, n_nulls):
    arrow = pa.table({"x": pa.array(items + [None] * n_nulls, type_)})
    expected = np.array(expected + [nan] * n_nulls)
    X = LIBRARIES[library](arrow)
    table = read_training(X)
    assert_array_equal(column_of(table), expected)
    assert_array_equal(table.block(1, 9)[:, 0], expected[1:])
    assert_array_equal(table.columns(np.array([0])), [expected])
    assert_array_equal(column_of(table.take(np.array([-1, 0]))), expected[[-1, 0]])
    schema = read_training(arrow).schema
    assert_array_equal(column_of(read_like(X, schema)), expected)
    assert read_like(X[:0], schema).block(0, 0).shape == (0, 1)
    for row in range(len(expected)):
        assert_array_equal(column_of(read_like(X[row : row + 1], schema)), expected[row : row + 1])


@pytest.mark.parametrize(
    ("series", "expected"),
    [
        (pd.Series([1, None], dtype="Int8"), [1, nan]),
        (pd.Series([0.5, None], dtype="Float32"), [0.5, nan]),
        (pd.Series([True, None], dtype="boolean"), [1, nan]),
        (pd.Series(["b", None, "a"], dtype="string[python]"), [1, nan, 0]),
        (pd.Series(["b", pd.NA, nan, pd.NaT], dtype=object), [0, nan, nan, nan]),
        (pd.Series([2, pd.NA, nan, pd.NaT, Decimal("nan")]), [2, nan, nan, nan, nan]),
        (pd.Series([0, 3, 0, 4], dtype=pd.SparseDtype(int, 0)), [0, 3, 0, 4]),
        (pd.Series([nan, 3, 0], dtype=pd.SparseDtype(float, nan)), [nan, 3, 0]),
        (pd.Series(["1970-01-02", None], dtype="period[D]"), [86400, nan]),
        (pd.Series(pd.to_timedelta([1, None], "ns")), [1e-9, nan]),
        (pd.cut(pd.Series([5, 1]), [0, 2, 9]), [1, 0]),
        (pl.Series([1, None], dtype=pl.Int128), [1, nan]),
        (pl.Series(["b", None, "a"], dtype=pl.Categorical), [1, nan, 0]),
        (pl.Series([1.5, None], dtype=pl.Object), [1.5, nan]),
    ],
)
def test_types_of_one_library(series, expected):
    X = series.to_frame("x")
    table = read_training(X)
    assert_array_equal(column_of(table), expected)
    for row, value in enumerate(expected):
        assert_array_equal(table.block(row, row + 1), [[value]])
        assert_array_equal(column_of(read_like(X[row : row + 1], table.schema)), [value])


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(-(4 * 10**12), 4 * 10**12))
def test_an_instant_has_the_same_bits_in_any_unit_or_zone(milliseconds):
    instant = pa.array([milliseconds], pa.timestamp("ms"))
    found = {
        column_of(read_training(convert(pa.table({"t": instant.cast(pa.timestamp(*form))}))))[0]
        for form in [("ms", None), ("us", "America/New_York"), ("ns", "UTC")]
        for convert in LIBRARIES.values()
    }
    assert len(found) == 1
    assert found.pop() == pytest.approx(milliseconds / 1000, rel=1e-12)


def test_the_zone_is_remembered():
    X = pd.DataFrame({"t": pd.date_range("2024", periods=2, tz="Europe/Paris")})
    for frame in (X, pl.from_pandas(X), pa.table(X)):
        assert read_training(frame).schema.time_zones == {0: "Europe/Paris"}


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"x": pd.Categorical(["a", "z"], ["z", "m", "a"])}),
        pl.DataFrame({"x": ["a", "z"]}, {"x": pl.Enum(["z", "m", "a"])}),
        pa.table({"x": pa.DictionaryArray.from_arrays([2, 0], ["z", "m", "a"])}),
    ],
)
def test_declared_categories_keep_their_order(X):
    table = read_training(X)
    assert table.schema.labels == {0: ("z", "m", "a")}
    assert table.schema.n_categories == {0: 3}
    assert column_of(table).tolist() == [2, 0]


def test_chunks_with_dictionaries_of_their_own():
    chunks = [
        pa.DictionaryArray.from_arrays([0, 1, 2], ["b", None, "b"]),
        pa.DictionaryArray.from_arrays([0, 1], ["a", "b"]),
    ]
    table = read_training(pa.table({"x": pa.chunked_array(chunks)}))
    assert table.schema.labels == {0: ("b", "a")}
    assert_array_equal(column_of(table), [0, nan, 0, 1, 0])


@pytest.mark.parametrize("library", ["arrow", "pandas", "polars"])
@pytest.mark.parametrize("count", [127, 128, 129, 33_000])
def test_codes_outgrow_their_integer_type(library, count):
    labels = [f"{code:05}" for code in range(count)]
    X = LIBRARIES[library](pa.table({"x": [None, *labels[::-1]]}))
    table = read_training(X)
    for read in (table, read_like(X, table.schema)):
        assert_array_equal(column_of(read), [nan, *range(count)[::-1]])


@pytest.mark.parametrize("library", ["arrow", "chunked", "pandas", "pandas-arrow", "polars"])
def test_numbers_are_not_copied(library):
    values = pa.array(np.arange(200_000.0), mask=np.arange(200_000) == 5)
    X = LIBRARIES[library](pa.table({str(name): values for name in range(8)}))
    read_training(X[:9])
    tracemalloc.start()
    table = read_training(X)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 100_000
    # Arrow's and polars' own buffers are not traced, so none may be behind a converted column.
    assert all(library == "pandas" or not isinstance(p.values, np.ndarray) for p in table.parts)


@pytest.mark.parametrize("library", ["arrow", "pandas", "polars"])
def test_missing_is_compared_in_each_columns_own_type(library):
    X = LIBRARIES[library](pa.table({"a": np.float32([-999.9, 1]), "b": [-999.9, 2]}))
    table = read_training(X, missing=-999.9)
    assert_array_equal(table.block(0, 2), [[nan, nan], [1, 2]])
    assert_array_equal(read_like(X[:1], table.schema, missing=-999.9).block(0, 1), [[nan, nan]])


def test_float32_is_used_only_where_it_loses_nothing():
    X = pd.DataFrame({"a": np.float32([1]), "b": np.int16([1]), "c": ["x"], "d": [True]})
    assert read_training(X).dtype == np.float32
    assert read_training(X.assign(e=np.int32([1]))).dtype == np.float64


def test_names():
    assert read_training(pd.DataFrame([[1, 2]], columns=[0, "a<[b]"])).schema.names == (
        "0",
        "a<[b]",
    )
    assert read_training(pd.DataFrame({("a", 1): [1]})).schema.names == ("a 1",)
    with pytest.raises(ValueError, match="repeats 'a'"):
        read_training(pd.DataFrame([[1, 2]], columns=["a", "a"]))


def test_feature_types():
    X = pd.DataFrame({"a": [2, 0], "b": pd.Categorical([30, 10]), "c": ["x", "y"]})
    table = read_training(X, feature_types=["c", "q", "c"])
    assert table.schema.n_categories == {0: 3, 2: 2}
    assert table.block(0, 2).tolist() == [[2, 30, 0], [0, 10, 1]]
    assert read_like(X, table.schema).block(0, 2).tolist() == [[2, 30, 0], [0, 10, 1]]
    with pytest.raises(ValueError, match="'c' is numeric, but it holds text"):
        read_training(X, feature_types="q")


def test_categories_can_be_disabled():
    with pytest.raises(ValueError, match=r"'city' .* enable_categorical"):
        read_training(pd.DataFrame({"city": ["x"]}), enable_categorical=False)
    nulls = pl.DataFrame({"city": [None]}, {"city": pl.Enum(["x"])})
    assert read_training(nulls, enable_categorical=False).schema.kinds == ("float",)


def test_refusals():
    with pytest.raises(TypeError, match="collected"):
        read_training(pl.LazyFrame({"x": [1]}))
    for library in ("arrow", "pandas", "polars"):
        with pytest.raises(TypeError, match="'tags'"):
            read_training(LIBRARIES[library](pa.table({"tags": [[1], [2, 3]]})))
    with pytest.raises(ValueError, match=r"'id' has .* categories; the limit"):
        read_training(pd.DataFrame({"id": pd.Categorical([0], range(MAX_CATEGORIES + 1))}))


@pytest.mark.parametrize(
    ("series", "names"),
    [
        (pd.Series(["b", "a"], name="x"), ("x",)),
        (pd.Series(["b", "a"]), None),
        (pl.Series("x", ["b", "a"]), ("x",)),
        (pl.Series(["b", "a"]), None),
        (pa.chunked_array([["b"], ["a"]]), None),
    ],
)
def test_a_series_is_one_column(series, names):
    table = read_training(series)
    assert (table.schema.names, column_of(table).tolist()) == (names, [1, 0])
    assert column_of(read_like(series[:1], table.schema)).tolist() == [1]
    with pytest.raises(ValueError, match="A series is one column"):
        read_like(series, read_training(pd.DataFrame({"a": [1], "b": [1]})).schema)


@pytest.mark.parametrize("library", ["arrow", "pandas", "pandas-arrow", "polars"])
@pytest.mark.parametrize("used", [["x"], ["x", "far"]])
def test_one_row_with_a_date_past_9999(library, used):
    far = pa.array([10**15, 10**15], pa.timestamp("ms"))
    X = LIBRARIES[library](pa.table({"x": [1.0, 2.0], "far": far}))
    schema = read_training(pa.table({"x": [1.0, 2.0], "far": far}).select(used)).schema
    assert read_like(X[:1], schema).block(0, 1).tolist() == [[1, 10**12][: len(used)]]


def test_ordered_categories_are_remembered():
    X = pd.DataFrame({"a": pd.Categorical(["x"], ordered=True), "b": pd.Categorical(["x"])})
    polars = pl.DataFrame({"a": ["x"], "b": ["x"]}, {"a": pl.Enum(["x"]), "b": pl.Categorical})
    for frame in (X, pa.table(X), polars):
        assert read_training(frame).schema.ordered == {0}
