import xgb_numba.callback
from xgb_numba.accel.names import adopt

adopt(globals(), xgb_numba.callback)
