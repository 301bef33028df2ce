import pickle
import sys

import numpy as np
import pytest

import xgb_numba
from tests.accel.running import python, run_script
from xgb_numba import accel


def test_a_script_runs_as_under_python(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "neighbour.py").write_text("")
    (folder / "job.py").write_text(
        "import sys, neighbour, xgboost\n"
        "print(__name__, sys.argv[1:], xgboost.Booster.__module__.split('.')[0])\n"
        "sys.exit(3)"
    )
    for cwd, target in ((tmp_path, ["project/job.py"]), (folder, ["-m", "job"])):
        result = python("-m", "xgb_numba.accel", *target, "-m", "--help", cwd=cwd)
        assert (result.returncode, result.stdout) == (3, "__main__ ['-m', '--help'] xgb_numba\n")


@pytest.mark.parametrize(("arguments", "message"), [([], "usage"), (["absent.py"], "cannot find")])
def test_a_wrong_command_line(arguments, message):
    from xgb_numba.accel.__main__ import main

    with pytest.raises(SystemExit, match=message):
        main(arguments)


def test_it_is_refused_after_the_real_xgboost():
    xgboost = pytest.importorskip("xgboost")
    with pytest.raises(RuntimeError, match="imported already"):
        accel.load_ipython_extension(None)
    assert not accel.is_installed()
    assert sys.modules["xgboost"] is xgboost


def test_workers_get_it_even_if_some_were_started_before(tmp_path):
    code = """
        import multiprocessing
        from joblib import Parallel, delayed
        import xgb_numba.accel

        def is_ours():
            import xgboost
            return xgboost.is_xgb_numba

        if __name__ == "__main__":
            Parallel(2)(delayed(abs)(number) for number in range(2))
            xgb_numba.accel.install()
            xgb_numba.accel.install()
            print(Parallel(2)([delayed(is_ours)()]))
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(is_ours))
    """
    assert run_script(code, tmp_path, accelerated=False).split() == ["[True]", "True"]


def test_names_classes_and_pickles(tmp_path):
    code = """
        import copy, inspect, pickle
        import cloudpickle, numpy as np, pytest, sklearn.base, xgb_numba, xgboost
        from xgboost.callback import EarlyStopping
        from xgboost.sklearn import XGBModel, XGBRegressor
        from xgboost.training import cv, train

        with pytest.raises(AttributeError, match="xgboost.RabitTracker is not available"):
            xgboost.RabitTracker
        with pytest.raises(ImportError, match="xgboost.spark"):
            import xgboost.spark

        class Own(XGBRegressor):
            pass

        X = np.arange(20.0)[:, None]
        model = XGBRegressor(n_estimators=2).fit(X, X[:, 0])
        assert type(model).__module__ == "xgboost.sklearn"
        assert isinstance(model, XGBModel) and isinstance(xgb_numba.XGBRegressor(), XGBRegressor)
        assert isinstance(Own(), XGBRegressor) and not isinstance(model, Own)
        assert "sample_weight" in inspect.signature(model.fit).parameters
        for original in (model, Own()):
            copies = [sklearn.base.clone(original), copy.deepcopy(original)]
            copies += [pickle.loads(module.dumps(original)) for module in (pickle, cloudpickle)]
            assert {type(own) for own in copies} == {type(original)}
        with open("stored.pickle", "wb") as file:
            pickle.dump([model, XGBRegressor, model.get_booster(), model.predict(X)], file)
    """
    run_script(code, tmp_path)
    model, class_, booster, expected = pickle.loads((tmp_path / "stored.pickle").read_bytes())
    assert type(model) is class_ is xgb_numba.XGBRegressor
    X = np.arange(20.0)[:, None]
    assert model.predict(X).tolist() == booster.predict(X).tolist() == expected.tolist()


def test_a_replaced_train_sees_the_estimators_fit(tmp_path):
    code = """
        import numpy as np, xgboost

        class Count(xgboost.callback.TrainingCallback):
            def after_iteration(self, model, epoch, evals_log):
                print(epoch, *evals_log)

        def watcher(params, dtrain, n_rounds, **options):
            print(params["max_depth"], dtrain.num_row(), n_rounds)
            return original(params, dtrain, n_rounds, **options | {"callbacks": [Count()]})

        original, xgboost.sklearn.train = xgboost.sklearn.train, watcher
        X = np.arange(20.0)[:, None]
        model = xgboost.XGBRegressor(n_estimators=1, max_depth=3)
        assert model.fit(X, X[:, 0], eval_set=[(X, X[:, 0])], verbose=False) is model
        print(model.callbacks, model.get_booster().num_boosted_rounds())
    """
    assert run_script(code, tmp_path).splitlines() == ["3 20 1", "0 validation_0", "None 1"]


def test_pickles_of_the_real_xgboost_open(tmp_path):
    xgboost = pytest.importorskip("xgboost")
    X = np.random.default_rng(0).integers(5, size=(200, 2)).astype(float)
    models = [
        xgboost.XGBRegressor(n_estimators=3, missing=2, eta=0.5).fit(X, X[:, 0]),
        xgboost.XGBClassifier(n_estimators=3).fit(X, X[:, 0]),
    ]
    stored = X, models, [model.predict(X) for model in models], xgboost.XGBRegressor(max_depth=2)
    (tmp_path / "stored.pickle").write_bytes(pickle.dumps(stored))
    code = """
        import pickle, numpy as np, xgb_numba

        with open("stored.pickle", "rb") as file:
            X, models, predictions, unfitted = pickle.load(file)
        for model, expected in zip(models, predictions):
            assert isinstance(model, xgb_numba.XGBModel)
            np.testing.assert_allclose(model.predict(X), expected, atol=1e-5)
        assert unfitted.get_params()["max_depth"] == 2
    """
    run_script(code, tmp_path)
