import xgb_numba.plotting
from xgb_numba.accel.names import adopt

adopt(globals(), xgb_numba.plotting)
