"""Small requests against other runtimes: python -m benchmarks.serving

Every runtime has the same model of 100 trees and one thread, and each call brings other rows.
ONNX Runtime and oneDAL are given the model by their own converters for XGBoost.
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import daal4py
import numpy as np
import onnxmltools
import onnxruntime
import pandas as pd
from onnxmltools.convert.common.data_types import FloatTensorType

from benchmarks import tables
from benchmarks.libraries import OURS, make
from benchmarks.timing import duration, interleave, print_header, print_machine, print_row

Predict = Callable[[Any], Any]

_REQUESTS = 500


def runtimes(model: Any) -> dict[str, Predict]:
    theirs = model.to_xgboost().set_params(n_jobs=1)
    inputs = [("X", FloatTensorType([None, model.n_features_in_]))]
    graph = onnxmltools.convert_xgboost(theirs, initial_types=inputs)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    daal4py.daalinit(1)
    return {
        OURS: model.predict,
        "XGBoost": theirs.predict,
        "ONNX Runtime": lambda X: session.run(None, {"X": X}),
        "oneDAL": daal4py.mb.convert_model(theirs).predict,
    }


def seconds_per_call(jobs: dict[str, tuple[Predict, list[Any]]]) -> dict[str, float]:
    """Each job is a function and the requests that it is given in turn."""

    def call(predict: Predict, requests: Any) -> None:
        predict(next(requests))

    calls = {
        name: partial(call, predict, itertools.cycle(requests))
        for name, (predict, requests) in jobs.items()
    }
    return interleave(calls, repeats=7, calls=_REQUESTS)


def with_cold_caches(predicts: dict[str, Predict], requests: list[np.ndarray]) -> float:
    """XGBoost's time over ours, when the two take turns call by call."""
    times: dict[str, list[float]] = {OURS: [], "XGBoost": []}
    for request, name in itertools.product(requests * 4, times):
        start = time.perf_counter()
        predicts[name](request)
        times[name].append(time.perf_counter() - start)
    return statistics.median(times["XGBoost"]) / statistics.median(times[OURS])


def record_over_row(data: tables.Data, model: Any) -> float:
    frame = pd.DataFrame(data.X).add_prefix("x")
    of_frame = make(OURS, frame, 1).fit(frame, data.y)
    times = seconds_per_call(
        {
            "record": (of_frame.predict, frame[:_REQUESTS].to_dict("records")),
            "row": (model.predict, np.split(data.X[:_REQUESTS], _REQUESTS)),
        }
    )
    return times["record"] / times["row"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", default="100kx20")
    data = tables.generate(parser.parse_args().shape)
    model = make(OURS, data.X, 1).fit(data.X, data.y)
    predicts = runtimes(model)
    print_machine(1)
    print_header("rows", *predicts)
    for size in (1, 16, 128):
        requests = np.split(data.X[: size * _REQUESTS], _REQUESTS)
        times = seconds_per_call({name: (each, requests) for name, each in predicts.items()})
        print_row(size, *map(duration, times.values()))
    cold = with_cold_caches(predicts, np.split(data.X[:_REQUESTS], _REQUESTS))
    print(f"\nOne row, taking turns with XGBoost: {cold:.1f} times faster.")
    print(f"One record takes {record_over_row(data, model):.1f} times as long as one row.")


if __name__ == "__main__":
    main()
