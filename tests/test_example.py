"""The worked example, and compiling ahead of time."""

import re

import numpy as np
import pytest

import xgb_numba
from tests.generated import regression
from xgb_numba.__main__ import main
from xgb_numba.jit import decorators


def test_the_example(capsys):
    main()
    printed = capsys.readouterr().out
    assert re.search(r"Trees: +50\n", printed)
    assert len(re.findall(r"^ +[\d.]+ +[\d.]+$", printed, re.MULTILINE)) == 10
    assert 10 < float(re.search(r"RMSE: +([\d.]+)", printed)[1]) < 22
    assert int(re.search(r"cuts it by (\d+)%", printed)[1]) > 60


def test_nothing_is_compiled_after_precompile(monkeypatch):
    xgb_numba.precompile()
    monkeypatch.setattr(decorators, "address_of_code", lambda *found: pytest.fail(str(found)))
    X, y = regression(30_000, 7, missing=0.1)
    for table in (X, X.astype(np.float32)):
        model = xgb_numba.XGBRegressor(n_estimators=9).fit(table, y)
        assert model.predict(table[:1]) == model.predict(table[:50])[0] == model.predict(table)[0]
