"""The search of numeric features by their histograms.

Neighbouring sparse features with few bins and no missing values, such as one-hot columns, form a
band. Their cells are subtracted and screened as one run, since each alone would be all overhead.
"""

from typing import Any

from xgb_numba.binning.layout import EXTRA_CELLS, SPARSE
from xgb_numba.jit.buffers import Ints
from xgb_numba.jit.decorators import helper, inline, task
from xgb_numba.tree.histograms import add_to
from xgb_numba.tree.search import (
    Search,
    candidate_of,
    gain_ceiling,
    highest,
    offer_prefixes,
    open_block,
    screen_of,
)
from xgb_numba.tree.state import NONE, may_use


@inline
def cells_of(search: Search, slot: int, first: int, last: int) -> Ints:
    """A histogram's words for these features, and any between them in a band."""
    growth = search.growth
    stop = growth.arrangement.cells[last] + growth.features[last].n_bins + EXTRA_CELLS
    words = growth.messages.histograms[slot * growth.messages.slot_words :]
    return words[growth.arrangement.cells[first] * search.lanes : stop * search.lanes]


@inline
def _accumulate(cells: Ints, column: Any, node: Any, lanes: int) -> None:
    count, first, second = column.n_bins + EXTRA_CELLS, 0, 0
    if column.storage == SPARSE:  # whose common bin holds what the others do not
        for cell in range(count):
            first, second = first + cells[cell * lanes], second + cells[cell * lanes + lanes - 1]
        add_to(cells, column.common_bin + 1, node.first - first, node.second - second, lanes)
    first, second = 0, 0
    for cell in range(count):
        first, second = first + cells[cell * lanes], second + cells[cell * lanes + lanes - 1]
        cells[cell * lanes], cells[cell * lanes + lanes - 1] = first, second


@helper
def prefix_sums(search: Search, seat: int, band: Ints) -> Ints:
    """Finishes a node's histograms of a band, and turns each into running sums in place.

    Returns them up to the last bin. The second of a pair must come after the first.
    """
    growth, lanes, first, last = search.growth, search.lanes, band[0], band[len(band) - 1]
    node = growth.nodes[growth.pairs[seat]]
    cells = cells_of(search, node.slot, first, last)
    if node.build == NONE:
        # The slot holds the parent's running sums, and a difference of those is one too.
        sibling = cells_of(search, growth.nodes[growth.pairs[seat - 1]].slot, first, last)
        for word in range(len(cells)):
            cells[word] -= sibling[word]
    else:
        build = growth.messages.builds[node.build]
        for slot in range(build.spare, build.spare + build.n_parts - 1):
            part = cells_of(search, slot, first, last)
            for word in range(len(cells)):
                cells[word] += part[word]
        rest = cells
        for member in range(len(band)):
            column = growth.features[band[member]]
            _accumulate(rest, column, node, lanes)
            rest = rest[(column.n_bins + EXTRA_CELLS) * lanes :]
    return cells[: len(cells) - lanes]


@inline
def band_of(search: Search, band: int) -> Ints:
    return search.members[search.band_starts[band] : search.band_starts[band + 1]]


@helper
def _offer_band(search: Search, seat: int, band: Ints, best: Any) -> None:
    growth, lanes = search.growth, search.lanes
    for member in range(len(band)):
        feature = band[member]
        if not (growth.arrangement.used[feature] and may_use(growth, seat, feature)):
            continue
        cells = cells_of(search, growth.nodes[growth.pairs[seat]].slot, feature, feature)
        last = len(cells) - 2 * lanes
        won = offer_prefixes(search, seat, feature, cells[: last + lanes], cells[last:], 0.0, best)
        if won and growth.is_exact:
            # `exact` cuts midway to the next value that this node holds.
            word = best.n_left * lanes + lanes - 1
            while word < last and cells[word + lanes] == cells[word]:
                word += lanes
            best.next_bin = word // lanes


@task
def search_numeric(search: Search, index: int, thread: int) -> None:
    """Screens every band, then searches the most promising and any that might yet beat it."""
    growth, lanes, n_blocks = search.growth, search.lanes, len(search.block_starts) - 1
    seats, bands = open_block(search, index // n_blocks, index % n_blocks)
    ceilings = search.ceilings[thread * search.most_bands :][: bands.stop - bands.start]
    for seat in seats:
        node, screen = growth.nodes[growth.pairs[seat]], screen_of(search, seat)
        for number in range(len(ceilings)):
            band, ceilings[number] = band_of(search, bands.start + number), -1.0
            if len(band) > 1 or growth.arrangement.used[band[0]]:
                sums = prefix_sums(search, seat, band)
                if may_use(growth, seat, band[0]) or (len(band) > 1 and node.can_split):
                    ceilings[number] = gain_ceiling(
                        search, node, screen, sums, sums[len(sums) - lanes :]
                    )
        best, number = candidate_of(search, seat, index % n_blocks), highest(ceilings)
        for following in range(len(ceilings) + 1):
            if ceilings[number] >= best.merit:
                _offer_band(search, seat, band_of(search, bands.start + number), best)
            ceilings[number], number = -1.0, following
