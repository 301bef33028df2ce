"""The examples of docs/other-tools.md, on the real libraries. `pip install ".[tools]"` has them."""

import importlib.util
import re
import textwrap

import pytest

from tests.accel.running import ROOT, run_script

# For each section of the page: the module that it needs, and what must hold after its example.
CHECKS = {
    "shap": (
        "shap",
        """
        assert_allclose(explanation.values, model.explain(X).values)
        assert_allclose(shap.Explainer(model)(X).values, explanation.values)
        total = probability_explanation.values.sum(1) + probability_explanation.base_values
        assert_allclose(total, classifier.predict_proba(numbers)[:, 1], atol=1e-5)
        """,
    ),
    "MLflow": (
        "mlflow",
        """
        assert_allclose(predictions, model.predict(numbers))
        client, scores = mlflow.MlflowClient(), model.evals_result()["validation_0"]["rmse"]
        history = client.get_metric_history(run.info.run_id, "validation_0-rmse")
        assert_allclose([metric.value for metric in history], scores)
        assert client.get_run(run.info.run_id).data.params["max_depth"] == "3"
        assert model.callbacks is None
        with mlflow.start_run():
            booster = xgb.train({"max_depth": 2}, xgb.DMatrix(X, y), 3)
        served = mlflow.pyfunc.load_model(mlflow.last_logged_model().model_uri)
        assert_allclose(served.predict(X.astype({"city": str})), booster.predict(X))
        """,
    ),
    "onnxmltools": (
        "onnxmltools",
        """
        import onnxruntime
        session = onnxruntime.InferenceSession(converted.SerializeToString())
        [predictions] = session.run(None, {"X": numbers.astype(np.float32)})
        assert_allclose(predictions.ravel(), model.predict(numbers), atol=0.01)
        """,
    ),
    "Optuna": (
        "optuna_integration",
        """
        assert study.best_value < 0.2 * y.std()
        assert any(trial.state.name == "PRUNED" for trial in study.trials)
        """,
    ),
    "FLAML": (
        "flaml",
        """
        assert isinstance(automl.model.estimator, xgb_numba.XGBRegressor)
        assert automl.score(X, y) > 0.95
        """,
    ),
    "skforecast": (
        "skforecast",
        """
        assert forecaster.estimator.get_booster().feature_types[-1] == "c"
        assert (forecast - series[-14:]).abs().mean() < 0.2 * y.std()
        """,
    ),
    "mlforecast": (
        "mlforecast",
        'assert_allclose(forecast["XGBRegressor"], 10 + np.arange(7), atol=0.01)',
    ),
    "DoubleML": ("doubleml", "assert_allclose(effect.coef, 80, rtol=0.1)"),
    "eli5": (
        "eli5",
        """
        assert_allclose(weights["weight"], model.feature_importances_, rtol=1e-5)
        score = explanation.targets[0].score + model.intercept_
        assert_allclose(score, model.predict(numbers[:1]), rtol=1e-5)
        """,
    ),
    "treelite": (
        "treelite",
        "assert_allclose(predictions.ravel(), model.predict(numbers), atol=0.01)",
    ),
}


def example(heading):
    page = (ROOT / "docs" / "other-tools.md").read_text(encoding="utf-8")
    return re.search(f"# {heading}\n.*?```python\n(.*?)```", page, re.DOTALL)[1]


@pytest.mark.parametrize("library", CHECKS)
def test_the_example_gives_right_results(library, tmp_path):
    module, check = CHECKS[library]
    if importlib.util.find_spec(module) is None:
        pytest.skip(f"{module} is not installed")
    imports = "import xgb_numba\nfrom numpy.testing import assert_allclose\n"
    run_script(imports + example("Examples") + example(library) + textwrap.dedent(check), tmp_path)
