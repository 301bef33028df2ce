"""The tables that benchmarks run on: generated shapes, and a folder of Parquet files."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

SHAPES = ["1kx5", "20kx10", "200kx30", "1Mx50", "20kx500"]


class Data(NamedTuple):
    name: str
    X: Any
    y: np.ndarray

    def split(self, seed: int = 0, test_share: float = 0.2) -> tuple[Data, Data]:
        """Training and test rows, each in the table's own order."""
        is_test = np.random.default_rng(seed).random(len(self.y)) < test_share
        return tuple(Data(self.name, self.X[rows], self.y[rows]) for rows in (~is_test, is_test))


def _sparse(shape: str, n_rows: int, n_features: int, seed: int) -> Data:
    rng = np.random.default_rng(seed)
    per_row = 20 if shape.endswith("onehot") else 50
    stretch = n_features // per_row  # each entry of a row lies in its own stretch of columns
    if shape.endswith("onehot"):
        offsets, values = (stretch * rng.random((n_rows, per_row)) ** 3).astype(int), 1.0
    else:
        offsets = rng.integers(stretch, size=(n_rows, per_row))
        values = rng.normal(size=n_rows * per_row)
    columns = (offsets + stretch * np.arange(per_row)).ravel().astype(np.int32)
    entries = (
        np.full(len(columns), values, np.float32),
        columns,
        np.arange(n_rows + 1, dtype=np.int32) * per_row,
    )
    X = sparse.csr_matrix(entries, shape=(n_rows, n_features))
    slopes = np.random.default_rng(7).standard_t(3, n_features)
    return Data(shape, X, X @ slopes + rng.normal(size=n_rows))


def generate(shape: str, seed: int = 0) -> Data:
    """From a name such as "20kx10", of Gaussian columns, with "-mixed", "-sparse" or "-onehot".

    A mixed table's columns are in turn Gaussian, skewed, few-valued, correlated, sorted and
    partly missing. A sparse one has 50 entries a row, and a one-hot one encodes 20 skewed columns.
    """
    size, _, style = shape.partition("-")
    rows, columns = size.split("x")
    n_rows, n_features = int(rows.replace("k", "000").replace("M", "000000")), int(columns)
    if style in ("sparse", "onehot"):
        return _sparse(shape, n_rows, n_features, seed)
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_features), np.float32)
    y = rng.normal(size=n_rows) + np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]
    for feature, slope in enumerate(np.random.default_rng(7).normal(size=min(n_features, 50))):
        y += X[:, feature] * (slope / (1 + feature) ** 0.5)
    for feature in range(n_features if style == "mixed" else 0):
        column, kind = X[:, feature], feature % 6
        if kind == 1:
            np.exp(2 * column, out=column)
        elif kind == 2:
            np.round(column * (1 + feature % 5), out=column)
        elif kind == 3:
            column += 3 * X[:, feature - 3]
        elif kind == 4:
            column.sort()
        elif kind == 5:
            column[rng.random(n_rows) < 0.2] = np.nan
    return Data(shape, X, y)


def load(path: Path, as_frame: bool) -> Data:
    """The target is the column "target". As an array, categories become their codes."""
    X = pd.read_parquet(path)
    y = X.pop("target").to_numpy(np.float64)
    for name in X.select_dtypes(exclude=["number", "bool"]):
        X[name] = X[name].astype("category")
        if not as_frame:
            X[name] = X[name].cat.codes.replace(-1, np.nan)
    return Data(path.stem, X if as_frame else np.ascontiguousarray(X, np.float32), y)


def positive(y: np.ndarray) -> np.ndarray:
    return np.exp((y - y.mean()) / y.std() / 2).clip(max=1e6)


def counts(y: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).poisson(positive(y)).astype(float)


def add_arguments(parser: argparse.ArgumentParser, shapes: list[str]) -> None:
    parser.add_argument("--shapes", nargs="*", default=shapes, help="such as 20kx10 or 1Mx50-mixed")
    parser.add_argument("--data", type=Path, help="a folder of Parquet tables with a target column")
    parser.add_argument("--only", nargs="*", help="the names of the folder's tables to use")
    parser.add_argument(
        "--frames", action="store_true", help="keep those as frames with categories"
    )
    parser.add_argument("--threads", type=int, default=2)


def chosen(options: argparse.Namespace) -> Iterator[Data]:
    yield from map(generate, options.shapes)
    for path in sorted(options.data.glob("*.parquet")) if options.data else ():
        if not options.only or path.stem in options.only:
            yield load(path, options.frames)
