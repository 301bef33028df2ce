import xgb_numba.config
from xgb_numba.accel.names import adopt

adopt(globals(), xgb_numba.config)
