"""Rounds that are grown ahead in one call equal those that Python runs one by one."""

import numpy as np
import pandas as pd
import pytest

from tests.generated import forest, regression, same_trees
from xgb_numba import DMatrix, XGBRegressor, cv
from xgb_numba.boosting import tree_builder
from xgb_numba.callback import EarlyStopping, LearningRateScheduler, TrainingCallback
from xgb_numba.tree import TreeSeries


class Bystander(TrainingCallback):
    """A callback of the user's might do anything, so no round is grown ahead of it."""


@pytest.fixture
def grown_ahead(monkeypatch):
    """The length of each series."""
    lengths, grow = [], TreeSeries.grow

    def counted(series, seeds):
        lengths.append(0)
        for tree in grow(series, seeds):
            lengths[-1] += 1
            yield tree

    monkeypatch.setattr(TreeSeries, "grow", counted)
    return lengths


def assert_same_either_way(X, y, weights=None, **params):
    watched = [(X, y), (X[:50], y[:50])]
    ahead, one_by_one = (
        XGBRegressor(**{"n_estimators": 70} | params, callbacks=callbacks).fit(
            X, y, weights, eval_set=watched, verbose=False
        )
        for callbacks in ([], [Bystander()])
    )
    assert same_trees(ahead, one_by_one)
    assert np.array_equal(forest(ahead).sets, forest(one_by_one).sets)
    assert ahead.evals_result() == one_by_one.evals_result()
    return ahead


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"subsample": 0.6, "colsample_bytree": 0.5, "colsample_bynode": 0.8, "random_state": 3},
        {"objective": "count:poisson"},
        {"objective": "reg:gamma"},
        {"tree_method": "exact", "gamma": 0.01},
        {"grow_policy": "lossguide", "max_leaves": 9},
        {"max_depth": 12, "learning_rate": 0.01},  # which fills the room for nodes
    ],
    ids=str,
)
def test_a_series_grows_the_same_trees(params, grown_ahead):
    X, y = regression(missing=0.1)
    assert_same_either_way(X, np.exp(y / 3), **params)
    assert sum(grown_ahead) == 69


def test_with_categories_and_weights(grown_ahead):
    X, y = regression()
    frame = pd.DataFrame(X).assign(kind=pd.Categorical((30 * y).astype(int)))
    frame.columns = frame.columns.astype(str)
    model = assert_same_either_way(frame, y, np.random.default_rng(0).integers(3, size=len(y)))
    assert len(forest(model).sets) > 70
    assert sum(grown_ahead) == 69


def test_a_tree_that_outgrows_its_arrays_ends_the_series(grown_ahead, monkeypatch):
    monkeypatch.setattr(tree_builder, "_FIRST_NODE_LIMIT", 4)
    X, y = regression()
    X[:, 1:] = X[:, 1:] > 0  # So only a tree that draws the first feature has several splits.
    sizes = np.diff(forest(assert_same_either_way(X, y, colsample_bytree=0.2)).starts)
    assert sizes[0] <= 4 < sizes.max()
    assert sum(grown_ahead) < 69


def test_a_change_in_the_words_of_a_sum_ends_the_series(grown_ahead):
    """One huge label needs two words, until the trees have fitted it."""
    X, y = regression(n_rows=5000)
    X[0], y[0] = 9, 1e11
    assert_same_either_way(X, y, base_score=0, reg_lambda=0, learning_rate=0.5)
    assert 60 < sum(grown_ahead) < 69


def test_no_tree_is_grown_beyond_an_early_stop(monkeypatch):
    asked, grow = [], TreeSeries.grow
    monkeypatch.setattr(
        TreeSeries, "grow", lambda own, seeds: asked.extend(seeds) or grow(own, seeds)
    )
    X, y = regression()
    model = XGBRegressor(n_estimators=500, callbacks=[EarlyStopping(7)])
    model.fit(X[:400], y[:400], eval_set=[(X[400:], y[400:])], verbose=False)
    assert model.get_booster().num_boosted_rounds() == model.best_iteration + 8
    assert 10 < len(asked) < model.best_iteration + 8


def test_a_schedule_of_rates_is_followed_round_by_round(grown_ahead):
    X, y = regression()
    XGBRegressor(n_estimators=9, callbacks=[LearningRateScheduler([0.1] * 9)]).fit(X, y)
    assert grown_ahead == []


def test_cv_scores_each_round_of_a_series(grown_ahead):
    data = DMatrix(*regression())
    assert cv({}, data, 20).equals(cv({}, data, 20, callbacks=[Bystander()]))
    assert len(grown_ahead) == 3
