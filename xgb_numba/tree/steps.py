"""Runs the steps of growth one after another, without returning to Python between them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.jit.buffers import Ints, Records
from xgb_numba.jit.decorators import helper, kernel, task
from xgb_numba.jit.structs import Struct
from xgb_numba.jit.threads import ThreadPool, run_tasks
from xgb_numba.tree.messages import Messages

# What a step's number of tasks is multiplied by.
ONCE, PER_BUILD, PER_PAIR = range(3)

_STEP = np.dtype([(name, np.int64) for name in ("function", "state", "n_tasks", "per")])


class Step(NamedTuple):
    """Calls `function(state, index, thread)` for each of its tasks, which threads share out."""

    function: task
    state: Struct
    n_tasks: int = 1
    per: int = ONCE


class Steps:
    """Steps in the form that compiled code can run. Those with no tasks are never compiled."""

    def __init__(self, steps: list[Step]) -> None:
        self.steps = [step for step in steps if step.n_tasks]
        addresses = [
            (step.function.address(step.state), step.state.address, step.n_tasks, step.per)
            for step in self.steps
        ]
        self.table = np.array(addresses, _STEP)


@helper
def run_each(board: Ints, steps: Records, messages: Messages) -> None:
    """Runs each step to its end before the next."""
    for position in range(len(steps)):
        step = steps[position]
        n_tasks = step.n_tasks
        if step.per == PER_BUILD:
            n_tasks *= messages.n_builds
        elif step.per == PER_PAIR:
            n_tasks *= messages.n_pairs
        run_tasks(board, step.function, step.state, n_tasks)


@helper
def run_steps(
    board: Ints, messages: Messages, before: Records, loop: Records, after: Records
) -> None:
    """Runs `before`, then `loop` for as long as there are nodes to search, then `after`."""
    run_each(board, before, messages)
    while len(loop) > 0 and messages.n_pairs > 0:
        run_each(board, loop, messages)
    run_each(board, after, messages)


_run_steps = kernel(run_steps)


def step_runner(
    pool: ThreadPool,
    messages: Messages,
    before: Steps,
    loop: Steps | None = None,
    after: Steps | None = None,
) -> Callable[[], None]:
    """A function that runs the steps in one compiled call, each time that it is called."""
    all_steps = before, loop or Steps([]), after or Steps([])
    arguments: tuple[Any, ...] = pool.board, messages, *(steps.table for steps in all_steps)
    runner = functools.partial(_run_steps.specialised(*arguments), *arguments)
    vars(runner)["steps"] = all_steps  # The tables hold only addresses, so this keeps the states.
    return runner
