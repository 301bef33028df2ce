"""Callbacks and the progress bar."""

import os
import pickle
import sys
import threading

import numpy as np
import pytest

import xgb_numba
from tests.regression_cases import problem, xgboost_3_4
from xgb_numba import Booster, DMatrix, XGBRegressor, train
from xgb_numba.callback import (
    EarlyStopping,
    EvaluationMonitor,
    LearningRateScheduler,
    TrainingCallback,
    TrainingCheckPoint,
)
from xgb_numba.training import progress

X, y = problem()
SETS = [(X, y), problem(seed=1)]


def fit(*callbacks, library=xgb_numba, **params):
    model = library.XGBRegressor(callbacks=list(callbacks), max_depth=3, n_jobs=1, **params)
    return model.fit(X, y, eval_set=SETS, verbose=False)


class Recorder(TrainingCallback):
    def __init__(self):
        self.events = []

    def before_training(self, model):
        self.events.append("start")
        return model

    def before_iteration(self, model, epoch, evals_log):
        self.events.append(("before", epoch, model.num_boosted_rounds()))
        return False

    def after_iteration(self, model, epoch, evals_log):
        self.events.append(("after", epoch, len(evals_log["validation_1"]["rmse"])))
        self.predictions = model.predict(X)
        return epoch == 1

    def after_training(self, model):
        self.events.append("end")
        return model


def test_hooks_run_in_order_see_the_model_and_can_stop():
    model = fit(recorder := Recorder())
    rounds = [("before", 0, 0), ("after", 0, 1), ("before", 1, 1), ("after", 1, 2)]
    assert recorder.events == ["start", *rounds, "end"]
    np.testing.assert_array_equal(recorder.predictions, model.predict(X))


@pytest.mark.parametrize(
    "make",
    [
        lambda callback: callback.LearningRateScheduler([0.5, 0.1, 0.9] * 4),
        lambda callback: callback.LearningRateScheduler(lambda epoch: 0.8**epoch),
        lambda callback: callback.EarlyStopping(rounds=2, min_delta=0.08, data_name="validation_0"),
        lambda callback: callback.EarlyStopping(
            rounds=2, metric_name="rmse", maximize=True, save_best=True
        ),
    ],
)
def test_built_in_callbacks_act_as_xgboosts(make):
    ours, theirs = (
        fit(make(library.callback), library=library, n_estimators=12, eval_metric=["rmse", "mae"])
        for library in (xgb_numba, xgboost_3_4())
    )
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)
    assert ours.get_booster().num_boosted_rounds() == theirs.get_booster().num_boosted_rounds()


def test_callbacks_start_afresh_with_each_fit():
    lines = []
    callbacks = EvaluationMonitor(period=7, logger=lines.append), EarlyStopping(3, save_best=True)
    first, second = fit(*callbacks), fit(*callbacks)
    assert first.best_iteration == second.best_iteration > 3
    assert second.get_booster().num_boosted_rounds() == second.best_iteration + 1
    assert lines[: len(lines) // 2] == lines[len(lines) // 2 :] != []


@pytest.mark.parametrize("as_pickle", [False, True])
def test_checkpoints_hold_the_rounds_so_far(as_pickle, tmp_path):
    model = fit(
        TrainingCheckPoint(tmp_path / "new", as_pickle=as_pickle, interval=2), n_estimators=5
    )
    paths = sorted((tmp_path / "new").iterdir())
    assert [path.stem for path in paths] == ["model_2", "model_4"]
    saved = pickle.loads(paths[0].read_bytes()) if as_pickle else Booster(model_file=paths[0])
    np.testing.assert_array_equal(saved.predict(X), model.predict(X, iteration_range=(0, 3)))


def test_a_callback_of_xgboosts_that_mistakes_the_model_for_folds():
    """As Optuna's pruning callback does."""
    xgboost, seen = pytest.importorskip("xgboost"), []

    class Pruning(xgboost.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            score = evals_log["validation_1"]["rmse"][-1]
            seen.append(score if isinstance(model, xgboost.Booster) else score[0])

    model = fit(Pruning(), early_stopping_rounds=2)
    scores = model.evals_result()["validation_1"]["rmse"]
    assert (seen, set(map(type, scores)), model.best_score) == (scores, {float}, min(scores))


class Setting(TrainingCallback):
    def __init__(self, *stages):
        self.stages = stages

    def before_iteration(self, model, epoch, evals_log):
        model.set_param(self.stages[epoch % len(self.stages)])


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:absoluteerror", "count:poisson"])
@pytest.mark.parametrize(
    "stages",
    [
        [{"max_depth": 1}, {"max_depth": 4, "eta": 0.5}, {"lambda": 30, "subsample": 0.5}],
        [{"multi_strategy": name} for name in ("multi_output_tree", "one_output_per_tree")] * 2,
    ],
)
def test_a_callback_that_changes_the_trees_equals_training_in_stages(objective, stages):
    rng = np.random.default_rng(0)
    rows = rng.random((400, 4))
    labels = rng.poisson(5 * rows[:, :2])
    data, watched = DMatrix(rows[:300], labels[:300]), DMatrix(rows[300:], labels[300:])
    params, scores = {"objective": objective, "eval_metric": "rmse"}, {}
    options = {"evals_result": scores, "callbacks": [Setting(*stages)], "verbose_eval": False}
    whole = train(params, data, len(stages), [(watched, "test")], **options)
    staged = None
    for stage in stages:
        staged = train(params | stage, data, 1, xgb_model=staged)
    np.testing.assert_array_equal(whole.predict(rows), staged.predict(rows))
    error = np.sqrt(np.mean((whole.predict(watched) - labels[300:]) ** 2))
    assert scores["test"]["rmse"][-1] == pytest.approx(error)


@pytest.mark.parametrize(
    ("callback", "message"),
    [
        (EarlyStopping(2, metric_name="mae"), "no metric named 'mae', only rmse"),
        (EarlyStopping(2, data_name="test"), "no evaluation set named 'test'"),
        (LearningRateScheduler([0.1]), "fewer than the rounds"),
        (LearningRateScheduler(lambda epoch: -1), "learning_rate must be"),
        (Setting({"max_bin": 9}), "max_bin cannot be changed during training"),
        (print, "must be a TrainingCallback"),
    ],
)
def test_faulty_callbacks_are_refused(callback, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(callback)


@pytest.fixture
def shown_by(monkeypatch):
    """Runs a function with a real terminal as standard error, and gives what appeared on it."""
    termios = pytest.importorskip("termios")
    reader, writer = os.openpty()
    termios.tcsetwinsize(writer, (24, 80))

    def run(function, delay=0):
        monkeypatch.setattr(progress, "DELAY_SECONDS", delay)
        with open(writer, "w", closefd=False) as terminal, monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", terminal)
            function()
            terminal.write("$")
        shown = b""
        while not shown.endswith(b"$"):
            shown += os.read(reader, 4096)
        return shown[:-1].decode()

    fit(n_estimators=1)  # so that nothing is compiled, and announced, at the terminal
    yield run
    os.close(reader)
    os.close(writer)


def test_a_long_fit_at_a_terminal_shows_a_bar_and_clears_it(shown_by):
    shown = shown_by(lambda: fit(early_stopping_rounds=2))
    assert "Boosting" in shown
    assert "1/100" in shown
    assert shown.split("\r")[-2].isspace()


def test_no_bar_where_it_is_unwanted(shown_by, capsys):
    def in_a_thread():
        thread = threading.Thread(target=fit)
        thread.start()
        thread.join()

    assert shown_by(fit, delay=3600) == ""
    assert shown_by(lambda: fit(verbosity=0)) == ""
    assert shown_by(lambda: fit(EvaluationMonitor())) == ""
    assert shown_by(in_a_thread) == ""
    XGBRegressor().fit(X, y)  # standard error is now a log
    assert capsys.readouterr().err == ""
