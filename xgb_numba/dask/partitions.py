"""From Dask collections to tasks that each read one `Part`. No rows come to the driver."""

import dataclasses
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from xgb_numba.boosting.source import Part, count_outputs
from xgb_numba.dask.blocks import blocks_of
from xgb_numba.dask.cluster import computed, new_name
from xgb_numba.dask.packing import Packed, pack, unpack
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.nodes import Forest
from xgb_numba.objectives.targets import Targets
from xgb_numba.tables.read import merge_schemas, read_like
from xgb_numba.tables.schema import MAX_ROWS, Schema
from xgb_numba.tables.targets import read_labels, read_margins, read_weights
from xgb_numba.training.fit_config import FitConfig
from xgb_numba.training.inputs import Inputs, read_table

_NAMES = ("X", "y", "sample_weight", "base_margin")
_FAN_IN = 8

Graph = dict[Any, Any]


class Cut(NamedTuple):
    """Some rows of one block of y, of the weights or of the margins."""

    block: int
    start: int
    stop: int


class Partition(NamedTuple):
    """A block of X that has rows, and where the values that go with them lie."""

    block: int
    first_row: int
    n_rows: int
    cuts: tuple[list[Cut], ...]  # for y, weights and margins; empty for those not given


@dataclasses.dataclass(frozen=True)
class Reader:
    config: FitConfig
    schema: Schema | None = None
    is_training: bool = True

    def describe(self, block: int, X: Any) -> tuple[Schema, float | None, int]:
        """The block's schema, the value of its absent entries if it is sparse, and its length."""
        with _naming_partition(block):
            table = read_table(X, self.config, self.schema, allow_empty=True)
        return table.schema, table.fill if table.is_sparse else None, table.n_rows

    def read(self, partition: Partition, X: Any, *blocks: list[Any]) -> Part:
        assert self.schema is not None
        with _naming_partition(partition.block):
            # Training rows are first read as they declare themselves, as on one machine.
            own = read_table(X, self.config, None if self.is_training else self.schema, True)
            if own.n_rows != partition.n_rows:
                raise ValueError(
                    f"X had {partition.n_rows:,} rows, but has {own.n_rows:,} when computed "
                    "again. Seed whatever is random in it, or persist it."
                )
            cuts = partition.cuts
            labels = _joined(read_labels, cuts[0], blocks[0])
            n_outputs = count_outputs(self.config.settings, labels.shape[1])
            weights = _joined(read_weights, cuts[1], blocks[1])
            margins = _joined(partial(read_margins, n_outputs=n_outputs), cuts[2], blocks[2])
            return Part(
                read_like(own, self.schema), Targets(labels, weights, margins), partition.first_row
            )


@contextmanager
def _naming_partition(block: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In partition {block}: {error}") from error


def _joined(read: Callable[[Any, int], Any], cuts: list[Cut], blocks: list[Any]) -> Any:
    pieces = []
    for cut, block in zip(cuts, blocks, strict=True):
        if _length(block) < cut.stop:
            raise ValueError("y, the weights or the margins lost rows when computed again.")
        pieces.append(read(block, _length(block))[cut.start : cut.stop])
    return np.concatenate(pieces) if pieces else None


def _length(block: Any) -> int:
    return block.shape[0]


def _cuts(starts: np.ndarray, first_row: int, n_rows: int) -> list[Cut]:
    """Where those rows lie in the blocks that begin at `starts`."""
    stop = first_row + n_rows
    blocks = range(starts.searchsorted(first_row, "right") - 1, starts.searchsorted(stop))
    cuts = (
        Cut(b, int(max(first_row - starts[b], 0)), int(min(stop, starts[b + 1]) - starts[b]))
        for b in blocks
    )
    return [cut for cut in cuts if cut.start < cut.stop]


def for_reading(config: FitConfig) -> FitConfig:
    """Without what reading has no use for, which may be large or refuse to be pickled."""
    settings = {**config.settings, "callbacks": (), "eval_metric": ()}
    earlier = config.earlier and dataclasses.replace(config.earlier, forest=Forest.from_rounds([]))
    return FitConfig({}, settings, config.missing, earlier)


class Partitions:
    """The training rows or, given their `schema`, an evaluation set.

    Rows are matched by position, however each collection is partitioned.
    """

    def __init__(
        self, client: Any, inputs: Inputs, config: FitConfig, schema: Schema | None = None
    ) -> None:
        self.client, self.graph, self.keys = client, {}, []
        for name, collection in zip(_NAMES, inputs, strict=True):
            is_absent = collection is None and name not in ("X", "y")
            graph, keys = ({}, []) if is_absent else blocks_of(collection, name)
            self.graph.update(graph)
            self.keys.append(keys)
        reader = Reader(for_reading(config), schema, is_training=schema is None)
        described, *lengths = self._survey(reader)
        self.schema = schema or merge_schemas(own for own, _, _ in described)
        self.reader = dataclasses.replace(reader, schema=self.schema)
        fills = [fill for _, fill, n_rows in described if n_rows]
        self.is_sparse = any(fill is not None for fill in fills)
        self.fill = next((fill for fill in fills if fill is not None), 0.0)
        if self.fill != 0 and None in fills:
            raise ValueError("X has both sparse and dense partitions.")
        self.members = _align([n_rows for _, _, n_rows in described], lengths)
        self.n_rows = sum(member.n_rows for member in self.members)

    def _survey(self, reader: Reader) -> list[list[Any]]:
        """What each block of X holds, and the length of every other block."""
        name, graph = new_name("survey"), dict(self.graph)
        shared = _share(graph, reader)
        for position, keys in enumerate(self.keys):
            for block, key in enumerate(keys):
                graph[name, position, block] = (
                    (_length, key) if position else (partial(_describe, block), shared, key)
                )
        wanted = [
            (name, p, block) for p, keys in enumerate(self.keys) for block in range(len(keys))
        ]
        with computed(self.client, graph, wanted) as futures:
            results = iter(self.client.gather(futures))
        return [[next(results) for _ in keys] for keys in self.keys]

    def map(
        self, function: Callable[[Part, ThreadPool], Any], members: Sequence[Partition]
    ) -> tuple[Graph, list[Any]]:
        """Tasks that each read a part, apply the function, and let the part go."""
        name, graph = new_name("part"), dict(self.graph)
        shared = _share(graph, (self.reader, function))
        for member in members:
            others = [
                [keys[cut.block] for cut in cuts]
                for keys, cuts in zip(self.keys[1:], member.cuts, strict=True)
            ]
            task = partial(_apply, member), shared, self.keys[0][member.block], *others
            graph[name, member.block] = task
        return graph, [(name, member.block) for member in members]

    def reduce(
        self, function: Callable[[Part, ThreadPool], Any], combine: Callable[[list[Any]], Any]
    ) -> Any:
        graph, keys = self.map(function, self.members)
        shared = _share(graph, combine)
        while len(keys) > 1:
            name = new_name("combine")
            groups = [keys[start : start + _FAN_IN] for start in range(0, len(keys), _FAN_IN)]
            keys = [(name, index) for index in range(len(groups))]
            graph |= {key: (_combine, shared, g) for key, g in zip(keys, groups, strict=True)}
        with computed(self.client, graph, keys) as [future]:
            return unpack(future.result())


def _align(sizes: list[int], lengths: list[list[int]]) -> list[Partition]:
    n_rows = sum(sizes)
    if not 0 < n_rows <= MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows, but needs from 1 to {MAX_ROWS:,}.")
    for name, own in zip(_NAMES[1:], lengths, strict=True):
        if own and sum(own) != n_rows:
            raise ValueError(f"{name} has {sum(own):,} rows, but X has {n_rows:,}.")
    starts = [np.cumsum([0, *own]) if own else None for own in lengths]
    members, first_row = [], 0
    for block, size in enumerate(sizes):
        if size:
            cuts = tuple([] if own is None else _cuts(own, first_row, size) for own in starts)
            members.append(Partition(block, first_row, size, cuts))
        first_row += size
    return members


def _share(graph: Graph, value: Any) -> str:
    """Adds a value that many tasks take, so that it goes to each worker once."""
    key = new_name("job")
    graph[key] = (partial(bytes, cloudpickle.dumps(value)),)
    return key


def _describe(block: int, reader: bytes, X: Any) -> Any:
    return pickle.loads(reader).describe(block, X)


def _apply(partition: Partition, job: bytes, *blocks: Any) -> Packed:
    reader, function = pickle.loads(job)
    # Dask gives each task one thread.
    return pack(function(reader.read(partition, *blocks), ThreadPool(1)))


def _combine(combine: bytes, results: list[Packed]) -> Packed:
    return pack(pickle.loads(combine)([unpack(result) for result in results]))
