"""Import, first fit and first prediction in a new process: python -m benchmarks.startup

The time to import NumPy, SciPy, Numba and scikit-learn is not counted.
"""

import os
import statistics
import subprocess
import sys
import tempfile

PROGRAM = """
import time
import numba, numpy as np, sklearn.base
X = np.random.default_rng(0).normal(size=(20_000, 10))
start = time.perf_counter()
from xgb_numba import XGBRegressor
XGBRegressor().fit(X, X[:, 0] * X[:, 1]).predict(X)
print(time.perf_counter() - start)
"""


def first_call(cache: str) -> float:
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    return float(subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment))


def main() -> None:
    runs = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            runs.append((first_call(cache), first_call(cache)))
    cold, warm = map(statistics.median, zip(*runs, strict=True))
    print(f"empty cache {cold:.1f} s, warm cache {warm:.2f} s")


if __name__ == "__main__":
    main()
