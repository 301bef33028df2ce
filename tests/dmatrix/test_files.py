import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_array_equal
from scipy import sparse

from xgb_numba import DMatrix, train

FRAME = pd.DataFrame(
    {
        "size": [0.1, 0, None],
        "city": ["Oslo", None, "São Paulo"],
        "grade": pd.Categorical([2, 1, 1], [2, 1], ordered=True),
        "day": pd.date_range("2024", periods=3, tz="Europe/Oslo"),
    }
)
FIELDS = {
    "label": [1, 2, 3],
    "weight": [1, 0.5, 2],
    "base_margin": [0, 1, 0],
    "qid": [9, 4, 9],
    "label_lower_bound": [1, 2, 3],
    "label_upper_bound": [1, np.inf, 4],
}


def whole(data):
    return data.table.block(0, data.num_row())


@pytest.mark.parametrize("X", [FRAME, np.eye(3, dtype="f4"), sparse.csc_array(np.eye(3))])
@pytest.mark.parametrize("missing", [None, 0])
def test_a_binary_file_keeps_everything(tmp_path, X, missing):
    saved = DMatrix(X, missing=missing, **FIELDS)
    saved.save_binary(tmp_path / "train.buffer")
    loaded = DMatrix(tmp_path / "train.buffer")
    assert loaded.table.schema.__getstate__() == saved.table.schema.__getstate__()
    assert_array_equal(loaded.missing, saved.missing)
    assert_array_equal(whole(loaded.slice([0, 1, 2])), whole(saved))
    for field, values in FIELDS.items():
        assert loaded.get_float_info(field).tolist() == values


def test_a_damaged_file_is_never_read_wrongly(tmp_path):
    path, saved = tmp_path / "train.buffer", DMatrix(FRAME, [1, 2, 3])
    saved.save_binary(path)
    good, n_refused = path.read_bytes(), 0
    for position in range(0, len(good), 3):
        path.write_bytes(good[:position] + bytes([good[position] ^ 1]) + good[position + 1 :])
        try:
            loaded = DMatrix(path)
        except ValueError:
            n_refused += 1
        else:
            assert_array_equal(whole(loaded), whole(saved))
            assert loaded.get_label().tolist() == [1, 2, 3]
    assert n_refused > len(good) / 6


def test_other_files_are_refused(tmp_path):
    xgboost.DMatrix(np.eye(2)).save_binary(path := tmp_path / "theirs.buffer")
    with pytest.raises(ValueError, match="XGBoost's binary files cannot be read"):
        DMatrix(path)
    with pytest.raises(ValueError, match="is not a LIBSVM file"):
        DMatrix(f"{path}?format=libsvm")
    with pytest.raises(ValueError, match="Load any other table first"):
        DMatrix(f"{path}?format=csv")
    with pytest.raises(FileNotFoundError):
        DMatrix(tmp_path / "absent")


@pytest.mark.filterwarnings("ignore:.*Text file input")
@pytest.mark.parametrize("options", ["", "&indexing_mode=1"])
def test_libsvm_is_read_as_xgboost_reads_it(tmp_path, options):
    (path := tmp_path / "rows.txt").write_text("1 qid:3 1:0.5 4:2\n0 qid:3 2:1\n2 qid:8 1:4\n")
    location = f"{path}?format=libsvm{options}"
    ours, theirs = DMatrix(location), xgboost.DMatrix(location)
    assert_array_equal(whole(ours), theirs.get_data().toarray())
    assert_array_equal(ours.get_label(), theirs.get_label())
    assert_array_equal(ours.get_group(), theirs.get_group())


def test_a_libsvm_file_may_lack_the_last_columns(tmp_path):
    booster = train({}, DMatrix(np.tile(np.eye(3), (5, 1)), [1, 2, 3] * 5), 3)
    (path := tmp_path / "rows.txt").write_text("1 0:1\n2 1:1\n")
    narrow = DMatrix(f"{path}?format=libsvm")
    assert_array_equal(booster.predict(narrow), booster.predict(np.eye(3)[:2]))


def test_categories_from_a_file_or_another_table_can_be_refused(tmp_path):
    saved = DMatrix(FRAME)
    saved.save_binary(tmp_path / "train.buffer")
    with pytest.raises(ValueError, match="'city' holds text"):
        DMatrix(tmp_path / "train.buffer", enable_categorical=False)
    with pytest.raises(ValueError, match="'city' holds text"):
        DMatrix(FRAME, feature_types=saved.get_categories(), enable_categorical=False)
