"""Everything that a user can call, against XGBoost: python -m benchmarks.interfaces

Each cell is how many times faster xgb_numba is. By default models have 100 trees of depth 6,
and every fit but the plain ones scores an evaluation set each round.
"""

import argparse
import pickle
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import optuna
import pandas as pd
import polars as pl
import xgboost
from optuna.samplers import RandomSampler
from sklearn.model_selection import GridSearchCV

import xgb_numba
from benchmarks import tables
from benchmarks.tables import counts, positive
from benchmarks.timing import interleave, print_header, print_machine, print_row, summary

# Takes a library's module, the data and the shared parameters. Returns what is to be timed.
Case = Callable[[Any, tables.Data, dict[str, Any]], Callable[[], Any]]


def fitting(labels=np.asarray, weighted=False, **options) -> Case:
    def case(library, data, params):
        training, test = tables.Data(data.name, data.X, labels(data.y)).split()
        weights = np.random.default_rng(0).uniform(0.5, 2, len(training.y)) if weighted else None
        model = library.XGBRegressor(**params | options)
        arguments = {"sample_weight": weights, "eval_set": [test[1:]], "verbose": False}
        return partial(model.fit, training.X, training.y, **arguments)

    return case


def own_objective(labels, margins):
    return margins - labels, np.ones(len(labels))


def with_feature_weights(library, data, params):
    weights = 1 + np.arange(data.X.shape[1]) % 3
    return fitting(colsample_bynode=0.5, feature_weights=weights)(library, data, params)


OPTIONS = {
    "squared error": fitting(),
    "sample weights": fitting(weighted=True),
    "squared log": fitting(positive, objective="reg:squaredlogerror"),
    "logistic": fitting(lambda y: 1 / (1 + positive(y)), objective="reg:logistic"),
    "pseudo-Huber": fitting(positive, objective="reg:pseudohubererror"),
    "absolute": fitting(objective="reg:absoluteerror"),
    "quantile": fitting(objective="reg:quantileerror", quantile_alpha=0.9),
    "3 quantiles": fitting(objective="reg:quantileerror", quantile_alpha=[0.1, 0.5, 0.9]),
    "3 expectiles": fitting(objective="reg:expectileerror", expectile_alpha=[0.1, 0.5, 0.9]),
    "Poisson": fitting(counts, objective="count:poisson"),
    "gamma": fitting(positive, objective="reg:gamma"),
    "Tweedie": fitting(counts, objective="reg:tweedie"),
    "own objective": fitting(objective=own_objective),
    "2 targets": fitting(lambda y: np.column_stack([y, positive(y)])),
    "scale_pos_weight": fitting(lambda y: 1.0 * (y > np.median(y)), scale_pos_weight=2),
    "lossguide, 63 leaves": fitting(grow_policy="lossguide", max_leaves=63, max_depth=0),
    "monotone": fitting(monotone_constraints=(1, 0, -1)),
    "interaction": fitting(interaction_constraints="[[0, 1, 2], [2, 3, 4]]"),
    "L1 and gamma": fitting(reg_alpha=1, gamma=1),
    "subsample 0.5": fitting(subsample=0.5),
    "gradient-based 0.3": fitting(subsample=0.3, sampling_method="gradient_based"),
    "colsample_bytree 0.5": fitting(colsample_bytree=0.5),
    "colsample_bylevel 0.5": fitting(colsample_bylevel=0.5),
    "feature_weights": with_feature_weights,
    "4 parallel trees": fitting(num_parallel_tree=4, n_estimators=25, subsample=0.8),
    "max_bin 1024": fitting(max_bin=1024),
    "max_bin 32": fitting(max_bin=32),
}

APPROX = {
    "approx, Poisson": fitting(counts, objective="count:poisson", tree_method="approx"),
    "approx, squared error": fitting(tree_method="approx"),
}


def native(call: Callable[..., Any]) -> Case:
    def case(library, data, params):
        params = {name: value for name, value in params.items() if name != "n_estimators"}
        return partial(call, library, params, data)

    return case


def on_fitted(call: Callable[..., Any]) -> Case:
    def case(library, data, params):
        return partial(call, library.XGBRegressor(**params).fit(data.X, data.y), data.X)

    return case


def on_frame(frame_type: Any, rows: int | None = None) -> Case:
    def case(library, data, params):
        frame = frame_type({f"c{index}": column for index, column in enumerate(data.X.T)})
        model = library.XGBRegressor(**params)
        if rows is None:
            return partial(model.fit, frame, data.y)
        return partial(model.fit(frame, data.y).predict, frame[:rows])

    return case


def saved(encoding: str, and_loaded: bool) -> Case:
    def case(library, data, params):
        booster = library.XGBRegressor(**params).fit(data.X, data.y).get_booster()
        save = partial(booster.save_raw, encoding)
        return partial(library.Booster, model_file=save()) if and_loaded else save

    return case


def on_disk(method: str) -> Case:
    def case(library, data, params):
        model = library.XGBRegressor(**params).fit(data.X, data.y)
        folder = tempfile.TemporaryDirectory()  # which lasts as long as the function below
        model.save_model(f"{folder.name}/model.ubj")
        return lambda: getattr(model, method)(f"{folder.name}/model.ubj")

    return case


def load_and_predict(library, data, params):
    """Counts what a model prepares at its first prediction."""
    stored = library.XGBRegressor(**params).fit(data.X, data.y).get_booster().save_raw()

    def call():
        model = library.XGBRegressor()
        model.load_model(stored)
        model.set_params(n_jobs=params["n_jobs"]).predict(data.X)

    return call


def search(library, data, params):
    grid = {"max_depth": [3, 5], "learning_rate": [0.1, 0.3]}
    model = library.XGBRegressor(**params | {"n_estimators": 30})
    return partial(GridSearchCV(model, grid, cv=2).fit, data.X, data.y)


def tuning(library, data, params):
    """30 trials, which are drawn at random so that both libraries get the same."""
    training, test = data.split()

    def error(trial):
        drawn = {
            "max_depth": trial.suggest_int("max_depth", 3, 9),
            "learning_rate": trial.suggest_float("learning_rate", 0.03, 0.3, log=True),
            "min_child_weight": trial.suggest_float("min_child_weight", 1, 30, log=True),
            "subsample": trial.suggest_float("subsample", 0.6, 1),
            "colsample_bytree": trial.suggest_float("colsample_bytree", 0.6, 1),
        }
        model = library.XGBRegressor(**params | drawn).fit(training.X, training.y)
        return np.mean((model.predict(test.X) - test.y) ** 2)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    return lambda: optuna.create_study(sampler=RandomSampler(0)).optimize(error, 30)


CALLS = {
    "train": native(lambda lib, params, data: lib.train(params, lib.DMatrix(*data[1:]), 100)),
    "cv": native(lambda lib, params, data: lib.cv(params, lib.DMatrix(*data[1:]), 40)),
    "GridSearchCV": search,
    "Optuna": tuning,
    "fit, pandas": on_frame(pd.DataFrame),
    "fit, polars": on_frame(pl.DataFrame),
    "predict, pandas": on_frame(pd.DataFrame, 10**6),
    "predict, polars": on_frame(pl.DataFrame, 10**6),
    "one row, pandas": on_frame(pd.DataFrame, 1),
    "one row, polars": on_frame(pl.DataFrame, 1),
    "predict 16 rows": on_fitted(lambda model, X: model.predict(X[:16])),
    "apply": on_fitted(lambda model, X: model.apply(X[:50_000])),
    "importances": on_fitted(lambda model, _: model.feature_importances_),
    "text dump": on_fitted(lambda model, _: model.get_booster().get_dump()),
    "save JSON": saved("json", False),
    "load JSON": saved("json", True),
    "save UBJSON": saved("ubj", False),
    "load UBJSON": saved("ubj", True),
    "save_model": on_disk("save_model"),
    "load_model": on_disk("load_model"),
    "load and predict": load_and_predict,
    "pickle and unpickle": on_fitted(lambda model, _: pickle.loads(pickle.dumps(model))),
}

GROUPS = {"options": OPTIONS, "approx": APPROX, "calls": CALLS}


def ratio(case: Case, data: tables.Data, options: argparse.Namespace) -> float:
    size = {"n_estimators": options.trees, "max_depth": options.depth}
    params = {**size, "learning_rate": 0.1, "n_jobs": options.threads}
    jobs = {library.__name__: case(library, data, params) for library in (xgb_numba, xgboost)}
    jobs["xgb_numba"]()  # compiles
    once = interleave({"ours": jobs["xgb_numba"]}, 1)["ours"]
    times = interleave(jobs, budget=options.budget, calls=min(max(int(0.01 / once), 1), 50))
    return times["xgboost"] / times["xgb_numba"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tables.add_arguments(parser, ["5kx8-mixed", "150kx24-mixed"])
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--cases", nargs="+", help="only those with these in their names")
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--depth", type=int, default=6)
    parser.add_argument("--budget", type=float, default=2, help="seconds to repeat a case for")
    options = parser.parse_args()
    print_machine(options.threads)
    datasets = list(tables.chosen(options))
    for group in options.groups:
        print_header(group, *(data.name for data in datasets))
        ratios = []
        for name, case in GROUPS[group].items():
            if not options.cases or any(part in name for part in options.cases):
                row = [ratio(case, data, options) for data in datasets]
                print_row(name, *(f"{each:.1f}" for each in row))
                ratios += row
        print(f"\n{summary(ratios)}\n" if ratios else "")


if __name__ == "__main__":
    main()
