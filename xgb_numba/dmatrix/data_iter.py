"""`DataIter`, through which a user hands over a table a batch at a time."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any


class DataIter(ABC):
    """The base of a class that reads a table in batches. Implement `next` and `reset`.

    Pass an instance to `QuantileDMatrix`, `ExtMemQuantileDMatrix` or `DMatrix`. They go through
    it several times, and every pass must give the same batches.

    Parameters
    ----------
    cache_prefix : path, optional
        A folder, or any name in one. What is kept on disk goes there, in files without names.
    release_data : bool, default=True
        Each batch is let go before the next is asked for, whatever this allows.
    on_host, min_cache_page_bytes : optional
        They concern only GPUs.

    Examples
    --------
    >>> from xgb_numba import QuantileDMatrix
    >>> class Batches(DataIter):
    ...     def reset(self):
    ...         self.remaining = [([[1], [2]], [10, 20]), ([[3]], [30])]
    ...
    ...     def next(self, input_data):
    ...         if not self.remaining:
    ...             return False
    ...         X, y = self.remaining.pop(0)
    ...         input_data(data=X, label=y)
    ...         return True
    >>> QuantileDMatrix(Batches()).num_row()
    3
    """

    cache_prefix: str | os.PathLike[str] | None = None

    def __init__(
        self,
        cache_prefix: str | os.PathLike[str] | None = None,
        release_data: bool = True,
        *,
        on_host: bool = True,
        min_cache_page_bytes: int | None = None,
    ) -> None:
        self.cache_prefix = cache_prefix
        self.on_host = on_host
        self.min_cache_page_bytes = min_cache_page_bytes

    @abstractmethod
    def reset(self) -> None:
        """Goes back to the first batch. It is called before and after each pass."""

    @abstractmethod
    def next(self, input_data: Callable[..., Any]) -> bool:
        """Passes the next batch to `input_data` and returns True, or returns False at the end.

        Parameters
        ----------
        input_data : callable
            It takes these keywords, as `DMatrix` does: `data`, `label`, `weight`, `base_margin`,
            `qid`, `group`, `label_lower_bound`, `label_upper_bound`, `feature_names`,
            `feature_types` and `feature_weights`.
        """
