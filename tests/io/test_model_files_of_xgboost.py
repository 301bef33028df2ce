"""Models that XGBoost wrote predict what they always did."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.io.test_model_files import (
    assert_close,
    assert_same,
    both_encodings,
    predictions,
)
from tests.predict.naive_predict import naive_leaves, naive_margins
from xgb_numba import Booster, DMatrix
from xgb_numba.io import decode, encode
from xgb_numba.model.thresholds import flip_points
from xgb_numba.tables.schema import MAX_CATEGORIES

ARCHIVES = sorted(Path(__file__).parent.with_name("models").glob("xgboost-*.zip"))


X = np.random.default_rng(0).normal(size=(60, 3))
Y = np.exp(X[:, 0])


def stored(version, name):
    with zipfile.ZipFile(
        Path(__file__).parent.with_name("models") / f"xgboost-{version}.zip"
    ) as archive:
        return archive.read(name)


def trained(label=Y, **params):
    return xgboost.train({"nthread": 1} | params, xgboost.DMatrix(X, label, nthread=1), 2)


@both_encodings
@pytest.mark.parametrize("path", ARCHIVES, ids=lambda path: path.stem)
def test_stored_models_of_each_version(path, encoding):
    with zipfile.ZipFile(path) as archive:
        expected = json.loads(archive.read("expected"))
        for name, margins in expected["margins"].items():
            model = decode(archive.read(f"{name}.{encoding}"))
            found = naive_margins(model, expected["X"]).squeeze()
            np.testing.assert_allclose(found, margins, rtol=1e-5, atol=1e-6, err_msg=name)
            assert model.forest.n_rounds == 3
            assert model.absent_is_missing
            assert_same(decode(encode(model, encoding)), model)


def test_categories_with_and_without_labels():
    labelled = decode(stored("3.2.0", "labels.ubj")).schema
    assert labelled.labels == {2: ("z", "a", "mm"), 3: tuple(range(-9, 201, 3))}
    assert labelled.names == ("a", "b", "word", "number")
    bare = decode(stored("1.7.6", "codes.json")).schema
    assert (bare.labels, bare.n_categories) == ({}, {2: MAX_CATEGORIES, 3: MAX_CATEGORIES})


def test_categorical_splits_make_an_untyped_feature_categorical():
    document = json.loads(stored("2.1.4", "codes.json"))
    document["learner"]["feature_types"] = []
    assert decode(json.dumps(document).encode()).schema.kinds[3] == "category"


def test_pruned_nodes_are_dropped():
    data = stored("3.4.1", "pruned.json")
    trees = json.loads(data)["learner"]["gradient_booster"]["model"]["trees"]
    listed, deleted = (
        sum(int(tree["tree_param"][name]) for tree in trees)
        for name in ("num_nodes", "num_deleted")
    )
    assert len(decode(data).forest.nodes) == listed - deleted < listed


@both_encodings
@pytest.mark.parametrize(
    "labels",
    [["é", "b", "中文"], np.array([200, 3, 255], np.uint8), np.array([-7, 3, 2**30], np.int32)],
)
def test_labels_of_each_type(encoding, labels):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"c": pd.Categorical.from_codes(np.arange(60) % 3, labels)})
    regressor = xgboost.XGBRegressor(n_estimators=1, n_jobs=1, enable_categorical=True)
    data = regressor.fit(frame, Y).get_booster().save_raw(encoding)
    assert decode(data).schema.labels == {0: tuple(labels)}


def test_labels_that_xgboost_garbled_give_way_to_codes():
    document = json.loads(stored("3.2.0", "labels.json"))
    # What XGBoost 3.2 writes for "é", "b" and "zz".
    garbled = {"offsets": [0, 1, 2, 4], "values": [-61, -87, 98, 122]}
    document["learner"]["gradient_booster"]["model"]["cats"]["enc"][2] = garbled
    with pytest.warns(UserWarning, match="labels of feature 2"):
        schema = decode(json.dumps(document).encode()).schema
    assert (list(schema.labels), schema.kinds[2]) == ([3], "category")


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "reg:squaredlogerror"},
        {"objective": "reg:absoluteerror", "num_parallel_tree": 2},
        {"objective": "reg:gamma", "base_score": 1.7},
        {"objective": "reg:pseudohubererror", "huber_slope": 2.3},
        {"objective": "count:poisson", "max_delta_step": 0.7},
        {"objective": "reg:tweedie", "tweedie_variance_power": 1.2},
        {"objective": "reg:quantileerror", "quantile_alpha": 0.3},
        {"objective": "reg:expectileerror", "expectile_alpha": [0.1, 0.5, 0.9]},
    ],
    ids=lambda params: params["objective"],
)
def test_objectives_and_their_parameters(params):
    booster = trained(**params)
    model = decode(booster.save_raw())
    assert {name: model.params[name] for name in params} == params
    assert_close(booster.inplace_predict(X), predictions(model, X))


def test_rows_beside_a_threshold_reach_xgboosts_leaves():
    booster = trained(max_depth=1)
    model = decode(booster.save_raw())
    threshold = model.forest.nodes["threshold"][0]
    rows = np.repeat([[threshold], [np.nextafter(threshold, -np.inf)]], 3, axis=1)
    leaves = booster.predict(xgboost.DMatrix(rows, nthread=1), pred_leaf=True)
    assert leaves[:, 0].tolist() == [2, 1]
    np.testing.assert_array_equal(naive_leaves(model, rows), leaves)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.floats(width=32, allow_nan=False))
def test_the_flip_point_is_where_the_float32_test_changes(threshold):
    (point,) = flip_points(np.array([threshold], np.float32))
    with np.errstate(over="ignore"):
        for value in (point, np.nextafter(point, -np.inf)):
            assert (value < point) == (np.float32(value) < np.float32(threshold))


def test_early_stopping_is_kept(tmp_path):
    regressor = xgboost.XGBRegressor(early_stopping_rounds=2, n_jobs=1)
    regressor.fit(X, Y, eval_set=[(X, -Y)], verbose=False).save_model(tmp_path / "model.json")
    attributes = decode((tmp_path / "model.json").read_bytes()).attributes
    assert attributes.keys() == {"best_iteration", "best_score"}
    assert int(attributes["best_iteration"]) == regressor.best_iteration


def test_missing_comes_from_an_old_estimators_attribute():
    booster = trained()
    booster.set_attr(scikit_learn='{"missing": -999, "_estimator_type": "regressor"}')
    assert decode(booster.save_raw()).missing == -999


def test_class_labels_come_from_an_old_estimators_attribute():
    booster = trained(Y > 1, objective="binary:logistic")
    booster.set_attr(scikit_learn='{"classes_": ["no", "yes"], "_estimator_type": "classifier"}')
    assert decode(booster.save_raw()).classes.tolist() == ["no", "yes"]


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "binary:logistic", "scale_pos_weight": 2},
        {"objective": "binary:logitraw"},
        {"objective": "binary:hinge"},
        {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2},
        {"objective": "multi:softmax", "num_class": 3},
    ],
    ids=lambda params: params["objective"],
)
@pytest.mark.parametrize("kind", ["training", "output_margin", "pred_contribs", "strict_shape"])
def test_classifiers_predict_the_same_there_and_back(params, kind):
    booster = trained(np.digitize(Y, [1, 2][: params.get("num_class", 2) - 1]), **params)
    ours = Booster(model_file=booster)
    assert {name: ours.params[name] for name in params} == params
    found = ours.predict(X, **{kind: True})
    for theirs in (booster, xgboost.Booster(model_file=ours.save_raw())):
        expected = theirs.predict(xgboost.DMatrix(X), **{kind: True})
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, atol=1e-5)


@both_encodings
def test_trees_are_placed_by_their_ids(encoding):
    contents = trained().save_raw(encoding)
    tree_id = b'"id":%d' if encoding == "json" else b"idi%c"
    swapped = contents.replace(tree_id % 0, tree_id % 9).replace(tree_id % 1, tree_id % 0)
    with pytest.raises(ValueError, match="tree ids"):
        decode(swapped)
    found = decode(swapped.replace(tree_id % 9, tree_id % 1)).forest.tree(0).nodes
    assert found.tolist() == decode(contents).forest.tree(1).nodes.tolist()


def from_before_1_6(booster, **attributes):
    document = json.loads(booster.save_raw("json"))
    block = document["learner"]["gradient_booster"]["model"]
    del block["iteration_indptr"], block["gbtree_model_param"]["num_parallel_tree"]
    document["learner"]["attributes"] = attributes
    return json.dumps(document).encode()


def test_an_old_forest_has_whole_rounds_or_is_refused():
    booster = trained(num_parallel_tree=3)
    model = decode(from_before_1_6(booster, best_iteration="1", best_ntree_limit="6"))
    assert model.forest.round_starts.tolist() == [0, 3, 6]
    assert decode(from_before_1_6(booster)).forest.n_trees == 6
    with pytest.raises(ValueError, match="how many trees make a round"):
        decode(from_before_1_6(booster, best_iteration="1"))


def test_a_snapshot_loads():
    booster = trained()
    model = decode(booster.__getstate__()["handle"])
    assert_close(booster.inplace_predict(X), predictions(model, X))


@pytest.mark.filterwarnings("ignore:.*gblinear")
def test_other_kinds_of_model_are_refused_by_name():
    with pytest.raises(ValueError, match="gblinear"):
        decode(trained(booster="gblinear").save_raw())
    with pytest.raises(ValueError, match="objective 'reg:other'"):
        decode(trained().save_raw("json").replace(b"reg:squarederror", b"reg:other"))


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "rank:ndcg", "ndcg_exp_gain": False, "lambdarank_pair_method": "mean"},
        {"objective": "rank:map", "lambdarank_num_pair_per_sample": 3},
        {"objective": "rank:pairwise", "lambdarank_normalization": False},
        {"objective": "survival:aft", "aft_loss_distribution": "logistic"},
        {"objective": "survival:cox"},
    ],
    ids=lambda params: params["objective"],
)
def test_ranking_and_survival_models_pass_there_and_back(params):
    fields = {"label": Y, "label_lower_bound": Y, "label_upper_bound": 2 * Y}
    if params["objective"].startswith("rank"):
        fields = {"label": Y > 1, "qid": np.arange(len(Y)) // 20}
    booster = xgboost.train({"nthread": 1} | params, xgboost.DMatrix(X, **fields), 2)
    ours = Booster(model_file=booster)
    assert {name: ours.params[name] for name in params} == params
    back = xgboost.Booster(model_file=ours.save_raw())
    for theirs in (booster, back):
        assert_close(theirs.inplace_predict(X), ours.predict(X))
    blocks = [json.loads(each.save_config())["learner"]["objective"] for each in (booster, back)]
    assert blocks[0] == blocks[1]
    found, expected = ours.eval(DMatrix(X, **fields)), booster.eval(xgboost.DMatrix(X, **fields))
    assert float(found.split(":")[1]) == pytest.approx(float(expected.split(":")[1]), 1e-4)
    ours.load_config(ours.save_config())
    ours.update(DMatrix(X, **fields), 2)
    assert ours.num_boosted_rounds() == 3
