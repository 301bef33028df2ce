"""What the threads of a fit share: its time limit, its progress bar, and whether it has failed."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from typing import Any, Self

from xgb_numba.training.progress import DELAY_SECONDS, is_watched

# A trial or a final fit gets this many rounds even past the time limit, so that it is of some use.
LEAST_ROUNDS = 20


class Clock:
    def __init__(self, time_limit: float | None, shows_progress: bool) -> None:
        self._start, self._time_limit = time.monotonic(), time_limit or math.inf
        self._stage_end = math.inf
        self.has_cut_short = False  # whether the time limit has changed the model
        self._has_failed = False
        self._bar: Any = None
        if shows_progress and is_watched():
            from tqdm import tqdm

            self._bar = tqdm(
                desc="Fitting", unit="step", leave=False, delay=DELAY_SECONDS, miniters=0
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def start_stage(self, title: str, n_steps: int, share: float) -> None:
        """The stage should end when that share of the time limit has passed."""
        self._stage_end = self._start + share * self._time_limit
        if self._bar is not None:
            self._bar.set_description(title, refresh=False)
            self._bar.total = self._bar.n + n_steps

    def end_of_turn(self, n_turns: int) -> float:
        """When the first of these turns must end, if they share what is left of the stage."""
        now = time.monotonic()
        return now + (self._stage_end - now) / n_turns

    def must_stop(self, end: float) -> bool:
        """Ask only while there is work left, since a yes is recorded."""
        is_over = time.monotonic() >= end
        if is_over:
            self.has_cut_short = True
        return is_over

    def note_step(self) -> None:
        if self._bar is not None:
            self._bar.update()

    def note_round(self, member: str, number: int) -> None:
        if self._has_failed:
            raise CancelledError
        if self._bar is not None:
            self._bar.set_postfix_str(f"{member}, round {number}", refresh=False)
            self._bar.update(0)

    def side_by_side[T](self, tasks: Sequence[Callable[[], T]], n_threads: int) -> list[T]:
        """Starts the tasks in order. If one fails, or at Ctrl-C, the others end within a round."""
        if n_threads == 1:
            return [task() for task in tasks]
        with ThreadPoolExecutor(n_threads) as executor:
            try:
                futures = [executor.submit(task) for task in tasks]
                finished, _ = wait(futures, return_when=FIRST_EXCEPTION)
                for future in finished:
                    future.result()
            except BaseException:
                self._has_failed = True
                executor.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]
