"""A fitted model, with the methods of XGBoost's `Booster`."""

import dataclasses
import json
import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np

from xgb_numba import io
from xgb_numba.atomic_write import write_atomically
from xgb_numba.booster.inference import Inference, squeezed
from xgb_numba.booster.margin_cache import MarginCache, Margins, rows_key
from xgb_numba.explain import shap_model
from xgb_numba.io.pickles import pickled_state, unpickled_model
from xgb_numba.model.dump import dump_trees, trees_to_dataframe, with_fmap
from xgb_numba.model.importance import feature_scores
from xgb_numba.model.model import Model, without_best
from xgb_numba.model.nodes import Forest, Tree
from xgb_numba.model.split_histogram import split_histogram
from xgb_numba.objectives import objective_of
from xgb_numba.objectives.metrics import chosen_metrics
from xgb_numba.objectives.scoring import score_rows
from xgb_numba.objectives.targets import Targets
from xgb_numba.parameters import canonical, checked, resolve
from xgb_numba.tables.dmatrix import DMatrix, labelled, renamed, type_names
from xgb_numba.tables.targets import read_margins

Rounds = tuple[int, int] | None


def _with_params(model: Model, changes: Mapping[str, Any]) -> Model:
    params = {**model.params, **changes}
    before, after = (objective_of(each["objective"]).link for each in (model.params, params))
    if before.meaning != after.meaning:
        raise ValueError(f"The model's trees were fitted for {model.params['objective']}.")
    return dataclasses.replace(model, params=params)


class Booster:
    """After early stopping, predictions, importances and SHAP values use the best rounds."""

    def __init__(self, params: Any = None, cache: Any = None, model_file: Any = None) -> None:
        """`model_file` is a path, a file's bytes or another booster. No `cache` is needed."""
        self._model: Model | None = None
        self._new_rounds: list[Sequence[tuple[int, Tree]]] = []
        self._inference: tuple[range, Inference] | None = None
        self._margin_cache = MarginCache()
        self._early_params: dict[str, Any] = {}
        self.is_training = False
        self.set_param(params or {})
        if model_file is not None:
            self.load_model(model_file)

    @property
    def _stored(self) -> Model:
        """The model, perhaps without its newest rounds."""
        if self._model is None:
            raise ValueError("This Booster holds no model: use train, or load_model.")
        return self._model

    def _change(self, **fields: Any) -> None:
        self._model, self._inference = dataclasses.replace(self._stored, **fields), None

    @property
    def model(self) -> Model:
        if self._new_rounds:
            added = Forest.from_rounds(self._new_rounds)
            self._change(forest=self._stored.forest.followed_by(added))
            self._new_rounds = []
        return self._stored

    @property
    def params(self) -> Mapping[str, Any]:
        return self._stored.params

    def add_round(self, trees: Sequence[tuple[int, Tree]]) -> None:
        self._new_rounds.append(trees)

    def inference(self, iteration_range: Rounds = None) -> Inference:
        return self._inference_of(self._rounds(iteration_range))

    def _rounds(self, iteration_range: Rounds) -> range:
        """A range that ends at 0 ends at the best round, or else at the last."""
        n_rounds = self.num_boosted_rounds()
        start, stop = (0, 0) if iteration_range is None else map(operator.index, iteration_range)
        if stop == 0:
            best = None if self.is_training else self.attr("best_iteration")
            stop = n_rounds if best is None else min(int(best) + 1, n_rounds)
        if not 0 <= start <= stop <= n_rounds:
            raise ValueError(
                f"iteration_range={iteration_range} is outside the model's {n_rounds} rounds."
            )
        return range(start, stop)

    def _inference_of(self, rounds: range) -> Inference:
        latest = self._inference  # This is read once, since other threads may replace it.
        if latest is None or latest[0] != rounds:
            forest = self._forest_of(rounds)
            inference = Inference(dataclasses.replace(self._stored, forest=forest))
            latest = self._inference = rounds, inference
        return latest[1]

    def _forest_of(self, rounds: range) -> Forest:
        """It takes time in proportion to those rounds, however many others there are."""
        if len(rounds) == self.num_boosted_rounds():
            return self.model.forest.select(rounds)
        stored, n_stored = self._stored.forest, self._stored.forest.n_rounds
        return Forest.from_rounds(
            [stored.round(i) if i < n_stored else self._new_rounds[i - n_stored] for i in rounds]
        )

    def _margins(
        self, data: Any, rounds: range, missing: Any, validate_features: bool, base_margin: Any
    ) -> np.ndarray:
        """(rows, outputs). While training, rows that were predicted before walk only new trees."""
        if not self.is_training or rounds.start > 0:
            inference = self._inference_of(rounds)
            table = inference.read(data, missing, validate_features)
            return inference.predict(table, base_margin, self._n_jobs, as_margin=True)
        table = Inference(self._stored).read(data, missing, validate_features)
        start = read_margins(base_margin, table.n_rows, self._stored.n_outputs)
        key = rows_key(data, table, start)
        known = self._margin_cache.take(key)
        if known is not None and known.n_rounds <= rounds.stop:
            start, rounds = known.values, range(known.n_rounds, rounds.stop)
        margins = self._inference_of(rounds).predict(table, start, self._n_jobs, as_margin=True)
        self._margin_cache.put(key, Margins(rounds.stop, margins.copy()))
        return margins

    def _to_prediction(self, margins: np.ndarray) -> np.ndarray:
        return objective_of(self.params["objective"]).link.to_prediction(margins)

    def predict(
        self,
        data: Any,
        output_margin: bool = False,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        approx_contribs: bool = False,
        pred_interactions: bool = False,
        validate_features: bool = True,
        training: bool = False,
        iteration_range: Rounds = (0, 0),
        strict_shape: bool = False,
    ) -> np.ndarray:
        """`data` is a `DMatrix` or any table. With no dropout, `training` predicts the same."""
        if approx_contribs and not pred_contribs:
            raise ValueError("approx_contribs applies only to pred_contribs.")
        if pred_leaf + pred_contribs + pred_interactions > 1:
            raise ValueError("Choose one of pred_leaf, pred_contribs and pred_interactions.")
        rounds = self._rounds(iteration_range)
        base_margin = data.base_margin if isinstance(data, DMatrix) else None
        if pred_leaf or pred_contribs or pred_interactions:
            inference = self._inference_of(rounds)
            table = inference.read(data, None, validate_features)
            if approx_contribs:
                values = inference.approximate_contributions(table, base_margin, self._n_jobs)
            elif pred_contribs:
                values = inference.contributions(table, base_margin, self._n_jobs)
            elif pred_interactions:
                values = inference.interactions(table, base_margin, self._n_jobs)
            elif strict_shape:
                values = inference.leaves_by_round(table, self._n_jobs)
            else:
                values = inference.leaves(table, self._n_jobs)
        else:
            margins = self._margins(data, rounds, None, validate_features, base_margin)
            values = margins if output_margin else self._to_prediction(margins)
        return values if strict_shape else squeezed(values)

    def inplace_predict(
        self,
        data: Any,
        iteration_range: Rounds = (0, 0),
        predict_type: str = "value",
        missing: float = np.nan,
        validate_features: bool = True,
        base_margin: Any = None,
        strict_shape: bool = False,
    ) -> np.ndarray:
        if predict_type not in ("value", "margin"):
            raise ValueError(f"predict_type must be 'value' or 'margin', not {predict_type!r}.")
        rounds = self._rounds(iteration_range)
        margins = self._margins(data, rounds, missing, validate_features, base_margin)
        values = margins if predict_type == "margin" else self._to_prediction(margins)
        return values if strict_shape else squeezed(values)

    def eval_set(
        self,
        evals: Sequence[tuple[DMatrix, str]],
        iteration: int = 0,
        feval: Any = None,
        output_margin: bool = True,
    ) -> str:
        """The model's metrics as text: `[0]`, then a tab before each `name-rmse:1.5`."""
        settings = resolve(self.params)
        objective = objective_of(settings["objective"])
        metrics, text = chosen_metrics(settings, feval, output_margin), ""
        for data, name in evals:
            targets = Targets(
                labelled(data).get_label().reshape(data.num_row(), -1), data.weights, origin=data
            )
            objective.check_labels(targets.labels, settings, name=name)
            if (
                targets.labels.shape[1] not in (1, self._stored.n_outputs)
                or not targets.total_weight
            ):
                raise ValueError(f"{name} needs a label for each output, and a weight above 0.")
            margins = self.predict(data, output_margin=True, strict_shape=True)
            for metric, score in score_rows(metrics, objective.link, targets, margins).items():
                text += f"\t{name}-{metric}:{score}"
        return f"[{iteration}]{text}"

    def eval(self, data: DMatrix, name: str = "eval", iteration: int = 0) -> str:
        return self.eval_set([(data, name)], iteration)

    def update(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            "Booster.update and Booster.boost are not supported. Use train: its callbacks run "
            "every round, obj gives gradients, and xgb_model continues a model."
        )

    boost = update

    @property
    def _n_jobs(self) -> int | None:
        return checked("n_jobs", self.params.get("n_jobs"))

    def to_shap(self, *, background: bool = False, tree_limit: int | None = None) -> dict[str, Any]:
        """The model in the form that `shap.TreeExplainer` takes."""
        return shap_model(self.inference().model, background=background, tree_limit=tree_limit)

    def get_score(self, fmap: Any = "", importance_type: str = "weight") -> dict[str, Any]:
        return feature_scores(with_fmap(self.inference().model, fmap), importance_type)

    def get_split_value_histogram(
        self, feature: str, fmap: Any = "", bins: int | None = None, as_pandas: bool = True
    ) -> Any:
        histogram = split_histogram(with_fmap(self.model, fmap), feature, bins)
        if not as_pandas:
            return histogram
        import pandas as pd

        return pd.DataFrame(histogram, columns=["SplitValue", "Count"])

    def get_fscore(self, fmap: Any = "") -> dict[str, Any]:
        return self.get_score(fmap, "weight")

    def get_dump(
        self, fmap: Any = "", with_stats: bool = False, dump_format: str = "text"
    ) -> list[str]:
        return dump_trees(self.model, with_stats=with_stats, dump_format=dump_format, fmap=fmap)

    def dump_model(
        self, fout: Any, fmap: Any = "", with_stats: bool = False, dump_format: str = "text"
    ) -> None:
        trees = self.get_dump(fmap, with_stats, dump_format)
        if dump_format == "json":
            text = "[\n" + ",\n".join(trees) + "\n]"
        else:
            text = "".join(f"booster[{index}]:\n{tree}" for index, tree in enumerate(trees))
        if isinstance(fout, str | os.PathLike):
            write_atomically(fout, text.encode())
        else:
            fout.write(text)

    def trees_to_dataframe(self, fmap: Any = "") -> Any:
        return trees_to_dataframe(self.model, fmap=fmap)

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        io.save(self.model, fname)

    def save_raw(self, raw_format: str = "ubj") -> bytearray:
        if raw_format not in ("ubj", "json"):
            raise ValueError(f"raw_format must be 'ubj' or 'json', not {raw_format!r}.")
        return io.encode(self.model, raw_format)

    def load_model(self, fname: Any) -> None:
        if isinstance(fname, str | os.PathLike):
            model = io.load(Path(fname))
        elif isinstance(fname, Booster | Model):
            model = fname.model if isinstance(fname, Booster) else fname
        else:  # bytes, or a booster of XGBoost's own
            model = io.decode(fname.save_raw() if hasattr(fname, "save_raw") else fname)
        self._model = _with_params(model, self._early_params)
        self._new_rounds, self._inference, self._margin_cache = [], None, MarginCache()

    def save_config(self) -> str:
        """The parameters that were set, as JSON, with the intercept where XGBoost keeps it."""
        model, objective = self._stored, self.params["objective"]
        score = objective_of(objective).link.to_base_score(model.intercept).tolist()
        learner = {
            "learner_model_param": {
                "base_score": str(score),
                "num_feature": str(self.num_features()),
            },
            "objective": {"name": "reg:squarederror" if callable(objective) else objective},
            "gradient_booster": {"name": "gbtree"},
            "params": {name: str(value) for name, value in self.params.items()},
        }
        return json.dumps({"learner": learner})

    def set_param(self, params: Any, value: Any = None) -> None:
        """For later training, and for the threads of prediction."""
        changes = canonical({params: value} if isinstance(params, str) else dict(params))
        for name, given in changes.items():
            checked(name, given)
        if self._model is None:
            self._early_params |= changes
        elif self.is_training and changes.keys() - {"learning_rate"}:
            raise ValueError("Only learning_rate can be changed during training.")
        else:
            self._change(params=_with_params(self._model, changes).params)

    def attr(self, key: str) -> str | None:
        return self._stored.attributes.get(key)

    def attributes(self) -> dict[str, str]:
        return dict(self._stored.attributes)

    def set_attr(self, **kwargs: Any) -> None:
        """A value of None deletes the attribute."""
        merged = self._stored.attributes | kwargs
        self._change(attributes={k: str(v) for k, v in merged.items() if v is not None})

    def _best(self, name: str) -> str:
        if (value := self.attr(name)) is None:
            raise AttributeError(f"{name} is defined only after early stopping.")
        return value

    @property
    def best_iteration(self) -> int:
        return int(self._best("best_iteration"))

    @best_iteration.setter
    def best_iteration(self, iteration: int) -> None:
        self.set_attr(best_iteration=iteration)

    @property
    def best_score(self) -> float:
        return float(self._best("best_score"))

    @best_score.setter
    def best_score(self, score: float) -> None:
        self.set_attr(best_score=score)

    @property
    def feature_names(self) -> list[str] | None:
        names = self._stored.schema.names
        return None if names is None else list(names)

    @feature_names.setter
    def feature_names(self, names: Any) -> None:
        self._change(schema=renamed(self._stored.schema, names))
        self._margin_cache = MarginCache()

    @property
    def feature_types(self) -> list[str] | None:
        schema, declared = self._stored.schema, self.params.get("feature_types")
        if isinstance(declared, list | tuple) and len(declared) == schema.n_features:
            return list(declared)
        return type_names(schema) if schema.names or schema.n_categories else None

    def num_boosted_rounds(self) -> int:
        return self._stored.forest.n_rounds + len(self._new_rounds)

    def num_features(self) -> int:
        return self._stored.schema.n_features

    def __getitem__(self, rounds: int | slice) -> Self:
        every, model = range(self.num_boosted_rounds()), self._stored
        if isinstance(rounds, slice) and (rounds.stop or 0) > len(every):
            raise IndexError(f"The model has {len(every)} rounds, not {rounds.stop}.")
        chosen = (
            every[rounds] if isinstance(rounds, slice) else range(every[rounds], every[rounds] + 1)
        )
        forest, attributes = self._forest_of(chosen), without_best(model.attributes)
        return type(self)(
            model_file=dataclasses.replace(model, forest=forest, attributes=attributes)
        )

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(self.num_boosted_rounds()))

    def copy(self) -> Self:
        return type(self)(model_file=self)

    __copy__ = copy

    def __getstate__(self) -> dict[str, Any]:
        if self._model is None:
            return {"params": self._early_params}
        return pickled_state(self.model)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle of version 2 has called the constructor already, to pass it `n_jobs`.
        Booster.__init__(self, vars(self).get("_early_params"))
        if "version" in state:
            self.load_model(unpickled_model(state))
        else:
            self.set_param(state["params"])
