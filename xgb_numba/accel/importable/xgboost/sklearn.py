import xgb_numba.sklearn
from xgb_numba.accel.estimators import stand_in_classes, train  # noqa: F401
from xgb_numba.accel.names import adopt

ESTIMATORS = stand_in_classes()

globals().update(ESTIMATORS)
adopt(globals(), xgb_numba.sklearn)
