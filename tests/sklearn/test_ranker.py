"""`XGBRanker`, and queries in `train` and `cv`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GridSearchCV, GroupKFold

from tests.regression_cases import xgboost_3_4
from xgb_numba import DMatrix, XGBRanker, cv, train
from xgb_numba.training.folds import make_folds
from xgb_numba.training.inputs import Inputs, read_parts

rng = np.random.default_rng(0)
GROUP = rng.integers(5, 30, 40)
QID = np.repeat(7 * np.arange(40), GROUP)
X = rng.integers(12, size=(len(QID), 4)).astype(float)
y = np.digitize(X[:, 0] - X[:, 1] + 3 * rng.normal(size=len(X)), [0, 4, 8])
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(qid=QID)
WEIGHTS = rng.uniform(0.5, 2, 40)
PARAMS = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1}


def ranker(**params):
    return XGBRanker(**PARAMS | params)


def test_scores_and_metrics_are_xgboosts():
    sets = {"eval_set": [(X, y)], "eval_group": [GROUP], "verbose": False}
    ours = ranker().fit(X, y, group=GROUP, **sets)
    theirs = xgboost_3_4().XGBRanker(**PARAMS).fit(X, y, group=GROUP, **sets)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)
    assert ours.score(FRAME, y) == pytest.approx(ours.evals_result()["validation_0"]["ndcg@32"][-1])
    assert_allclose(ours.to_xgboost().predict(X), ours.predict(X), atol=1e-5)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_every_way_to_give_queries_is_the_same(library):
    module = pytest.importorskip(library)
    frame = (module.table if library == "pyarrow" else module.DataFrame)(FRAME.to_dict("list"))
    expected = ranker().fit(X, y, group=GROUP, sample_weight=WEIGHTS)
    by_column = ranker().fit(frame, y, sample_weight=np.repeat(WEIGHTS, GROUP))
    by_text = ranker().fit(X, y, qid=[f"query {each}" for each in QID], sample_weight=WEIGHTS)
    assert by_column.n_features_in_ == 4
    for model in by_column, by_text, pickle.loads(pickle.dumps(by_column)):
        assert_array_equal(model.predict(frame), expected.predict(X))
        assert_array_equal(model.apply(frame), expected.apply(X))
    data = DMatrix(X, y, qid=QID, weight=WEIGHTS)
    assert_array_equal(train(expected.get_xgb_params(), data, 4).predict(X), expected.predict(X))


def test_the_rows_of_a_query_need_not_lie_together():
    rank_in_query = np.concatenate([np.arange(size) for size in GROUP])
    rows = np.argsort(rank_in_query, kind="stable")
    mixed = ranker().fit(X[rows], y[rows], qid=QID[rows])
    assert_array_equal(mixed.predict(X), ranker().fit(X, y, qid=QID).predict(X))


def test_score_is_the_last_metric():
    model = ranker(eval_metric=["ndcg", "ndcg@3"], ndcg_exp_gain=False).fit(FRAME, y)
    scores = model.predict(X) - 1e-9 * np.arange(len(X))  # Ties go to the earlier row.
    by_query = [ndcg_score([y[q == QID]], [scores[q == QID]], k=3) for q in np.unique(QID)]
    expected = np.where([y[q == QID].any() for q in np.unique(QID)], by_query, 1)
    assert model.score(X, y, qid=QID) == pytest.approx(expected.mean())


def test_early_stopping_in_a_search():
    model = ranker(n_estimators=50, early_stopping_rounds=3, validation_fraction=0.3)
    search = GridSearchCV(model, {"learning_rate": [0, 0.3]}, cv=GroupKFold(2))
    assert search.fit(FRAME, y, groups=QID).best_params_ == {"learning_rate": 0.3}
    best = search.best_estimator_
    assert best.best_score == max(best.evals_result()["validation_0"]["ndcg@32"])


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.floats(0.01, 0.99), st.integers(0, 99), st.booleans())
def test_hold_outs_and_folds_never_cut_a_query(fraction, seed, stratified):
    qid = np.random.default_rng(seed).permutation(QID)
    inputs, params = Inputs(X, y, qid=qid), {"validation_fraction": fraction, "random_state": seed}
    training, [held] = read_parts(inputs, [], ranker()._fit_config(params, inputs, None))
    pairs = [(training.targets.queries, held.targets.queries)]
    folds = make_folds(DMatrix(X, y, qid=qid), 3, stratified, None, seed, True)
    for kept, tested in pairs + [(qid[first], qid[second]) for first, second in folds]:
        assert len(kept) + len(tested) == len(qid)
        assert len(tested) > 0
        assert set(kept).isdisjoint(tested)


def test_a_ranker_loads_only_a_ranker():
    fitted, model = ranker().fit(FRAME, y), XGBRanker()
    model.load_model(fitted.get_booster().save_raw())
    assert model.score(FRAME, y) == fitted.score(FRAME, y)
    with pytest.raises(TypeError, match="not a ranker"):
        model.load_model(train({}, DMatrix(X, y), 1).save_raw())


def test_cv_is_xgboosts():
    params, xgboost = {"objective": "rank:ndcg", "max_depth": 2, "nthread": 1}, xgboost_3_4()
    theirs = xgboost.cv(params, xgboost.DMatrix(X, y, group=GROUP), 2, seed=3)
    ours = cv(params, DMatrix(X, y, group=GROUP), 2, seed=3)
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-4)
    assert len(cv(params, DMatrix(X, y, qid=QID), 2, folds=GroupKFold(2))) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ranker().fit(X, y), "Either `group` or `qid`"),
        (lambda: ranker().fit(FRAME, y, qid=QID), "exactly one"),
        (lambda: ranker().fit(FRAME, y, eval_set=[(X, y)]), "`eval_qid`"),
        (lambda: ranker().fit(X, y, group=GROUP[1:]), "group adds up to"),
        (lambda: ranker().fit(FRAME, y, sample_weight=[1, 2]), "40 queries"),
        (lambda: ranker().fit(FRAME, y).score(X, y), "`qid`"),
        (lambda: clone(ranker(objective="reg:gamma")).fit(FRAME, y), "one of rank:"),
        (lambda: ranker(validation_fraction=0.5).fit(X, y, qid=0 * QID), "whole queries"),
        (lambda: cv({}, DMatrix(X, y, qid=QID), nfold=41), "number of queries"),
        (lambda: cv({}, DMatrix(X, y, qid=QID), folds=[([0, 1], [2])]), "one query in both"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
