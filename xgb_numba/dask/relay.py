"""Carries calls from the driver to every shard, and sums their answers on the way back.

Messages go over Dask's own connections, to a handler on each worker. Tasks take several times as
long, `Client.run` sends every histogram through the scheduler, and an actor call can hang when its
worker dies. Nobody calls more than `FAN_OUT` shards: beyond that, each one called passes the
message on to a group of the others.
"""

import asyncio
import dataclasses
import pickle
import traceback
import weakref
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from types import MethodType
from typing import Any, NamedTuple

import distributed
import numpy as np
from distributed.protocol import Serialize, to_serialize

from xgb_numba.boosting.many_shards import Call, RemoteShard
from xgb_numba.dask.cluster import POLL_SECONDS
from xgb_numba.dask.packing import unpack
from xgb_numba.jit.threads import ThreadPool, thread_count

FAN_OUT = 8

Send = Callable[[str, dict[str, Any]], Awaitable[Any]]

_HANDLER = "xgb_numba_call"


class Contact(NamedTuple):
    key: str  # of the `Host`
    worker: str


@dataclasses.dataclass
class Reply:
    """From one shard, or from many."""

    answers: list[Any] = dataclasses.field(default_factory=list)  # to the last call
    errors: list[Exception] = dataclasses.field(default_factory=list)
    lost: list[str] = dataclasses.field(default_factory=list)  # the keys of those out of reach


def _merge(replies: Sequence[Reply]) -> Reply:
    answers = [answer for reply in replies for answer in reply.answers]
    if answers and isinstance(answers[0], np.ndarray):
        answers = [sum(answers[1:], answers[0])]
    errors = [error for reply in replies for error in reply.errors]
    return Reply(answers, errors[:1], [key for reply in replies for key in reply.lost])


class Host:
    """Holds a shard on a worker.

    It is a Dask actor only for an actor's lifetime: it is never spilled or copied, and it goes
    when its future does, even if the driver has died.
    """

    def __init__(self, key: str, plan: bytes, threads: int, parts: Any, evaluations: Any) -> None:
        pool = ThreadPool(thread_count(threads))
        watched = [None if own is None else [*map(unpack, own)] for own in evaluations]
        self.shard = RemoteShard.of(pickle.loads(plan), [*map(unpack, parts)], watched, pool)
        weakref.finalize(self.shard, pool.__exit__)
        self.number, self.reply = -1, Reply()
        worker = distributed.get_worker()
        worker.handlers[_HANDLER] = MethodType(_handle, worker)
        HOSTS[key] = self

    def answer(self, number: int, calls: bytes) -> Reply:
        """A message may come twice, after another shard was lost. It is carried out once."""
        if number > self.number:
            self.number = number
            try:
                answers = [method(self.shard, *args) for method, args in pickle.loads(calls)]
                self.reply = Reply(answers[-1:])
            except Exception as error:
                error.add_note(f"On a Dask worker:\n{traceback.format_exc()}")
                # Its frames would keep the shard alive.
                self.reply = Reply(errors=[error.with_traceback(None)])
        return self.reply


HOSTS: weakref.WeakValueDictionary[str, Host] = weakref.WeakValueDictionary()


async def _handle(worker: Any, contacts: Sequence[Any], number: int, calls: bytes) -> Any:
    (key, _), *others = contacts
    if (host := HOSTS.get(key)) is None:
        return _packed(Reply(lost=[key]))
    # The call runs in a thread, so that the worker keeps up its heartbeat.
    executor = worker.executors["actor"]
    own = asyncio.get_running_loop().run_in_executor(executor, host.answer, number, calls)
    theirs = await _spread(partial(_send_directly, worker), others, number, calls)
    return _packed(_merge([await own, *theirs]))


def _packed(reply: Reply) -> Any:
    """Dask sends a buffer sooner than an object, and arrays come out of a pickle aligned."""
    return to_serialize(memoryview(pickle.dumps(reply, protocol=5)))


async def _send_directly(node: Any, worker: str, message: dict[str, Any]) -> Any:
    return await getattr(node.rpc(worker), _HANDLER)(**message)


async def _send_through_scheduler(client: Any, worker: str, message: dict[str, Any]) -> Any:
    return await client.scheduler.proxy(worker=worker, msg={"op": _HANDLER, **message})


async def _spread(send: Send, contacts: Sequence[Any], number: int, calls: bytes) -> list[Reply]:
    async def call_group(group: list[tuple[str, ...]]) -> Reply:
        key, worker = group[0]
        try:
            packed = await send(worker, {"contacts": group, "number": number, "calls": calls})
        except OSError:
            return Reply(lost=[key])
        # Within one process, Dask hands a message over as it is.
        return pickle.loads(packed.data if isinstance(packed, Serialize) else packed)

    n_groups = min(len(contacts), FAN_OUT)
    pairs = [tuple(contact) for contact in contacts]  # Dask's messages take no named tuples.
    return await asyncio.gather(*(call_group(pairs[first::n_groups]) for first in range(n_groups)))


async def _exchange(client: Any, contacts: Sequence[Contact], number: int, calls: bytes) -> Reply:
    # A client is often outside the network of a cluster that it did not start.
    direct = client.direct_to_workers
    if direct is None:
        direct = isinstance(client.cluster, distributed.LocalCluster)
    send = partial(_send_directly if direct else _send_through_scheduler, client)
    replies = asyncio.ensure_future(_spread(send, contacts, number, calls))
    try:
        # A machine that vanishes closes no connection, but the scheduler misses its heartbeat.
        while not (await asyncio.wait([replies], timeout=POLL_SECONDS))[0]:
            alive = await client.nthreads()
            if lost := [contact.key for contact in contacts if contact.worker not in alive]:
                return Reply(lost=lost)
        return _merge(replies.result())
    finally:
        replies.cancel()


def exchange(client: Any, contacts: Sequence[Contact], number: int, calls: Sequence[Call]) -> Reply:
    """One round trip. Arrays among the answers come back as one, their sum."""
    reply = client.sync(_exchange, client, contacts, number, pickle.dumps(calls))
    if reply.errors:
        raise reply.errors[0]
    return reply
