"""Runs code in a new Python, since `accel` changes what `xgboost` means for a whole process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]


def python(*arguments, cwd):
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")]),
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "DO_NOT_TRACK": "true",
        "MPLBACKEND": "Agg",
    }
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def run_script(code, folder, accelerated=True):
    """Fails the test if the script fails, and returns what it printed."""
    (folder / "script.py").write_text(textwrap.dedent(code), encoding="utf-8")
    launcher = ["-m", "xgb_numba.accel"] if accelerated else []
    result = python(*launcher, "script.py", cwd=folder)
    assert result.returncode == 0, result.stderr
    return result.stdout
