"""xgb_numba under XGBoost's name. Only `xgb_numba.accel` makes this package importable."""

import xgb_numba
from xgb_numba.accel.names import adopt

from . import callback, config, core, interpret, plotting, sklearn, training  # noqa: F401

# Libraries choose their code by the version, so this is the release whose interface we follow.
__version__ = "3.4.1"
is_xgb_numba = True

globals().update(sklearn.ESTIMATORS)
adopt(globals(), xgb_numba)
