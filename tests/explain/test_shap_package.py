import pickle
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.explain.cases import build_model, explain, floats, random_rows, random_spec
from tests.predict.naive_predict import naive_margins
from xgb_numba.explain import explanation, shap_model
from xgb_numba.tables.read import read_like, read_training

shap = pytest.importorskip("shap")
pd = pytest.importorskip("pandas")
plt = pytest.importorskip("matplotlib.pyplot")
plt.switch_backend("agg")

LOW, HIGH = (-1.0, 2.0), (3.0, 1.0)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    seed=st.integers(0, 10**6),
    n_outputs=st.integers(1, 2),
    missing=st.sampled_from([np.nan, 0.0, -2.0, 1.0, 2.0, np.inf, -np.inf]),
)
def test_tree_explainer_gives_our_values(seed, n_outputs, missing):
    rng, schema = np.random.default_rng(seed), floats(4)
    specs = [random_spec(rng, schema, 4) for _ in range(3)]
    model, X = build_model(specs, schema, n_outputs, missing=missing), random_rows(rng, schema, 30)
    theirs, ours = shap.TreeExplainer(shap_model(model))(X), explain(model, X)
    assert_allclose(theirs.values.reshape(30, 4, -1), ours[:, :, :-1].swapaxes(1, 2), atol=1e-8)
    assert_allclose(theirs.base_values.reshape(30, -1), ours[:, :, -1], atol=1e-8)


@pytest.mark.parametrize("missing", [np.nan, 0.0, -999.0, -999.9, 999.9])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tree_explainer_with_background_data(missing, dtype):
    rng, schema = np.random.default_rng(0), floats(4)
    model = build_model([random_spec(rng, schema, 4) for _ in range(5)], schema, missing=missing)
    X = rng.integers(-4, 5, size=(50, 4)).astype(dtype) / 2  # many equal a threshold
    X[rng.random(X.shape) < 0.2] = missing
    explainer = shap.TreeExplainer(shap_model(model, background=True), X)
    margins = naive_margins(model, np.where(dtype(missing) == X, np.nan, X))[:, 0]
    assert_allclose(explainer.shap_values(X).sum(axis=1), margins - margins.mean(), atol=1e-5)


@pytest.mark.parametrize("tree_limit", [None, 2])
def test_the_expected_value_of_one_output_is_a_number(tree_limit):
    rng, schema = np.random.default_rng(0), floats(4)
    specs, X = [random_spec(rng, schema, 3) for _ in range(5)], random_rows(rng, schema, 9)
    explainer = shap.TreeExplainer(shap_model(build_model(specs, schema), tree_limit=tree_limit))
    expected = explain(build_model(specs[:tree_limit], schema), X)[:, 0]
    assert isinstance(explainer.expected_value, float)
    assert explainer.expected_value == pytest.approx(expected[0, -1])
    assert_allclose(explainer.shap_values(X), expected[:, :-1], atol=1e-8)


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:logistic"])
def test_tree_explainer_explains_the_loss(objective):
    rng, schema = np.random.default_rng(0), floats(4)
    model = build_model([random_spec(rng, schema, 3) for _ in range(5)], schema)
    model = replace(model, params={"objective": objective})
    X, y = rng.normal(size=(20, 4)), rng.integers(2, size=20).astype(float)
    explainer = shap.TreeExplainer(shap_model(model), X, model_output="log_loss")
    found = explainer.shap_values(X, y).sum(axis=1) + list(map(explainer.expected_value, y))
    margins = naive_margins(model, X)[:, 0]
    log_loss, squares = np.logaddexp(0, margins) - y * margins, (margins - y) ** 2
    assert_allclose(found, log_loss if objective == "reg:logistic" else squares, atol=1e-5)


def test_tree_explainer_keeps_float64_thresholds():
    model = build_model([(0, 1_700_000_030.5, True, LOW, HIGH)], floats(1))
    X = 1_700_000_000 + np.arange(60.0)[:, None]
    assert_allclose(shap.Explainer(shap_model(model))(X).values, explain(model, X)[:, 0, :-1])
    nodes = model.forest.nodes.copy()
    nodes["threshold32"] = np.nan
    with pytest.raises(ValueError, match="'f0' needs float64"):
        shap_model(replace(model, forest=replace(model.forest, nodes=nodes)), background=True)


def test_tree_explainer_without_trees():
    result = shap.TreeExplainer(shap_model(build_model([], floats(2))))(np.ones((1, 2)))
    assert (result.values.tolist(), result.base_values.tolist()) == ([[0, 0]], [0.5])


def test_trees_too_deep_for_a_missing_marker_are_refused():
    spec = LOW
    for feature in range(20):
        spec = (feature, 0.0, False, HIGH, spec)
    with pytest.raises(ValueError, match=r"missing=-999\. Use model.explain"):
        shap_model(build_model([spec], floats(20), missing=-999.0))


@pytest.fixture
def sales():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "area": rng.normal(100, 20, 120),
            "shop": rng.choice(["A10", "B", "C", None], 120),
            "sold": pd.date_range("2024-01-10", periods=120),
            "wait": pd.to_timedelta(rng.integers(1, 4, 120), unit="D"),
        }
    )
    frame.loc[0, "shop"] = "A10"
    frame.loc[1, :] = None
    specs = [
        (0, 100.0, True, LOW, (1, [0], False, LOW, HIGH)),
        (2, 1_708_000_000.0, True, LOW, (3, 150_000.0, True, HIGH, LOW)),
    ]
    return frame, read_training(frame).schema, specs


def explained(model, X):
    return explanation(model, X, read_like(X, model.schema), explain(model, X))


@pytest.mark.parametrize(("tree", "name"), [(0, "shop"), (1, "sold")])
def test_columns_that_shap_would_misread_are_refused(sales, tree, name):
    _, schema, specs = sales
    with pytest.raises(ValueError, match=f"'{name}'.*model.explain"):
        shap_model(build_model([specs[tree]], schema))


def test_explanation_holds_the_users_values(sales):
    frame, schema, specs = sales
    model = build_model(specs, schema)
    result = pickle.loads(pickle.dumps(explained(model, frame[frame.columns[::-1]])))
    assert result.feature_names == list(frame.columns)
    assert_array_equal(result[:, "area"].data, frame["area"])
    assert [str(cell).strip() for cell in result.display_data[0, 1:3]] == ["A10", "2024-01-10"]
    assert list(map(str, result.display_data[1, 1:])) == ["missing"] * 3
    margins = naive_margins(model, read_like(frame, schema).block(0, 120))[:, 0]
    assert_allclose(result.values.sum(axis=1) + result.base_values, margins)


def test_explanation_names_and_copies_a_plain_table():
    model, X = build_model([(0, 0.0, True, LOW, HIGH)], floats(2)), np.ones((2, 2))
    assert explained(model, X).feature_names == ["f0", "f1"]
    assert not np.shares_memory(explained(model, X).data, X)
    frame = pd.DataFrame(X, columns=["a", "b"])
    assert explained(model, frame).feature_names == ["a", "b"]


def tick_labels():
    return " | ".join(t.get_text() for ax in plt.gcf().axes for t in ax.get_yticklabels())


@pytest.mark.parametrize("n_outputs", [1, 4])
def test_shaps_plots_draw_it(sales, n_outputs):
    frame, schema, specs = sales
    model = build_model([spec for spec in specs for _ in range(n_outputs)], schema, n_outputs)
    result = explained(model, frame)
    if n_outputs > 1:
        assert (result.shape, result.base_values.shape) == ((120, 4, 4), (120, 4))
        result = result[:, :, 1]
    for plot, rows, text in [
        (shap.plots.beeswarm, result, "shop"),
        (shap.plots.bar, result, "wait"),
        (shap.plots.bar, result[0], "A10"),
        (shap.plots.waterfall, result[0], "2024-01-10 = sold"),
        (shap.plots.waterfall, result[1], "missing = shop"),
    ]:
        plt.figure()
        plot(rows, show=False)
        assert text in tick_labels()
    ax = shap.plots.scatter(result[:, "shop"], color=result[:, "sold"], show=False)
    assert {"B", "C"} <= {label.get_text() for label in ax.get_xticklabels()}
    ax.figure.canvas.draw()
    ax = shap.plots.scatter(result[:, "sold"], color=result[:, "shop"], show=False)
    assert len(ax.get_xticks()) < 15
    ax.figure.canvas.draw()


def test_explanation_refuses_no_rows_and_names_the_extra(monkeypatch):
    model = build_model([LOW], floats(1))
    with pytest.raises(ValueError, match="no rows"):
        explained(model, np.ones((0, 1)))
    monkeypatch.setitem(sys.modules, "shap", None)
    with pytest.raises(ImportError, match=r"xgb_numba\[shap\]"):
        explained(model, np.ones((1, 1)))
