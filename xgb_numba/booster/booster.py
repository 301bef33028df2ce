"""A fitted model, with the methods of XGBoost's `Booster`. Other modules do their work."""

import dataclasses
import importlib.util
import operator
import os
from collections.abc import Iterator, Mapping, Sequence, Set
from functools import partial
from types import EllipsisType
from typing import Any, Self

import numpy as np

from xgb_numba import io
from xgb_numba.atomic_write import write_atomically
from xgb_numba.booster.evaluation import evaluation_text
from xgb_numba.booster.growing_model import GrowingModel, Round
from xgb_numba.booster.inference import Inference, squeezed
from xgb_numba.booster.updater import Gradients, Updater, untrained_model
from xgb_numba.dmatrix import DMatrix
from xgb_numba.explain import shap_model
from xgb_numba.export.to_xgboost import xgboost_booster
from xgb_numba.io.config import read_config, write_config
from xgb_numba.io.pickles import pickled_state, unpickled_model
from xgb_numba.model.dump import FeatureMap, dump_trees, trees_to_dataframe, with_fmap
from xgb_numba.model.importance import feature_scores
from xgb_numba.model.model import Model, without_best
from xgb_numba.model.nodes import Forest
from xgb_numba.model.split_histogram import split_histogram
from xgb_numba.objectives import objective_of
from xgb_numba.parameters import OF_EACH_TREE, canonical, checked
from xgb_numba.tables.categories import Categories
from xgb_numba.tables.schema import renamed, type_names

Rounds = tuple[int, int] | None


def _checked_params(params: Mapping[str, Any]) -> dict[str, Any]:
    params = canonical(params)
    for name, value in params.items():
        checked(name, value)
    return params


def _require_same_margins(model: Model, params: Mapping[str, Any]) -> None:
    before, after = (objective_of(each["objective"]).link for each in (model.params, params))
    if before.meaning != after.meaning:
        raise ValueError(f"The model's trees were fitted for {model.params['objective']}.")


class Booster:
    """A model of boosted trees, as `train` and an estimator's `get_booster` return it.

    After early stopping, predictions, importances and SHAP values use the rounds up to the best.
    ``booster[a:b]`` is a booster of those rounds alone.

    Parameters
    ----------
    params : dict or list of pairs, optional
        Parameters for later training, and ``n_jobs`` for prediction.
    cache : list of DMatrix, optional
        For a booster that `update` or `boost` will train. The first gives it its columns.
    model_file : path, bytes or Booster, optional
        A model to load. See `load_model`.

    Examples
    --------
    >>> from xgb_numba import Booster, DMatrix
    >>> data = DMatrix([[0], [1], [2], [3]], [0, 0, 4, 4])
    >>> booster = Booster({"learning_rate": 1, "reg_lambda": 0}, [data])
    >>> booster.update(data, 0)
    >>> booster.predict([[0], [3]]).tolist()
    [0.0, 4.0]
    """

    def __init__(self, params: Any = None, cache: Any = None, model_file: Any = None) -> None:
        self._held: GrowingModel | None = None
        self._early_params: dict[str, Any] = {}  # These were set before there was a model.
        self._untrained_on: DMatrix | None = None  # This is `cache[0]`, until the first round.
        self._updater: Updater | None = None
        self._is_updating = False
        self.is_training = False  # `train` and `fit` set this while callbacks have the booster.
        self.set_param(params or {})
        if model_file is not None:
            self.load_model(model_file)
        elif cache:
            self._untrained_on = _training_matrix(cache[0])
            self._held = GrowingModel(untrained_model(self._early_params, cache[0]))

    # The model

    @property
    def _growing(self) -> GrowingModel:
        if self._held is None:
            raise ValueError("This Booster holds no model: use train, or load_model.")
        return self._held

    @property
    def model(self) -> Model:
        """The trees and all else that a model file holds."""
        return self._growing.whole()

    @property
    def params(self) -> Mapping[str, Any]:
        """The parameters that were set, under their usual names."""
        return self._early_params if self._held is None else self._held.base.params

    def num_boosted_rounds(self) -> int:
        """The number of rounds, including any after the best."""
        return 0 if self._held is None else self._held.n_rounds

    def num_features(self) -> int:
        """The number of columns of the training table."""
        return self._growing.base.input_schema.n_features

    @property
    def feature_names(self) -> list[str] | None:
        """The columns' names, or None if they had none. It can be set."""
        names = None if self._held is None else self._held.base.input_schema.names
        return None if names is None else list(names)

    @feature_names.setter
    def feature_names(self, names: Any) -> None:
        self._growing.base.refuse_if_derived("be given other names")
        self._growing.change(schema=renamed(self._growing.base.schema, names))

    @property
    def feature_types(self) -> list[str] | None:
        """The columns' types as XGBoost names them, or None for a plain array. It can be set."""
        if self._held is None:
            return None
        schema, declared = self._held.base.input_schema, self.params.get("feature_types")
        if isinstance(declared, list | tuple) and len(declared) == schema.n_features:
            return list(declared)
        return type_names(schema) if schema.names or schema.n_categories else None

    @feature_types.setter
    def feature_types(self, types: Any) -> None:
        schema, params = self._growing.base.input_schema, dict(self.params)
        params.pop("feature_types", None)
        if types is not None:
            params["feature_types"] = list(types)
            categorical = [kind == "category" for kind in schema.kinds]
            if [name == "c" for name in params["feature_types"]] != categorical:
                raise ValueError(
                    f"feature_types must have {schema.n_features} entries, with 'c' for just the "
                    "columns that were categorical in training."
                )
        self._growing.change(params=params)

    def get_categories(self, export_to_arrow: bool = False) -> Categories:
        """The labels of the categorical columns. Their ``to_arrow`` works under either setting."""
        return Categories(self._growing.base.input_schema)

    def __getitem__(self, rounds: int | slice | EllipsisType) -> Self:
        every = range(self.num_boosted_rounds())
        if rounds is Ellipsis:
            chosen = every
        elif not isinstance(rounds, slice):
            chosen = range(every[rounds], every[rounds] + 1)
        elif (rounds.stop or 0) > len(every):
            raise IndexError(f"The model has {len(every)} rounds, not {rounds.stop}.")
        else:
            chosen = every[rounds]
        part = self._growing.part(chosen)
        attributes = without_best(part.attributes)
        return type(self)(model_file=dataclasses.replace(part, attributes=attributes))

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(self.num_boosted_rounds()))

    def copy(self) -> Self:
        """A booster with the same model, which later changes to this one do not affect."""
        if self._untrained_on is not None:
            return type(self)(self.params, [self._untrained_on])
        return type(self)(self.params) if self._held is None else type(self)(model_file=self)

    __copy__ = copy

    # Prediction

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
        """Predicts rows, or explains their predictions.

        Parameters
        ----------
        data : DMatrix or any table
            The rows.
        output_margin : bool
            Gives the sum of the trees, before the objective's link.
        pred_leaf : bool
            Gives the id of each row's leaf in each tree.
        pred_contribs : bool
            Gives each feature's SHAP value, and then the bias.
        approx_contribs : bool
            With `pred_contribs`, credits each split on a row's path to its feature instead.
        pred_interactions : bool
            Gives a matrix of SHAP interaction values for each row.
        validate_features : bool
            Whether a frame's columns are matched by name. Otherwise they are taken in order.
        training : bool
            Either value predicts the same, since no tree is ever dropped in prediction.
        iteration_range : (int, int)
            The rounds to use. An end of 0 means the best round, or else the last.
        strict_shape : bool
            Keeps the axis of outputs even if there is only one.

        Returns
        -------
        ndarray of shape (rows,) or (rows, outputs), with further axes for SHAP values
        """
        if approx_contribs and not pred_contribs:
            raise ValueError("approx_contribs applies only to pred_contribs.")
        if pred_leaf + pred_contribs + pred_interactions > 1:
            raise ValueError("Choose one of pred_leaf, pred_contribs and pred_interactions.")
        if not (pred_leaf or pred_contribs or pred_interactions):
            kind = "margin" if output_margin else "value"
            return self.inplace_predict(
                data, iteration_range, kind, np.nan, validate_features, None, strict_shape
            )
        inference, n_jobs = self.inference(iteration_range), self._n_jobs
        table = inference.read(data, None, validate_features)
        base_margin = data.base_margin if isinstance(data, DMatrix) else None
        if approx_contribs:
            values = inference.approximate_contributions(table, base_margin, n_jobs)
        elif pred_contribs:
            values = inference.contributions(table, base_margin, n_jobs)
        elif pred_interactions:
            values = inference.interactions(table, base_margin, n_jobs)
        elif strict_shape:
            values = inference.leaves_by_round(table, n_jobs)
        else:
            values = inference.leaves(table, n_jobs)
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
        """Predicts the rows of any table.

        Parameters
        ----------
        data, iteration_range, validate_features, strict_shape
            As in `predict`.
        predict_type : {"value", "margin"}
            Whether to apply the objective's link.
        missing : float
            The value that counts as missing, if it is not the model's own.
        base_margin : array, optional
            Each row's starting margin, in place of the intercept.
        """
        if predict_type not in ("value", "margin"):
            raise ValueError(f"predict_type must be 'value' or 'margin', not {predict_type!r}.")
        if base_margin is None and isinstance(data, DMatrix):
            base_margin = data.base_margin
        growing, rounds, n_jobs = self._growing, self._rounds(iteration_range), self._n_jobs
        if (self.is_training or self._is_updating) and rounds.start == 0:
            reading = {"missing": missing, "validate_features": validate_features}
            values = growing.remembered_margins(data, rounds.stop, base_margin, n_jobs, **reading)
            if predict_type == "value":
                values = objective_of(self.params["objective"]).link.to_prediction(values)
        else:
            values = growing.inference(rounds).read_and_predict(
                data, missing, validate_features, base_margin, n_jobs, predict_type == "margin"
            )
        return values if strict_shape else squeezed(values)

    def inference(self, iteration_range: Rounds = None) -> Inference:
        """What predicts and explains with those rounds. The estimators use it."""
        return self._growing.inference(self._rounds(iteration_range))

    def _rounds(self, iteration_range: Rounds) -> range:
        growing = self._growing
        start, stop = (0, 0) if iteration_range is None else map(operator.index, iteration_range)
        if stop == 0:
            stop, best = growing.n_rounds, growing.base.attributes.get("best_iteration")
            if best is not None and not (self.is_training or self._is_updating):
                stop = min(int(best) + 1, stop)
        if not 0 <= start <= stop <= growing.n_rounds:
            raise ValueError(
                f"iteration_range={iteration_range} is outside the model's "
                f"{growing.n_rounds} rounds."
            )
        return range(start, stop)

    @property
    def _n_jobs(self) -> int | None:
        return checked("n_jobs", self.params.get("n_jobs"))

    def eval_set(
        self,
        evals: Sequence[tuple[DMatrix, str]],
        iteration: int = 0,
        feval: Any = None,
        output_margin: bool = True,
    ) -> str:
        """The model's metrics as text: ``[0]``, then a tab before each ``name-rmse:1.5``.

        Parameters
        ----------
        evals : list of (DMatrix, str)
            The labelled rows to score, each with a name.
        iteration : int
            The number to show in the brackets.
        feval : callable, optional
            A further metric: ``feval(predictions, dmatrix)`` returns a name and a score.
        output_margin : bool
            Whether `feval` gets margins or predictions.
        """
        margins_of = partial(self.predict, output_margin=True, strict_shape=True)
        scores = evaluation_text(self.params, margins_of, evals, feval, output_margin)
        return f"[{iteration}]{scores}"

    def eval(self, data: DMatrix, name: str = "eval", iteration: int = 0) -> str:
        """`eval_set` for one DMatrix."""
        return self.eval_set([(data, name)], iteration)

    # Training

    def update(self, dtrain: DMatrix, iteration: int, fobj: Gradients | None = None) -> None:
        """Adds one round of trees. A loop of these gives the model that `train` does.

        Parameters
        ----------
        dtrain : DMatrix
            The training rows. Their bins are kept for the next call, until `reset`.
        iteration : int
            The caller's count of rounds. The new round always follows the last.
        fobj : callable, optional
            An objective of yours: ``fobj(margins, dtrain)`` returns gradients and hessians.
        """
        if self.is_training:
            raise ValueError("A callback cannot add rounds to the booster that is being trained.")
        # If the round fails, the updater's margins may be ahead of the model's, so it is dropped.
        updater, self._updater = self._updater, None
        if updater is None or not updater.serves(_training_matrix(dtrain), fobj):
            updater = self._start_updating(_training_matrix(dtrain), fobj)
        updater.add_round(self._growing, fobj)
        self._updater, self._untrained_on = updater, None

    def _start_updating(self, dtrain: DMatrix, fobj: Gradients | None) -> Updater:
        is_new = self._held is None or self._untrained_on is not None
        updater = Updater(self.params, dtrain, fobj, None if is_new else self.model)
        attributes = self.attributes() if self._is_updating else without_best(self.attributes())
        self._held = GrowingModel(
            dataclasses.replace(updater.starting_model, attributes=attributes)
        )
        self._is_updating = True
        return updater

    def boost(
        self,
        dtrain: DMatrix,
        iteration: int,
        grad: Any = None,
        hess: Any = None,
        fobj: Gradients | None = None,
    ) -> None:
        """Adds one round of trees, fitted to gradients of yours.

        Parameters
        ----------
        dtrain, iteration, fobj
            As in `update`.
        grad, hess : array of shape (rows,) or (rows, outputs)
            The gradients and hessians, with any weights applied. Give these or `fobj`.
        """
        if fobj is not None and grad is None and hess is None:
            self.update(dtrain, iteration, fobj)
        elif fobj is None and grad is not None and hess is not None:
            self.update(dtrain, iteration, lambda margins, data: (grad, hess))
        else:
            raise ValueError("boost(dtrain, iteration, ...) takes either grad and hess, or fobj.")

    def add_round(self, trees: Round) -> None:
        """Appends trees that were grown elsewhere. The boosting loop uses it."""
        self._growing.add_round(trees)

    def replace_forest(self, forest: Forest) -> None:
        """Replaces all of the trees. The boosting loop uses it under dropout."""
        self._growing.replace_forest(forest)

    def reset(self) -> Self:
        """Frees what `update`, `boost` and prediction have kept, and returns the booster."""
        self._updater, self._is_updating = None, False
        if self._held is not None:
            self._held = GrowingModel(self.model)
        return self

    # Parameters and attributes

    def set_param(self, params: Any, value: Any = None) -> None:
        """Sets parameters for later training, and ``n_jobs`` for prediction.

        Parameters
        ----------
        params : dict, list of pairs or str
            The parameters, or the name of one.
        value : optional
            Its value, if `params` is a name.
        """
        changes = _checked_params({params: value} if isinstance(params, str) else dict(params))
        self._set_params({**self.params, **changes}, changes.keys())

    def _set_params(self, params: dict[str, Any], changed: Set[str]) -> None:
        if self.is_training and (fixed := changed - {"learning_rate", *OF_EACH_TREE}):
            raise ValueError(
                f"{min(fixed)} cannot be changed during training. Only learning_rate can, and "
                f"{', '.join(OF_EACH_TREE)}."
            )
        if self._held is None:
            self._early_params = params
        elif self._untrained_on is not None:
            model = untrained_model(params, self._untrained_on)
            self._held.change(params=model.params, intercept=model.intercept)
        else:
            _require_same_margins(self._held.base, params)
            self._held.change(params=params)
        if changed - {"learning_rate"}:
            self._updater = None

    def save_config(self) -> str:
        """The parameters as JSON text, in XGBoost's layout."""
        return write_config(self.params, None if self._held is None else self._held.base)

    def load_config(self, config: str) -> None:
        """Replaces the parameters by those in the text of our `save_config`, or of XGBoost's."""
        objective = {"objective": self.params["objective"]} if "objective" in self.params else {}
        params = objective | _checked_params(read_config(config))
        self._set_params(params, {"objective", *params, *self.params})

    def attr(self, key: str) -> str | None:
        """The attribute of this name, or None."""
        return self.attributes().get(key)

    def attributes(self) -> dict[str, str]:
        """All attributes: the text that `set_attr` stored, which model files keep."""
        return {} if self._held is None else dict(self._held.base.attributes)

    def set_attr(self, **kwargs: Any) -> None:
        """Stores each value as text. A value of None deletes the attribute."""
        merged = self.attributes() | kwargs
        texts = {name: str(value) for name, value in merged.items() if value is not None}
        self._growing.change(attributes=texts)

    def _best(self, name: str) -> str:
        if (value := self.attr(name)) is None:
            raise AttributeError(f"{name} is defined only after early stopping.")
        return value

    @property
    def best_iteration(self) -> int:
        """The round, counted from 0, that early stopping chose."""
        return int(self._best("best_iteration"))

    @best_iteration.setter
    def best_iteration(self, iteration: int) -> None:
        self.set_attr(best_iteration=iteration)

    @property
    def best_score(self) -> float:
        """The score of the round that early stopping chose."""
        return float(self._best("best_score"))

    @best_score.setter
    def best_score(self, score: float) -> None:
        self.set_attr(best_score=score)

    # Looking at the trees

    def get_score(self, fmap: FeatureMap = "", importance_type: str = "weight") -> dict[str, Any]:
        """The importance of each feature that some split uses, by name.

        Parameters
        ----------
        fmap : path, optional
            A feature map, whose names are used in place of the model's.
        importance_type : {"weight", "gain", "cover", "total_gain", "total_cover"}
            The number of splits, or the mean or total of their gains or sums of hessians.
        """
        return feature_scores(with_fmap(self.inference().model, fmap), importance_type)

    def get_fscore(self, fmap: FeatureMap = "") -> dict[str, Any]:
        """The number of splits on each feature that has any."""
        return self.get_score(fmap, "weight")

    def get_split_value_histogram(
        self, feature: str, fmap: FeatureMap = "", bins: int | None = None, as_pandas: bool = True
    ) -> Any:
        """Counts the thresholds at which the trees split one feature.

        Parameters
        ----------
        feature : str
            Its name, such as ``"f0"`` in a table with none.
        fmap : path, optional
            As in `get_score`.
        bins : int, optional
            The most bins to use. By default there are as many as distinct thresholds.
        as_pandas : bool
            Whether to give a frame or an array. Each row has a bin's upper edge and its count.
        """
        histogram = split_histogram(with_fmap(self.model, fmap), feature, bins)
        if not as_pandas:
            return histogram
        import pandas as pd

        return pd.DataFrame(histogram, columns=["SplitValue", "Count"])

    def get_dump(
        self, fmap: FeatureMap = "", with_stats: bool = False, dump_format: str = "text"
    ) -> list[str]:
        """A description of each tree.

        Parameters
        ----------
        fmap : path, optional
            As in `get_score`.
        with_stats : bool
            Whether to include each node's gain and cover.
        dump_format : {"text", "json", "dot"}
            Indented text, JSON, or Graphviz source.
        """
        return dump_trees(self.model, with_stats=with_stats, dump_format=dump_format, fmap=fmap)

    def dump_model(
        self, fout: Any, fmap: FeatureMap = "", with_stats: bool = False, dump_format: str = "text"
    ) -> None:
        """Writes `get_dump` to `fout`, a path or an open text file. A dump cannot be loaded."""
        trees = self.get_dump(fmap, with_stats, dump_format)
        if dump_format == "json":
            text = "[\n" + ",\n".join(trees) + "\n]"
        else:
            text = "".join(f"booster[{index}]:\n{tree}" for index, tree in enumerate(trees))
        if isinstance(fout, str | os.PathLike):
            write_atomically(fout, text.encode())
        else:
            fout.write(text)

    def trees_to_dataframe(self, fmap: FeatureMap = "") -> Any:
        """A pandas frame with a row for each node. A leaf's ``Gain`` is its value."""
        return trees_to_dataframe(self.model, fmap=fmap)

    # Files and other libraries

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Writes a model file: JSON if the name ends in ".json", and otherwise UBJSON."""
        io.save(self.model, fname)

    def save_raw(self, raw_format: str = "ubj") -> bytearray:
        """The bytes of a model file, in the format "ubj" or "json"."""
        if raw_format not in ("ubj", "json"):
            raise ValueError(f"raw_format must be 'ubj' or 'json', not {raw_format!r}.")
        return io.encode(self.model, raw_format)

    def load_model(self, fname: Any) -> None:
        """Replaces the model. If loading fails, the booster stays as it was.

        Parameters
        ----------
        fname : path, bytes or Booster
            A model file of ours or of XGBoost's, its bytes, or a booster of either library.
        """
        if isinstance(fname, str | os.PathLike):
            model = io.load(fname)
        elif isinstance(fname, Booster):
            model = fname.model
        elif isinstance(fname, Model):
            model = fname
        else:
            model = io.decode(fname.save_raw() if hasattr(fname, "save_raw") else fname)
        params = model.params | self._early_params
        _require_same_margins(model, params)
        self._held = GrowingModel(dataclasses.replace(model, params=params))
        self._untrained_on, self._updater, self._is_updating = None, None, False

    def to_shap(self, *, background: bool = False, tree_limit: int | None = None) -> dict[str, Any]:
        """The model in the form that ``shap.TreeExplainer`` takes.

        Parameters
        ----------
        background : bool
            Pass True if the explainer will get background data, which it compares in float32.
        tree_limit : int, optional
            Keeps only that many trees.
        """
        return shap_model(self.inference().model, background=background, tree_limit=tree_limit)

    def to_xgboost(self) -> Any:
        """The rounds up to the best as an ``xgboost.Booster``, for a tool that needs that class."""
        return xgboost_booster(self.inference().model)

    def to_onnx(self, dtype: Any = np.float64) -> Any:
        """The rounds up to the best as an ``onnx.ModelProto``, which takes raw columns.

        A model fitted on a frame has a named input of shape (rows, 1) for each column that it
        uses. One fitted on an array has the one input ``X``. The output is ``prediction``, or for
        a classifier ``label`` and ``probabilities``.

        Parameters
        ----------
        dtype : {np.float64, np.float32}
            The type of the numeric inputs. The trees work in float64 under either.
        """
        if importlib.util.find_spec("onnx") is None:
            raise ImportError("to_onnx needs onnx: pip install 'xgb_numba[onnx]'.")
        from xgb_numba.export.to_onnx import onnx_model

        return onnx_model(self.inference().model, dtype)

    def __getstate__(self) -> dict[str, Any]:
        return {"params": self._early_params} if self._held is None else pickled_state(self.model)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle of version 2 has called the constructor already, to pass it `n_jobs`.
        Booster.__init__(self, vars(self).get("_early_params"))
        if "version" in state:
            self.load_model(unpickled_model(state))
        elif "params" in state:
            self.set_param(state["params"])
        elif state["handle"] is not None:  # Under `accel`, XGBoost's own pickles come here.
            self.load_model(state["handle"])


def _training_matrix(data: Any) -> DMatrix:
    if not isinstance(data, DMatrix):
        raise TypeError(f"Training needs a DMatrix, not {type(data).__name__}.")
    return data
