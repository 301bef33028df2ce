"""Bins partitions where Dask finds them, and gathers them into one shard for each worker."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import cloudpickle

from xgb_numba.boosting.evaluation import check_evaluation
from xgb_numba.boosting.plan import ShardPlan
from xgb_numba.boosting.shard import BinnedPart
from xgb_numba.boosting.source import Part
from xgb_numba.dask.alignment import Partition
from xgb_numba.dask.cluster import computed, new_name, running_workers, wait_for
from xgb_numba.dask.partitions import Partitions
from xgb_numba.dask.relay import Contact, Host
from xgb_numba.jit.threads import ThreadPool

# For the training rows and then for each evaluation set, some of its partitions.
Share = list[list[Partition]]


class Placed(NamedTuple):
    contact: Contact
    future: Any  # which keeps the `Host` alive
    share: Share


def balance(
    sizes: Sequence[int],
    homes: Sequence[Sequence[str]],
    threads: Mapping[str, int],
    held: Mapping[str, int],
) -> list[str]:
    """A worker for each partition, so that each thread has about as many rows as any other.

    A partition stays at one of its `homes` if there is room. Workers start with the rows `held`.
    """
    loads = {worker: held.get(worker, 0) for worker in threads}
    fair = (sum(sizes) + sum(loads.values())) / sum(threads.values())
    chosen = [""] * len(sizes)
    largest_first = sorted(range(len(sizes)), key=lambda index: -sizes[index])
    for index in largest_first:
        for home in homes[index]:
            if home in loads and loads[home] + sizes[index] / 2 < fair * threads[home]:
                chosen[index], loads[home] = home, loads[home] + sizes[index]
                break
    for index in largest_first:
        if not chosen[index]:
            chosen[index] = min(loads, key=lambda w: (loads[w] + sizes[index]) / threads[w])
            loads[chosen[index]] += sizes[index]
    return chosen


class Placer:
    def __init__(self, sets: Sequence[Partitions | None], n_jobs: int | None) -> None:
        """`sets` are the training rows, then the evaluation sets: None for one that is the same."""
        assert sets[0] is not None
        self.client = sets[0].client
        self.sets = sets
        self.n_jobs = n_jobs

    def everything(self) -> Share:
        return [[] if rows is None else rows.members for rows in self.sets]

    def place(
        self, plan: ShardPlan, share: Share, beside: Sequence[Placed], pause_seconds: float
    ) -> list[Placed]:
        """New shards of those partitions, on the workers that have least to do."""
        placed: list[Placed] = []
        with ExitStack() as stack:
            parts = [
                stack.enter_context(computed(self.client, *self._tasks(plan, index, members)))
                if members
                else []
                for index, members in enumerate(share)
            ]
            threads, pickled = running_workers(self.client), cloudpickle.dumps(plan)
            try:
                for worker, chosen in self._assign(share, parts, threads, beside).items():
                    n_threads = self.n_jobs if self.n_jobs and self.n_jobs > 0 else threads[worker]
                    own_share, own_parts = _pick(share, chosen), _pick(parts, chosen)
                    placed.append(self._host(worker, n_threads, pickled, own_share, own_parts))
                futures = [each.future for each in placed]
                wait_for(self.client, futures, partial(_unfinished_hosts, placed), pause_seconds)
            except BaseException:
                release(placed)
                raise
        return placed

    def _tasks(self, plan: ShardPlan, index: int, members: list[Partition]) -> Any:
        rows = self.sets[index]
        assert rows is not None
        is_training = index == 0
        prepare = partial(_bin_part if is_training else _checked_part, plan)
        return rows.map(prepare, members)

    def _assign(
        self,
        share: Share,
        parts: list[list[Any]],
        threads: dict[str, int],
        beside: Sequence[Placed],
    ) -> dict[str, list[list[int]]]:
        """For each worker that gets training rows, the positions of its partitions in each set."""
        holders = self.client.who_has([future for futures in parts for future in futures])
        held = dict.fromkeys(threads, 0)
        for shard in beside:
            worker, training_members = shard.contact.worker, shard.share[0]
            held[worker] = held.get(worker, 0) + sum(member.n_rows for member in training_members)
        assigned: dict[str, list[list[int]]] = {}
        for index, (members, futures) in enumerate(zip(share, parts, strict=True)):
            sizes = [member.n_rows for member in members]
            homes = [holders[future.key] for future in futures]
            for position, worker in enumerate(balance(sizes, homes, threads, held)):
                assigned.setdefault(worker, [[] for _ in share])[index].append(position)
            # Evaluation sets are balanced afresh, among the workers that have training rows.
            threads, held = {worker: threads[worker] for worker in assigned}, {}
        return assigned

    def _host(
        self, worker: str, threads: int, plan: bytes, share: Share, parts: list[list[Any]]
    ) -> Placed:
        key = new_name("shard")
        watched = [
            None if rows is None else own for rows, own in zip(self.sets, parts, strict=True)
        ]
        arguments = key, plan, threads, parts[0], watched[1:]
        future = self.client.submit(Host, *arguments, key=f"{key}-0", workers=[worker], actor=True)
        return Placed(Contact(key, worker), future, share)


def _unfinished_hosts(placed: Sequence[Placed]) -> set[str]:
    return {each.contact.worker for each in placed if each.future.status != "finished"}


def _bin_part(plan: ShardPlan, part: Part, pool: ThreadPool) -> BinnedPart:
    return BinnedPart.of(part, plan, pool)


def _checked_part(plan: ShardPlan, part: Part, _: ThreadPool) -> Part:
    check_evaluation(part, plan)
    return part


def _pick(sets: list[list[Any]], chosen: list[list[int]]) -> list[list[Any]]:
    return [[items[at] for at in own] for items, own in zip(sets, chosen, strict=True)]


def release(placed: Sequence[Placed]) -> None:
    for each in placed:
        each.future.release()
