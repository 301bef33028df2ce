"""What a user of the two estimators relies on."""

import threading
import time

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from tests.auto import cases
from xgb_numba import XGBAutoClassifier, XGBAutoRegressor, XGBClassifier, XGBRegressor
from xgb_numba.auto import clock, final_fits, lineup


def raw(model):
    return model.get_booster().save_raw()


def test_it_beats_the_defaults_and_derived_columns_help():
    test = cases.frame(2000, seed=1)
    plain = cases.rmse(XGBRegressor().fit(*cases.frame()), *test)
    portable, full = (cases.rmse(cases.regressor(each), *test) for each in (True, False))
    assert full < 0.9 * portable < 0.9 * plain


def test_the_classifier_beats_the_defaults():
    (X, y), (X_test, y_test) = cases.frame(), cases.frame(2000, seed=1)
    model, plain = cases.classifier(), XGBClassifier().fit(X, cases.three_classes(y))
    labels = cases.three_classes(y_test)
    assert model.classes_.tolist() == ["low", "middle", "top"]
    assert model.score(X_test, labels) > plain.score(X_test, labels)
    losses = [log_loss(labels, each.predict_proba(X_test)) for each in (model, plain)]
    assert losses[0] < 0.8 * losses[1]
    assert "mean (y = low) by shop" in model.report_.derived_columns


def test_the_report_says_what_was_chosen():
    report = cases.regressor().report_
    assert (report.metric, report.n_folds, report.n_held_rows) == ("rmse", 2, 600)
    assert sum(member.share for member in report.members) == pytest.approx(1)
    assert report.error < 1.02 * min(member.error for member in report.members)
    assert not report.ran_out_of_time
    assert all(member.name in str(report) for member in report.members)


def test_the_model_depends_on_the_rows_and_the_seed_alone():
    X, y = cases.frame(200)
    weights = np.arange(200) % 3 + 1.0
    order = np.random.default_rng(0).permutation(200)
    model = XGBAutoRegressor(n_jobs=1).fit(X, y, weights)
    assert raw(XGBAutoRegressor(n_jobs=3).fit(X.iloc[order], y[order], weights[order])) == raw(
        model
    )
    other = XGBAutoRegressor(random_state=1).fit(X, y, weights)
    assert not np.array_equal(other.predict(X), model.predict(X))


def test_only_the_ratios_of_weights_matter_and_weight_zero_drops_a_row():
    X, y = cases.numbers(120)
    expected = XGBAutoRegressor(cv=2).fit(X[:100], y[:100]).predict(X)
    y[100:] = 1e6
    weights = np.where(np.arange(120) < 100, 0.001, 0)
    np.testing.assert_array_equal(XGBAutoRegressor(cv=2).fit(X, y, weights).predict(X), expected)


def test_weights_move_the_prediction():
    X, y = np.zeros((200, 1)), np.arange(200) % 2
    assert XGBAutoRegressor().fit(X, y, 1 + 2 * y).predict(X[:1]) == pytest.approx(0.75, abs=0.01)
    model = XGBAutoClassifier(class_weight={0: 1, 1: 3}).fit(X, y)
    assert model.predict_proba(X[:1])[0, 1] == pytest.approx(0.75, abs=0.01)


def test_an_offset_is_the_logarithm_of_an_exposure():
    rng = np.random.default_rng(0)
    X, exposure = rng.integers(2, size=(3000, 1)), rng.uniform(0.1, 3, 3000)
    y = rng.poisson(exposure * np.where(X[:, 0], 6, 2))
    model = XGBAutoRegressor(objective="count:poisson").fit(X, y, base_margin=np.log(exposure))
    found = model.predict([[0], [1]], base_margin=np.log([10, 10]))
    np.testing.assert_allclose(found, [20, 60], rtol=0.06)


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({}, 1),
        ({"objective": "reg:gamma"}, 1),
        ({"objective": "reg:tweedie", "tweedie_variance_power": 1.2}, 1),
        ({"objective": "reg:absoluteerror"}, 0.69),
        ({"objective": "reg:pseudohubererror", "huber_slope": 0.01}, 0.69),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.9]}, [0.22, 2.3]),
        ({"objective": "reg:expectileerror", "expectile_alpha": 0.9}, 2.04),
    ],
)
def test_each_objective_finds_its_own_statistic(params, expected):
    X = np.arange(2400).reshape(-1, 1) % 2
    exponential = -np.log((np.arange(2400) // 2 + 0.5) / 1200)
    model = XGBAutoRegressor(**params).fit(X, exponential * (1 + 2 * X[:, 0]))
    np.testing.assert_allclose(model.predict([[0], [1]]), np.multiply.outer([1, 3], expected), 0.2)


def test_monotone_constraints_hold():
    X, y = cases.frame(400)
    model = XGBAutoRegressor(monotone_constraints={"age": 1, "depth": -1}, cv=2).fit(X, y)
    rows = X.iloc[:40].loc[lambda each: each.index.repeat(50)]
    for name, sign in (("age", 1), ("depth", -1)):
        swept = rows.assign(**{name: np.tile(np.linspace(-3, 3, 50), 40)})
        assert (sign * np.diff(model.predict(swept).reshape(40, 50)) >= -1e-12).all()
    assert model.feature_importances_[2] > 0


def test_interaction_constraints_hold():
    X, y = cases.frame(400)
    groups = [["width", "shop"], ["depth", "age", "day", "shift"]]
    model = XGBAutoRegressor(interaction_constraints=groups, cv=2).fit(X, y)
    a, b = X.iloc[:50].reset_index(drop=True), X.iloc[50:100].reset_index(drop=True)
    swapped = a.assign(width=b.width, shop=b.shop), b.assign(width=a.width, shop=a.shop)
    np.testing.assert_allclose(
        sum(map(model.predict, swapped)), model.predict(a) + model.predict(b)
    )


@pytest.mark.parametrize("cv", [None, 3, GroupKFold(2)])
def test_groups_keep_a_subject_from_leaking(cv):
    rng = np.random.default_rng(0)
    subjects = np.arange(60).repeat(6)
    X, y = rng.normal(size=(60, 2))[subjects], rng.normal(size=60)[subjects]
    names = [f"subject {number}" for number in subjects]
    assert XGBAutoRegressor(cv=cv).fit(X, y, groups=names).report_.error > 0.8 * y.std()
    if cv is None:
        assert XGBAutoRegressor().fit(X, y).report_.error < 0.5 * y.std()


def test_a_time_series_is_judged_on_its_future():
    X, y = np.arange(300.0).reshape(-1, 1), np.arange(300.0)
    model = XGBAutoRegressor(cv=TimeSeriesSplit(2)).fit(X, y)
    assert (model.report_.n_folds, model.report_.n_held_rows) == (2, 200)
    assert model.report_.error > 50
    splits = list(TimeSeriesSplit(2).split(X))
    assert raw(XGBAutoRegressor(cv=splits).fit(X, y)) == raw(model)
    # The final trees have learnt from the latest rows too.
    assert model.predict([[295]]) == pytest.approx(295, abs=15)


@pytest.mark.filterwarnings("ignore:Most rows of column")
@pytest.mark.parametrize("n_rows", [2, 30])
@pytest.mark.parametrize("effort", ["normal", "high"])
def test_few_rows(n_rows, effort):
    X, y = cases.frame(n_rows)
    predicted = XGBAutoRegressor(effort=effort).fit(X, y).predict(cases.awkward_rows())
    assert (abs(predicted - y.mean()) <= np.ptp(y)).all()


def test_a_class_of_one_row_keeps_a_fair_probability():
    X, y = cases.numbers(40)
    labels = np.where(y > 0, "high", "low").astype(object)
    labels[0] = "rare"
    probabilities = XGBAutoClassifier().fit(X, labels).predict_proba(X)
    assert probabilities[0, 2] > 1 / 80


def test_constant_labels_and_empty_columns():
    X = np.column_stack([np.full(50, np.nan), np.ones(50), np.arange(50), np.full(50, np.inf)])
    model = XGBAutoRegressor().fit(X, np.full(50, 7.0))
    np.testing.assert_allclose(model.predict_interval(X), 7)


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_the_units_do_not_matter(scale):
    (X, y), (X_test, y_test) = cases.numbers(), cases.numbers(seed=1)
    model = XGBAutoRegressor(cv=2).fit(X * scale, y / scale)
    assert cases.rmse(model, X_test * scale, y_test / scale) * scale < 0.6


def test_several_outputs():
    X, y = cases.numbers()
    Y = np.column_stack([y, -y])
    model = XGBAutoRegressor(cv=2).fit(X, Y)
    assert cases.rmse(model, X, Y) < 0.6
    assert (XGBAutoClassifier(cv=2).fit(X, Y > 0).predict(X) == (Y > 0)).mean() > 0.8
    with pytest.raises(ValueError, match="one output"):
        model.predict_interval(X)


def test_a_sparse_table_gives_the_portable_model_of_its_dense_copy():
    X, y = cases.numbers()
    X[X < 0] = 0
    model = XGBAutoRegressor(cv=2).fit(sparse.csr_array(X), y)
    expected = XGBAutoRegressor(cv=2, portable=True).fit(X, y).predict_interval(X)
    np.testing.assert_array_equal(model.predict_interval(sparse.csr_array(X)), expected)


def test_a_time_limit_cuts_the_fit_short_and_a_generous_one_changes_nothing():
    X, y = cases.numbers()
    hurried = XGBAutoRegressor(time_limit=1e-9).fit(X, y)
    assert hurried.report_.ran_out_of_time
    assert [member.rounds for member in hurried.report_.members] == [clock.LEAST_ROUNDS]
    assert cases.rmse(hurried, X, y) < 0.8 * y.std()
    assert raw(XGBAutoRegressor(time_limit=1e6, cv=2).fit(X, y)) == raw(
        XGBAutoRegressor(cv=2).fit(X, y)
    )


def test_progress_shows_only_to_a_person(monkeypatch, capsys):
    X, y = cases.numbers(50)
    monkeypatch.setattr(clock, "DELAY_SECONDS", 0)
    XGBAutoRegressor(cv=2).fit(X, y)
    monkeypatch.setattr(clock, "is_watched", lambda: True)
    XGBAutoRegressor(cv=2, verbosity=0).fit(X, y)
    assert capsys.readouterr().err == ""
    XGBAutoRegressor(cv=2).fit(X, y)
    assert "Fitting" in capsys.readouterr().err


def test_a_failure_stops_the_other_threads_and_keeps_the_earlier_fit(monkeypatch):
    X, y = cases.numbers(50)
    model = XGBAutoRegressor(cv=2, n_jobs=2).fit(X, y)
    before, n_threads = raw(model), threading.active_count()
    monkeypatch.setattr(final_fits, "Forest", None)
    with pytest.raises(AttributeError):
        model.fit(X, -y)
    assert (raw(model), threading.active_count()) == (before, n_threads)


def test_an_interrupt_ends_a_task_that_would_run_for_ever():
    shared = clock.Clock(None, False)

    def endless():
        while True:
            shared.note_round("endless", 0)
            time.sleep(0.001)

    def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        shared.side_by_side([endless, interrupted], 2)


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({"effort": "low"}, {}, "effort must be"),
        ({"time_limit": 0}, {}, "time_limit must be"),
        ({"portable": "maybe"}, {}, "portable must be"),
        ({"objective": "rank:ndcg"}, {}, "objective must be one of"),
        ({"objective": "reg:quantileerror"}, {}, "needs quantile_alpha"),
        ({"objective": "count:poisson"}, {"y": [1] * 19 + [-1]}, "in row 19"),
        ({"monotone_constraints": {"height": 1}}, {}, "not a column"),
        ({"cv": 1}, {}, "cv must be"),
        ({"cv": "five"}, {}, "cv must be"),
        ({"cv": 21}, {}, "at least 21 samples"),
        ({"cv": []}, {}, "no splits"),
        ({"cv": [([0, 1], [1, 2])]}, {}, "also trains on"),
        ({"cv": [([0, 1], [])]}, {}, "side with no rows"),
        ({"cv": [([0, 1], [20])]}, {}, "positions among the 20 rows"),
        ({}, {"groups": [1] * 20}, "at least 2 groups"),
        ({}, {"groups": [1, 2]}, "groups"),
        ({}, {"groups": [1, None] * 10}, "groups contains"),
        ({}, {"sample_weight": [0] * 20}, "zero for every row"),
    ],
)
def test_refusals(params, arguments, message):
    X, y = cases.numbers(20)
    with pytest.raises(ValueError, match=message):
        XGBAutoRegressor(**params).fit(**{"X": X, "y": y} | arguments)


@pytest.mark.parametrize("kind", [XGBAutoRegressor, XGBAutoClassifier])
def test_it_has_only_its_own_parameters(kind):
    model = kind(effort="high", cv=3)
    assert clone(model).get_params().keys() == kind().get_params().keys()
    assert (clone(model).cv, "max_depth" in model.get_params()) == (3, False)
    with pytest.raises(ValueError, match="max_depth"):
        model.set_params(max_depth=3)


@pytest.mark.parametrize("effort", ["normal", "high"])
def test_larger_tables_get_fewer_rounds_and_folds(effort):
    small, medium, large = (
        lineup.choose_lineup(effort, True, True, n, 1) for n in (500, 50_000, 5_000_000)
    )
    assert (small.n_folds, medium.n_folds, large.n_folds) == (5, 1, 1)
    assert large.max_trial_rounds < medium.max_trial_rounds / 5
    assert large.final_rounds[1] < medium.final_rounds[1] / 5
    assert medium.trial_rate < large.trial_rate <= 0.5


@pytest.mark.parametrize("columns", [["day", "shift", "ticket"], ["ticket"]])
def test_a_large_table_also_tries_sets_of_categories(monkeypatch, columns):
    monkeypatch.setattr(lineup, "_ROWS_FOR_FEWER", 500)
    X, _ = cases.frame(900)
    X["ticket"] = pd.Categorical(np.arange(900) % 300)
    y = 1.0 * (X["day"] == "mon") + (X["shift"] == "a")
    model = XGBAutoRegressor(cv=2, portable=True).fit(X[columns], y)
    member = model.report_.members[-1]
    assert (member.name, member.error < 0.05) == ("category sets", "day" in columns)
