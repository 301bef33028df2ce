"""The first use in a new process: python -m benchmarks.startup [wheel or checkout ...]

Each step is timed with an empty compile cache, and then with the cache that this left. Several
versions take turns, and all run on the libraries of this environment, so a wheel's compiled code
counts only if it was built with the same Python and Numba. The default is this checkout.

"import" includes NumPy, SciPy, Numba, scikit-learn and pandas.
"""

import argparse
import compileall
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

PROGRAM = """
import json, time
times, last = {}, time.perf_counter()

def done(step):
    global last
    now = time.perf_counter()
    times[step], last = now - last, now

import numpy as np, pandas as pd
from xgb_numba import XGBRegressor
done("import")

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(20_000, 8))).add_prefix("x")
X["shop"] = pd.Categorical(rng.integers(30, size=len(X)))
X["kind"] = pd.Categorical(rng.choice(["a", "b", "c"], len(X)))
y = np.exp(X["x0"] * X["x1"] / 4) + X["shop"].cat.codes % 3
model = XGBRegressor(subsample=0.8, colsample_bytree=0.8, early_stopping_rounds=10)
model.fit(X[:16_000], y[:16_000], eval_set=[(X[16_000:], y[16_000:])], verbose=False)
done("first fit")

predictions = model.predict(X)
assert model.predict(X[:1])[0] == predictions[0] and np.corrcoef(predictions, y)[0, 1] > 0.9
done("prediction")

contributions = model.get_booster().predict(X[:500], pred_contribs=True)
assert contributions.shape == (500, 11)
done("SHAP")

model.save_model("model.json")
loaded = XGBRegressor()
loaded.load_model("model.json")
assert (loaded.predict(X) == predictions).all()
done("save and load")

XGBRegressor(objective="reg:gamma").fit(X, y)
done("gamma")

XGBRegressor().fit(X, y, sample_weight=rng.uniform(1, 2, len(X)))
done("weights")

times["all"] = sum(times.values())
print(json.dumps(times))
"""


def install(source: Path, folder: Path) -> Path:
    """Unpacks a wheel or copies a checkout, and writes its bytecode as pip would."""
    if source.is_dir():
        leave_out = shutil.ignore_patterns("__pycache__")
        shutil.copytree(source / "xgb_numba", folder / "xgb_numba", ignore=leave_out)
    else:
        with zipfile.ZipFile(source) as wheel:
            wheel.extractall(folder)
    compileall.compile_dir(folder, quiet=1)
    return folder


def first_use(installed: Path, cache: str) -> dict[str, float]:
    environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONPATH": str(installed)}
    command = [sys.executable, "-c", PROGRAM]
    return json.loads(subprocess.check_output(command, env=environment, cwd=installed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, default=[Path(__file__).parents[1]])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()

    runs: dict[str, list[dict[str, float]]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        installs = {
            source: install(source, Path(scratch, str(number)))
            for number, source in enumerate(arguments.sources)
        }
        for _ in range(arguments.repeats):
            for source, installed in installs.items():
                cache = tempfile.mkdtemp(dir=scratch)
                for state in ("empty cache", "warm cache"):
                    runs.setdefault(f"{source}, {state}", []).append(first_use(installed, cache))

    steps = list(next(iter(runs.values()))[0])
    print("| Seconds | " + " | ".join(steps) + " |")
    print("|---" * (len(steps) + 1) + "|")
    for name, repeats in runs.items():
        medians = [statistics.median(times[step] for times in repeats) for step in steps]
        print(f"| {name} | " + " | ".join(f"{median:.2f}" for median in medians) + " |")


if __name__ == "__main__":
    main()
