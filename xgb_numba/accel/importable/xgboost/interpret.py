import xgb_numba.interpret
from xgb_numba.accel.names import adopt

adopt(globals(), xgb_numba.interpret)
