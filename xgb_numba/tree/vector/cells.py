"""The sums of some rows for all outputs, side by side in one *cell* of whole numbers.

With five outputs, a cell is these words:

    | pooled | G0 | G1 | G2 | G3 | G4 | 0 | 0 | 0 | H0 | H1 | H2 | H3 | H4 | 0 | 0 |
    '------------------ gradients -------------'------------- hessians -------------'

The first is the `h_word` of the pooled output: its hessian and the count. Where the outputs share
their hessians, as under squared error, that word serves them all and there is no second half.
Each half is padded to whole quads, so one compiled loop suits any number of outputs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xgb_numba.jit.buffers import Floats, Ints
from xgb_numba.jit.decorators import inline
from xgb_numba.jit.lanes import store
from xgb_numba.jit.maths import ceil_div, unit_for
from xgb_numba.jit.quads import QUAD, load_quad
from xgb_numba.jit.structs import Struct
from xgb_numba.tree.fixed_point import Encoding, Sums, Totals, count_of, decode

POOLED = 0
FIRST_OUTPUT = 1
POOLED_WORDS = 2  # in the `Sums` of the pooled output


class CellShape(NamedTuple):
    n_outputs: int
    has_hessians: bool  # whether each output has its own

    @property
    def gradient_words(self) -> int:
        return ceil_div(FIRST_OUTPUT + self.n_outputs, QUAD) * QUAD

    @property
    def n_words(self) -> int:
        return self.gradient_words * (2 if self.has_hessians else 1)

    def choose_units(self, totals: Sequence[Totals]) -> np.ndarray:
        """The finest in which no sum can overflow. Each output has its own, to suit its scale."""
        halves = np.zeros((2, self.gradient_words))
        for word, own in enumerate(totals, FIRST_OUTPUT):
            halves[:, word] = unit_for(own.gradient), unit_for(own.hessian)
        return halves.ravel()[: self.n_words]


class CellFormat(Struct):
    """A `CellShape` with one tree's units, as kernels see it."""

    n_outputs: int
    has_hessians: bool
    gradient_words: int
    n_words: int
    units: Floats  # what 1 stands for in each word; 0 for the pooled word and the padding
    encoding: Encoding  # of the pooled word

    @classmethod
    def of(cls, shape: CellShape, encoding: Encoding) -> CellFormat:
        return cls(
            **shape._asdict(),
            gradient_words=shape.gradient_words,
            n_words=shape.n_words,
            units=np.zeros(shape.n_words),
            encoding=encoding,
        )


def pooled_totals(totals: Sequence[Totals]) -> Totals:
    """Bounds on the sums of the pooled output. A root mean square is at most the sum."""
    means = Totals._make(sum(column) / len(totals) for column in zip(*totals, strict=True))
    return means._replace(gradient=sum(own.gradient for own in totals))


@inline
def cell_at(cells: Ints, index: int, n_words: int) -> Ints:
    """One element of an array of cells."""
    return cells[index * n_words : (index + 1) * n_words]


@inline
def has_rows(cell: Ints) -> bool:
    """Whether a cell holds any rows. They are always counted."""
    return cell[POOLED] != 0


@inline
def clear_cells(cells: Ints) -> None:
    """Sets whole cells to zero."""
    for word in range(len(cells)):
        cells[word] = 0


@inline
def add_cells(target: Ints, source: Ints) -> None:
    """Adds the start of `source` to the whole cells of `target`."""
    for word in range(0, len(target), QUAD):
        store(target, word, load_quad(target, word) + load_quad(source, word))


@inline
def subtract_cells(target: Ints, source: Ints) -> None:
    """Takes the start of `source` from the whole cells of `target`."""
    for word in range(0, len(target), QUAD):
        store(target, word, load_quad(target, word) - load_quad(source, word))


@inline
def pooled_hessian(form: CellFormat, pooled_word: int) -> float:
    """The mean of the outputs' hessians."""
    _, H = decode(Sums(0, pooled_word), POOLED_WORDS, form.encoding)
    return H


@inline
def row_count(form: CellFormat, pooled_word: int) -> int:
    """The number of rows."""
    return count_of(Sums(0, pooled_word), form.encoding)


@inline
def gradient_of(form: CellFormat, cell: Ints, output: int) -> float:
    """G of one output."""
    return cell[FIRST_OUTPUT + output] * form.units[FIRST_OUTPUT + output]


@inline
def hessian_of(form: CellFormat, cell: Ints, output: int) -> float:
    """H of one output."""
    if not form.has_hessians:
        return pooled_hessian(form, cell[POOLED])
    word = form.gradient_words + FIRST_OUTPUT + output
    return cell[word] * form.units[word]
