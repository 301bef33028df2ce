"""A partition's fingerprint changes with any of its values, but not with their order."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from xgb_numba.boosting.source import Part
from xgb_numba.dask.fingerprints import fingerprint
from xgb_numba.objectives.targets import Targets
from xgb_numba.tables.read import read_training

CONTAINERS = [np.asarray, np.asfortranarray, np.float32, pd.DataFrame, sparse.csr_array]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.sampled_from(CONTAINERS), st.integers(0, 999), st.integers(0, 19), st.integers(0, 4))
def test_only_the_same_rows_have_the_same_fingerprint(container, seed, row, column):
    def of(cells):
        targets = Targets(cells[:, 3:4].copy(), cells[:, 4].copy())
        return fingerprint(Part(read_training(container(cells[:, :3])), targets))

    rng = np.random.default_rng(seed)
    cells = rng.integers(3, size=(20, 5)).astype(float)
    cells[:, 0], cells[:, 3] = np.arange(20), np.arange(20)
    changed, misaligned, shuffled = cells.copy(), cells.copy(), np.roll(cells, 1, axis=0)
    changed[row, column] += 1
    misaligned[:, 3] = shuffled[:, 3]
    assert of(cells) == of(shuffled)
    assert of(cells) not in (of(changed), of(misaligned), of(cells[:, [1, 0, 2, 3, 4]]))
