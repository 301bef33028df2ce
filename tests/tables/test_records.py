import collections
import datetime as dt
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from xgb_numba import XGBRegressor
from xgb_numba.tables.read import read_like, read_training

FRAME = pd.DataFrame(
    {
        "area": [50.5, 80, np.nan],
        "city": ["Oslo", "Rome", None],
        "shop": pd.Categorical([10, 0, 10]),
        "sold": pd.to_datetime(["2024-01-01", "2024-02-01", "2024-03-01"]),
        "wait": pd.to_timedelta([1, 2, 3], "h"),
        "code": [0, 1, 2],
    }
)
SCHEMA = read_training(FRAME, feature_types=["q", "c", "c", "q", "q", "c"]).schema
RECORD = {"area": 1.5, "city": "Rome", "shop": 10, "sold": None, "wait": None, "code": 1}
CELLS = [
    *(None, np.nan, pd.NA, pd.NaT, 0, 1, 10, 10.0, 2.5, True, np.float32(0.1), Decimal("0.3"), [1]),
    *("Oslo", "oslo", "Lima", "", "1.5", "0", "2024-01-01", "2024-01-01T00:00Z", "01/02/2024"),
    *(dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 1), dt.timedelta(1), pd.Timestamp("2024")),
]


def outcome(X, missing):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            return repr(read_like(X, SCHEMA, missing=missing).block(0, 1).astype(float).tolist())
        except (ValueError, TypeError, UserWarning) as error:
            return str(error)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from(SCHEMA.names), st.sampled_from(CELLS), st.sampled_from([np.nan, 0]))
def test_one_record_behaves_as_two_do(name, cell, missing):
    record = RECORD | {name: cell}
    assert outcome(record, missing) == outcome([record, record], missing)


def test_records_predict_as_the_frame_does():
    model = XGBRegressor(n_estimators=3, min_child_weight=0).fit(FRAME, [1, 5, 9])
    expected, records = model.predict(FRAME), FRAME.iloc[:, ::-1].to_dict("records")
    assert len(set(expected)) == 3
    assert_array_equal(model.predict(records), expected)
    for record, value in zip(records, expected, strict=True):
        as_json = record | {"sold": record["sold"].isoformat(), "extra": {"id": 1}}
        assert model.predict(as_json).tolist() == [value]


def test_training_on_records():
    table = read_training([{"b": 1, "a": "x"}, {"b": "2", "a": None}])
    assert (table.schema.names, table.schema.kinds) == (("b", "a"), ("float", "category"))
    assert read_training([{"b": 1, "a": 2}, {"a": 1, "b": 2}]).schema.names == ("a", "b")


def test_keys_need_not_be_strings():
    schema = read_training(pd.DataFrame([[1, 2]])).schema
    assert read_like({1: 5, 0: 4}, schema).block(0, 1).tolist() == [[4, 5]]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"area": 1}, "Record 0 lacks 'city'"),
        (collections.defaultdict(int, area=1), "Record 0 lacks 'city'"),
        ([RECORD, {"city": "Oslo"}], "Record 1 lacks 'area'"),
        ([RECORD, [1]], "mixes records with rows of type list"),
        (FRAME.to_dict("list"), "'area' holds list"),
    ],
)
def test_refusals(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read_like(X, SCHEMA)


def test_a_model_without_names_refuses_records():
    with pytest.raises(ValueError, match="without column names"):
        read_like({"a": 1}, read_training([[1]]).schema)
