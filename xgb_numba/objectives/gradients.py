"""Runs an objective's formula over a shard's rows, and totals what it gives.

A formula is an `@inline` function `(margin, label, constant, scale) -> (gradient, hessian)`, for
one row and one output, before sample weights. `constant` is the objective's own for that output,
such as a level or a power. `scale` is 1 unless the objective asks for one.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

from xgb_numba.jit.buffers import Floats
from xgb_numba.jit.decorators import inline, reordering_sums, task
from xgb_numba.jit.intrinsics import bits_of, shift_right
from xgb_numba.jit.maths import MANTISSA_BITS
from xgb_numba.jit.structs import Const, Struct
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.objectives.targets import Targets

BLOCK_ROWS = 2048  # It is fixed, so that float sums do not depend on the number of threads.
TOTALS = 8  # Each block has a cache line of sums, in the order of the tree's `Totals`.

Formula = Callable[[float, float, float, float], tuple[float, float]]


class Derivatives(Struct):
    margins: Floats  # (outputs, rows)
    labels: Floats  # (outputs, rows), or one row for all outputs
    weights: Floats  # (rows,), if `has_weights`
    gradients: Floats  # (outputs, rows)
    hessians: Floats  # (outputs, rows), if `has_hessians`; otherwise all are 1
    constants: Floats  # (outputs,), like the next two
    scales: Floats
    offsets: Floats  # what is still to be added to the margins: 0 after the first round
    totals: Floats  # (blocks, outputs, TOTALS)
    n_rows: int
    has_weights: Const[bool]
    has_hessians: Const[bool]
    output: int = 0  # the one to compute, for an objective whose outputs take turns
    round: int = 0


# Called once for a shard, with the objective's parameters. It returns the function that fills the
# job's gradients, hessians and totals in each round.
Differentiator = Callable[[Derivatives, Targets, Mapping[str, Any], ThreadPool], Callable[[], None]]


@inline
def block_of(job: Derivatives, values: Floats, output: int, block: int) -> Floats:
    """One block of rows of one output. Values that have a single row serve every output."""
    row = output * job.n_rows if len(values) > job.n_rows else 0
    return values[row + block * BLOCK_ROWS : row + min((block + 1) * BLOCK_ROWS, job.n_rows)]


@reordering_sums
def total_block(job: Derivatives, output: int, block: int) -> None:
    """Sums the sizes of a block's gradients and hessians, from which a tree chooses its units."""
    gradients = block_of(job, job.gradients, output, block)
    weights = block_of(job, job.weights, 0, block)
    hessians = block_of(job, job.hessians, output, block)
    gradient, hessian, squares, total_weight, exponents, nonzero = 0.0, 0.0, 0.0, 0.0, 0, 0
    for row in range(len(gradients)):
        weight = weights[row] if job.has_weights else 1.0
        size = abs(gradients[row]) * weight
        gradient += size
        squares += size * abs(gradients[row])
        total_weight += weight
        hessian += abs(hessians[row]) * weight if job.has_hessians else weight
        exponents += shift_right(bits_of(size), MANTISSA_BITS)
        nonzero += size > 0
    totals = job.totals[(block * len(job.scales) + output) * TOTALS :]
    totals[0], totals[1], totals[2], totals[3] = gradient, hessian, squares, total_weight
    totals[4], totals[5] = exponents - 1023 * nonzero, nonzero


@task
def total_outputs(job: Derivatives, block: int, thread: int) -> None:
    """The totals of gradients that are in place already."""
    for output in range(len(job.scales)):
        total_block(job, output, block)


@dataclasses.dataclass(frozen=True)
class BlockByBlock:
    """A `Differentiator` whose task `function(job, block, thread)` fills and totals a block."""

    function: task

    def __call__(
        self, job: Derivatives, _: Targets, __: Any, pool: ThreadPool
    ) -> Callable[[], None]:
        return functools.partial(pool.run, self.function, job, len(job.totals))


@functools.cache
def row_by_row(formula: Formula) -> Differentiator:
    """For a loss in which each row and each output stands alone."""

    def differentiate(job: Derivatives, block: int, thread: int) -> None:
        for output in range(len(job.scales)):
            margins = block_of(job, job.margins, output, block)
            labels = block_of(job, job.labels, output, block)
            gradients = block_of(job, job.gradients, output, block)
            hessians = block_of(job, job.hessians, output, block)
            constant, scale, offset = job.constants[output], job.scales[output], job.offsets[output]
            for row in range(len(margins)):
                gradients[row], hessian = formula(
                    margins[row] + offset, labels[row], constant, scale
                )
                if job.has_hessians:
                    hessians[row] = hessian
            total_block(job, output, block)

    return BlockByBlock(task(differentiate))
