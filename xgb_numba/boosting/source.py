"""Where training rows come from. The boosting loop sees one machine and a cluster alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tables.schema import Schema
from xgb_numba.tables.table import Table

if TYPE_CHECKING:
    from xgb_numba.boosting.shard import ShardPlan
    from xgb_numba.model.nodes import Tree
    from xgb_numba.tree.grower import Grower

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Part:
    """Consecutive rows of a table, with what goes with them."""

    table: Table
    labels: np.ndarray  # (rows, targets)
    weights: np.ndarray | None = None
    base_margin: np.ndarray | None = None  # (rows, outputs)
    first_row: int = 0
    origin: Any = None  # the DMatrix, for the user's functions that ask for it
    # Layouts and bins made from this table and these weights, kept for the next fit.
    cache: dict[Any, Any] = field(default_factory=dict)

    def take(self, rows: np.ndarray) -> "Part":
        extras = (None if each is None else each[rows] for each in (self.weights, self.base_margin))
        return Part(self.table.take(rows), self.labels[rows], next(extras), next(extras))


class Shards(Protocol):
    """Every `Shard` of a fit."""

    build_threads: int  # how many threads fill the grower's own histograms

    def ask(self, method: Callable[..., T], *args: Any) -> list[T]:
        """Calls a method of `Shard` on each, and returns their answers. Arrays may come summed."""

    def tell(self, method: Callable[..., None], *args: Any) -> None:
        """Like `ask`, but the call may wait for the next one that needs an answer."""

    def attach(self, grower: "Grower") -> None:
        """Prepares to take orders from this grower."""

    def grow(self) -> None:
        """Runs the grower's steps and the shards', from the root to the new margins."""

    def end_round(self, trees: Sequence[tuple[int, "Tree"]]) -> None:
        """Adds a round's trees to the margins of the evaluation sets."""


class Source(Protocol):
    schema: Schema
    n_rows: int
    is_sparse: bool  # this and the next are as in `Table`
    fill: float
    features_at_once: int  # to sketch in one pass
    cache: dict[Any, Any]

    def reduce(
        self, function: Callable[[Part, ThreadPool], T], combine: Callable[[list[T]], T]
    ) -> T:
        """Applies the function to each part of the training rows, and combines the results."""

    def open(self, plan: "ShardPlan") -> Shards:
        """Bins the rows."""
