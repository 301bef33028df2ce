import xgb_numba.training
from xgb_numba.accel.names import adopt

adopt(globals(), xgb_numba.training)
