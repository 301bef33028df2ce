"""From Dask collections to tasks that each read one `Part`. No rows come to the driver."""

import dataclasses
import pickle
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cloudpickle

from xgb_numba.boosting.source import Part
from xgb_numba.dask.alignment import SIDE_NAMES, Partition, align
from xgb_numba.dask.blocks import blocks_of
from xgb_numba.dask.cluster import computed, gathered, new_name
from xgb_numba.dask.packing import Packed, pack, unpack
from xgb_numba.dask.queries import has_known_categories
from xgb_numba.dask.reader import BlockFacts, Reader, block_length, for_reading, naming_partition
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tables.classes import merge_classes
from xgb_numba.tables.read import merge_schemas
from xgb_numba.tables.schema import Schema
from xgb_numba.training.class_weights import class_factors
from xgb_numba.training.fit_config import FitConfig
from xgb_numba.training.inputs import FoundClasses, Inputs, find_classes

_FAN_IN = 8  # the most results that one task combines

Graph = dict[Any, Any]
PartFunction = Callable[[Part, ThreadPool], Any]


class Partitions:
    """The training rows or, given their `schema`, an evaluation set."""

    def __init__(
        self, client: Any, inputs: Inputs, config: FitConfig, schema: Schema | None = None
    ) -> None:
        self.client = client
        self._graph: Graph = {}
        self._x_keys = self._add_collection(inputs.X, "X")
        if inputs.group is not None:
            raise ValueError("group cannot be used on Dask. Pass each row's query as qid.")
        sides = inputs.y, inputs.weights, inputs.base_margin, inputs.qid
        self._side_keys = [
            self._add_collection(collection, name) if collection is not None or name == "y" else []
            for name, collection in zip(SIDE_NAMES, sides, strict=True)
        ]
        self._fingerprints: dict[int, int] = {}  # by block, from the first pass over the rows
        self._reader = Reader(
            for_reading(config),
            is_training=schema is None,
            schema=schema,
            qid_has_known_categories=has_known_categories(inputs.qid),
        )

        facts, side_lengths = self._first_look()
        self.members = align([block.n_rows for block in facts], side_lengths)
        self.n_rows = sum(member.n_rows for member in self.members)
        self.is_sparse, self.fill = _sparsity(facts)
        if schema is None:
            earlier = None if config.earlier is None else config.earlier.schema
            self.schema = merge_schemas([block.schema for block in facts], earlier)
            self._reader = dataclasses.replace(self._reader, schema=self.schema)
            factors = class_factors(config, self.reduce)
            self._reader = dataclasses.replace(self._reader, class_factors=factors)
        else:
            self.schema = schema
            # This takes the fingerprints, by which rows that are rebuilt after a loss are checked.
            self.reduce(lambda part, pool: None, lambda results: None)

    def _add_collection(self, collection: Any, name: str) -> list[Any]:
        graph, keys = blocks_of(collection, name)
        self._graph.update(graph)
        return keys

    def _first_look(self) -> tuple[list[BlockFacts], list[list[int]]]:
        """What each block of X holds, and the length of every other block."""
        graph = dict(self._graph)
        reader = _add_common_value(graph, self._reader)
        tasks: list[Any] = [
            (partial(_describe, block), reader, key) for block, key in enumerate(self._x_keys)
        ]
        tasks += [(block_length, key) for keys in self._side_keys for key in keys]
        results = iter(gathered(self.client, graph, tasks))
        facts = [next(results) for _ in self._x_keys]
        return facts, [[next(results) for _ in keys] for keys in self._side_keys]

    def map(self, function: PartFunction, members: Sequence[Partition]) -> tuple[Graph, list[Any]]:
        """Tasks that each read a part, apply the function, and let the part go."""
        return self._tasks(_map_part, function, members)

    def reduce(self, function: PartFunction, combine: Callable[[list[Any]], Any]) -> Any:
        graph, keys = self._tasks(_start_reduction, function, self.members)
        combine_key = _add_common_value(graph, combine)
        while len(keys) > 1:
            name = new_name("combine")
            groups = [keys[start : start + _FAN_IN] for start in range(0, len(keys), _FAN_IN)]
            keys = [(name, index) for index in range(len(groups))]
            for key, group in zip(keys, groups, strict=True):
                graph[key] = _combine, combine_key, group
        with computed(self.client, graph, keys) as [future]:
            result, self._fingerprints = unpack(future.result())
        return result

    def _tasks(
        self, run: Callable[..., Packed], function: PartFunction, members: Sequence[Partition]
    ) -> tuple[Graph, list[Any]]:
        name, graph = new_name("part"), dict(self._graph)
        job = _add_common_value(graph, (self._reader, function))
        for member in members:
            side_blocks = [
                [keys[piece.block] for piece in pieces]
                for keys, pieces in zip(self._side_keys, member.pieces, strict=True)
            ]
            run_member = partial(run, member, self._fingerprints.get(member.block))
            graph[name, member.block] = run_member, job, self._x_keys[member.block], *side_blocks
        return graph, [(name, member.block) for member in members]


def _sparsity(facts: list[BlockFacts]) -> tuple[bool, float]:
    """Whether any block is sparse, and the value of its absent entries."""
    fills = [block.fill for block in facts if block.n_rows]
    sparse_fills = [fill for fill in fills if fill is not None]
    if not sparse_fills:
        return False, 0.0
    if sparse_fills[0] != 0 and len(sparse_fills) < len(fills):
        raise ValueError("X has both sparse and dense partitions.")
    return True, sparse_fills[0]


def find_classes_on_cluster(client: Any, y: Any) -> FoundClasses:
    graph, keys = blocks_of(y, "y")
    tasks = [(partial(_find_classes, block), key) for block, key in enumerate(keys)]
    found = gathered(client, graph, tasks)
    classes = merge_classes(block.classes for block in found)
    return FoundClasses(classes, found[0].n_columns, sum(block.n_rows for block in found))


def _add_common_value(graph: Graph, value: Any) -> str:
    """Adds a value that many tasks take, so that it goes to each worker once. Gives its key."""
    key = new_name("job")
    graph[key] = (partial(bytes, cloudpickle.dumps(value)),)
    return key


# The functions below run on the workers, where Dask gives each task one thread.


def _find_classes(block: int, y: Any) -> FoundClasses:
    with naming_partition(block):
        return find_classes(y)


def _describe(block: int, reader: bytes, X: Any) -> BlockFacts:
    return pickle.loads(reader).describe(block, X)


def _apply(partition: Partition, expected: int | None, job: bytes, *blocks: Any) -> tuple[Any, int]:
    reader, function = pickle.loads(job)
    part, fingerprint = reader.read(partition, expected, *blocks)
    return function(part, ThreadPool(1)), fingerprint


def _map_part(*arguments: Any) -> Packed:
    result, _ = _apply(*arguments)
    return pack(result)


def _start_reduction(partition: Partition, *arguments: Any) -> Packed:
    """In a reduction, each result travels with the fingerprints of the blocks that it covers."""
    result, fingerprint = _apply(partition, *arguments)
    return pack((result, {partition.block: fingerprint}))


def _combine(combine: bytes, packed: list[Packed]) -> Packed:
    results, fingerprints = [], {}
    for result, own_fingerprints in map(unpack, packed):
        results.append(result)
        fingerprints.update(own_fingerprints)
    return pack((pickle.loads(combine)(results), fingerprints))
