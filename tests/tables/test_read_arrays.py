import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

from xgb_numba.tables.read import read_like, read_training
from xgb_numba.tables.schema import MAX_CATEGORIES, MAX_FEATURES, MAX_ROWS, Schema

nan = np.nan


def whole(table):
    return table.block(0, table.n_rows)


def misaligned(values):
    out = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    out[:] = values
    return out


LAYOUTS = {
    "c": lambda values: values,
    "fortran": np.asfortranarray,
    "strided": lambda values: np.repeat(np.repeat(values, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda values: values[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda values: values.astype(values.dtype.newbyteorder(">")),
    "misaligned": misaligned,
    "matrix": lambda values: values.view(np.matrix),
    "objects": lambda values: values.astype(object),
    "lists": lambda values: values.tolist(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(derandomize=True, deadline=None, max_examples=25)
@given(data=st.data())
def test_every_layout_reads_as_the_plain_array(layout, data):
    dtype = data.draw(st.sampled_from(["f2", "f4", "f8", "i1", "u2", "i4", "i8", "u8", "?"]))
    values = data.draw(arrays.arrays(dtype, arrays.array_shapes(min_dims=2, max_dims=2)))
    features = np.array(data.draw(st.lists(st.integers(0, values.shape[1] - 1))), np.intp)
    missing = data.draw(st.sampled_from([nan, 0, 1]))
    expected = np.where(values == missing, nan, values.astype(float))
    X = LAYOUTS[layout](values.copy())
    fitted = read_training(X, missing=missing)
    for table in (fitted, read_like(X, fitted.schema, missing=missing)):
        for block, wanted in [
            (whole(table), expected),
            (table.block(1, 3, features), expected[1:3, features]),
            (whole(table.take(np.array([0, 0, len(values) - 1]))), expected[[0, 0, -1]]),
        ]:
            assert_array_equal(block, wanted)
            assert type(block) is np.ndarray
            assert block.dtype == table.dtype
            assert block.flags.forc
            assert block.flags.aligned
        columns = table.columns(features)
        assert_array_equal(columns, expected.T[features])
        assert columns.flags.c_contiguous
        columns[:] = 7
    assert_array_equal(np.array(X, float), values.astype(float))


@pytest.mark.parametrize("features", [np.arange(2, 18), np.array([19, 3, 3])])
def test_columns_span_several_tiles(features):
    X = np.random.default_rng(0).random((25_001, 20), np.float32)
    assert_array_equal(read_training(X).columns(features), X.T[features])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_memory_map_is_read_in_place(tmp_path, dtype):
    np.save(tmp_path / "X.npy", np.ones((5, 3), dtype))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    table = read_training(X)
    assert table.is_view
    assert np.shares_memory(table.block(1, 4), X)


@pytest.mark.parametrize("layout", ["fortran", "big-endian", "strided"])
def test_the_whole_array_is_never_copied(layout):
    X = LAYOUTS[layout](np.ones((50_000, 20), np.int16))
    tracemalloc.start()
    read_training(X, missing=0).block(0, 100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size / 10


def test_large_integers_and_infinities_are_kept():
    days = np.array([[20240114], [20240115]], np.int32)
    assert whole(read_training(days)).tolist() == days.tolist()
    assert whole(read_training([[-np.inf, np.inf]])).tolist() == [[-np.inf, np.inf]]


@pytest.mark.parametrize("dtype", [float, int, object, str])
def test_masked_is_missing(dtype):
    X = np.ma.array(np.array([[1, 2], [3, 4]]).astype(dtype), mask=[[0, 1], [0, 0]])
    table = read_training(X)
    assert_array_equal(whole(table), [[1, nan], [3, 4]])
    assert_array_equal(table.columns(np.array([1])), [[nan, 4]])
    assert_array_equal(whole(table.take(np.array([1, 0]))), [[3, 4], [1, nan]])
    assert_array_equal(whole(read_like(X, table.schema)), [[1, nan], [3, 4]])


@pytest.mark.parametrize(
    ("dtype", "value", "missing", "is_missing"),
    [
        ("f4", -999.9, -999.9, True),
        ("f4", -999.9, np.float64(-999.9), True),
        ("f8", 1e9 + 1, 1e9, False),
        ("f4", np.inf, 1e300, False),
        ("f4", np.inf, np.inf, True),
        ("f4", 0, 1e-300, False),
        ("i2", 1, 1 + 1e-9, False),
        ("u1", 255, -1, False),
        ("i2", 1, 1e300, False),
        ("f8", 1, None, False),
    ],
)
def test_missing_is_compared_as_stored(dtype, value, missing, is_missing):
    table = read_training(np.array([[value]], dtype), missing=missing)
    assert np.isnan(whole(table)[0, 0]) == is_missing


def test_codes_are_counted_at_fit_and_checked_at_prediction():
    X = np.array([[0.5, 3], [1, -9], [2, 0]])
    schema = read_training(X, feature_types=["q", "c"], missing=-9).schema
    assert schema == Schema(("float", "category"), None, {1: 4})
    new = np.array([[-1.5, code] for code in (3, 4, -1, 0.5, np.inf)])
    assert_array_equal(whole(read_like(new, schema)), [[-1.5, 3]] + [[-1.5, nan]] * 4)
    assert new[1, 1] == 4


@pytest.mark.parametrize("code", [-1, 0.5, MAX_CATEGORIES, np.inf])
@pytest.mark.parametrize("dtype", [float, object])
def test_bad_codes_are_refused_at_fit(code, dtype):
    with pytest.raises(ValueError, match="'shop' is categorical"):
        read_training(np.array([[code]], dtype), feature_types=["c"], feature_names=["shop"])


@pytest.mark.parametrize("make", [list, np.array, lambda rows: np.array(rows, object)])
def test_rows_of_numbers_and_text(make):
    schema = read_training(make([[1.5, "b"], [2.5, "a"]])).schema
    assert schema == Schema(("float", "category"), None, {1: 2}, {1: ("a", "b")})
    assert_array_equal(whole(read_like(make([[3, "b"], [4, "7"]]), schema)), [[3, 1], [4, nan]])


def test_an_array_of_dates():
    table = read_training(np.array([["1970-01-02", "NaT"]], "M8[D]"))
    assert_array_equal(whole(table), [[86400, nan]])


@pytest.mark.parametrize(
    ("X", "options", "error", "message"),
    [
        (np.ones(3), {}, ValueError, "Reshape your data"),
        (np.ones((2, 2, 2)), {}, ValueError, r"shape \(2, 2, 2\)"),
        (None, {}, ValueError, "table of rows and columns"),
        (np.ones((2, 2), complex), {}, ValueError, "Complex data not supported"),
        (np.ones((0, 2)), {}, ValueError, "0 sample"),
        (
            np.ones((2, 0)),
            {},
            ValueError,
            r"0 feature\(s\) \(shape=\(2, 0\)\) while a minimum of 1",
        ),
        ([[{}], [1.0]], {}, TypeError, "argument must be .* string.* number"),
        ([["a"], [1.0]], {}, TypeError, "'f0' holds float and str"),
        (np.broadcast_to(0.0, (MAX_ROWS + 1, 1)), {}, ValueError, "rows; the limit"),
        (np.broadcast_to(0.0, (1, MAX_FEATURES + 1)), {}, ValueError, "features; the limit"),
        ([[1]], {"feature_types": ["x"]}, ValueError, "feature_types holds 'x'"),
        ([[1]], {"feature_types": ["q", "q"]}, ValueError, "feature_types has 2"),
        ([[1]], {"feature_names": []}, ValueError, "feature_names has 0"),
        ([[1, 2]], {"feature_names": [1, "1"]}, ValueError, "repeats '1'"),
        ([[1]], {"missing": "?"}, TypeError, "missing must be a number"),
    ],
)
def test_bad_training_input(X, options, error, message):
    with pytest.raises(error, match=message):
        read_training(X, **options)


def test_new_rows_need_the_same_width_but_may_be_none():
    schema = read_training(np.ones((0, 4)), allow_empty=True).schema
    assert whole(read_like(np.ones((0, 4)), schema)).shape == (0, 4)
    with pytest.raises(ValueError, match="X has 1 features, but xgb_numba is expecting 4"):
        read_like(np.ones((2, 1)), schema)


def test_no_frame_library_is_needed():
    script = (
        "import sys; sys.modules.update(pandas=None, polars=None, pyarrow=None)\n"
        "from xgb_numba.tables.read import read_training\n"
        "from xgb_numba.tables.targets import read_labels\n"
        "print(read_training([[1.5, 'a'], [None, 'b']]).n_rows, read_labels([1], 1).size)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2 1\n"
