import xgb_numba.dask
from xgb_numba.accel.names import adopt

adopt(globals(), xgb_numba.dask)
