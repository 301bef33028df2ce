"""The leaf rule that corrects each Newton step by a formula of the objective's."""

import functools
from collections.abc import Callable

from xgb_numba.jit.decorators import task
from xgb_numba.jit.maths import clamp
from xgb_numba.jit.structs import Struct
from xgb_numba.tree.leaves.finished_tree import FinishedTree


class Correction(Struct):
    tree: FinishedTree
    constant: float = 0.0  # the objective's, for the tree's output
    round_rate: float = 0.0  # the learning rate of the round's parallel trees together


@functools.cache
def correction_task(formula: Callable[[float, float, float], float]) -> task:
    """The formula must never decrease as the step grows, so monotone constraints still hold."""

    def correct_weights(job: Correction, _: int, thread: int) -> None:
        limit = job.tree.weight_limit
        for position in range(job.tree.n_nodes):
            node = job.tree.nodes[position]
            node.weight = clamp(formula(node.weight, job.round_rate, job.constant), -limit, limit)

    return task(correct_weights)
