"""All that passes between the grower, which knows the tree, and a shard, which knows its rows.

The grower writes routes and builds. Each shard sends its rows down the routes and adds its
histograms for the builds. After the last routes, it adds each leaf's value to its rows' margins.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xgb_numba.jit.buffers import Floats, Ints, Records
from xgb_numba.jit.decorators import helper, kernel, task
from xgb_numba.jit.structs import Struct
from xgb_numba.jit.threads import ThreadPool, run_tasks

ROUTE = np.dtype(
    [
        ("node", np.int64),
        ("left", np.int64),  # the left child; the right one is the next node
        ("feature", np.int64),
        ("first_right", np.int64),  # the lowest bin that goes right
        ("default_left", np.int64),
        ("set_words", np.int64),
        ("set_start", np.int64),
    ],
    align=True,
)

BUILD = np.dtype(
    [
        ("node", np.int64),
        ("slot", np.int64),  # the histogram to fill
        # A large node's rows are shared among threads. Part p > 0 fills slot spare + p - 1.
        ("n_parts", np.int64),
        ("spare", np.int64),
    ],
    align=True,
)

# The words of `Messages.tallies` for each build. The root's sums are known from nowhere else.
FIRST, SECOND, SQUARES, WEIGHT, TALLY_WORDS = range(5)


class Messages(Struct):
    routes: Records
    builds: Records
    sets: Ints  # the bits of the routes' categories
    histograms: Ints  # slots of `slot_words` each
    tallies: Ints
    leaf_nodes: Ints  # the nodes that are leaves of the finished tree
    leaf_values: Floats
    slot_words: int
    max_parts: int
    n_routes: int = 0
    n_builds: int = 0
    n_pairs: int = 0  # of sibling nodes to search
    n_leaves: int = 0


# What a step's number of tasks is multiplied by.
ONCE, PER_BUILD, PER_PAIR = range(3)

STEP = np.dtype([(name, np.int64) for name in ("function", "state", "n_tasks", "per")])


class Step(NamedTuple):
    function: task
    state: Struct
    n_tasks: int = 1
    per: int = ONCE


class Steps:
    """Steps in the form that compiled code can run."""

    def __init__(self, steps: list[Step]) -> None:
        self.steps = [step for step in steps if step.n_tasks]  # which also keeps the states alive
        self.table = np.array(
            [(s.function.address(s.state), s.state.address, s.n_tasks, s.per) for s in self.steps],
            STEP,
        )


@helper
def _run_each(board: Ints, steps: Records, messages: Messages) -> None:
    for position in range(len(steps)):
        step = steps[position]
        count = step.n_tasks
        if step.per != ONCE:
            count *= messages.n_builds if step.per == PER_BUILD else messages.n_pairs
        run_tasks(board, step.function, step.state, count)


@kernel
def _run_steps(
    board: Ints, messages: Messages, before: Records, loop: Records, after: Records
) -> None:
    """Runs `before`, then `loop` for as long as there are nodes to search, then `after`."""
    _run_each(board, before, messages)
    while len(loop) > 0 and messages.n_pairs > 0:
        _run_each(board, loop, messages)
    _run_each(board, after, messages)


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
