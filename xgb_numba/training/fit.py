"""A booster in training."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from xgb_numba.booster.booster import Booster
from xgb_numba.boosting.dropout import Dropout
from xgb_numba.boosting.shards import ShardSource
from xgb_numba.boosting.trainer import Trainer
from xgb_numba.callback import History, TrainingCallback
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.new_categories import with_schema
from xgb_numba.parameters import OF_EACH_TREE, checked
from xgb_numba.tables.text_checks import check_text
from xgb_numba.training.fit_config import FitConfig
from xgb_numba.training.loop import Scores, run_rounds


class Fit:
    """Joins a `Trainer`, which grows the trees, to the `Booster` that callbacks see."""

    def __init__(
        self, source: ShardSource, config: FitConfig, names: Sequence[str], pool: ThreadPool
    ) -> None:
        """`names` are those of the source's evaluation sets."""
        self.names = names
        check_text(source.schema)
        earlier = config.earlier and with_schema(config.earlier, source.schema)
        # Much code names a metric that does not suit its objective, and never evaluates it.
        metrics = config.metrics() if names else []
        self.trainer = Trainer(
            source, config.settings, pool, metrics, config.own_gradients, earlier
        )
        model = self.trainer.starting_model(config.params, config.missing)
        if config.classes is not None:
            model = dataclasses.replace(model, classes=config.classes)
        self.booster = Booster(model_file=model)
        self.booster.is_training = True
        self._params = self.booster.params
        self._learning_rate = checked("learning_rate", self._params.get("learning_rate"))

    def advance(self, n_sure: int) -> Scores:
        """Adds one round, and scores the evaluation sets. `Trainer.boost` explains `n_sure`."""
        # A callback that sets a parameter replaces the booster's mapping with a new one.
        if self.booster.params is not self._params:
            self._take_params(self.booster.params)
        trees, dropout = self.trainer.boost(self._learning_rate, n_sure), self.trainer.dropout
        if dropout is None:
            self.booster.add_round(trees)
        else:  # Dropout has shrunk earlier trees too.
            self.booster.replace_forest(dropout.forest())
        if not self.names:
            return {}
        return dict(zip(self.names, self.trainer.evaluate(), strict=True))

    def _take_params(self, params: Mapping[str, Any]) -> None:
        changed = [name for name in OF_EACH_TREE if params.get(name) != self._params.get(name)]
        if changed:
            self.trainer.change_trees({name: checked(name, params.get(name)) for name in changed})
        self._params = params
        self._learning_rate = checked("learning_rate", params.get("learning_rate"))

    def run(self, n_rounds: int, callbacks: Sequence[Any]) -> tuple[Booster, History]:
        shows_progress = self.trainer.settings["verbosity"] > 0
        if self.trainer.dropout is not None:
            callbacks = [_BackToBestRound(self.trainer.dropout), *callbacks]
        booster, history = run_rounds(
            self.booster, self.advance, n_rounds, callbacks, shows_progress
        )
        # Unlike the booster that the callbacks have held, a copy is not in training.
        return booster.copy(), history


class _BackToBestRound(TrainingCallback):
    """Under dropout, the rounds after the best have shrunk its trees. This undoes them.

    It is the first callback, so that the others end with the model that was best.
    """

    def __init__(self, dropout: Dropout) -> None:
        self.dropout = dropout

    def after_training(self, model: Any) -> Any:
        if model.attr("best_iteration") is not None:
            model.replace_forest(self.dropout.forest(model.best_iteration + 1))
        return model
