"""Training on worker processes gives the model of one machine."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import r2_score

import xgb_numba as xgb
from tests.dask.cases import assert_nothing_left, assert_same_trees, da, lazy, local_client, table
from xgb_numba import XGBRegressor
from xgb_numba import dask as dxgb
from xgb_numba.dask import DaskXGBRegressor, relay, shards
from xgb_numba.dask.alignment import align
from xgb_numba.dask.placement import balance
from xgb_numba.objectives import OBJECTIVES

dd = pytest.importorskip("dask.dataframe")


@pytest.fixture(scope="module")
def client():
    with local_client(3) as client:
        yield client


def fit_both(client, X, y, lazy_X=None, lazy_y=None, **params):
    params = {"n_estimators": 4, "max_depth": 4} | params
    ours = DaskXGBRegressor(client=client, **params)
    ours.fit(lazy(X) if lazy_X is None else lazy_X, lazy(y) if lazy_y is None else lazy_y)
    assert_same_trees(ours, theirs := XGBRegressor(**params).fit(X, y))
    return ours, theirs


def frame_of(parts):
    return dd.from_map(
        lambda at: parts[at], range(len(parts)), meta=parts[0], enforce_metadata=False
    )


def mixed_frame(n_rows=3000):
    X, y = table(n_rows)
    frame = pd.DataFrame(X, columns=list("abcde"))
    codes = np.sort(np.random.default_rng(1).integers(0, 90, n_rows))  # so partitions differ
    frame["town"] = [f"town {code}" for code in codes]
    frame.loc[:999, "e"] = np.nan
    return frame, pd.Series(y + np.sin(codes))


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"subsample": 0.6, "colsample_bytree": 0.7, "colsample_bynode": 0.7, "random_state": 3},
        {"subsample": 0.5, "sampling_method": "gradient_based"},
        {"grow_policy": "lossguide", "max_leaves": 9, "max_depth": 0, "max_bin": 1000},
        {"tree_method": "approx", "objective": "reg:absoluteerror", "max_bin": 32},
        {"num_parallel_tree": 2, "monotone_constraints": (1, 0, 0, 0, -1), "gamma": 1},
    ],
    ids=lambda params: "-".join(params),
)
def test_the_python_driver_equals_the_compiled_one(client, params):
    fit_both(client, *table(), **params)


@pytest.mark.parametrize(
    "objective", [name for name, own in OBJECTIVES.items() if own.kind == "regression"]
)
def test_every_objective(client, objective):
    X, y = table(800)
    levels = {name: [0.2, 0.7] for name in OBJECTIVES[objective].parameters if "alpha" in name}
    fit_both(client, X, 1 / (1 + np.exp(-y)), objective=objective, n_estimators=2, **levels)


@pytest.mark.parametrize(
    "params",
    [{"subsample": 0.6}, {"objective": "reg:absoluteerror"}, {"objective": "reg:logistic"}],
    ids=str,
)
def test_vector_leaves(client, params):
    frame, y = mixed_frame()
    Y = 1 / (1 + np.exp(-np.column_stack([y, frame["a"].fillna(0) - y])))
    parts = frame_of([frame[:1000], frame[1000:1000], frame[1000:]])
    fit_both(client, frame, Y, parts, multi_strategy="multi_output_tree", n_jobs=2, **params)


def test_a_tree_that_outgrows_its_arrays(client):
    ours, _ = fit_both(client, *table(6000), max_depth=0, n_estimators=2, reg_lambda=0)
    assert len(ours.get_booster().model.forest.tree(0).nodes) > 2**12


@pytest.mark.parametrize(
    ("x_rows", "y_rows"),
    [((3000,), (3000,)), ((0, 1, 0, 2999, 0), (1500, 0, 1500)), ((150,) * 20, (7, 2993))],
)
def test_any_partitioning(client, x_rows, y_rows):
    X, y = table()
    y = np.column_stack([y, -y * y])
    fit_both(
        client, X, y, da.from_array(X, (x_rows, 2)), da.from_array(y, (y_rows, 1)), subsample=0.7
    )


def test_answers_are_relayed_by_workers_and_by_the_scheduler(client, monkeypatch):
    monkeypatch.setattr(relay, "FAN_OUT", 1)
    monkeypatch.setattr(client, "direct_to_workers", False)
    fit_both(client, *table(), tree_method="approx", objective="reg:absoluteerror")


def test_few_valued_features_beside_a_worker_with_no_rows(client):
    X, y = table(20_000, 9)
    X = np.round(X)
    fit_both(client, X, y, lazy(X, 10_000), colsample_bytree=0.8, n_jobs=2)


def test_threads_share_the_rows_of_a_node(client):
    fit_both(client, *table(30_000), n_jobs=2, n_estimators=2)


def test_one_round_trip_a_level_and_one_for_gradients(client, monkeypatch):
    trips = []
    monkeypatch.setattr(shards, "exchange", lambda *a: trips.append(1) or relay.exchange(*a))
    fit_both(client, *table(), n_estimators=3, max_depth=4)
    assert len(trips) == 3 * (4 + 1)


def test_sparse_blocks(client):
    X = sparse.random(2000, 60, 0.04, "csr", random_state=0)
    y = X @ np.arange(60.0)
    fit_both(client, X, y, da.from_array(X, (600, 60), asarray=False))


def test_categories_that_differ_between_partitions(client):
    X, y = mixed_frame()
    parts = [X[a:b].astype({"town": "category"}) for a, b in [(0, 900), (900, 900), (900, 3000)]]
    ours, theirs = fit_both(client, X, y, frame_of(parts), dd.from_pandas(y, npartitions=4))
    assert ours.feature_importances_[-1] > 0
    predictions = ours.predict(frame_of(parts))
    assert predictions.npartitions == 3
    expected = pd.Series(theirs.predict(X), name="prediction")
    pd.testing.assert_series_equal(predictions.compute(scheduler=client), expected)


def test_x_and_y_of_a_shuffled_frame_stay_together(client):
    X, y = table()
    frame = pd.DataFrame(X, columns=list("abcde")).assign(y=y, key=np.arange(len(y)) % 17)
    mixed = dd.from_pandas(frame, npartitions=4).shuffle("key", shuffle_method="p2p")
    fit_both(client, frame[list("abcde")], y, mixed[list("abcde")], mixed["y"])


def test_weights_margins_evaluation_and_early_stopping(client):
    (X, y), (X2, y2), rng = table(), table(500, seed=1), np.random.default_rng(0)
    w, m, w2, m2 = rng.integers(0, 4, 3000), rng.random(3000), rng.random(500), rng.random(500)
    models = []
    for model, wrap in (DaskXGBRegressor(client=client), lazy), (XGBRegressor(), np.asarray):
        a, b, c, d, a2, b2, c2, d2 = map(wrap, (X, y, w, m, X2, y2, w2, m2))
        model.set_params(early_stopping_rounds=2, eval_metric=["mae", "rmse"], learning_rate=0.9)
        sets = {"sample_weight_eval_set": [c, c2], "base_margin_eval_set": [d, d2]}
        model.fit(a, b, c, base_margin=d, eval_set=[(a, b), (a2, b2)], verbose=False, **sets)
        models.append(model)
    ours, theirs = models
    assert_same_trees(ours, theirs)
    assert ours.best_iteration == theirs.best_iteration < 90
    for name, metrics in theirs.evals_result().items():
        for metric, scores in metrics.items():
            np.testing.assert_allclose(ours.evals_result()[name][metric], scores, rtol=1e-12)
    predictions = ours.predict(lazy(X), base_margin=lazy(m, 1000))
    assert predictions.chunks == lazy(y).chunks
    np.testing.assert_array_equal(
        predictions.compute(scheduler=client), theirs.predict(X, base_margin=m)
    )


def test_continuing_with_an_objective_function_and_a_schedule(client):
    X, y = table()
    params = {
        "n_estimators": 3,
        "objective": lambda y, p: (np.tanh(p - y), np.ones(len(y))),
        "callbacks": [xgb.callback.LearningRateScheduler([0.5, 0.2, 0.1])],
    }
    first = XGBRegressor(n_estimators=2).fit(X, y)
    ours = DaskXGBRegressor(client=client, **params).fit(lazy(X), lazy(y), xgb_model=first)
    assert_same_trees(ours, XGBRegressor(**params).fit(X, y, xgb_model=first))


def test_a_metric_function_sees_all_the_rows(client):
    X, y = table()
    X, y = X[np.argsort(y)], np.sort(y)
    params = {"n_estimators": 2, "eval_metric": r2_score}
    ours, theirs = DaskXGBRegressor(client=client, **params), XGBRegressor(**params)
    ours.fit(lazy(X), lazy(y), eval_set=[(lazy(X, 400), lazy(y))], verbose=False)
    theirs.fit(X, y, eval_set=[(X, y)], verbose=False)
    scores = [model.evals_result()["validation_0"]["r2_score"] for model in (ours, theirs)]
    assert scores[0] == scores[1]


def test_continuing_learns_new_categories(client):
    X, y = mixed_frame()
    first = XGBRegressor(n_estimators=2).fit(X[:1200], y[:1200])
    remote = frame_of([X[:1500], X[1500:2200], X[2200:]]), dd.from_pandas(y, npartitions=2)
    ours = DaskXGBRegressor(client=client, n_estimators=2).fit(*remote, xgb_model=first)
    assert_same_trees(ours, XGBRegressor(n_estimators=2).fit(X, y, xgb_model=first))
    assert len(ours.get_booster().model.schema.labels[5]) == 90
    with pytest.raises(ValueError, match="'added'"):
        ours.fit(frame_of([X.assign(added=1)]), remote[1], xgb_model=first)


@pytest.mark.parametrize("change", [np.flipud, lambda X: X + (np.arange(700) == 9)[:, None]])
def test_a_partition_that_comes_back_with_other_rows_is_refused(client, change, tmp_path):
    X, y = table(700)

    def changing(block):
        n_calls = len(list(tmp_path.iterdir()))
        (tmp_path / str(n_calls)).touch()
        return block if n_calls < 3 else change(block)

    with pytest.raises(ValueError, match="partition 0: It has other rows"):
        DaskXGBRegressor(client=client).fit(lazy(X).map_blocks(changing, meta=X[:0]), lazy(y))


@pytest.mark.parametrize(
    ("name", "cuts", "params"),
    [
        ("XGBClassifier", [0.5], {"eval_metric": ["auc", "aucpr", "error"]}),
        ("XGBClassifier", [-1, 0.5], {"eval_metric": ["auc"], "class_weight": "balanced"}),
        ("XGBRFClassifier", [-1, 0.5], {}),
    ],
)
def test_classifiers_whose_partitions_lack_classes(client, name, cuts, params):
    X, y = table(1500)
    X, weights = pd.DataFrame(X[np.argsort(y)], columns=list("abcde")), np.linspace(1, 2, 1500)
    labels = pd.Series(np.array(["low", "mid", "high"])[np.digitize(np.sort(y), cuts)])
    remote = frame_of([X[:400], X[:0], X[400:]]), frame_of([labels[:99], labels[:0], labels[99:]])
    params = {"n_estimators": 2, "max_depth": 3} | params
    ours, theirs = (
        getattr(dxgb, f"Dask{name}")(client=client, **params),
        getattr(xgb, name)(**params),
    )
    ours.fit(*remote, lazy(weights), eval_set=[remote], verbose=False)
    theirs.fit(X, labels, weights, eval_set=[(X, labels)], verbose=False)
    assert_same_trees(ours, theirs)
    for metric, scores in theirs.evals_result()["validation_0"].items():
        np.testing.assert_allclose(ours.evals_result()["validation_0"][metric], scores, rtol=1e-12)
    for method in "predict", "predict_proba", "decision_function":
        result = getattr(ours, method)(remote[0]).compute(scheduler=client)
        np.testing.assert_array_equal(result, getattr(theirs, method)(X))


@pytest.mark.parametrize("name_of", [int, "query {}".format])
def test_ranking_with_whole_queries_in_each_partition(client, name_of):
    X, y = table(1400)
    queries = [name_of(2 * (row % 35) + row // 700) for row in range(1400)]
    frame, grades = (
        pd.DataFrame(X, columns=list("abcde")).assign(qid=queries),
        np.digitize(y, [0, 1]),
    )
    remote = frame_of([frame[:700], frame[700:]]), lazy(grades, 500)
    ours, theirs = dxgb.DaskXGBRanker(client=client, n_estimators=2), xgb.XGBRanker(n_estimators=2)
    cut = frame_of([frame[:600], frame[600:]]), remote[1]
    ours.fit(*remote, eval_set=[cut], verbose=False)
    theirs.fit(frame, grades, eval_set=[(frame, grades)], verbose=False)
    assert_same_trees(ours, theirs)
    scores = [model.evals_result()["validation_0"]["ndcg@32"] for model in (ours, theirs)]
    np.testing.assert_allclose(*scores, rtol=1e-12)
    predictions = ours.predict(remote[0]).compute(scheduler=client)
    np.testing.assert_array_equal(predictions, theirs.predict(frame))
    with pytest.raises(ValueError, match="rows in two partitions"):
        ours.fit(*cut)


def ranking_frame():
    """Its halves hold whole queries."""
    X, y = table(400)
    frame = pd.DataFrame(X, columns=list("abcde")).assign(qid=7 * (np.arange(400) // 20))
    return frame, np.digitize(y, [0, 1])


def test_a_qid_whose_categories_differ_between_partitions(client):
    frame, grades = ranking_frame()
    lazy_frame = dd.from_pandas(frame, 2).astype({"qid": "category"})
    ours, theirs = dxgb.DaskXGBRanker(client=client, n_estimators=2), xgb.XGBRanker(n_estimators=2)
    ours.fit(dd.from_pandas(frame, 2), lazy(grades), eval_set=[(lazy_frame, lazy(grades))])
    theirs.fit(frame, grades, eval_set=[(frame, grades)])
    scores = [model.evals_result()["validation_0"]["ndcg@32"] for model in (ours, theirs)]
    np.testing.assert_allclose(*scores, rtol=1e-12)
    assert_same_trees(ours.fit(lazy_frame, lazy(grades)), theirs)


@pytest.mark.parametrize("dtype", ["int64", "float32", "category"])
def test_a_query_draws_the_pairs_that_it_does_on_one_machine(client, dtype):
    frame, grades = ranking_frame()
    frame = frame.astype({"qid": dtype})
    params = {"n_estimators": 2, "lambdarank_pair_method": "mean"}
    ours = dxgb.DaskXGBRanker(client=client, **params).fit(dd.from_pandas(frame, 2), lazy(grades))
    assert_same_trees(ours, xgb.XGBRanker(**params).fit(frame, grades))


def test_a_query_is_known_by_its_value_whatever_a_partitions_dtype(client):
    frame, grades = ranking_frame()
    cut = frame_of([frame[:210], frame[210:].astype({"qid": float})])
    with pytest.raises(ValueError, match="rows in two partitions"):
        dxgb.DaskXGBRanker(client=client, n_estimators=1).fit(cut, lazy(grades))


def test_ranking_needs_a_qid(client):
    X, y = map(lazy, table(800))
    with pytest.raises(ValueError, match="group cannot be used on Dask"):
        dxgb.DaskXGBRanker(client=client).fit(X, y, group=[800])
    with pytest.raises(ValueError, match="needs qid"):
        DaskXGBRegressor(client=client, objective="rank:pairwise").fit(X, y)


@pytest.mark.parametrize("wrap", [lazy, lambda bound: dd.from_pandas(pd.Series(bound), 2)])
def test_censored_times(client, wrap):
    X, y = table(800)
    lower, upper = np.exp(y), np.where(y > 1, np.inf, np.exp(y))
    bounds = {"label_lower_bound": wrap(lower), "label_upper_bound": wrap(upper)}
    params = {"objective": "survival:aft", "max_depth": 3}
    output = dxgb.train(client, params, dxgb.DaskDMatrix(client, lazy(X), **bounds), 2)
    theirs = XGBRegressor(n_estimators=2, **params).fit(X, np.c_[lower, upper])
    assert_same_trees(output["booster"], theirs)


def test_a_random_forest(client):
    X, y = table(800)
    ours = clone(dxgb.DaskXGBRFRegressor(client=client, n_estimators=3)).fit(lazy(X), lazy(y))
    assert_same_trees(ours, xgb.XGBRFRegressor(n_estimators=3).fit(X, y))


def test_the_native_functions(client):
    X, y = table()
    X, w = np.nan_to_num(X, nan=-9), np.linspace(1, 2, len(y))
    options = {"missing": -9, "feature_names": list("abcde"), "max_bin": 64}
    rest = {
        "obj": lambda p, d: ((p - d.get_label()) * d.get_weight(), d.get_weight()),
        "custom_metric": lambda p, d: ("bias", np.average(p - d.get_label(), None, d.get_weight())),
        "verbose_eval": False,
    }
    remote = dxgb.DaskQuantileDMatrix(client, lazy(X), lazy(y), weight=lazy(w), **options)
    output = dxgb.train(client, {"max_depth": 3}, remote, 3, evals=[(remote, "train")], **rest)
    local, history = xgb.QuantileDMatrix(X, y, weight=w, **options), {}
    booster = xgb.train(
        {"max_depth": 3}, local, 3, [(local, "train")], evals_result=history, **rest
    )
    assert_same_trees(output["booster"], booster)
    np.testing.assert_allclose(output["history"]["train"]["bias"], history["train"]["bias"])

    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abcde")), npartitions=3)
    for data, asked in (remote, {}), (frame, {"pred_contribs": True}), (lazy(X), {"pred_leaf": 1}):
        result = dxgb.predict(client, output, data, **asked).compute(scheduler=client)
        np.testing.assert_array_equal(result, booster.predict(local, **asked))
    result = dxgb.inplace_predict(client, booster, frame, iteration_range=(0, 2))
    assert result.divisions == frame.divisions
    np.testing.assert_array_equal(
        result.compute(scheduler=client), booster.inplace_predict(X, (0, 2))
    )


def test_the_model_needs_no_dask(client, tmp_path):
    X, y = table()
    ours, theirs = fit_both(client, X, y)
    assert clone(ours).client is client
    assert "client" not in ours.get_params()
    np.testing.assert_array_equal(ours.apply(lazy(X)).compute(scheduler=client), theirs.apply(X))
    ours.save_model(tmp_path / "model.ubj")
    (tmp_path / "all.pkl").write_bytes(pickle.dumps((ours, X, theirs.predict(X))))
    script = f"""
import pickle, sys
sys.modules["dask"] = sys.modules["distributed"] = None
import xgb_numba
model, X, expected = pickle.load(open({str(tmp_path / "all.pkl")!r}, "rb"))
loaded = xgb_numba.XGBRegressor()
loaded.load_model({str(tmp_path / "model.ubj")!r})
assert model.client is None
assert (model.predict(X) == expected).all() and (loaded.predict(X) == expected).all()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_current_client_is_used_and_its_absence_explained(client):
    X, y = map(lazy, table(500))
    with pytest.raises(ValueError, match=r"import Client\n    client = Client\(\)"):
        DaskXGBRegressor().fit(X, y)
    with client.as_current():
        assert DaskXGBRegressor(n_estimators=1).fit(X, y).n_features_in_ == 5


def test_refusals_name_their_cause(client):
    X, y = table()
    model = DaskXGBRegressor(client=client)
    for name, value in ("tree_method", "exact"), ("validation_fraction", 0.1):
        with pytest.raises(ValueError, match=name):
            clone(model).set_params(**{name: value}).fit(lazy(X), lazy(y))
    with pytest.raises(TypeError, match="y must be a Dask array"):
        model.fit(lazy(X), y)
    with pytest.raises(ValueError, match="y has 2,999 rows, but X has 3,000"):
        model.fit(lazy(X), lazy(y[1:]))
    with pytest.raises(ValueError, match="X has 0 rows"):
        model.fit(lazy(X[:0]), lazy(y[:0]))
    with pytest.raises(ValueError, match=r"partition 1: y contains NaN .* row 3"):
        model.fit(lazy(X), lazy(np.where(np.arange(3000) == 703, np.nan, y)))
    parts = [pd.DataFrame({"a": [1.0, 2.0]}), pd.DataFrame({"a": ["x", "y"]})]
    with pytest.raises(ValueError, match="'a' holds numbers in one partition and text"):
        model.fit(frame_of(parts), lazy(y[:4]))
    assert_nothing_left(client)


def test_a_failed_or_interrupted_fit_leaves_nothing(client):
    class Interrupt(xgb.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            raise KeyboardInterrupt

    def broken(y, p):
        raise OSError("the objective's own fault")

    X, y = map(lazy, table())
    # The tracebacks are kept, as a notebook keeps them.
    with pytest.raises(KeyboardInterrupt) as interrupt:
        DaskXGBRegressor(client=client, callbacks=[Interrupt()]).fit(X, y)
    with pytest.raises(OSError, match="own fault") as failure:
        DaskXGBRegressor(client=client, objective=broken).fit(X, y)
    assert_nothing_left(client)
    assert interrupt.tb
    assert "in broken" in failure.value.__notes__[0]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 5), min_size=1).filter(any), st.data())
def test_cuts_cover_the_rows_of_each_partition(sizes, data):
    n_rows = sum(sizes)
    bounds = sorted(data.draw(st.lists(st.integers(0, n_rows), max_size=6)))
    blocks = np.split(np.arange(n_rows), bounds)
    for member in align(sizes, [[len(block) for block in blocks], [], [], []]):
        rows = np.concatenate([blocks[c.block][c.start : c.stop] for c in member.pieces[0]])
        assert rows.tolist() == list(range(member.first_row, member.first_row + member.n_rows))


def test_rows_are_balanced_by_threads_and_stay_home_if_they_can():
    assert balance([10] * 4, [["a"]] * 4, {"a": 1, "b": 3}, {}) == ["a", "b", "b", "b"]
    assert balance([10] * 2, [["b"], ["a"]], {"a": 1, "b": 1}, {}) == ["b", "a"]
    assert balance([10] * 2, [["a"], ["a"]], {"a": 1, "b": 1}, {"a": 20}) == ["b", "b"]
