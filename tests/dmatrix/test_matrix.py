import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from xgb_numba import Booster, DMatrix, QuantileDMatrix, train
from xgb_numba.tables.targets import read_bounds

nan, inf = np.nan, np.inf


def whole(data):
    return data.table.block(0, data.num_row())


@pytest.mark.parametrize("make", [np.array, pd.DataFrame, sparse.csc_array])
def test_data_is_as_xgboost_returns_it(make):
    X = make([[0.0, -9, 1.5], [-9, -9, -9], [2, 0, 3]])
    missing = -9 if make is not sparse.csc_array else 0
    ours, theirs = DMatrix(X, missing=missing), xgboost.DMatrix(X, missing=missing)
    assert ours.num_nonmissing() == theirs.num_nonmissing()
    for part in ("data", "indices", "indptr"):
        assert_array_equal(getattr(ours.get_data(), part), getattr(theirs.get_data(), part))


def test_sparse_data_keeps_its_missing_values():
    data = DMatrix(sparse.csr_array([[nan, 0, 1]]))
    assert_array_equal(data.get_data().toarray(), [[nan, 0, 1]])
    assert data.num_nonmissing() == 1


@pytest.mark.parametrize("is_weighted", [False, True])
def test_cuts_are_those_that_training_uses(is_weighted):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=500), "b": rng.choice(list("xyz"), 500)})
    weight = np.exp(X["a"]) if is_weighted else None
    data = QuantileDMatrix(X, X["a"], weight=weight, max_bin=8)
    starts, values = data.get_quantile_cut()
    assert starts.tolist() == [0, 9, 12]
    assert values[[0, 8, 9, 10, 11]].tolist() == [-inf, inf, 0, 1, 2]
    splits = train({}, data, 2).trees_to_dataframe().query("Feature == 'a'")["Split"]
    assert np.abs(splits.to_numpy(float)[:, None] - values[:9]).min(axis=1).max() < 1e-6
    assert_array_equal(data.get_quantile_cut()[1], values)
    assert_array_equal(QuantileDMatrix(X[:9], ref=data).get_quantile_cut()[1], values)


def test_categories_lend_their_codes():
    first = DMatrix(pd.DataFrame({"n": [1, 2], "c": pd.Categorical(["z", "a"], ["z", "a"])}))
    categories = first.get_categories()
    assert categories.to_dict() == {"c": ["z", "a"]}
    assert [(name, own and own.to_pylist()) for name, own in categories.to_arrow()] == [
        ("n", None),
        ("c", ["z", "a"]),
    ]
    second = DMatrix(pl.DataFrame({"n": [1, 2], "c": ["a", "b"]}), feature_types=categories)
    assert whole(second)[:, 1].tolist() == [1, 2]
    assert DMatrix([[1]]).get_categories().empty()


@pytest.mark.parametrize("make", [np.array, pd.DataFrame, sparse.csr_array])
def test_setting_feature_types_is_as_giving_them(make):
    X, y = make([[0.5, 2], [1, -9], [2, 0], [3, 1]] * 5), [1, 2, 3, 9] * 5
    given, later = DMatrix(X, y, feature_types=["q", "c"], missing=-9), DMatrix(X, y, missing=-9)
    before = train({}, later, 2).get_dump()
    later.feature_types = ["q", "c"]
    assert later.feature_types == given.feature_types == ["q", "c"]
    assert train({}, later, 2).get_dump() == train({}, given, 2).get_dump()
    with pytest.raises(ValueError, match="whole numbers"):
        later.feature_types = ["c", "c"]
    later.feature_types = None
    assert later.feature_types == (["float", "float"] if make is pd.DataFrame else None)
    assert train({}, later, 2).get_dump()[0].count("leaf") == before[0].count("leaf")
    assert_array_equal(whole(later), whole(given))


def test_text_that_was_read_as_dates_can_be_declared_categories():
    data = DMatrix(pd.DataFrame({"day": ["2021-01-02", "2021-01-01"]}))
    data.set_info(feature_types=["c"])
    assert data.get_categories().to_dict() == {"day": ["2021-01-01", "2021-01-02"]}


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series])
@settings(derandomize=True, deadline=None, max_examples=15)
@given(
    st.sampled_from([[7, -1, 2**60, 2**60 + 1], ["b", "a", "c"], [0.5, 0.25, 3.0]]).flatmap(
        lambda names: st.lists(st.sampled_from(names), min_size=1)
    )
)
def test_queries_in_any_order(container, qid):
    names = list(dict.fromkeys(qid))
    weights = np.arange(1.0, len(names) + 1)
    data = DMatrix(np.ones((len(qid), 1)), qid=container(qid), weight=weights)
    assert data.get_group().tolist() == [qid.count(name) for name in names]
    assert data.get_weight().tolist() == [names.index(name) + 1 for name in qid]


def test_groups():
    data = DMatrix(np.ones((5, 1)), group=[2, 3])
    assert data.get_uint_info("group_ptr").tolist() == [0, 2, 5]
    assert pickle.loads(pickle.dumps(data.slice([4, 3, 0]))).get_group().tolist() == [2, 1]
    with pytest.raises(ValueError, match="lie together"):
        data.slice([4, 0, 3]).get_uint_info("group_ptr")


def test_bounds():
    data = DMatrix(np.ones((2, 1)), label_lower_bound=pd.Series([1, 2]))
    data.set_float_info("label_upper_bound", [inf, 2])
    assert data.slice([0]).get_float_info("label_upper_bound").tolist() == [inf]
    assert read_bounds(data.lower_bounds, data.upper_bounds, 2).tolist() == [[1, inf], [2, 2]]
    with pytest.raises(ValueError, match="above label_upper_bound in row 1"):
        read_bounds([1, 3], [1, 2], 2)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"group": [1, 1]}, "adds up to 2 rows, but X has 3"),
        ({"group": [4, -1]}, "at least 1"),
        ({"group": [3], "qid": [1, 1, 1]}, "not both"),
        ({"qid": [1, None, 2]}, "null in row 1"),
        ({"qid": [1, 2]}, "qid has 2 rows"),
        ({"group": [3], "weight": [1, 2]}, "1 queries and 3 rows"),
        ({"label_lower_bound": [1, nan, 2]}, "NaN or a null in row 1"),
        ({"feature_weights": [-1]}, "negative"),
        ({"data_split_mode": 1}, "data_split_mode"),
    ],
)
def test_refusals(fields, message):
    with pytest.raises(ValueError, match=message):
        DMatrix(np.ones((3, 1)), **fields)


def test_a_weight_for_each_query_may_come_before_the_queries(tmp_path):
    data = DMatrix(np.arange(5.0)[:, None], [0, 1, 0, 1, 1], weight=[2, 3])
    for use in (
        data.get_weight,
        lambda: data.get_float_info("weight"),
        data.get_quantile_cut,
        lambda: data.slice([0]),
        lambda: data.save_binary(tmp_path / "data"),
        lambda: train({}, data),
        lambda: train({}, DMatrix(data.get_data(), data.get_label()), evals=[(data, "held")]),
        lambda: Booster({}, [data]).boost(data, 0, grad=np.ones(5), hess=np.ones(5)),
    ):
        with pytest.raises(ValueError, match="weight has 2 rows, but X has 5"):
            use()
    data.set_group([2, 3])
    assert data.get_weight().tolist() == [2, 2, 3, 3, 3]


def test_feature_weights_may_be_a_column():
    data = DMatrix(np.eye(3), [0, 1, 2], feature_weights=[[1], [0], [2]])
    assert data.get_float_info("feature_weights").tolist() == [1, 0, 2]
