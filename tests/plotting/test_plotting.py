import itertools
import subprocess
import sys

import numpy as np
import pytest

from tests.explain.cases import build_model, floats
from tests.random_models import random_model
from tests.regression_cases import problem
from xgb_numba import Booster, XGBRegressor
from xgb_numba.plotting import plot_importance, plot_learning_curve, plot_tree, to_graphviz
from xgb_numba.tables.schema import Schema

plt = pytest.importorskip("matplotlib.pyplot")
plt.switch_backend("agg")

LOW, HIGH = (-1.0, 2.0), (3.0, 1.0)
AWKWARD = r'$\frac{ <"a_b">$'  # matplotlib's maths parser rejects it
HISTORY = {
    "train": {"mae": [5, 4, 3, 2], "rmse": [4, 3, 2, 1]},
    "_valid": {"mae": [3, 4, 5, 6], "rmse": [4, 2.5, 3, np.nan]},
}


def booster_of(specs, schema, **attributes):
    return Booster(model_file=build_model(specs, schema, attributes=attributes))


def estimator_of(booster):
    model = XGBRegressor()
    model.load_model(booster)
    return model


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def stump(test=0.5, schema=None, default_left=True):
    return booster_of([(0, test, default_left, LOW, HIGH)], schema or floats(1))


def full_tree(depth):
    return LOW if depth == 0 else (depth, 0.125, True, *[full_tree(depth - 1)] * 2)


def drawn(ax, texts=None):
    ax.figure.canvas.draw()
    return [text.get_text() for text in (ax.texts if texts is None else texts)]


def test_importance_sorts_cuts_and_labels():
    scores = {"a": 0.002, AWKWARD: 0.003, "c": 0.001}
    ax = plot_importance(scores, max_num_features=2, title=None, color="red", height=0.5)
    assert drawn(ax, ax.get_yticklabels()) == ["a", AWKWARD]
    assert [(bar.get_width(), bar.get_height()) for bar in ax.patches] == [
        (0.002, 0.5),
        (0.003, 0.5),
    ]
    assert (drawn(ax), ax.get_title()) == (["0.002", "0.003"], "")
    assert all(ax.bbox.contains(*text.get_window_extent().max) for text in ax.texts)


def test_importance_of_a_model_on_given_axes():
    ax = plt.subplots()[1]
    plot_importance(
        estimator_of(stump()), ax=ax, importance_type="cover", values_format="{v:.2f}", xlim=(0, 9)
    )
    assert (drawn(ax), ax.get_xlim()) == (["3.00"], (0, 9))
    assert drawn(plot_importance(stump())) == ["1"]
    assert drawn(plot_importance(stump(), show_values=False)) == []


def test_tree_says_where_rows_go():
    texts = drawn(plot_tree(estimator_of(stump(default_left=False))))
    assert texts == ["f0 < 0.5", "leaf = -1", "yes", "leaf = 3", "no, missing"]
    assert "cover = 3" in drawn(plot_tree(stump(), with_stats=True))[0]
    assert drawn(plot_tree(booster_of([LOW, HIGH], floats(1)), tree_idx=1)) == ["leaf = 3"]
    with pytest.warns(FutureWarning, match="tree_idx"):
        assert drawn(plot_tree(booster_of([LOW, HIGH], floats(1)), num_trees=1)) == ["leaf = 3"]


CITIES = Schema(("category",), ("city",), {0: 5}, {0: ("Oslo", AWKWARD, "Rome", "Bern", "Riga")})


@pytest.mark.parametrize(
    ("schema", "test", "question", "left_answer"),
    [
        (CITIES, [1], f"city = {AWKWARD}", "no, missing"),
        (CITIES, [1, 3, 4], "city in {Oslo, Rome}", "yes, missing"),
        (Schema(("category",), None, {0: 9}), [2, 7], "f0 in {2, 7}", "no, missing"),
        (Schema(("float",), (AWKWARD,)), -np.inf, f"{AWKWARD} is missing", "yes"),
        (Schema(("int",)), 20240114.5, "f0 < 20240114.5", "yes, missing"),
        (Schema(("bool",)), 0.5, "f0 is True", "no, missing"),
        (Schema(("instant",)), 1704844800, "f0 < 2024-01-10", "yes, missing"),
        (Schema(("instant",)), 1704844830.5, "f0 < 2024-01-10 00:00:30.500000", "yes, missing"),
        (Schema(("instant",)), 1e15, "f0 < 1e+15 s", "yes, missing"),
        (Schema(("duration",)), 2 * 86400, "f0 < 2 days", "yes, missing"),
        (Schema(("duration",)), -90, "f0 < -0:01:30", "yes, missing"),
    ],
)
def test_tree_asks_in_the_users_terms(schema, test, question, left_answer):
    assert drawn(plot_tree(stump(test, schema)))[:3] == [question, "leaf = -1", left_answer]


@pytest.mark.parametrize(
    ("zone", "shown"),
    [("Asia/Tokyo", "10 09:00 JST"), ("-02:30", "09 21:30 UTC-02:30"), ("tzutc()", "10 UTC")],
)
def test_tree_shows_local_times(zone, shown):
    booster = stump(1704844800, Schema(("instant",), time_zones={0: zone}))
    assert drawn(plot_tree(booster))[0] == f"f0 < 2024-01-{shown}"


@pytest.mark.parametrize(("depth", "rankdir"), [(6, None), (3, "TB"), (3, "BT"), (3, "RL")])
def test_no_text_overlaps_even_after_resizing(depth, rankdir):
    ax = plot_tree(booster_of([full_tree(6)], floats(7)), rankdir=rankdir, max_depth=depth)
    for scale in (1, 0.7):
        ax.figure.set_size_inches(ax.figure.get_size_inches() * scale)
        ax.figure.canvas.draw()
        extents = [text.get_window_extent() for text in ax.texts]
        assert not any(a.overlaps(b) for a, b in itertools.combinations(extents, 2))
        assert ax.texts[0].get_fontsize() > 8 * scale
    x, y = extents[-2].min - extents[0].min  # from the root to a leaf
    assert {None: x, "TB": -y, "BT": y, "RL": -x}[rankdir] > 0


def test_tree_shows_the_threshold_that_xgboost_chose():
    xgb = pytest.importorskip("xgboost")
    trained = xgb.train({"nthread": 1}, xgb.DMatrix(np.array([[1], [8.2]]), [0, 9]), 1)
    assert drawn(plot_tree(Booster(model_file=trained)))[0] == "f0 < 8.2"


def test_tree_takes_styles_names_and_a_depth(tmp_path):
    (tmp_path / "names").write_text("0 area q\n")
    style = {"fillcolor": "#ff0000", "shape": "box", "style": "filled"}
    ax = plot_tree(stump(), fmap=tmp_path / "names", leaf_node_params=style, yes_color="green")
    assert drawn(ax)[0] == "area < 0.5"
    assert ax.texts[1].get_bbox_patch().get_facecolor() == (1, 0, 0, 1)
    assert ax.texts[2].get_color() == "green"
    large = booster_of([full_tree(10)], floats(11))
    assert drawn(plot_tree(large, max_depth=2)).count("…") == 4
    with pytest.raises(ValueError, match="max_depth"):
        plot_tree(large)


def legend(ax):
    return drawn(ax, ax.get_legend().get_texts())


def test_learning_curve_of_a_history():
    assert legend(plot_learning_curve(HISTORY)) == ["train", "_valid", "best round 1: 2.5"]
    ax = plot_learning_curve(HISTORY, metric="mae", maximize=True)
    assert (legend(ax)[-1], list(ax.lines[0].get_ydata())) == ("best round 3: 6", [5, 4, 3, 2])
    assert legend(plot_learning_curve({AWKWARD: {AWKWARD: [np.nan]}})) == [AWKWARD]


def test_plots_of_a_fitted_estimator():
    model = XGBRegressor(early_stopping_rounds=3, validation_fraction=0.3, max_depth=2)
    model.fit(*problem())
    ax = plot_learning_curve(model)
    assert list(ax.lines[0].get_ydata()) == model.evals_result()["validation_0"]["rmse"]
    assert legend(ax)[-1].startswith(f"best round {model.best_iteration}:")
    splits = model.get_booster().get_score()
    assert [bar.get_width() for bar in plot_importance(model).patches] == sorted(splits.values())
    assert drawn(plot_tree(model))[0].startswith("f0 < ")


def test_learning_curve_marks_the_round_that_early_stopping_chose():
    booster = booster_of([LOW] * 4, floats(1), best_iteration="1", best_score="2.5")
    ax = plot_learning_curve(booster, history=HISTORY, metric="mae")
    assert legend(ax)[-1] == "best round 1: 4"
    # Ten earlier rounds, and none kept after the best.
    booster = booster_of([LOW] * 12, floats(1), best_iteration="11", best_score="2.5")
    ax = plot_learning_curve(booster, history=HISTORY)
    assert (legend(ax)[-1], ax.lines[0].get_xdata()[0]) == ("best round 11: 2.5", 10)


@pytest.mark.parametrize(
    ("plot", "source", "options", "message"),
    [
        (plot_importance, {}, {}, "no tree has a split"),
        (plot_importance, {"a": 1}, {"importance_type": "gain"}, "need a model"),
        (plot_importance, {"a": 1}, {"max_num_features": 0}, "at least 1"),
        (plot_tree, "model.json", {}, "not builtins.str"),
        (plot_tree, stump(), {"tree_idx": 1}, "no tree 1"),
        (plot_tree, stump(), {"rankdir": "UT"}, "rankdir"),
        (plot_tree, stump(), {"leaf_node_params": {"shape": "star"}}, "star"),
        (plot_tree, stump(), {"leaf_node_params": {"peripheries": "2"}}, "peripheries"),
        (plot_tree, stump(), {"nodesep": "1"}, "nodesep"),
        (plot_learning_curve, {}, {}, "eval_set"),
        (plot_learning_curve, {"rmse": [1.0]}, {}, "has the form"),
        (plot_learning_curve, HISTORY, {"metric": "auc"}, "'mae', 'rmse'"),
        (plot_learning_curve, stump(), {}, "history="),
    ],
)
def test_bad_arguments_are_refused_before_a_figure_opens(plot, source, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        plot(source, **options)
    assert plt.get_fignums() == []


def test_matplotlib_is_optional(monkeypatch):
    check = "import sys, xgb_numba.plotting; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"xgb_numba\[plot\]"):
        plot_tree(stump())


def test_graphviz_source_has_the_styles_and_keeps_names_as_text():
    pytest.importorskip("graphviz")
    model = random_model(schema=Schema(("float",), ('<b>"a"\\N &lt;',)), n_splits=1)
    options = {"yes_color": "#0000FF", "leaf_node_params": {"shape": "box"}, "size": "4,4"}
    source = to_graphviz(Booster(model_file=model), rankdir="LR", **options).source
    assert r'label="<b>\"a\"\\N &amp;lt; < ' in source
    assert (source.count("shape=box"), source.count("#0000FF"), source.count("->")) == (2, 1, 2)
    assert 'graph [rankdir=LR size="4,4"]' in source


def test_the_best_round_of_a_metric_that_rises_is_its_highest():
    ax = plot_learning_curve({"test": {"auc": [0.6, 0.9, 0.8]}})
    assert ax.get_legend().get_texts()[-1].get_text() == "best round 1: 0.9"
