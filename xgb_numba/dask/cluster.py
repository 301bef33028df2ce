"""The client, and tasks on it that neither hang nor outlive the fit."""

import inspect
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

import distributed

from xgb_numba.dask.errors import DataLostError

POLL_SECONDS = 0.5  # between looks at which workers are alive, while waiting for them
NO_WORKER_SECONDS = 60.0
PAUSE_SECONDS = 5.0  # for a paused worker to spill and resume, before others take its tasks
BUSY_SECONDS = 0.5  # between the tasks that show the scheduler that a fit goes on
MAX_ATTEMPTS = 4  # at one step, so that rows which kill every worker do not do so for ever


class WorkerUnavailableError(Exception):
    """A task cannot run, because its worker has gone or stays paused."""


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


def _workers(client: Any) -> dict[str, dict[str, Any]]:
    """What the scheduler knows of each worker. By default, newer versions list only five."""
    takes_count = "n_workers" in inspect.signature(client.scheduler_info).parameters
    options = {"n_workers": -1} if takes_count else {}
    return client.sync(client.scheduler.identity, **options)["workers"]


def running_workers(client: Any) -> dict[str, int]:
    """The number of threads of each worker that takes tasks. If there is none, waits for one.

    A worker takes no tasks while it is paused, as it is when its memory is nearly full.
    """
    deadline = time.monotonic() + NO_WORKER_SECONDS
    while True:
        workers = _workers(client)
        running = [address for address, facts in workers.items() if facts["status"] == "running"]
        if running:
            return {address: workers[address]["nthreads"] for address in running}
        if time.monotonic() > deadline:
            cause = "only paused workers, which are short of memory," if workers else "no workers"
            raise DataLostError(f"The cluster has had {cause} for {NO_WORKER_SECONDS:g} s.")
        time.sleep(POLL_SECONDS)


def wait_for(
    client: Any,
    futures: Sequence[Any],
    waited_on: Callable[[], set[str]],
    pause_seconds: float,
) -> None:
    """Waits for the futures, unless a worker that is `waited_on` goes or stays paused so long."""
    paused_since: dict[str, float] = {}
    while not _wait_briefly(futures):
        now = time.monotonic()
        not_running = waited_on() - running_workers(client).keys()
        if not_running and not_running - _workers(client).keys():  # Some worker has gone.
            raise WorkerUnavailableError
        paused_since = {worker: paused_since.get(worker, now) for worker in not_running}
        if now - min(paused_since.values(), default=now) > pause_seconds:
            raise WorkerUnavailableError


def allowed_pause(attempt: int) -> float:
    """The seconds that a worker may stay paused. They grow, since each new attempt loses work."""
    return PAUSE_SECONDS * 4**attempt


def _wait_briefly(futures: Sequence[Any]) -> bool:
    """Whether all have finished. `distributed.wait` would use the default client, not theirs."""
    while waiting := [future for future in futures if future.status != "finished"]:
        for future in waiting:
            if future.status in ("error", "cancelled"):
                future.result()
        try:
            for future in waiting:
                if not future.done():
                    future.exception(POLL_SECONDS)
        except TimeoutError:
            return False
    return True


@contextmanager
def computed(client: Any, graph: dict[Any, Any], keys: list[Any]) -> Iterator[list[Any]]:
    """The finished futures of those keys. Their results leave the workers with the block."""
    futures: dict[Any, Any] = {}
    try:
        _compute(client, graph, keys, futures)
        yield [futures[key] for key in keys]
    except (CancelledError, distributed.KilledWorker) as error:
        raise DataLostError(f"Dask cannot compute some partitions: {error}") from error
    finally:
        # They are released now, since a traceback may hold on to them for long.
        for future in futures.values():
            future.release()


def _compute(client: Any, graph: dict[Any, Any], keys: list[Any], futures: dict[Any, Any]) -> None:
    """Fills `futures`.

    Dask does not move a task away from a worker that pauses before it has started it. So what is
    unfinished is then cancelled and sent again, and goes to the other workers.
    """

    def holding_tasks() -> set[str]:
        by_worker = client.processing().items()
        return {worker for worker, tasks in by_worker if any(key in graph for key in tasks)}

    for attempt in range(MAX_ATTEMPTS):
        futures.update(zip(keys, client.get(graph, keys, sync=False), strict=True))
        try:
            return wait_for(client, list(futures.values()), holding_tasks, allowed_pause(attempt))
        except WorkerUnavailableError:
            keys = [key for key, future in futures.items() if future.status != "finished"]
            client.cancel([futures.pop(key) for key in keys])
    raise DataLostError(
        "Some partitions cannot be computed, because their tasks wait on a worker that has paused. "
        "It may be short of memory."
    )


def gathered(client: Any, graph: dict[Any, Any], tasks: Sequence[Any]) -> list[Any]:
    """The results of tasks that depend on the graph. They come to the driver, so must be small."""
    name = new_name("look")
    keyed = {(name, index): task for index, task in enumerate(tasks)}
    with computed(client, graph | keyed, list(keyed)) as futures:
        return client.gather(futures)


@contextmanager
def kept_busy(client: Any) -> Iterator[None]:
    """Keeps a scheduler that has an idle timeout from closing.

    It counts only tasks as work, and boosting runs none. So a thread sends it empty ones.
    """
    has_ended = threading.Event()

    def send_empty_tasks() -> None:
        while not has_ended.wait(BUSY_SECONDS) and client.status == "running":
            client.submit(int, key=new_name("busy")).release()

    thread = threading.Thread(target=send_empty_tasks, daemon=True)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
