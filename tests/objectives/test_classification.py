"""The classification objectives and metrics against XGBoost's, through the native interface."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import xgb_numba
from tests.regression_cases import problem, weights, xgboost_3_4

X, values = problem()
TWO, FOUR = 1.0 * (values > 2), np.digitize(values, [1, 2, 4]).astype(float)
BINARY_METRICS = ["logloss", "error", "error@0.3", "auc", "aucpr"]
CLASS_METRICS = ["mlogloss", "merror", "auc", "aucpr"]
CASES = {
    "logistic": (TWO, {"objective": "binary:logistic", "eval_metric": BINARY_METRICS}),
    "soft labels": (values / (1 + values), {"objective": "binary:logistic"}),
    "logitraw": (TWO, {"objective": "binary:logitraw", "base_score": 0.1, "eval_metric": "auc"}),
    "hinge": (TWO, {"objective": "binary:hinge"}),
    "two labels": (np.c_[TWO, FOUR == 0], {"objective": "binary:logistic"}),
    "softprob": (
        FOUR,
        {"objective": "multi:softprob", "num_class": 4, "eval_metric": CLASS_METRICS},
    ),
    "softmax": (FOUR, {"objective": "multi:softmax", "num_class": 4}),
    "an absent class": (FOUR, {"objective": "multi:softprob", "num_class": 5}),
}


def run(library, labels, params, weight=None, **options):
    data, history = library.DMatrix(X, labels, weight=weight), {}
    params = {"max_depth": 2, "nthread": 1} | params
    booster = library.train(
        params,
        data,
        4,
        evals=[(data, "train")],
        evals_result=history,
        verbose_eval=False,
        **options,
    )
    return booster.predict(data), dict(history["train"])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_predictions_and_scores_are_xgboosts(name, weighted):
    (ours, our_scores), (theirs, their_scores) = (
        run(library, *CASES[name], weights() if weighted else None)
        for library in (xgb_numba, xgboost_3_4())
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
    assert list(our_scores) == list(their_scores)
    for metric, scores in our_scores.items():
        np.testing.assert_allclose(scores, their_scores[metric], rtol=1e-4, err_msg=metric)


def test_raw_margins_start_at_the_log_odds_and_are_scored_as_probabilities():
    raw, raw_scores = run(xgb_numba, TWO, {"objective": "binary:logitraw"})
    probabilities, scores = run(xgb_numba, TWO, {"objective": "binary:logistic"})
    np.testing.assert_allclose(1 / (1 + np.exp(-raw)), probabilities)
    assert raw_scores == scores


def test_auc_of_several_labels_is_their_mean():
    labels, params = CASES["two labels"]
    predicted, scores = run(xgb_numba, labels, params | {"eval_metric": "auc"}, weights())
    assert scores["auc"][-1] == pytest.approx(
        roc_auc_score(labels, predicted, sample_weight=weights())
    )


def test_num_class_gives_a_custom_objective_its_outputs():
    def softmax_loss(margins, data):
        shares = np.exp(margins) / np.exp(margins).sum(axis=1, keepdims=True)
        return shares - np.eye(4)[data.get_label().astype(int)], 2 * shares * (1 - shares)

    params = {"num_class": 4, "eval_metric": "merror", "base_score": 0.5}
    margins, own_scores = run(
        xgb_numba, FOUR, params | {"objective": "reg:squarederror"}, obj=softmax_loss
    )
    classes, scores = run(xgb_numba, FOUR, params)
    np.testing.assert_array_equal(margins.argmax(axis=1), classes)
    assert own_scores == scores


@pytest.mark.parametrize(
    ("labels", "params", "message"),
    [
        (FOUR, {"objective": "multi:softprob"}, "needs num_class"),
        (FOUR, {"objective": "multi:softprob", "num_class": 3}, "holds 3 in row"),
        (FOUR / 2, {"objective": "multi:softprob", "num_class": 4}, "whole numbers"),
        (FOUR, {"objective": "binary:logistic"}, "from 0 to 1"),
        (TWO, {"objective": "binary:logistic", "eval_metric": "mlogloss"}, "Use 'logloss'"),
        (FOUR, CASES["softmax"][1] | {"eval_metric": "logloss"}, "Use one of mlogloss"),
        (FOUR, {"eval_metric": "auc"}, "labels from 0 to 1"),
        (TWO, {"eval_metric": "error@high"}, "must be a number"),
    ],
)
def test_what_does_not_fit_together_is_named(labels, params, message):
    with pytest.raises(ValueError, match=message):
        run(xgb_numba, labels, params)
