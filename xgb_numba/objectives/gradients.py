"""Each loss's gradient g and hessian h with respect to the margin, before sample weights.

A formula takes a row's margin and label, the loss's parameter for this output (a level, a power
or a slope) and the round's scale, which a few losses derive from the residuals.
"""

import math
from collections.abc import Callable

from xgb_numba.jit.buffers import Floats
from xgb_numba.jit.decorators import inline, reordering_sums, task
from xgb_numba.jit.intrinsics import bits_of, select, shift_right
from xgb_numba.jit.maths import MANTISSA_BITS, exp, log
from xgb_numba.jit.structs import Const, Struct
from xgb_numba.objectives.links import EPS

BLOCK_ROWS = 2048  # fixed, so that float sums do not depend on the number of threads
TOTALS = 8  # a cache line of sums for each block, in the order of `tree.sums.Totals`


class Derivatives(Struct):
    margins: Floats  # (outputs, rows)
    labels: Floats  # (outputs, rows), or one row for all outputs
    weights: Floats
    gradients: Floats
    hessians: Floats
    parameters: Floats  # (outputs,)
    scales: Floats
    totals: Floats  # (blocks, outputs, TOTALS)
    n_rows: int
    has_weights: Const[bool]
    has_hessians: Const[bool]


@inline
def squared(margin: float, label: float, _: float, scale: float) -> tuple[float, float]:
    return margin - label, 1.0


@inline
def _shifted(margin: float, label: float) -> float:
    """margin + 1, kept away from the pole that one overshooting leaf could reach."""
    return max(margin + 1, 0.1 * min(label + 1, 1.0))


@inline
def _log_curvature(margin: float, label: float) -> float:
    """Squared-log's gradient over the residual. The true hessian can be negative."""
    shifted = _shifted(margin, label)
    ratio = (label + 1) / shifted
    return select(abs(ratio - 1) > 1e-6, log(ratio) / (ratio - 1), 1.0) / (shifted * shifted)


@inline
def squared_log(margin: float, label: float, _: float, mean_h: float) -> tuple[float, float]:
    """A step is a weighted mean of residuals, so it cannot overshoot every label.

    Both are divided by the mean hessian, so that λ and min_child_weight keep their meaning.
    """
    hessian = _log_curvature(margin, label) / mean_h
    return (_shifted(margin, label) - (label + 1)) * hessian, hessian


@inline
def logistic(margin: float, label: float, _: float, scale: float) -> tuple[float, float]:
    p = 1 / (1 + exp(-margin))
    return p - label, max(p * (1 - p), 1e-16)


@inline
def pseudo_huber(margin: float, label: float, slope: float, scale: float) -> tuple[float, float]:
    """The true hessian vanishes far from the label, where Newton steps explode.

    This is the hessian for a slope as wide as the residuals, with a floor that bounds a step by
    twice their size, or by their size once most exceed the slope. Both are multiplied so that it
    stays near 1. Where all residuals are small beside the slope, nothing is changed.
    """
    residual, reach = margin - label, slope * slope + scale * scale
    gradient = residual * math.sqrt(reach / (slope * slope + residual * residual))
    nearness = reach / (reach + residual * residual)
    return gradient, math.sqrt(nearness) * max(nearness, 1 - 0.5 * slope * slope / reach)


@inline
def absolute(margin: float, label: float, _: float, scale: float) -> tuple[float, float]:
    residual = margin - label
    length = math.sqrt(scale * scale + residual * residual)
    curvature = select(length > 0, scale / length, 1.0)
    return residual * curvature, curvature


@inline
def quantile(margin: float, label: float, level: float, scale: float) -> tuple[float, float]:
    x = select(scale > 0, (margin - label) / (0.04 * scale), 0.0)
    tanh = 1 - 2 / (exp(2 * x) + 1)
    slope = select(abs(x) > 1e-4, tanh / x, 1.0)
    return scale * (tanh + 1 - 2 * level) / 2, 12.5 * max(slope, 3e-4)


@inline
def expectile(margin: float, label: float, level: float, scale: float) -> tuple[float, float]:
    share = select(margin >= label, 1 - level, level)
    return share * (margin - label), share


@inline
def poisson(margin: float, label: float, inflation: float, scale: float) -> tuple[float, float]:
    """`inflation` is exp(max_delta_step), by which XGBoost damps the steps."""
    p = exp(margin)
    return p - label, p * inflation


@inline
def gamma(margin: float, label: float, _: float, scale: float) -> tuple[float, float]:
    ratio = label * exp(-margin)
    return 1 - ratio, ratio


@inline
def tweedie(margin: float, label: float, power: float, scale: float) -> tuple[float, float]:
    rising, falling = exp((2 - power) * margin), label * exp((1 - power) * margin)
    return rising - falling, (2 - power) * rising + (power - 1) * falling


# A scale is a mean of terms. Those take the place of the gradients, whose totals then give it.


@inline
def root_residual(margin: float, label: float, _: float, scale: float) -> tuple[float, float]:
    return math.sqrt(abs(margin - label)), 1.0


@inline
def log_curvature(margin: float, label: float, _: float, scale: float) -> tuple[float, float]:
    return _log_curvature(margin, label), 1.0


@inline
def _block(job: Derivatives, values: Floats, output: int, block: int) -> Floats:
    row = output * job.n_rows if len(values) > job.n_rows else 0
    return values[row + block * BLOCK_ROWS : row + min((block + 1) * BLOCK_ROWS, job.n_rows)]


@inline
def _totals(job: Derivatives, output: int, block: int) -> Floats:
    return job.totals[(block * len(job.scales) + output) * TOTALS :]


@reordering_sums
def _measure(job: Derivatives, output: int, block: int) -> None:
    gradients = _block(job, job.gradients, output, block)
    weights = _block(job, job.weights, 0, block)
    hessians = _block(job, job.hessians, output, block)
    gradient, hessian, squares, mass, exponents, nonzero = 0.0, 0.0, 0.0, 0.0, 0, 0
    for row in range(len(gradients)):
        weight = weights[row] if job.has_weights else 1.0
        size = abs(gradients[row]) * weight
        gradient += size
        squares += size * abs(gradients[row])
        mass += weight
        hessian += abs(hessians[row]) * weight if job.has_hessians else weight
        exponents += shift_right(bits_of(size), MANTISSA_BITS)
        nonzero += size > 0
    totals = _totals(job, output, block)
    totals[0], totals[1], totals[2], totals[3] = gradient, hessian, squares, mass
    totals[4], totals[5] = exponents - 1023 * nonzero, nonzero


@task
def measure(job: Derivatives, block: int, thread: int) -> None:
    """The totals of gradients that are in place already."""
    for output in range(len(job.scales)):
        _measure(job, output, block)


def gradient_task(formula: Callable[..., tuple[float, float]]) -> task:
    def differentiate(job: Derivatives, block: int, thread: int) -> None:
        for output in range(len(job.scales)):
            margins = _block(job, job.margins, output, block)
            labels = _block(job, job.labels, output, block)
            gradients = _block(job, job.gradients, output, block)
            hessians = _block(job, job.hessians, output, block)
            parameter, scale = job.parameters[output], job.scales[output]
            for row in range(len(margins)):
                gradients[row], hessian = formula(margins[row], labels[row], parameter, scale)
                if job.has_hessians:
                    hessians[row] = hessian
            _measure(job, output, block)

    differentiate.__qualname__ = f"differentiate_{formula.__name__}"  # names its machine code
    return task(differentiate)


@task
def differentiate_expectiles(job: Derivatives, block: int, thread: int) -> None:
    """Output j > 0 is a softplus step up from the one before, so it moves all later ones too."""
    labels, n_outputs = _block(job, job.labels, 0, block), len(job.scales)
    for output in range(n_outputs):  # `gradients` holds the predictions for now
        margins = _block(job, job.margins, output, block)
        here = _block(job, job.gradients, output, block)
        below = _block(job, job.gradients, max(output - 1, 0), block)
        for row in range(len(labels)):
            step = EPS + max(margins[row], 0.0) + log(1 + exp(-abs(margins[row])))
            here[row] = below[row] + step if output > 0 else margins[row]
    for output in range(n_outputs - 1, -1, -1):  # then the sums over this output and later ones
        g, h = _block(job, job.gradients, output, block), _block(job, job.hessians, output, block)
        later, level = min(output + 1, n_outputs - 1), job.parameters[output]
        g_later = _block(job, job.gradients, later, block)
        h_later = _block(job, job.hessians, later, block)
        for row in range(len(labels)):
            own_g, own_h = expectile(g[row], labels[row], level, 0.0)
            g[row] = own_g + (g_later[row] if later > output else 0.0)
            h[row] = own_h + (h_later[row] if later > output else 0.0)
    for output in range(n_outputs):  # and last the chain rule
        g, h = _block(job, job.gradients, output, block), _block(job, job.hessians, output, block)
        margins = _block(job, job.margins, output, block)
        for row in range(len(labels) if output > 0 else 0):
            slope = 1 / (1 + exp(-margins[row]))
            g[row], h[row] = g[row] * slope, h[row] * slope * slope
        _measure(job, output, block)
