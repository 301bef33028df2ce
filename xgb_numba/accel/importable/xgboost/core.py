from types import SimpleNamespace

import xgb_numba.core
from xgb_numba.accel.names import adopt

# There is no C library. onnxmltools only checks that this name is in it, and never calls it.
_LIB = SimpleNamespace(XGBoosterDumpModelEx=None)

adopt(globals(), xgb_numba.core)
