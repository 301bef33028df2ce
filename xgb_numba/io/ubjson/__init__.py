"""Universal Binary JSON as XGBoost uses it, with typed arrays as NumPy arrays.

py-ubjson and bjdata do not serve: each allocates whatever count a file declares, and
py-ubjson cannot write the typed arrays that XGBoost reads.
"""

from xgb_numba.io.ubjson.read import loads
from xgb_numba.io.ubjson.write import dumps

__all__ = ["dumps", "loads"]
