"""A progress bar, for fits that keep a person waiting."""

import multiprocessing
import sys
import threading
import time
from collections.abc import Iterator

DELAY_SECONDS = 3.0


def is_watched() -> bool:
    """Whether this is the main thread of a terminal or a notebook, not a worker or a log."""
    if (
        multiprocessing.parent_process()
        or threading.current_thread() is not threading.main_thread()
    ):
        return False
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def rounds_with_progress(n_rounds: int) -> Iterator[int]:
    """The clock starts after the first round, which may include compiling."""
    shows_at = None
    for epoch in range(n_rounds):
        yield epoch
        if epoch == 0 and is_watched():
            shows_at = time.monotonic() + DELAY_SECONDS
        if shows_at is not None and time.monotonic() >= shows_at:
            from tqdm import tqdm

            rest = range(epoch + 1, n_rounds)
            yield from tqdm(
                rest, "Boosting", n_rounds, leave=False, initial=epoch + 1, unit="round"
            )
            return
