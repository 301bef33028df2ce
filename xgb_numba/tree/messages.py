"""All that passes between the grower, which knows the tree, and a shard, which knows its rows.

The grower writes *routes*, which are splits to apply, and *builds*, which are histograms to make.
Each shard sends its rows down the routes, and sums them into the histograms. After the last
routes, it adds each leaf's value to the margins of its rows.
"""

import numpy as np

from xgb_numba.jit.buffers import Floats, Ints, Records
from xgb_numba.jit.decorators import inline
from xgb_numba.jit.structs import Struct

ROUTE = np.dtype(
    [
        ("node", np.int64),
        ("left", np.int64),  # the left child; the right one is the next node
        ("feature", np.int64),
        ("first_right", np.int64),  # the lowest bin that goes right
        ("default_left", np.int64),
        # A categorical split has set_words > 0, and sends right the codes whose bits are set.
        ("set_words", np.int64),
        ("set_start", np.int64),
    ],
    align=True,
)

BUILD = np.dtype(
    [
        ("node", np.int64),
        ("slot", np.int64),  # the histogram to fill
        # Threads divide a large node's rows into shares. The first share goes into `slot`, and
        # the others into spare slots from this one on. The search adds them up.
        ("n_shares", np.int64),
        ("first_spare_slot", np.int64),
    ],
    align=True,
)

# The columns of `Messages.tallies`.
G_WORD = 0  # This and the next are tallied for the root alone. Splits tell the others' sums.
H_WORD = 1
SQUARED_GRADIENTS = 2  # Σ w g² and Σ w are tallied where categorical splits need them.
ROW_WEIGHTS = 3
N_TALLIES = 4


class Messages(Struct):
    # From the grower.
    routes: Records  # ROUTE
    builds: Records  # BUILD
    sets: Ints  # the bits of the routes' categories
    leaf_nodes: Ints  # the nodes that are leaves of the finished tree
    leaf_values: Floats
    n_routes: int = 0
    n_builds: int = 0
    n_leaves: int = 0
    n_pairs: int = 0  # of sibling nodes to search next; 0 once the tree has stopped growing

    # From the shards.
    histograms: Ints  # (slots, slot_words): a slot holds one node's histogram
    tallies: Ints  # (builds, N_TALLIES): sums over all of a node's rows

    slot_words: int
    max_shares: int


@inline
def histogram_in(messages: Messages, slot: int) -> Ints:
    """The words of the histogram in a slot, and all after them."""
    return messages.histograms[slot * messages.slot_words :]
