"""Another name for `stable_partition`."""

from xgb_numba.jit.partition import stable_partition as sieve

__all__ = ["sieve"]
