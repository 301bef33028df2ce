"""The ranking objectives and metrics, against XGBoost's and against their definitions."""

import itertools

import numpy as np
import pytest
from sklearn.metrics import ndcg_score, roc_auc_score

import xgb_numba
from tests.objectives.test_gradients import differentiate
from tests.regression_cases import problem, xgboost_3_4
from xgb_numba.parameters import resolve

X, values = problem()
QUERIES = np.sort(np.random.default_rng(0).integers(12, size=len(X)))
GRADES, CLICKS = 1.0 * np.digitize(values, [1, 2, 4]), 1.0 * (values > 3)
OF_CLICKS = ["map", "map@5", "map@3-", "pre", "pre@4"]


def run(library, labels, params, rows=slice(None), **fields):
    data, history = library.DMatrix(X[rows], labels[rows], qid=QUERIES[rows], **fields), {}
    params = {"max_depth": 2, "min_child_weight": 0.1, "base_score": 0, "nthread": 1} | params
    booster = library.train(
        params, data, 3, evals=[(data, "train")], evals_result=history, verbose_eval=False
    )
    return booster.inplace_predict(X), dict(history["train"])


@pytest.mark.parametrize(
    ("labels", "params"),
    [
        (GRADES, {"objective": "rank:ndcg", "eval_metric": ["ndcg", "ndcg@5", "ndcg@99-"]}),
        (GRADES, {"objective": "rank:ndcg", "ndcg_exp_gain": False}),
        (GRADES, {"objective": "rank:ndcg", "lambdarank_num_pair_per_sample": 5}),
        (GRADES, {"objective": "rank:pairwise", "lambdarank_normalization": False}),
        (GRADES, {"objective": "rank:pairwise", "lambdarank_score_normalization": False}),
        (CLICKS, {"objective": "rank:map"}),
        (CLICKS * (QUERIES > 1), {"objective": "rank:map", "eval_metric": OF_CLICKS}),
    ],
)
def test_predictions_and_scores_are_xgboosts(labels, params):
    (ours, our_scores), (theirs, their_scores) = (
        run(library, labels, params) for library in (xgb_numba, xgboost_3_4())
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert list(our_scores) == list(their_scores)
    np.testing.assert_allclose(list(our_scores.values()), list(their_scores.values()), rtol=1e-5)


def ndcg(labels):
    def gain(order):
        return (2.0**order - 1) @ (1 / np.log2(2 + np.arange(len(order))))

    return gain(labels) / gain(np.sort(labels)[::-1])


def average_precision(labels):
    return np.sum(labels * np.cumsum(labels) / (1 + np.arange(len(labels)))) / labels.sum()


@pytest.mark.parametrize(
    ("name", "metric", "n_grades"), [("rank:ndcg", ndcg, 4), ("rank:map", average_precision, 2)]
)
def test_a_pair_pushes_by_what_swapping_it_would_change(name, metric, n_grades):
    rng = np.random.default_rng(1)
    scores, labels = np.sort(rng.normal(size=20))[::-1], 1.0 * rng.integers(n_grades, size=20)
    expected = np.zeros((2, 20))
    for better, worse in itertools.permutations(range(20), 2):
        if labels[better] > labels[worse]:
            swapped = labels.copy()
            swapped[[better, worse]] = labels[[worse, better]]
            change = abs(metric(swapped) - metric(labels))
            wrong = 1 / (1 + np.exp(scores[better] - scores[worse]))
            expected[0, [better, worse]] += -wrong * change, wrong * change
            expected[1, [better, worse]] += 2 * wrong * (1 - wrong) * change
    plain = {"lambdarank_normalization": False, "lambdarank_score_normalization": False}
    order = rng.permutation(20)
    found = differentiate(name, scores[order], labels=labels[order], settings=resolve(plain))
    np.testing.assert_allclose(found, expected[:, order], atol=1e-10)


def test_drawn_pairs_give_xgboosts_model_on_average():
    params = {"objective": "rank:ndcg", "lambdarank_pair_method": "mean", "reg_lambda": 100}
    params |= {"lambdarank_num_pair_per_sample": 300, "max_depth": 1}
    ours, theirs = (run(library, GRADES, params)[0] for library in (xgb_numba, xgboost_3_4()))
    np.testing.assert_allclose(ours, theirs, atol=0.03 * np.ptp(theirs))


@pytest.mark.parametrize("method", ["topk", "mean"])
def test_the_rows_of_queries_may_be_interleaved(method):
    params = {"objective": "rank:ndcg", "lambdarank_pair_method": method}
    interleaved = np.argsort(np.arange(len(X)) - np.searchsorted(QUERIES, QUERIES), kind="stable")
    np.testing.assert_equal(
        run(xgb_numba, GRADES, params, interleaved), run(xgb_numba, GRADES, params)
    )


def test_weighted_metrics_are_means_over_queries():
    weights, params = np.arange(1.0, 13), {"objective": "rank:ndcg"}
    params["eval_metric"] = ["ndcg@99", "auc"]
    margins = np.random.default_rng(0).normal(size=len(X))  # which leave no ties
    predicted, scores = run(xgb_numba, CLICKS, params, weight=weights, base_margin=margins)
    pairs = [
        (CLICKS[query == QUERIES], (predicted + margins)[query == QUERIES]) for query in range(12)
    ]
    expected = [(ndcg_score([y], [p]), roc_auc_score(y, p)) for y, p in pairs]
    found = scores["ndcg@99"][-1], scores["auc"][-1]
    np.testing.assert_allclose(found, np.average(expected, axis=0, weights=weights))


@pytest.mark.parametrize(
    ("labels", "params", "message"),
    [
        (GRADES, {"objective": "rank:map"}, "0 or 1"),
        (GRADES * 20, {"objective": "rank:ndcg"}, "ndcg_exp_gain=False"),
        (GRADES, {"objective": "rank:ndcg", "eval_metric": "pre@3"}, "0 or 1"),
        (GRADES, {"objective": "rank:ndcg", "eval_metric": "ndcg@0"}, "above 0"),
        (GRADES, {"objective": "rank:ndcg", "lambdarank_unbiased": True}, "position bias"),
    ],
)
def test_what_cannot_be_ranked_is_named(labels, params, message):
    with pytest.raises(ValueError, match=message):
        run(xgb_numba, labels, params)
