"""Columns from pyarrow arrays."""

import numpy as np
import pyarrow as pa

from xgb_numba.tables.columns import (
    Column,
    Converted,
    blank_column,
    code_dtype,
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
        return Column(KINDS[dtype.kind], Converted(array, _to_numpy, dtype))
    if _types.is_boolean(type_):
        return Column("bool", Converted(array, _booleans, np.dtype(bool)))
    if _types.is_decimal(type_):
        return Column("float", Converted(array, _decimals, FLOAT64))
    if _types.is_timestamp(type_) or _types.is_date(type_):
        zone = getattr(type_, "tz", None)
        return Column("instant", Converted(array, _to_numpy, FLOAT64), time_zone=zone)
    if _types.is_duration(type_):
        return Column("duration", Converted(array, _to_numpy, FLOAT64))
    if _types.is_time(type_):
        return Column("duration", Converted(array, _since_midnight, FLOAT64))
    if _types.is_dictionary(type_):
        return _dictionary_column(array)
    if array.null_count == len(array):
        return blank_column(len(array))
    if _types.is_string(type_) or _types.is_large_string(type_) or _types.is_string_view(type_):
        encoded = array.dictionary_encode().combine_chunks()
        return Column("category", _codes(encoded), encoded.dictionary.to_pylist())
    raise unsupported(name, type_)


def first_cell(array: pa.ChunkedArray) -> object:
    """The first value as a Python object, or None for a time, which might not fit in one."""
    return None if _types.is_temporal(array.type) else array[0].as_py()


def _dictionary_column(array: pa.ChunkedArray) -> Column:
    # Each chunk has a dictionary of its own, in which a label may be null or occur twice.
    positions: dict[object, int] = {}
    parts = [np.empty(0, np.int8)]
    previous, new_codes = None, []
    for chunk in array.chunks:
        if previous is None or not chunk.dictionary.equals(previous):
            previous = chunk.dictionary
            new_codes = [
                -1
                if label is None or label != label
                else positions.setdefault(label, len(positions))
                for label in previous.to_pylist()
            ]
        parts.append(recoded(_codes(chunk), new_codes, len(positions)))
    codes = np.concatenate(parts, dtype=code_dtype(len(positions)))
    return Column("category", codes, list(positions), is_declared=True)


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
