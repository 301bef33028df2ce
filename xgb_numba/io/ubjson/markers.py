"""The bytes with which UBJSON says what comes next."""

import numpy as np

OBJECT, OBJECT_END, ARRAY, ARRAY_END, STRING, TYPE, COUNT = b"{}[]S$#"
INT8, UINT8, INT16, INT32, INT64 = b"iUIlL"

# The marker of each type of number, and the code that `struct` and NumPy have for it.
CODES = dict(zip(b"iUIlLdD", "bBhiqfd", strict=True))
DTYPES = {marker: np.dtype(f">{code}") for marker, code in CODES.items()}
MARKERS = {dtype.newbyteorder("="): marker for marker, dtype in DTYPES.items()}
