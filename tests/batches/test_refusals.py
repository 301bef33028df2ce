"""Iterators that misbehave, and what a table in batches cannot do."""

import pickle

import numpy as np
import pandas as pd
import pytest

import xgb_numba as xgb
from tests.batches.iterators import MATRICES, Listed, cut, model_of, numbers


def change_a_value(batches):
    batches[2]["data"][7, 3] = 5


def swap_two_rows(batches):
    batches[0]["data"][[0, 1]] = batches[0]["data"][[1, 0]]


def change_a_label(batches):
    batches[3]["label"][0] += 1


CHANGES = [change_a_value, swap_two_rows, change_a_label, list.pop, list.clear, list.reverse]


@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize("change", [*CHANGES, lambda batches: batches.append(batches[0])])
def test_other_rows_on_a_later_pass(matrix, change):
    class Changing(Listed):
        def reset(self):
            if self.n_passes == 1 and self.position:
                change(self.batches)
            super().reset()

    with pytest.raises(ValueError, match="on a later pass"):
        matrix(Changing(cut(numbers()).batches))


def test_other_categories_when_predicting():
    iterator = Listed([{"data": pd.DataFrame({"town": ["Ayr", "Ely"]}), "label": [1, 2]}])
    dtrain = xgb.QuantileDMatrix(iterator)
    booster = xgb.train({}, dtrain, 1)
    iterator.batches[0]["data"]["town"] = ["Ayr", "Rye"]
    with pytest.raises(ValueError, match=r"batch 0 .* other rows on a later pass"):
        booster.predict(dtrain)


ROW = {"data": [[1.0, 2.0]], "label": [1]}


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        ([], "at least 1 batch"),
        ([{"data": np.empty((0, 2))}], "at least 1 batch"),
        ([ROW, ROW | {"data": [[1.0]]}], "batch 1 .* 2 columns and another 1"),
        ([ROW, ROW | {"data": [[1.0, "a"]]}], "numbers in one batch and text in another"),
        ([ROW, ROW | {"label": [1, 2]}], "batch 1 .* y"),
        ([ROW, ROW | {"label": [np.nan]}], "batch 1 .* NaN"),
        ([ROW, ROW | {"label": [[1, 2]]}], "label has another number of columns"),
        ([ROW, ROW | {"weight": [1]}], "weight must be given with every batch"),
        ([ROW | {"weight": [0]}], "weight above 0"),
        ([ROW | {"qid": [qid]} for qid in (7, 8, 7)], "qid 7 is in several batches"),
        ([ROW | {"feature_weights": [1, n]} for n in (1, 2)], "feature_weights differ"),
    ],
)
def test_bad_batches(batches, message):
    with pytest.raises(ValueError, match=message):
        xgb.QuantileDMatrix(Listed(batches))


def test_an_unknown_keyword():
    with pytest.raises(TypeError, match="but not labels"):
        xgb.QuantileDMatrix(Listed([{"data": [[1]], "labels": [1]}]))


def test_arguments_without_keywords():
    class Positional(Listed):
        def next(self, input_data):
            input_data([[1]], [1])

    with pytest.raises(TypeError, match=r"input_data\(data=X, label=y\)"):
        xgb.QuantileDMatrix(Positional([]))


@pytest.mark.parametrize(("n_calls", "answer"), [(0, True), (1, None), (1, False), (2, True)])
def test_next_must_say_what_it_did(n_calls, answer):
    class Careless(Listed):
        def next(self, input_data):
            for _ in range(n_calls):
                input_data(**ROW)
            return answer

    with pytest.raises(ValueError, match="must call input_data once"):
        xgb.QuantileDMatrix(Careless([]))


def test_the_users_error_comes_through_and_spoils_nothing():
    iterator = cut(numbers())
    dtrain, kept = xgb.QuantileDMatrix(iterator), iterator.batches
    iterator.batches = dict(enumerate(kept[:2])) | {"lost": None}
    with pytest.raises(KeyError):
        model_of(dtrain, {"max_bin": 8})
    iterator.batches = kept
    assert model_of(dtrain) == model_of(xgb.DMatrix(**numbers()))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda data: data.slice([0]), "slice"),
        (lambda data: xgb.cv({}, data), "cv"),
        (lambda data: data.save_binary("never written"), "save_binary"),
        (pickle.dumps, "Pickling"),
        (lambda data: data.set_info(feature_types=["c"] * 5), "feature_types"),
    ],
)
def test_what_needs_the_whole_table(action, message):
    with pytest.raises(ValueError, match=f"{message}.* needs the whole table in memory"):
        action(xgb.QuantileDMatrix(cut(numbers())))


def test_the_exact_method():
    with pytest.raises(ValueError, match="'exact' cannot train on batches"):
        xgb.train({"tree_method": "exact"}, xgb.QuantileDMatrix(cut(numbers())))


def test_misplaced_arguments(tmp_path):
    iterator = cut(numbers())
    with pytest.raises(ValueError, match=r"label .*input_data"):
        xgb.QuantileDMatrix(iterator, np.zeros(600))
    with pytest.raises(ValueError, match="ExtMemQuantileDMatrix"):
        xgb.QuantileDMatrix(cut(numbers(), cache_prefix=tmp_path))
    with pytest.raises(TypeError, match="DataIter"):
        xgb.ExtMemQuantileDMatrix(np.zeros((3, 2)))
    with pytest.raises(ValueError, match="ref has 2"):
        xgb.QuantileDMatrix(iterator, ref=xgb.DMatrix(**ROW))
    with pytest.raises(FileNotFoundError, match="absent"):
        xgb.ExtMemQuantileDMatrix(cut(numbers(), cache_prefix=tmp_path / "absent" / "cache"))
    with pytest.raises(TypeError, match="QuantileDMatrix"):
        xgb.XGBRegressor().fit(iterator, np.zeros(600))
