"""The kinds of `DMatrix` that can hold a table's bins without its values."""

import operator
from typing import Any

import numpy as np

from xgb_numba.binning.bins import bin_table
from xgb_numba.binning.layout import MAX_BIN
from xgb_numba.dmatrix.contents import layout_of
from xgb_numba.dmatrix.data_iter import DataIter
from xgb_numba.dmatrix.matrix import DEFAULT_MAX_BIN, DMatrix
from xgb_numba.dmatrix.table_reader import TableReader
from xgb_numba.jit.buffers import aligned_zeros
from xgb_numba.jit.threads import ThreadPool, thread_count
from xgb_numba.tables.on_disk import on_disk
from xgb_numba.tables.table import Allocate
from xgb_numba.tables.values import is_marker


class QuantileDMatrix(DMatrix):
    """A `DMatrix` that fixes `max_bin`. Made from a `DataIter`, it holds bins and no values.

    Parameters
    ----------
    data, label, **options
        As for `DMatrix`.
    max_bin : int, optional
        The most bins that a feature may have. Training must then use the same number.
    ref : DMatrix, optional
        The training table, if this one is for evaluation. It lends its `max_bin`, and to a
        `DataIter` its `missing` and its order of columns. An evaluation set is scored on its
        values and not on bins, so it holds those.
    max_quantile_batches : int, optional
        It has no effect, as in XGBoost: the bins never depend on how rows are cut into batches.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        max_quantile_batches: int | None = None,
        **options: Any,
    ) -> None:
        if max_bin is not None and not 2 <= operator.index(max_bin) <= MAX_BIN:
            raise ValueError(f"max_bin must be from 2 to {MAX_BIN:,}, but it is {max_bin}.")
        if ref is not None and not isinstance(ref, DMatrix):
            raise TypeError(f"ref must be a DMatrix, not {type(ref).__name__}.")
        self.max_bin = ref.max_bin if max_bin is None and ref is not None else max_bin
        self._ref = ref
        super().__init__(data, label, **options)

    def _take_batches(self, iterator: DataIter, read: TableReader, nthread: int | None) -> None:
        allocate = self._allocator(iterator)
        if self._ref is not None:
            if not is_marker(self.missing):  # Else training would need a second, marked copy.
                self.missing = self._ref.missing
            read = read._replace(missing=self.missing, ref=self._ref.table.schema)
            self._survey_batches(iterator, read, allocate).keep_values()
            return
        table = self._survey_batches(iterator, read, allocate)
        max_bin = self.max_bin or DEFAULT_MAX_BIN
        with ThreadPool(thread_count(nthread)) as pool:
            layout = layout_of(table, self.weights, max_bin, pool)
            # Training looks for them under these keys.
            self.cache = {max_bin: layout, layout: bin_table(table, layout, pool)}

    def _allocator(self, iterator: DataIter) -> Allocate:
        if iterator.cache_prefix is not None:
            raise ValueError(
                "A QuantileDMatrix keeps nothing on disk. Drop the iterator's cache_prefix, or use "
                "ExtMemQuantileDMatrix."
            )
        return aligned_zeros

    def get_quantile_cut(self) -> tuple[np.ndarray, np.ndarray]:
        """The boundaries of the bins, as for `DMatrix`. With a `ref`, they are that table's."""
        return super().get_quantile_cut() if self._ref is None else self._ref.get_quantile_cut()


class ExtMemQuantileDMatrix(QuantileDMatrix):
    """A `QuantileDMatrix` whose bins are on disk, for a table that is larger than memory.

    The files have no names, so they go with the matrix, or with the process however it ends.

    Parameters
    ----------
    data : DataIter
        The batches. Its `cache_prefix` says where the files go: by default, the temporary folder.
    missing, nthread, max_bin, ref, enable_categorical, max_quantile_batches
        As for `QuantileDMatrix`.
    cache_host_ratio : None
        It is only for GPUs, so any other value is an error.
    """

    def __init__(
        self,
        data: DataIter,
        *,
        missing: float | None = None,
        nthread: int | None = None,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        enable_categorical: bool = True,
        max_quantile_batches: int | None = None,
        cache_host_ratio: float | None = None,
    ) -> None:
        if not isinstance(data, DataIter):
            raise TypeError(f"ExtMemQuantileDMatrix needs a DataIter, not {type(data).__name__}.")
        if cache_host_ratio is not None:
            raise ValueError("cache_host_ratio is only for GPUs, which xgb_numba does not use.")
        super().__init__(
            data,
            missing=missing,
            nthread=nthread,
            max_bin=max_bin,
            ref=ref,
            enable_categorical=enable_categorical,
        )

    def _allocator(self, iterator: DataIter) -> Allocate:
        return on_disk(iterator.cache_prefix)
