"""What runs on a worker to turn the blocks of Dask collections into a `Part`."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.boosting.source import Part, count_outputs, read_targets
from xgb_numba.dask.alignment import Partition, Piece
from xgb_numba.dask.fingerprints import fingerprint
from xgb_numba.dask.queries import read_block_queries
from xgb_numba.model.nodes import Forest
from xgb_numba.objectives.targets import Targets
from xgb_numba.tables.read import read_like
from xgb_numba.tables.schema import Schema
from xgb_numba.tables.table import Table
from xgb_numba.tables.targets import read_margins, read_weights
from xgb_numba.training.class_weights import weigh_classes
from xgb_numba.training.fit_config import FitConfig
from xgb_numba.training.inputs import read_evaluation_table, read_training_table

_ADVICE = "Seed whatever is random in the data, or persist it."


class BlockFacts(NamedTuple):
    """What a first look at a block of X finds."""

    schema: Schema
    fill: float | None  # the value of its absent entries, or None if it is dense
    n_rows: int


@dataclasses.dataclass(frozen=True)
class Reader:
    config: FitConfig
    is_training: bool
    schema: Schema | None  # of all the training rows, once they have had their first look
    qid_has_known_categories: bool
    class_factors: np.ndarray | None = None

    def describe(self, block: int, X: Any) -> BlockFacts:
        with naming_partition(block):
            table = self._table(X)
        return BlockFacts(table.schema, table.fill if table.is_sparse else None, table.n_rows)

    def read(
        self, partition: Partition, expected: int | None, X: Any, *side_blocks: list[Any]
    ) -> tuple[Part, int]:
        """The part and its fingerprint, which must be the `expected` one if that is known."""
        with naming_partition(partition.block):
            part = self._part(partition, X, *side_blocks)
            found = fingerprint(part)
            if expected not in (None, found):
                raise ValueError(f"It has other rows when it is computed again. {_ADVICE}")
        return weigh_classes(part, self.class_factors), found

    def _table(self, X: Any) -> Table:
        """Training rows are first read as they declare themselves, as on one machine."""
        if self.is_training:
            return read_training_table(X, self.config, allow_empty=True)
        assert self.schema is not None
        return read_evaluation_table(X, self.config, self.schema, allow_empty=True)

    def _labels(self, y: Any, n_rows: int) -> np.ndarray:
        numbers = self.config.as_numbers(y, n_rows)
        return read_targets(n_rows, numbers, None, None, self.config.settings).labels

    def _part(
        self, partition: Partition, X: Any, y: Any, weights: Any, margins: Any, qid: Any
    ) -> Part:
        table = self._table(X)
        if table.n_rows != partition.n_rows:
            raise ValueError(
                f"X had {partition.n_rows:,} rows, but has {table.n_rows:,} when it is computed "
                f"again. {_ADVICE}"
            )
        y_pieces, weight_pieces, margin_pieces, qid_pieces = partition.pieces
        labels = _joined(self._labels, y_pieces, y)
        n_outputs = count_outputs(self.config.settings, labels.shape[1])
        read_qid = partial(read_block_queries, shares_categories=self.qid_has_known_categories)
        targets = Targets(
            labels,
            _joined(read_weights, weight_pieces, weights),
            _joined(partial(read_margins, n_outputs=n_outputs), margin_pieces, margins),
            _joined(read_qid, qid_pieces, qid),
        )
        assert self.schema is not None
        return Part(read_like(table, self.schema), targets, partition.first_row)


def for_reading(config: FitConfig) -> FitConfig:
    """Without what reading has no use for, which may be large or refuse to be pickled."""
    earlier = config.earlier and dataclasses.replace(config.earlier, forest=Forest.from_rounds([]))
    settings = {**config.settings, "callbacks": (), "eval_metric": ()}
    return FitConfig({}, settings, config.missing, earlier, classes=config.classes)


@contextmanager
def naming_partition(block: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In partition {block}: {error}") from error


def block_length(block: Any) -> int:
    return block.shape[0]


def _joined(read: Callable[[Any, int], Any], pieces: list[Piece], blocks: list[Any]) -> Any:
    arrays = []
    for piece, block in zip(pieces, blocks, strict=True):
        if block_length(block) < piece.stop:
            raise ValueError(
                f"y, the weights or the margins lose rows when they are computed again. {_ADVICE}"
            )
        arrays.append(read(block, block_length(block))[piece.start : piece.stop])
    return np.concatenate(arrays) if arrays else None
