"""How values pass between tasks: as a pickle, with each of its arrays in a `bytes` of its own.

Dask knows the size of those and can spill them. They stay aligned, which kernels need and Dask's
transport of arrays does not promise. Unpacking copies nothing, so its arrays are read-only.
"""

import pickle
from typing import Any

import cloudpickle

Packed = list[bytes]


def pack(value: Any) -> Packed:
    buffers: list[pickle.PickleBuffer] = []
    header = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return [header, *(buffer.raw().tobytes() for buffer in buffers)]


def unpack(packed: Packed) -> Any:
    return pickle.loads(packed[0], buffers=packed[1:])
