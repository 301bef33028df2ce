"""Milliseconds of CPU to write and read 100 trees: `python -m benchmarks.model_files`."""

import time
import timeit
from dataclasses import replace
from functools import partial

import numpy as np
import xgboost

from xgb_numba.booster.files import decode, encode
from xgb_numba.booster.model import Model


def with_float64_digits(model: Model) -> Model:
    """As if trained here, where the numbers do not fit in the standard float32 arrays."""
    nodes = model.forest.nodes.copy()
    for name in ("threshold", "value", "weight", "gain"):
        nodes[name] *= 1 + 1e-9
    return replace(model, forest=replace(model.forest, nodes=nodes))


def main() -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 10))
    y = X[:, 0] * X[:, 1] + rng.normal(size=len(X))
    print("| Depth | Encoding | Save | XGBoost | Load | Load XGBoost's | XGBoost | MB | XGBoost |")
    for depth in (6, 10):
        booster = xgboost.XGBRegressor(max_depth=depth, n_jobs=1).fit(X, y).get_booster()
        model = with_float64_digits(decode(booster.save_raw()))
        for encoding in ("json", "ubj"):
            ours, theirs = encode(model, encoding), booster.save_raw(encoding)
            assert np.array_equal(decode(ours).forest.nodes, model.forest.nodes)
            jobs = (
                partial(encode, model, encoding),
                partial(booster.save_raw, encoding),
                partial(decode, ours),
                partial(decode, theirs),
                partial(xgboost.Booster, {"nthread": 1}, model_file=theirs),
            )
            times = [min(timeit.repeat(job, timer=time.process_time, number=1)) for job in jobs]
            cells = [*(seconds * 1e3 for seconds in times), len(ours) / 1e6, len(theirs) / 1e6]
            print(f"| {depth} | {encoding} | {' | '.join(f'{cell:.1f}' for cell in cells)} |")


if __name__ == "__main__":
    main()
