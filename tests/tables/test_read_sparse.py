import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from xgb_numba.tables.read import read_like, read_training

nan = np.nan
ENTRIES = st.lists(
    st.tuples(st.integers(0, 4), st.integers(0, 3), st.sampled_from([0, 1, -1, 2.5, nan, np.inf]))
)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@settings(derandomize=True, deadline=None, max_examples=20)
@given(
    entries=ENTRIES,
    container=st.sampled_from([sparse.coo_array, sparse.coo_matrix]),
    missing=st.sampled_from([nan, 0, 2.5]),
)
def test_every_format_reads_as_its_dense_form(layout, entries, container, missing):
    rows, columns, values = np.array(entries).reshape(-1, 3).T
    X = container((values, (rows.astype(int), columns.astype(int))), (5, 4)).asformat(layout)
    dense = np.where(X.toarray() == missing, nan, X.toarray())
    features = np.array([3, 0, 3])
    table = read_training(X, missing=missing)
    assert table.is_sparse
    assert_array_equal(table.fill, nan if missing == 0 else 0)
    assert_array_equal(table.block(0, 99), dense)
    assert_array_equal(table.block(1, 3, features), dense[1:3, features])
    assert_array_equal(table.columns(features), dense.T[features])
    assert_array_equal(table.take(features).block(0, 3), dense[features])
    assert isinstance(table.entries(), sparse.csc_array)
    assert isinstance(table.sparse_rows(), sparse.csr_array)
    for stored in (table.entries().tocoo(), table.sparse_rows().tocoo()):
        assert_array_equal(stored.data, dense[stored.coords])


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("indices", [[1, 0, 1], [0, 1, 0]])
def test_the_users_matrix_is_left_alone(container, indices):
    X = container(([1.0, 2.0, 3.0], indices, [0, 3 if indices[0] else 2, 3]), (2, 2))
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    dense, before = X.toarray(), pickle.dumps(X)
    table = read_training(X, missing=2)
    assert_array_equal(table.block(0, 2), np.where(dense == 2, nan, dense))
    assert table.entries().has_canonical_format
    assert pickle.dumps(X) == before


def test_absent_is_missing_keeps_stored_zeros():
    X = sparse.csr_array(([0, 5], [0, 2], [0, 2]), (1, 3))
    table = read_training(X)
    for source in (X, table):
        new = read_like(source, table.schema, absent_is_missing=True)
        assert_array_equal(new.block(0, 1), [[0, nan, 5]])
    assert_array_equal(table.block(0, 1), [[0, 0, 5]])


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_array])
def test_codes(container):
    schema = read_training(container([[7, 0], [0, 2]]), feature_types=["q", "c"]).schema
    assert schema.n_categories == {1: 3}
    new = read_like(container([[9, 3], [-1, 2], [0, 0]]), schema)
    assert_array_equal(new.block(0, 3), [[9, nan], [-1, 2], [0, 0]])


def test_a_huge_matrix_stays_sparse():
    X = sparse.eye_array(300_000, format="csr", dtype=np.float32)
    table = read_training(X)
    assert np.shares_memory(table.sparse_rows().data, X.data)
    assert table.columns(np.array([7])).nonzero() == ([0], [7])


def test_an_index_out_of_range_is_refused():
    with pytest.raises(ValueError, match="must be < 2"):
        read_training(sparse.csr_array(([1.0], [5], [0, 1]), (1, 2)))


def test_unaligned_buffers_are_copied():
    X = sparse.csr_array(np.eye(3))
    X.indices = np.frombuffer(b"x" + X.indices.tobytes(), X.indices.dtype, offset=1)
    rows = read_training(X).sparse_rows()
    assert rows.indices.flags.aligned
    assert rows.toarray().tolist() == np.eye(3).tolist()
