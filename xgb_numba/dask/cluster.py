"""The client, and tasks on it that neither hang nor outlive the fit."""

import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

import distributed

from xgb_numba.dask.errors import DataLostError

POLL_SECONDS = 0.5  # between looks at which workers are alive, while waiting for them
NO_WORKER_SECONDS = 60.0


class WorkerLeftError(Exception):
    """A worker has gone, and with it a task that could run nowhere else."""


def find_client(client: Any) -> Any:
    if client is None:
        try:
            client = distributed.get_client()
        except ValueError:
            raise ValueError(
                "There is no Dask client. To start a cluster on this machine:\n\n"
                "    from dask.distributed import Client\n"
                "    client = Client()\n"
            ) from None
    if not isinstance(client, distributed.Client):
        raise TypeError(f"client must be a distributed.Client, not {type(client).__name__}.")
    if client.asynchronous:
        raise ValueError("A Client with asynchronous=True is not supported.")
    return client


def new_name(job: str) -> str:
    return f"xgb_numba_{job}-{uuid.uuid4().hex}"


def live_workers(client: Any) -> dict[str, int]:
    """The number of threads at each address. If there are none, waits for one to join."""
    deadline = time.monotonic() + NO_WORKER_SECONDS
    while not (workers := client.nthreads()):
        if time.monotonic() > deadline:
            raise DataLostError(f"The cluster has had no workers for {NO_WORKER_SECONDS:g} s.")
        time.sleep(POLL_SECONDS)
    return workers


def finish(client: Any, futures: Sequence[Any], needed: Collection[str] = ()) -> None:
    """Waits for the futures, which cannot finish without the `needed` workers."""
    # `distributed.wait` would use the default client, which need not be this one.
    while waiting := [future for future in futures if future.status != "finished"]:
        for future in waiting:
            if future.status in ("error", "cancelled"):
                future.result()
        try:
            for future in waiting:
                if not future.done():
                    future.exception(POLL_SECONDS)
        except TimeoutError:
            if not live_workers(client).keys() >= set(needed):
                raise WorkerLeftError from None


@contextmanager
def computed(client: Any, graph: dict[Any, Any], keys: list[Any]) -> Iterator[list[Any]]:
    """The finished futures of those keys. Their results leave the workers with the block."""
    futures = []
    try:
        futures = client.get(graph, keys, sync=False)
        finish(client, futures)
        yield futures
    except (CancelledError, distributed.KilledWorker) as error:
        raise DataLostError(f"Dask cannot compute some partitions: {error}") from error
    finally:
        for future in futures:
            future.release()  # now, since a traceback may hold on to it for long
