"""XGBoost's gradient-boosted regression trees, in Python on NumPy and Numba."""
