"""Columns from pyarrow arrays."""

import numpy as np
import pyarrow as pa

from xgb_numba.tables.columns import (
    UNREAD,
    Column,
    LazyValues,
    blank_column,
    code_dtype,
    object_column,
    recoded,
    unsupported,
)
from xgb_numba.tables.values import FLOAT64, KINDS

_types = pa.types
_NUMPY_DTYPES = {
    pa.from_numpy_dtype(np.dtype(code)).id: np.dtype(code)
    for code in np.typecodes["AllInteger"] + "efd"
}


def arrow_column(array: pa.Array | pa.ChunkedArray, name: str) -> Column:
    if isinstance(array, pa.Array):
        array = pa.chunked_array([array])
    type_ = array.type
    if (dtype := _NUMPY_DTYPES.get(type_.id)) is not None:
        if array.num_chunks == 1 and array.null_count == 0:
            return Column(KINDS[dtype.kind], _to_numpy(array))
        return Column(KINDS[dtype.kind], LazyValues(array, _to_numpy, dtype))
    if _types.is_boolean(type_):
        return Column("bool", LazyValues(array, _booleans, np.dtype(bool)))
    if _types.is_decimal(type_):
        return Column("float", LazyValues(array, _decimals, FLOAT64))
    if _types.is_timestamp(type_) or _types.is_date(type_):
        zone = getattr(type_, "tz", None)
        return Column("instant", LazyValues(array, _to_numpy, FLOAT64), time_zone=zone)
    if _types.is_duration(type_):
        return Column("duration", LazyValues(array, _to_numpy, FLOAT64))
    if _types.is_time(type_):
        return Column("duration", LazyValues(array, _since_midnight, FLOAT64))
    if _types.is_dictionary(type_):
        return _dictionary_column(array)
    if array.null_count == len(array):
        return blank_column(len(array))
    if _types.is_string(type_) or _types.is_large_string(type_) or _types.is_string_view(type_):
        encoded = array.dictionary_encode().combine_chunks()
        labels = encoded.dictionary.to_pylist()
        return Column("category", _codes(encoded), labels, is_plain_text=True)
    if _is_pandas_type(type_):
        return object_column(_objects(array), name)
    raise unsupported(name, type_)


def _is_pandas_type(type_: pa.DataType) -> bool:
    """Whether it is Arrow's form of pandas' intervals or periods, which only pandas can read."""
    return getattr(type_, "extension_name", "").startswith("pandas.")


def first_cell(array: pa.ChunkedArray) -> object:
    """The first value as a Python object, or `UNREAD` for a time, which might not fit one."""
    return UNREAD if _types.is_temporal(array.type) else array[0].as_py()


def _dictionary_column(array: pa.ChunkedArray) -> Column:
    # Each chunk has a dictionary of its own, in which a label may be null or occur twice.
    code_of: dict[object, int] = {}

    def code_for(label: object) -> int:
        if label is None or label != label:
            return -1
        return code_of.setdefault(label, len(code_of))

    parts = [np.empty(0, np.int8)]
    previous, new_codes = None, []
    for chunk in array.chunks:
        if previous is None or not chunk.dictionary.equals(previous):
            previous = chunk.dictionary
            new_codes = list(map(code_for, _objects(previous)))
        parts.append(recoded(_codes(chunk), new_codes, len(code_of)))
    codes = np.concatenate(parts, dtype=code_dtype(len(code_of)))
    labels, is_ordered = list(code_of), array.type.ordered
    return Column("category", codes, labels, is_declared=True, is_ordered=is_ordered)


def _objects(array: pa.Array | pa.ChunkedArray) -> list[object]:
    if not _is_pandas_type(array.type):
        return array.to_pylist()
    # pandas would turn a null interval of integers into (0, 0].
    present = iter(array.drop_null().to_pandas())
    return [next(present) if is_valid else None for is_valid in array.is_valid().to_pylist()]


def _codes(array: pa.DictionaryArray) -> np.ndarray:
    if array.null_count == 0:
        return _to_numpy(array.indices)
    return _to_numpy(array.indices.cast(pa.int32()).fill_null(-1))


def _to_numpy(array: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False)


def _booleans(array: pa.ChunkedArray) -> np.ndarray:
    return _to_numpy(array.cast(pa.float32()))


def _decimals(array: pa.ChunkedArray) -> np.ndarray:
    # Parsing gives the nearest float, which the direct cast can miss.
    return _to_numpy(array.cast(pa.string()).cast(pa.float64()))


def _since_midnight(array: pa.ChunkedArray) -> np.ndarray:
    return _to_numpy(array.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns")))
