"""A Dask collection as a graph and the keys of its blocks of rows."""

from typing import Any, NamedTuple


class Blocks(NamedTuple):
    graph: dict[Any, Any]
    keys: list[Any]


def is_lazy(data: Any) -> bool:
    return hasattr(data, "__dask_graph__") and hasattr(data, "ndim")


def is_array(collection: Any) -> bool:
    return hasattr(type(collection), "rechunk")


def check_lazy(data: Any, name: str) -> None:
    if not is_lazy(data):
        raise TypeError(
            f"{name} must be a Dask array, data frame or series, not {type(data).__name__}. "
            "For data in this process's memory, use xgb_numba.XGBRegressor or xgb_numba.train."
        )
    if data.ndim not in (1, 2):
        raise ValueError(f"{name} must have one or two dimensions, not {data.ndim}.")


def blocks_of(collection: Any, name: str) -> Blocks:
    """The graph is not optimised, so an X and a y from one frame still share their tasks.

    Optimised apart, each would read the files again, and each would get its own shuffle, whose
    rows need not come in the same order.
    """
    check_lazy(collection, name)
    is_matrix = is_array(collection) and collection.ndim == 2
    if is_matrix:
        collection = collection.rechunk({1: -1})
    keys = [key[0] if is_matrix else key for key in collection.__dask_keys__()]
    return Blocks(dict(collection.__dask_graph__()), keys)
