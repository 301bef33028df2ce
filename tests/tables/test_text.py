"""Text that is really numbers or dates, and labels that drift after a fit."""

import datetime as dt
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from xgb_numba.tables.read import merge_schemas, read_like, read_training
from xgb_numba.tables.schema import Schema
from xgb_numba.tables.text_checks import check_text

pytestmark = pytest.mark.filterwarnings("error")
nan = np.nan
FRAMES = {
    "pandas": lambda cells: pd.DataFrame({"x": cells}),
    "pandas-objects": lambda cells: pd.DataFrame({"x": cells}, dtype=object),
    "polars": lambda cells: pl.DataFrame({"x": cells}),
    "arrow": lambda cells: pa.table({"x": cells}),
}
UNTYPED = {
    "lists": lambda cells: [[cell] for cell in cells],
    "objects": lambda cells: np.array(cells, object)[:, None],
    "strings": lambda cells: np.array(cells)[:, None],
}
CONTAINERS = FRAMES | UNTYPED
AMOUNTS = np.random.default_rng(0).lognormal(7, 1, 300).round(1)
DAYS = pd.date_range("2021-03-04", periods=300)


def checked(X, **options):
    table = read_training(X, feature_names=["x"], **options)
    check_text(table.schema)
    return table


def values(table):
    return table.block(0, table.n_rows)[:, 0]


@pytest.mark.parametrize("container", UNTYPED)
def test_rows_that_spell_numbers(container):
    X = UNTYPED[container](["1.5", " -2", "", "1e3", "nan", "-9"])
    table = checked(X, missing=-9)
    for read in (table, read_like(X, table.schema, missing=-9)):
        assert_array_equal(values(read), [1.5, -2, nan, 1000, nan, nan])


def test_numbers_and_their_spellings_in_one_column():
    assert_array_equal(values(checked([[1], ["2.5"], [None]])), [1, 2.5, nan])
    with pytest.raises(ValueError, match=r"'x' holds numbers, but also '\?'"):
        checked(FRAMES["pandas"]([1, 2.5, "?"]))


def test_underscores_are_not_numbers():
    assert checked([["1_2"], ["a"]]).schema.kinds == checked([["1_2"]]).schema.kinds


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1970-01-02", "", "1970-01-01T00:01", "1970-01-01 00:00:00.5"], [86400, nan, 60, 0.5]),
        (["1970-01-01T02:00:00+02:00", "1970-01-01T00:00:01Z"], [0, 1]),
        (["1970-02", "1970-01"], [31 * 86400, 0]),
    ],
)
def test_iso_text_is_dates(container, cells, expected):
    make = CONTAINERS[container]
    table = checked(make(cells))
    assert table.schema.kinds == ("instant",)
    assert_array_equal(values(table), expected)
    assert_array_equal(values(read_like(make(cells), table.schema)), expected)
    for cell, value in zip(cells, expected, strict=True):
        assert_array_equal(values(read_like(make([cell]), table.schema)), [value])


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.datetimes(), min_size=1, max_size=4))
def test_iso_text_has_the_bits_of_typed_dates(moments):
    typed = read_training(pa.table({"x": moments}))
    text = pa.table({"x": [moment.isoformat() for moment in moments]})
    assert_array_equal(values(read_like(text, typed.schema)), values(typed))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("labels", [("2021-01-01", "2021-01-02"), ("01", "2"), ("$1", "$2")])
def test_a_model_that_has_such_text_as_labels_keeps_it(container, labels):
    schema = Schema(("category",), ("x",), {0: 2}, {0: labels})
    X = CONTAINERS[container](list(labels[::-1]))
    assert values(read_like(X, schema)).tolist() == [1, 0]
    # A DMatrix reads its rows before it meets the model.
    assert values(read_like(read_training(X).take(np.array([0, 1])), schema)).tolist() == [1, 0]


REFUSED = {
    "question mark": ([*map(str, AMOUNTS), "?"], "'?'"),
    "spreadsheet error": ([*map(str, AMOUNTS), "#N/A", "#DIV/0!"], "'#DIV/0!', '#N/A'"),
    "ages": ([*map(str, range(18, 60)), "unknown"] * 9, "'unknown'"),
    "years": ([*map(str, range(1990, 2020)), "-"] * 9, "'-'"),
    "few values": (["0", "1", "2", "?"] * 50, "'?'"),
    "thousands": ([f"{amount:,}" for amount in AMOUNTS], "'1,0"),
    "decimal comma": (["3,5", "4", "4,5"] * 50, "'3,5'"),
    "currency": ([f"${amount}" for amount in AMOUNTS], "'$1"),
    "percent": ([f"{share}%" for share in range(100)] * 9, "'0%'"),
    "slashes": (list(DAYS.strftime("%d/%m/%Y")), "'01/04/2021'"),
    "month names": (list(DAYS.strftime("%b %d, %Y %I:%M %p")), "'Apr 01"),
    "iso": ([*DAYS.strftime("%Y-%m-%dT%H:%M:%SZ"), "2021-02-30", "?"], "'?', '2021-02-30'"),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("case", REFUSED)
def test_text_that_looks_like_amounts_or_dates(container, case):
    cells, shown = REFUSED[case]
    with pytest.raises(ValueError, match=f"'x' looks like .* such as {re.escape(shown)}"):
        checked(CONTAINERS[container](cells))


@pytest.mark.parametrize("cells", [AMOUNTS, AMOUNTS.astype(int)])
def test_a_frame_of_numbers_read_as_text(cells):
    with pytest.raises(ValueError, match="'x' looks like numbers, but it is text"):
        checked(pd.DataFrame({"x": cells.astype(str)}))


@pytest.mark.parametrize(
    ("cells", "reading", "expected"),
    [
        (["1.5", "2", "?"], "other values missing", [1.5, 2, nan]),
        (["$1,234.5", "-2%", "?"], "like 1,234.5", [1234.5, -2, nan]),
        (["1.234,5 €", "3,5"], "like 1.234,5", [1234.5, 3.5]),
        (["02/01/1970", "03/01/1970"], "day first", [86400, 2 * 86400]),
        (["01/02/1970", "01/03/1970"], "month first", [86400, 2 * 86400]),
        (["1970-01-02", "1970-01-03", "?"], "dates", [86400, 2 * 86400, nan]),
        (["$2", "$1"], "categories", [1, 0]),
    ],
)
def test_the_fixes_in_the_message_work(cells, reading, expected):
    X = pd.DataFrame({"x": cells})
    with pytest.raises(ValueError, match="looks like") as error:
        checked(X)
    [line] = [line for line in str(error.value).splitlines()[1:] if reading in line]
    fixed = eval(line.split(": ", 1)[1], {"pd": pd, "X": X})
    assert_array_equal(values(checked(fixed)), expected)


def test_no_fix_drops_a_sign():
    X = pd.DataFrame({"x": ["(5)", "1,000"]})
    with pytest.raises(ValueError, match="looks like") as error:
        checked(X)
    with pytest.raises(ValueError, match="Unable to parse"):
        eval(str(error.value).splitlines()[1].split(": ", 1)[1], {"pd": pd, "X": X})


CATEGORIES = {
    "postcodes": [str(code) for code in range(1000, 1300)],
    "leading zeros": [f"{code:04}" for code in range(900, 1200)] + ["?"],
    "zip codes with a gap": [str(code) for code in range(98000, 98070)] + ["unknown"],
    "numbered stations": [str(code) for code in range(25)],
    "doors": ["2", "3", "4", "5more"],
    "ranges": ["<=20", "20-50", ">50"],
    "intervals": ["(0, 30]", "(30, 60]"],
    "seasons": ["2011-12", "2012-13"],
    "addresses": ["10.0.0.1", "10.0.0.2"],
    "tail numbers": [f"N{code}AA" for code in range(300)],
    "months": ["Jan", "Feb", "March"],
    "one value": ["1.0", "?"],
}


@pytest.mark.parametrize("container", FRAMES)
@pytest.mark.parametrize("case", CATEGORIES)
def test_repeated_codes_stay_categories(container, case):
    table = checked(FRAMES[container](CATEGORIES[case] * 30))
    assert table.schema.labels == {0: tuple(sorted(CATEGORIES[case]))}


@pytest.mark.parametrize("cells", [REFUSED["currency"][0], list(DAYS.strftime("%Y-%m-%d"))])
def test_declared_categories_are_never_questioned(cells):
    X = pd.DataFrame({"x": cells})
    assert checked(X.astype("category")).schema.kinds == ("category",)
    assert checked(X, feature_types=["c"]).schema.kinds == ("category",)
    assert checked(pl.DataFrame({"x": cells}, {"x": pl.Categorical})).schema.kinds == ("category",)


@pytest.mark.parametrize("pattern", ["user {}", "{:06}"])
def test_text_that_seldom_repeats_warns(pattern):
    with pytest.warns(UserWarning, match="'x' has 200 different texts in 200 rows"):
        checked(FRAMES["polars"]([pattern.format(row) for row in range(200)] + [None] * 300))


def test_partitions_get_the_verdict_of_the_whole():
    def merged(*parts):
        return merge_schemas(read_training(FRAMES["pandas"](part)).schema for part in parts)

    codes = [str(code) for code in range(200)]
    check_text(merged(codes, codes, codes))
    with pytest.raises(ValueError, match="'x' looks like numbers"):
        check_text(merged(codes * 3, ["?"]))
    assert merged(["2021-01-01"], [None], ["2021-01-02"]).zoneless == {0}
    with pytest.raises(ValueError, match="dates in one partition and text"):
        merged(["2021-01-01"], ["?"])
    with pytest.raises(ValueError, match="dates with a time zone"):
        merged(["2021-01-01"], ["2021-01-01T00:00Z"])


@pytest.mark.parametrize("container", CONTAINERS)
def test_labels_that_drift_warn(container):
    make = CONTAINERS[container]
    schema = read_training(make(["North", "South East"])).schema
    for cells in (["north"], ["North", "SouthEast "]):
        with pytest.warns(UserWarning, match=f"holds {cells[-1]!r}, but the model was fitted on"):
            read_like(make(cells), schema)
    with pytest.warns(UserWarning, match=r"Most rows .* such as 'N'"):
        read_like(make(["N"] * 20 + ["North"]), schema)
    assert np.isnan(values(read_like(make(["West"]), schema))).all()
    assert np.isnan(values(read_like(make(["West"] * 20 + ["North"] * 30), schema))).sum() == 20


def test_unused_declared_labels_do_not_warn():
    schema = read_training(FRAMES["pandas"](["a"])).schema
    X = pd.DataFrame({"x": pd.Categorical(["a"] * 20, ["A", "a", "b"])})
    assert not values(read_like(X, schema)).any()


@pytest.mark.parametrize("container", ["pandas", "pandas-objects", "polars", "arrow", "lists"])
@pytest.mark.parametrize("n_rows", [1, 2])
def test_a_time_zone_that_comes_or_goes(container, n_rows):
    naive, aware = dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, tzinfo=dt.UTC)
    make = CONTAINERS[container]
    for old, new in ((naive, aware), (aware, naive)):
        schema = read_training(make([old])).schema
        for X in (make([new] * n_rows), make([new.isoformat()] * n_rows)):
            for rows in (X, read_training(X)):
                with pytest.raises(ValueError, match="time zone, but it had"):
                    read_like(rows, schema)
    with pytest.raises(ValueError, match="mixes dates"):
        read_training(make([naive.isoformat(), aware.isoformat()]))


def test_text_among_a_models_dates_is_shown():
    schema = read_training(FRAMES["pandas"](["2021-01-01"])).schema
    with pytest.raises(ValueError, match=r"held dates .* such as '03/04/2021'"):
        read_like(FRAMES["pandas"](["2021-01-01", "03/04/2021"]), schema)


def banded(edges):
    return pd.DataFrame({"x": pd.cut([40, 1, 99], edges)})


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table, pl.from_pandas, np.asarray])
def test_equal_intervals_match(convert):
    for old, new in (([0, 30, 60], [0.0, 30, 60]), ([0.0, 30, 60], [0, 30, 60])):
        for fitted, X in ((banded(old), convert(banded(new))), (convert(banded(old)), banded(new))):
            schema = read_training(fitted).schema
            assert_array_equal(values(read_like(X, schema)), [1, 0, nan])
            assert_array_equal(values(read_like(X[:1], schema)), [1])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (pd.Timestamp("2021-01-01"), dt.date(2021, 1, 1)),
        (pd.Timestamp("2021-01-01", tz="UTC"), pd.Timestamp("2021-01-01 01:00", tz="+01:00")),
        (pd.Timedelta(hours=25), dt.timedelta(hours=25)),
        (Decimal("1.50"), Decimal("1.5")),
    ],
)
def test_other_equal_labels_match(old, new):
    schema = read_training(pd.DataFrame({"x": pd.Categorical([old])})).schema
    X = pa.table({"x": pa.array([new]).dictionary_encode()})
    assert values(read_like(X, schema)).tolist() == [0]


def test_plain_text_matches_only_as_written():
    schema = read_training(FRAMES["pandas"](["1.1", "a"])).schema
    assert np.isnan(values(read_like(FRAMES["pandas"](["1.10"]), schema))).all()
