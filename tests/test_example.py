"""The worked example, compiling ahead of time, and a CPU with no vector extensions."""

import os
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest

import xgb_numba
from tests.generated import regression
from tests.io.test_model_files_of_xgboost import stored
from xgb_numba.__main__ import main
from xgb_numba.jit import decorators as compiling


def test_the_example(capsys):
    main()
    printed = capsys.readouterr().out
    assert re.search(r"Trees: +50\n", printed)
    assert len(re.findall(r"^ +[\d.]+ +[\d.]+$", printed, re.MULTILINE)) == 10
    assert 10 < float(re.search(r"RMSE: +([\d.]+)", printed)[1]) < 22
    assert int(re.search(r"cuts it by (\d+)%", printed)[1]) > 60


def test_nothing_is_compiled_after_precompile(monkeypatch):
    xgb_numba.precompile()
    monkeypatch.setattr(
        compiling, "_compile", lambda function, *_, **__: pytest.fail(str(function))
    )
    X, y = regression(30_000, 7, missing=0.1)
    for table in (X, X.astype(np.float32)):
        model = xgb_numba.XGBRegressor(n_estimators=9).fit(table, y)
        assert model.predict(table[:1]) == model.predict(table[:50])[0] == model.predict(table)[0]
    for encoding in ("json", "ubj"):
        booster = xgb_numba.Booster(model_file=stored("3.4.1", f"labels.{encoding}"))
        pickle.loads(pickle.dumps(booster)).load_model(booster.save_raw(encoding))
        booster.get_dump(with_stats=True, dump_format="dot")


def test_a_generic_cpu_with_bounds_checks_gives_the_same_bits():
    program = (
        "from tests.generated import regression; from xgb_numba import XGBRegressor;"
        "X, y = regression(5000, 20, missing=0.1);"
        "result = XGBRegressor(n_estimators=9, max_depth=8).fit(X, y).predict(X).tobytes().hex()"
    )
    exec(program, here := {})
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1"}
    command = [sys.executable, "-c", program + "; print(result)"]
    there = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert (there.stdout.strip(), there.stderr) == (here["result"], "")
